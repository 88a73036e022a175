//! Whether the index may be believed. A list never passes off a half-built one as complete.

use std::fmt;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::{Desk, Error, Result};

/// A small file is indexed within this, so that its lists are never refused.
const PATIENCE: Duration = Duration::from_millis(750);

#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    /// `total` is zero while the file is still being compared with the index.
    Indexing {
        done: usize,
        total: usize,
    },
    Ready,
    /// The agent's file does not exist, or has no tables, so there are no threads in it.
    NoFile,
    Trouble(String),
}

impl Default for Readiness {
    fn default() -> Self {
        Self::Indexing { done: 0, total: 0 }
    }
}

impl Readiness {
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready | Self::NoFile)
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Indexing { total: 0, .. } => {
                f.write_str("the index is being compared with the agent's file")
            }
            Self::Indexing { done, total } => {
                write!(f, "the index is being built: {done} of {total} threads")
            }
            Self::Ready => f.write_str("the index is complete"),
            Self::NoFile => f.write_str("waiting for the agent's file to appear"),
            Self::Trouble(cause) => f.write_str(cause),
        }
    }
}

#[derive(Default)]
pub struct Gate {
    readiness: Mutex<Readiness>,
    changed: Condvar,
}

impl Gate {
    pub fn set(&self, readiness: Readiness) {
        *self.readiness.lock() = readiness;
        self.changed.notify_all();
    }
}

impl Desk {
    pub fn readiness(&self) -> Readiness {
        self.readiness.readiness.lock().clone()
    }

    pub(super) fn require_index(&self) -> Result<()> {
        let mut readiness = self.readiness.readiness.lock();
        let is_nearly_there = |readiness: &mut Readiness| matches!(readiness, Readiness::Indexing { done, total } if *total - *done < 2000);
        self.readiness.changed.wait_while_for(&mut readiness, is_nearly_there, PATIENCE);
        if readiness.is_ready() { Ok(()) } else { Err(Error::NotReady(readiness.to_string())) }
    }
}
