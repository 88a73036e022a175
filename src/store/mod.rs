//! Our own SQLite file, and the folder that it lies in. `schema.sql` and `migrations/` explain
//! its tables.
//!
//! Reads take a pooled connection. Writes take turns on one connection, each as a transaction.

mod answers;
mod audit;
mod columns;
mod erasures;
mod events;
mod filter;
mod folder;
mod index;
mod lives;
mod outbox;
mod scrub;
mod search;
mod terms;
mod text;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use r2d2_sqlite::SqliteConnectionManager;
use rusqlite::{Connection, OptionalExtension, Params, Row, TransactionBehavior};
use rusqlite_migration::{M, Migrations};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::audit::{Action, AuditEntry};
pub use self::erasures::Erasure;
pub use self::events::Event;
pub use self::filter::Filter;
pub use self::folder::{Folder, Lock};
pub use self::index::{Entry, IndexState, Noted, STALE};
pub use self::lives::{Life, Token};
pub use self::outbox::{Backlog, Delivery};
pub use self::search::{Listed, Order, Page, Position, SortBy};
pub use self::text::{HIGHLIGHT_END, HIGHLIGHT_START};
use crate::codec::{AesKey, Blob};

const MIGRATIONS: &[M<'_>] =
    &[M::up(include_str!("../../schema.sql")), M::up(include_str!("../../migrations/2.sql"))];
/// Every other writer waits while a checkpoint does.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_millis(100);
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}; if the folder cannot be written, set server.data_dir to one that can")]
    Io(#[from] io::Error),
    #[error("it was written by a newer Threaddesk; upgrade this one")]
    TooNew,
    #[error(
        "it is damaged ({0}). Nothing was discarded: restore it from a backup, or move it away to start without its titles, answers and audit trail"
    )]
    Damaged(rusqlite::Error),
    #[error("the disk is full; free some space, and nothing is lost")]
    Full,
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error("{0}")]
    Migration(rusqlite_migration::Error),
    #[error("{0}")]
    Pool(#[from] r2d2::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DatabaseCorrupt | rusqlite::ErrorCode::NotADatabase) => {
                Self::Damaged(error)
            }
            Some(rusqlite::ErrorCode::DiskFull) => Self::Full,
            // The WAL's index is the first file to grow, and SQLite has its own code for that.
            _ if error.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::Full
            }
            _ => Self::Sqlite(error),
        }
    }
}

impl From<rusqlite_migration::Error> for Error {
    fn from(error: rusqlite_migration::Error) -> Self {
        match error {
            rusqlite_migration::Error::RusqliteError { err, .. } => err.into(),
            rusqlite_migration::Error::MigrationDefinition(_) => Self::TooNew,
            other => Self::Migration(other),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Store {
    path: PathBuf,
    readers: r2d2::Pool<SqliteConnectionManager>,
    writer: Mutex<Connection>,
    key: Option<Arc<AesKey>>,
}

/// Whether a commit must survive a power cut. Kept rows must; derived rows can be made again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Kept,
    Derived,
}

/// A connection on which the queries of this module's other files run.
pub struct Db<'a> {
    connection: &'a Connection,
    key: Option<&'a AesKey>,
}

impl Store {
    pub fn open(folder: &Folder, key: Option<Arc<AesKey>>) -> Result<Self> {
        let path = folder.create()?;
        let mut writer = Connection::open(&path)?;
        prepare(&mut writer)?;
        // Any freed page may hold text that a later delete has to leave no trace of.
        writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 33554432")?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut writer)?;
        let readers = r2d2::Pool::builder()
            .max_size(32)
            .min_idle(Some(1))
            .test_on_check_out(false)
            .idle_timeout(Some(Duration::from_secs(60)));
        let readers = readers.build(SqliteConnectionManager::file(&path).with_init(prepare))?;
        Ok(Self { path, readers, writer: Mutex::new(writer), key })
    }

    pub fn read<T>(&self, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let connection = self.readers.get()?;
        work(&Db { connection: &connection, key: self.key.as_deref() })
    }

    pub fn write<T>(&self, durability: Durability, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let mut writer = self.writer.lock();
        writer.pragma_update(
            None,
            "synchronous",
            if durability == Durability::Kept { "FULL" } else { "NORMAL" },
        )?;
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let outcome = work(&Db { connection: &transaction, key: self.key.as_deref() })?;
        transaction.commit()?;
        Ok(outcome)
    }

    /// For long work beside the agent, whose commits wait while the disk takes a whole WAL at once.
    pub fn fold_wal(&self) -> Result<()> {
        Ok(self.writer.lock().query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?)
    }

    /// Empties the WAL, whose old frames still hold what was deleted. False if a reader kept us from it.
    pub fn clear_wal(&self) -> Result<bool> {
        let writer = self.writer.lock();
        writer.busy_timeout(CHECKPOINT_TIMEOUT)?;
        let was_blocked =
            writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
        writer.busy_timeout(BUSY_TIMEOUT)?;
        Ok(!was_blocked?)
    }

    /// Gives back the memory that a long run of indexing took.
    pub fn rest(&self) -> Result<()> {
        Ok(self.writer.lock().release_memory()?)
    }

    pub fn compact(&self) -> Result<()> {
        self.writer.lock().execute_batch("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")?;
        self.clear_wal().map(drop)
    }

    pub fn back_up(&self, destination: &Folder) -> Result<()> {
        self.readers.get()?.execute("VACUUM INTO ?", [destination.create()?.to_string_lossy()])?;
        Ok(())
    }

    /// `ok`, or the first fault that SQLite finds.
    pub fn check(&self) -> Result<String> {
        Ok(self.readers.get()?.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn prepare(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Otherwise SQLite plans a statement again for each new value of a parameter.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch("PRAGMA temp_store = MEMORY; PRAGMA cache_size = -800")
}

impl Db<'_> {
    /// Returns the number of rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<C> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<C>>()?)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn number(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.one(sql, params, |row| row.get::<_, Option<i64>>(0))?.flatten().unwrap_or_default())
    }

    fn seal(&self, value: &impl Serialize, encrypted: bool) -> Blob {
        Blob::seal(value, self.key.filter(|_| encrypted))
    }

    /// `None` where the column is empty, or sealed under a key that we no longer have.
    fn unseal<T: DeserializeOwned>(
        &self,
        row: &Row<'_>,
        seal: usize,
        sealed: usize,
    ) -> rusqlite::Result<Option<T>> {
        let blob = row.get::<_, Option<String>>(seal)?.zip(row.get(sealed)?);
        Ok(blob.and_then(|(format, bytes)| Blob { format, bytes }.unseal(self.key).ok()))
    }
}
