//! Questions about the file as a whole, and about sizes. None of them fetches a blob.

use std::collections::{BTreeMap, HashMap};

use rusqlite::params;
use xxhash_rust::xxh3::xxh3_64;

use super::reader::{extent, text};
use super::{Reader, Result};
use crate::checkpoint::Extent;
use crate::codec;

/// Changes with any saver call on the thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub hash: i64,
    /// Reading threads in this order goes through the file from start to end.
    pub newest_rowid: i64,
}

/// A checkpoint with its writes: the unit in which rows are erased.
#[derive(Clone, Debug, PartialEq)]
pub struct Parcel {
    pub namespace: String,
    pub id: String,
    pub bytes: i64,
    /// False for writes whose checkpoint is missing, or has yet to land.
    pub has_checkpoint: bool,
    /// The order of its newest write.
    pub newest_write: Option<i64>,
}

impl Reader<'_> {
    /// Of up to `limit` threads, in order of id, starting at `from`.
    pub fn fingerprints(&self, from: &str, limit: i64) -> Result<Vec<(String, Fingerprint)>> {
        let sql = "SELECT thread_id, count(*), max(rowid), max(checkpoint_id) FROM checkpoints
                   WHERE thread_id >= ? AND thread_id < x'' GROUP BY thread_id ORDER BY thread_id LIMIT +?";
        let threads: Vec<_> =
            self.all(sql, params![from, limit], |row| Ok((text(row, 0)?, extent(row, 1)?, text(row, 3)?)))?;
        let last = threads.last().map_or("", |(id, ..)| id);
        let sql = "SELECT thread_id, count(*), max(rowid) FROM writes WHERE thread_id BETWEEN ? AND ? GROUP BY thread_id";
        let writes: HashMap<String, Extent> =
            self.all(sql, [from, last], |row| Ok((text(row, 0)?, extent(row, 1)?)))?;
        let fingerprint = |(id, checkpoints, newest_id): (String, Extent, String)| {
            let hash = xxh3_64(&codec::to_bytes(&(checkpoints, newest_id, writes.get(&id)))).cast_signed();
            (id, Fingerprint { hash, newest_rowid: checkpoints.newest_rowid })
        };
        Ok(threads.into_iter().map(fingerprint).collect())
    }

    pub fn fingerprint(&self, thread_id: &str) -> Result<Option<i64>> {
        Ok(self
            .fingerprints(thread_id, 1)?
            .pop()
            .filter(|(id, _)| id == thread_id)
            .map(|(_, fingerprint)| fingerprint.hash))
    }

    /// How many rowids of `checkpoints` are unused. Appending leaves this as it is, and deleting
    /// does not, so it tells of a delete that new rows would otherwise hide.
    pub fn rowid_gaps(&self) -> Result<i64> {
        let sql =
            "SELECT ifnull((SELECT max(rowid) FROM checkpoints), 0) - (SELECT count(*) FROM checkpoints)";
        Ok(self.one(sql, [], |row| row.get(0))?.unwrap_or_default())
    }

    /// Oldest first.
    pub fn parcels(&self, thread_id: &str) -> Result<Vec<Parcel>> {
        let sql = "SELECT checkpoint_ns, checkpoint_id, ifnull(sum(bytes), 0), max(write IS NULL), max(write) FROM (
                       SELECT checkpoint_ns, checkpoint_id, octet_length(checkpoint) + ifnull(octet_length(metadata), 0) AS bytes, NULL AS write
                       FROM checkpoints WHERE thread_id = ?1
                       UNION ALL SELECT checkpoint_ns, checkpoint_id, octet_length(value), rowid FROM writes WHERE thread_id = ?1)
                   GROUP BY checkpoint_id, checkpoint_ns ORDER BY checkpoint_id";
        self.all(sql, [thread_id], |row| {
            Ok(Parcel {
                namespace: text(row, 0)?,
                id: text(row, 1)?,
                bytes: row.get(2)?,
                has_checkpoint: row.get(3)?,
                newest_write: row.get(4)?,
            })
        })
    }

    /// How many of a thread's checkpoints each serializer wrote.
    pub fn formats(&self, thread_id: &str) -> Result<BTreeMap<String, i64>> {
        self.all(
            "SELECT type, count(*) FROM checkpoints WHERE thread_id = ? GROUP BY type",
            [thread_id],
            |row| Ok((text(row, 0)?, row.get(1)?)),
        )
    }

    /// Up to `limit` thread ids of `writes`, starting at `from`, each with its number of rows that
    /// have no checkpoint.
    pub fn orphaned_writes(&self, from: &str, limit: i64) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT thread_id, sum(NOT EXISTS (SELECT 1 FROM checkpoints AS c
                       WHERE (c.thread_id, c.checkpoint_ns, c.checkpoint_id) = (w.thread_id, w.checkpoint_ns, w.checkpoint_id)))
                   FROM writes AS w WHERE thread_id >= ? AND thread_id < x'' GROUP BY thread_id ORDER BY thread_id LIMIT +?";
        self.all(sql, params![from, limit], |row| Ok((text(row, 0)?, row.get(1)?)))
    }

    /// The bytes of the file that hold nothing, which compacting returns to the disk.
    pub fn free_bytes(&self) -> Result<i64> {
        let sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        Ok(self.one(sql, [], |row| row.get(0))?.unwrap_or_default())
    }
}
