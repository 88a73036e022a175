//! Reading one thread's rows, inside a short transaction. Columns are read for whatever they hold,
//! so that a damaged row costs its own thread and no more.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use rusqlite::{OptionalExtension, Params, params};

use super::connections::Connections;
use super::lease::{Lease, Purpose};
use super::{Error, Result};
use crate::checkpoint::{Extent, Link, Row, Write};
use crate::codec::Blob;

/// An open transaction keeps the agent's WAL from being reset, and our connection from closing.
const LONGEST_TRANSACTION: Duration = Duration::from_millis(15);

pub struct Reader<'a> {
    lease: Option<Lease<'a>>,
    /// `None` inside a write transaction, which must not be left.
    connections: Option<&'a Connections>,
    began: Instant,
    blob_limit: i64,
}

#[derive(Debug)]
pub struct Namespace {
    pub name: String,
    /// Its newest checkpoint.
    pub head_id: String,
    pub checkpoints: Extent,
}

impl<'a> Reader<'a> {
    pub(super) fn begin(connections: &'a Connections, blob_limit: u64) -> Result<Self> {
        let lease = connections.lend(Purpose::Read)?;
        lease.run("BEGIN")?;
        Ok(Self { connections: Some(connections), ..Self::within(lease, blob_limit) })
    }

    pub(super) fn within(lease: Lease<'a>, blob_limit: u64) -> Self {
        Self {
            lease: Some(lease),
            connections: None,
            began: Instant::now(),
            blob_limit: blob_limit.try_into().unwrap_or(i64::MAX),
        }
    }

    /// Lets go for a moment if the transaction has grown old. Long walks call this between rows.
    pub fn breathe(&mut self) -> Result<()> {
        if let Some(connections) = self.connections.filter(|_| self.began.elapsed() > LONGEST_TRANSACTION) {
            self.lease = None;
            *self = Self::begin(connections, self.blob_limit.cast_unsigned())?;
        }
        Ok(())
    }

