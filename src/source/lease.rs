//! One connection to the agent's file: how it is opened, and its use until it is given back.

use std::io;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::connections::Connections;
use super::{Error, Result};

/// Enough for the upper levels of the indexes; every commit of the agent's empties it anyway.
const CACHE_KIB: i64 = 800;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Read-write, although we only read: a read-only connection cannot fold the WAL in as it closes.
    Owner,
    Guest,
    /// A guest where there are no sidecars, and so no agent. It creates none, and sees no commit.
    Frozen,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Watch,
    Write,
}

pub struct Open {
    pub connection: Connection,
    has_task_path: bool,
    data_version: Option<i64>,
}

pub struct Lease<'a> {
    pub(super) open: Option<Open>,
    pub(super) from: &'a Connections,
    pub(super) purpose: Purpose,
    pub(super) round: u64,
    pub is_frozen: bool,
}

impl Open {
    pub fn new(path: &Path, access: Access, purpose: Purpose) -> Result<Self> {
        let (mode, options) = match access {
            Access::Owner => (OpenFlags::SQLITE_OPEN_READ_WRITE, None),
            Access::Guest => (OpenFlags::SQLITE_OPEN_READ_ONLY, None),
            Access::Frozen => (OpenFlags::SQLITE_OPEN_READ_ONLY, Some("immutable=1")),
        };
        let mut uri =
            url::Url::from_file_path(path).map_err(|()| io::Error::from(io::ErrorKind::InvalidFilename))?;
        uri.set_query(options);
        let connection = Connection::open_with_flags(
            uri.as_str(),
            mode | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(32);
        // Otherwise SQLite plans a statement again for each new value of a parameter.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
        connection.pragma_update(None, "query_only", purpose != Purpose::Write)?;
        let tables: i64 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
        let has = |table, column| connection.column_exists(None, table, column);
        if has("checkpoints", "thread_ts")? {
            return Err(Error::OldSchema);
        }
        if tables > 0 && !has("checkpoints", "checkpoint_ns")? {
            return Err(Error::OtherDatabase);
        }
        // The saver creates its two tables one after the other.
        if !has("writes", "checkpoint_ns")? {
            return Err(Error::Absent);
        }
        Ok(Self { has_task_path: has("writes", "task_path")?, connection, data_version: None })
    }
}

impl Lease<'_> {
    pub fn has_task_path(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.has_task_path)
    }

    /// Whether anything was committed since this connection last asked; `None` the first time.
    pub fn has_moved(&mut self) -> Result<Option<bool>> {
        let version = self.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
        Ok(self
            .open
            .as_mut()
            .and_then(|open| open.data_version.replace(version))
            .map(|before| before != version))
    }

    pub fn run(&self, sql: &str) -> Result<()> {
        self.prepare_cached(sql)?.execute([])?;
        Ok(())
    }
}

impl Deref for Lease<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        match &self.open {
            Some(open) => &open.connection,
            None => unreachable!("a lease has its connection until it is dropped"),
        }
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        match &mut self.open {
            Some(open) => &mut open.connection,
            None => unreachable!("a lease has its connection until it is dropped"),
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let is_clean = self.open.is_some() && (self.is_autocommit() || self.run("ROLLBACK").is_ok());
        self.from.take_back(self.open.take(), self.purpose, is_clean.then_some(self.round));
    }
}
