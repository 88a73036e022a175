//! The agent's file: read, watch and erase its rows. Nothing else opens it or knows its tables.
//!
//! We add nothing to it, ever. We also hold it as little as we can: while a connection of ours is
//! open, deleting the file or restoring a backup over it would harm the agent.

mod backup;
mod connections;
mod eraser;
mod files;
mod lease;
mod reader;
mod survey;
mod watch;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use self::connections::Connections;
pub use self::eraser::{Eraser, persist};
pub use self::files::Holder;
pub use self::reader::{Namespace, Reader};
pub use self::survey::{Fingerprint, Parcel};
pub use self::watch::Change;
use self::watch::Watch;
use crate::time::Time;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it does not exist, or has no tables yet")]
    Absent,
    #[error("it is not a SQLite file")]
    NotSqlite,
    #[error("it is a SQLite file, but not a LangGraph one: it has no `checkpoints` table of the saver's")]
    OtherDatabase,
    #[error("it has the `thread_ts` schema of mid-2024, which LangGraph itself no longer reads")]
    OldSchema,
    #[error("it may not be changed by this user; run as its owner, with write access to it and its folder")]
    NotOwner,
    #[error("an agent or another program has it open; stop that first")]
    InUse,
    #[error("compacting it needs {needed} free beside it, and there is {free}")]
    DiskFull { needed: bytesize::ByteSize, free: bytesize::ByteSize },
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::NotADatabase) => Self::NotSqlite,
            _ if error.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::Io(io::ErrorKind::StorageFull.into())
            }
            _ => Self::Sqlite(error),
        }
    }
}

impl Error {
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Sqlite(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseCorrupt))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Sizes {
    pub file_bytes: u64,
    pub wal_bytes: u64,
}

impl Sizes {
    pub fn total(self) -> u64 {
        self.file_bytes + self.wal_bytes
    }
}

pub struct Source {
    path: PathBuf,
    connections: Arc<Connections>,
    watch: Mutex<Watch>,
    /// When the last batch of erasing ended. Held for the length of a batch.
    erased_at: Mutex<Option<Instant>>,
}

impl Source {
    /// Opens nothing yet: the file need not exist.
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.into(),
            connections: Connections::start(path),
            watch: Mutex::default(),
            erased_at: Mutex::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts a read transaction. Rows larger than `blob_limit` bytes are not fetched.
    pub fn read(&self, blob_limit: u64) -> Result<Reader<'_>> {
        Reader::begin(&self.connections, blob_limit)
    }

    pub fn read_if_present(&self, blob_limit: u64) -> Result<Option<Reader<'_>>> {
        match self.read(blob_limit) {
            Err(Error::Absent) => Ok(None),
            reader => reader.map(Some),
        }
    }

    pub fn holder(&self) -> Holder {
        self.connections.holder()
    }

    /// When the file was last seen with no other process holding it.
    pub fn unheld_at(&self) -> Time {
        self.connections.unheld_at()
    }

    pub fn sizes(&self) -> Sizes {
        let stamp = self.connections.files.stamp();
        let [file_bytes, wal_bytes] = [stamp.main, stamp.wal].map(|file| file.map_or(0, |file| file.bytes));
        Sizes { file_bytes, wal_bytes }
    }

    /// Lets go of the file now, and not in a moment, as before the process exits.
    pub fn release(&self) {
        self.connections.retire();
    }
}