    pub(super) fn lease(&self) -> Result<&Lease<'a>> {
        self.lease.as_ref().ok_or(Error::Absent)
    }

    pub(super) fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<C> {
        Ok(self.lease()?.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<C>>()?)
    }

    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.lease()?.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    /// In order of name, so the root comes first if there is one.
    pub fn namespaces(&self, thread_id: &str) -> Result<Vec<Namespace>> {
        let sql = "SELECT checkpoint_ns, max(checkpoint_id), count(*), max(rowid) FROM checkpoints WHERE thread_id = ? GROUP BY checkpoint_ns";
        self.all(sql, [thread_id], |row| {
            Ok(Namespace { name: text(row, 0)?, head_id: text(row, 1)?, checkpoints: extent(row, 2)? })
        })
    }

    pub fn checkpoint(&self, thread_id: &str, namespace: &str, id: &str) -> Result<Option<Row>> {
        let sql = "SELECT parent_checkpoint_id, iif(octet_length(checkpoint) > ?4 OR octet_length(metadata) > ?4, ?5, type),
                          iif(octet_length(checkpoint) <= ?4, checkpoint), iif(octet_length(metadata) <= ?4, metadata)
                   FROM checkpoints WHERE thread_id = ?1 AND checkpoint_ns = ?2 AND checkpoint_id = ?3";
        self.one(sql, params![thread_id, namespace, id, self.blob_limit, Blob::OVERSIZED], |row| {
            Ok(Row {
                namespace: namespace.into(),
                id: id.into(),
                parent_id: parent(row, 0)?,
                blob: blob(row, 1)?,
                metadata: bytes(row, 3)?.into(),
            })
        })
    }

    /// In the order in which they were written.
    pub fn writes(&self, thread_id: &str, namespace: &str, checkpoint_id: &str) -> Result<Vec<Write>> {
        macro_rules! select {
            ($task_path:literal) => {
                concat!(
                    "SELECT rowid, task_id, CAST(idx AS INTEGER), channel, iif(octet_length(value) > ?4, ?5, type), iif(octet_length(value) <= ?4, value), ",
                    $task_path,
                    " FROM writes WHERE thread_id = ?1 AND checkpoint_ns = ?2 AND checkpoint_id = ?3"
                )
            };
        }
        let sql = if self.lease()?.has_task_path() { select!("task_path") } else { select!("''") };
        let mut writes: Vec<_> = self.all(
            sql,
            params![thread_id, namespace, checkpoint_id, self.blob_limit, Blob::OVERSIZED],
            |row| {
                let index = row.get::<_, Option<i64>>(2)?.unwrap_or_default();
                Ok(Write {
                    order: row.get(0)?,
                    task_id: text(row, 1)?,
                    index,
                    channel: text(row, 3)?,
                    blob: blob(row, 4)?,
                    task_path: text(row, 6)?,
                })
            },
        )?;
        writes.sort_by_key(|write| write.order);
        Ok(writes)
    }

    /// For each subgraph namespace that has writes, the order of its newest.
    pub fn newest_subgraph_writes(&self, thread_id: &str) -> Result<BTreeMap<String, i64>> {
        let sql = "SELECT checkpoint_ns, max(rowid) FROM writes WHERE thread_id = ? AND checkpoint_ns > '' GROUP BY checkpoint_ns";
        self.all(sql, [thread_id], |row| Ok((text(row, 0)?, row.get(1)?)))
    }

    /// The root checkpoints newer than `after`, up to `through`, oldest first.
    pub fn links(&self, thread_id: &str, after: &str, through: &str) -> Result<Vec<Link>> {
        let sql = "SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints
                   WHERE thread_id = ? AND checkpoint_ns = '' AND checkpoint_id > ? AND checkpoint_id <= ? ORDER BY checkpoint_id";
        self.all(sql, [thread_id, after, through], |row| Ok((text(row, 0)?, parent(row, 1)?)))
    }

    /// Newest first.
    pub fn checkpoint_ids(
        &self,
        thread_id: &str,
        namespace: &str,
        before: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Vec<String>> {
        let sql = "SELECT checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id < ifnull(?, x'')
                   ORDER BY checkpoint_id DESC LIMIT +?";
        self.all(sql, params![thread_id, namespace, before, limit.map_or(-1, |limit| limit as i64)], |row| {
            text(row, 0)
        })
    }

    /// The oldest root checkpoint that is not older than `from`.
    pub fn first_checkpoint(&self, thread_id: &str, from: &str) -> Result<Option<String>> {
        let sql = "SELECT checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = '' AND checkpoint_id >= ? ORDER BY checkpoint_id LIMIT 1";
        self.one(sql, [thread_id, from], |row| text(row, 0))
    }

    /// In all namespaces.
    pub fn checkpoint_count(&self, thread_id: &str) -> Result<i64> {
        Ok(self
            .one("SELECT count(*) FROM checkpoints WHERE thread_id = ?", [thread_id], |row| row.get(0))?
            .unwrap_or_default())
    }

    pub fn checkpoints_through(&self, thread_id: &str, id: &str) -> Result<Extent> {
        let sql = "SELECT count(*), max(rowid) FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = '' AND checkpoint_id <= ?";
        Ok(self.one(sql, [thread_id, id], |row| extent(row, 0))?.unwrap_or_default())
    }

    pub fn writes_before(&self, thread_id: &str, id: &str) -> Result<Extent> {
        let sql = "SELECT count(*), max(rowid) FROM writes WHERE thread_id = ? AND checkpoint_ns = '' AND checkpoint_id < ?";
        Ok(self.one(sql, [thread_id, id], |row| extent(row, 0))?.unwrap_or_default())
    }
}

fn bytes<'r>(row: &'r rusqlite::Row<'_>, column: usize) -> rusqlite::Result<&'r [u8]> {
    Ok(match row.get_ref(column)? {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes,
        _ => &[],
    })
}

pub(super) fn text(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<String> {
    Ok(String::from_utf8_lossy(bytes(row, column)?).into())
}

fn parent(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<Option<String>> {
    Ok(Some(text(row, column)?).filter(|id| !id.is_empty()))
}

fn blob(row: &rusqlite::Row<'_>, first_column: usize) -> rusqlite::Result<Blob> {
    Ok(Blob { format: text(row, first_column)?, bytes: bytes(row, first_column + 1)?.into() })
}

pub(super) fn extent(row: &rusqlite::Row<'_>, first_column: usize) -> rusqlite::Result<Extent> {
    Ok(Extent {
        rows: row.get(first_column)?,
        newest_rowid: row.get::<_, Option<i64>>(first_column + 1)?.unwrap_or_default(),
    })
}
