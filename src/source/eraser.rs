//! The only code that changes the agent's file: deleting rows, and compacting.
//!
//! The agent fails its run after waiting 5 s for the write lock, and a JavaScript agent is frozen
//! for as long as it waits. So we take the lock in short batches, and pause between them.

use std::thread::sleep;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use rusqlite::{Connection, ErrorCode};

use super::lease::{Lease, Purpose};
use super::{Error, Holder, Parcel, Reader, Result, Source};
use crate::platform;

const BATCH: Duration = Duration::from_millis(12);
/// Longer than the gaps between the tries of an agent that has waited out one batch. It is spent
/// idle, since the agent's commits also wait for the disk that we keep busy.
const PAUSE: Duration = Duration::from_millis(30);
const SAME_JOB: Duration = Duration::from_secs(1);
const FEW_FRAMES: i64 = 1000;
const PATIENCE: Duration = Duration::from_secs(3);

/// A write transaction.
pub struct Eraser<'a> {
    pub reader: Reader<'a>,
    began: Instant,
}

impl Eraser<'_> {
    pub fn has_time(&self) -> bool {
        self.began.elapsed() < BATCH
    }

    /// Removes the parcels, and puts them back unless `is_sound` then agrees.
    pub fn remove_if<E: From<Error>>(
        &mut self,
        thread_id: &str,
        parcels: &[Parcel],
        is_sound: impl FnOnce(&mut Reader<'_>) -> std::result::Result<bool, E>,
    ) -> std::result::Result<bool, E> {
        self.reader.lease()?.run("SAVEPOINT parcels")?;
        self.remove(thread_id, parcels)?;
        let is_sound = is_sound(&mut self.reader)?;
        let lease = self.reader.lease()?;
        if !is_sound {
            lease.run("ROLLBACK TO parcels")?;
        }
        lease.run("RELEASE parcels")?;
        Ok(is_sound)
    }

    pub fn remove(&self, thread_id: &str, parcels: &[Parcel]) -> Result<()> {
        let lease = self.reader.lease()?;
        for sql in [
            "DELETE FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?",
            "DELETE FROM writes WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?",
        ] {
            let mut statement = lease.prepare_cached(sql)?;
            for parcel in parcels {
                statement.execute([thread_id, &parcel.namespace, &parcel.id])?;
            }
        }
        Ok(())
    }
}

impl Source {
    pub fn check_writable(&self) -> Result<()> {
        if self.path.exists() && !platform::may_act_as_owner(&self.path) {
            Err(Error::NotOwner)
        } else {
            Ok(())
        }
    }

    fn writer(&self) -> Result<Lease<'_>> {
        self.check_writable()?;
        let lease = self.connections.lend(Purpose::Write)?;
        // The commit neither syncs nor checkpoints: both are done after the lock is given back.
        // A savepoint's journal holds the rows being erased, so it stays in memory.
        lease.execute_batch("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA temp_store = MEMORY")?;
        Ok(lease)
    }

    /// Runs one batch. `work` should return once [`Eraser::has_time`] is false.
    pub fn erase<T, E: From<Error>>(
        &self,
        blob_limit: u64,
        work: impl FnOnce(&mut Eraser<'_>) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let mut erased_at = self.erased_at.lock();
        if erased_at.is_some_and(|at| at.elapsed() < SAME_JOB) && self.holder() != Holder::Nobody {
            sleep(PAUSE);
        }
        let mut lease = self.writer()?;
        lease.busy_handler(Some(wait_briskly::<5000>)).map_err(Error::from)?;
        lease.run("BEGIN IMMEDIATE")?;
        let mut eraser = Eraser { reader: Reader::within(lease, blob_limit), began: Instant::now() };
        let outcome = work(&mut eraser)?;
        let lease = eraser.reader.lease()?;
        lease.run("COMMIT")?;
        *erased_at = Some(Instant::now());
        checkpoint(lease, "PASSIVE")?;
        Ok(outcome)
    }

    /// Empties the WAL, whose old frames still hold what was erased. False if a reader kept us from it.
    /// This blocks the agent, so it is tried only when little is left to copy, and gives up early.
    pub fn clear_wal(&self) -> Result<bool> {
        let mut lease = self.writer()?;
        lease.busy_handler(Some(wait_briskly::<20>))?;
        let is_nearly_copied = checkpoint(&lease, "PASSIVE")?.is_some_and(|left| left < FEW_FRAMES);
        Ok(is_nearly_copied && checkpoint(&lease, "TRUNCATE")?.is_some())
    }

    /// Rewrites the file without its free pages. This locks it for as long as it takes.
    pub fn compact(&self) -> Result<()> {
        // Another Threaddesk holds the file for moments at a time; an agent holds it throughout.
        if !persist(|| if self.holder().is_present() { Ok(false) } else { self.can_lock_alone() })? {
            return Err(Error::InUse);
        }
        let folder = self.path.parent().unwrap_or(&self.path);
        let live = self.sizes().total().saturating_sub(self.read(0)?.free_bytes()?.cast_unsigned());
        // One copy for the new file, and one for its way through the WAL.
        let (needed, free) = (ByteSize(live * 2), ByteSize(fs4::available_space(folder)?));
        if free < needed {
            return Err(Error::DiskFull { needed, free });
        }
        let lease = self.writer()?;
        lease.pragma_update(None, "temp_store_directory", folder.to_string_lossy())?;
        lease.execute_batch("PRAGMA temp_store = FILE; PRAGMA synchronous = FULL; VACUUM")?;
        persist(|| self.clear_wal()).map(drop)
    }

    /// SQLite's own word that nobody has the file open, which holds where locks cannot be probed too.
    fn can_lock_alone(&self) -> Result<bool> {
        self.release();
        let lease = self.writer()?;
        lease.busy_timeout(Duration::ZERO)?;
        match lease.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN IMMEDIATE; COMMIT") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(false),
            locked => Ok(locked.map(|()| true)?),
        }
    }
}

/// Waits about this many milliseconds for a lock. SQLite's own waiting backs off to 100 ms between
/// tries, and would seldom find a gap in a busy agent's commits.
fn wait_briskly<const MILLIS: i32>(tries: i32) -> bool {
    sleep(Duration::from_micros(150));
    tries < MILLIS * 5
}

/// How many frames of the WAL are not in the file yet; `None` if the checkpoint was blocked.
fn checkpoint(connection: &Connection, mode: &str) -> Result<Option<i64>> {
    let sql = format!("PRAGMA wal_checkpoint({mode})");
    let (was_blocked, frames, folded): (bool, i64, i64) =
        connection.query_row(&sql, [], |row| row.try_into())?;
    Ok((!was_blocked).then_some(frames - folded))
}

/// Repeats an attempt on the file until it gives true, for a few seconds at most.
pub fn persist<E>(mut attempt: impl FnMut() -> std::result::Result<bool, E>) -> std::result::Result<bool, E> {
    let began = Instant::now();
    while !attempt()? {
        if began.elapsed() > PATIENCE {
            return Ok(false);
        }
        sleep(PAUSE);
    }
    Ok(true)
}
