//! Why an operation was refused or failed.

use crate::{source, store};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("thread {0} not found")]
    NoThread(String),
    #[error("{0} not found")]
    NotFound(String),
    #[error("the thread is unreadable: {0}")]
    Unreadable(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Conflict(String),
    #[error("the thread's questions have changed since they were read; read them again before answering")]
    QuestionChanged,
    #[error("checkpoints.read_only is set, so nothing is deleted, pruned or compacted")]
    ReadOnly,
    #[error("{0}")]
    NotReady(String),
    #[error("another Threaddesk server is already using this data folder")]
    SecondServer,
    /// Only from a quick read: ask again where blocking is allowed.
    #[error("the thread is too large to read without blocking")]
    TooSlow,
    #[error("the agent's file cannot be used: {0}")]
    Source(#[from] source::Error),
    #[error("Threaddesk's own file cannot be used: {0}")]
    Store(#[from] store::Error),
}

/// The files that operations touch themselves are those of the data folder.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Store(error.into())
    }
}

pub type Result<T> = std::result::Result<T, Error>;
