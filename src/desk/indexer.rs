//! Bringing the index into line with the agent's file. Events are recorded in the same transaction.

use std::time::{Duration, Instant};

use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::load::{Effort, Found};
use super::{Desk, Readiness, Result, feed, handover};
use crate::codec;
use crate::store::{self, Db, Durability, Entry, IndexState, Lock};
use crate::time::Time;

/// Raise this when a change to the rules makes what older versions indexed wrong.
const RULES_VERSION: u32 = 1;
const BATCH: Duration = Duration::from_millis(100);
const THREADS_PER_PAGE: i64 = 2000;
/// With more stale threads than this, lists are refused until they are all in.
const FEW_THREADS: usize = 500;
/// A history is saved again once this much reading would be lost without it.
const WORTH_SAVING: usize = 2 << 20;

impl Desk {
    /// Tries to become the one process that writes the index.
    pub(super) fn claim_index(&self) -> Result<bool> {
        if self.index_lock.get().is_some() {
            return Ok(true);
        }
        self.own_store()?;
        let Some(lock) = self.folder.lock(Lock::Index)? else {
            return Ok(false);
        };
        let derivation = self.derivation();
        self.write(Durability::Derived, |db| match db.index_state()?.derivation == derivation {
            true => Ok(()),
            false => db.mark_all_stale(derivation),
        })?;
        self.cache.invalidate_all();
        self.index_lock.get_or_init(|| lock);
        Ok(true)
    }

    pub(super) fn index_state(&self) -> Result<IndexState> {
        Ok(self.own_store()?.read(|db| db.index_state())?)
    }

    /// Has the whole index derived again; what is kept stays.
    pub fn reindex(&self) -> Result<()> {
        self.store
            .get()
            .map(|store| store.write(Durability::Derived, |db| db.mark_all_stale(0)))
            .transpose()?;
        Ok(())
    }

    fn derivation(&self) -> i64 {
        let checkpoints = &self.settings.checkpoints;
        let key = checkpoints.aes_key.as_ref().map(ExposeSecret::expose_secret);
        let hash = Sha256::digest(codec::to_bytes(&(
            RULES_VERSION,
            &self.settings.agent.name,
            key,
            self.blob_limit(),
        )));
        // Enough to notice another key, and too little to test guesses at it against.
        i64::from(u32::from_le_bytes([hash[0], hash[1], hash[2], 0])) + 1
    }

    /// Compares the whole file with the index, and takes in the difference. `between` runs after
    /// each short stretch of work, and stops the whole by returning false.
    pub(super) fn reconcile(&self, mut between: impl FnMut() -> Result<bool>) -> Result<()> {
        let mut stale: Vec<_> = self.read(|db| db.unindexed_lives())?.into_iter().map(|id| (0, id)).collect();
        let mut from = Some(String::new());
        while let Some(start) = from {
            let page = match self.source.read_if_present(0)? {
                Some(reader) => reader.fingerprints(&start, THREADS_PER_PAGE)?,
                None => Vec::new(),
            };
            let last =
                page.last().filter(|_| page.len() as i64 == THREADS_PER_PAGE).map(|(id, _)| id.clone());
            let mut indexed = self.read(|db| db.fingerprints(&start, last.as_deref()))?;
            let differing = page
                .into_iter()
                .filter(|(id, fingerprint)| indexed.remove(id) != Some(Some(fingerprint.hash)));
            stale.extend(differing.map(|(id, fingerprint)| (fingerprint.newest_rowid, id)));
            stale.extend(
                indexed.into_iter().filter(|(_, fingerprint)| fingerprint.is_some()).map(|(id, _)| (0, id)),
            );
            from = last.map(|id| id + "\0");
            if !between()? {
                return Ok(());
            }
        }
        stale.sort_unstable();
        let gone = stale.partition_point(|(rowid, _)| *rowid == 0);
        let ids: Vec<_> = stale.into_iter().map(|(_, id)| id).collect();
        let are_many = ids.len() > FEW_THREADS;
        if are_many {
            self.write(Durability::Derived, |db| db.set_current(false))?;
        }
        // Without the lock, housekeeping would scrub the search index before it has been emptied.
        let erasing = (gone > FEW_THREADS).then(|| self.folder.share(Lock::Erasing)).transpose()?;
        if erasing.is_some() {
            self.write(Durability::Derived, |db| db.expect_removals(gone))?;
        }
        let mut done = 0;
        while done < ids.len() {
            if are_many || !self.readiness().is_ready() {
                self.readiness.set(Readiness::Indexing { done, total: ids.len() });
            }
            done += self.refresh_some(&ids[done..])?;
            if !between()? {
                return Ok(());
            }
        }
        if erasing.is_some() {
            self.own_store()?.scrub()?;
        }
        if !self.readiness().is_ready() {
            self.write(Durability::Derived, |db| db.set_current(true))?;
            self.own_store()?.rest()?;
        }
        self.readiness.set(if self.source.is_present() { Readiness::Ready } else { Readiness::NoFile });
        Ok(())
    }

    /// Indexes these threads now. Where another process keeps the index, it will find them itself.
    pub(super) fn refresh(&self, ids: &[String]) -> Result<()> {
        let mut done = 0;
        while done < ids.len() && self.index_lock.get().is_some() {
            done += self.refresh_some(&ids[done..])?;
        }
        self.publish_events()
    }

    /// Indexes as many as fit in one batch, and returns how many that was.
    fn refresh_some(&self, ids: &[String]) -> Result<usize> {
        let indexing = self.indexing.lock();
        let before = self.index_state()?;
        let began = Instant::now();
        let mut batch = Vec::new();
        for id in ids {
            batch.push((id, self.load(id, Effort::Thorough)?));
            if began.elapsed() > BATCH {
                break;
            }
        }
        let histories: Vec<_> =
            batch.iter().map(|(_, found)| found.history.clone().unwrap_or_default()).collect();
        let written = self.write(Durability::Derived, |db| {
            if db.index_state()?.purges != before.purges {
                return Ok(0);
            }
            for ((id, found), history) in batch.iter().zip(&histories) {
                self.take_in(db, id, found, &mut history.lock(), before.was_complete)?;
            }
            Ok(batch.len())
        })?;
        parking_lot::MutexGuard::unlock_fair(indexing);
        for (id, found) in &batch {
            if found.sighting != found.thread.as_ref().map(|thread| thread.sighting())
                && (before.was_complete || found.sighting.is_some())
                || found.has_lives
            {
                self.cache.invalidate(id);
            }
        }
        self.publish_events()?;
        Ok(written)
    }

    fn take_in(
        &self,
        db: &Db<'_>,
        id: &str,
        found: &Found,
        history: &mut crate::thread::History,
        was_complete: bool,
    ) -> store::Result<()> {
        // Hidden, but not announced: the deletion does that, unless it ends up sparing the thread.
        if found.is_being_erased && found.thread.is_none() {
            return db.unindex(id).map(drop);
        }
        if found.has_lives {
            db.settle_lives(
                id,
                found.life.as_ref().map(|life| life.n),
                found.first_checkpoint.as_deref(),
                Time::now(),
            )?;
        }
        let Some(thread) = &found.thread else {
            return if db.unindex(id)? { feed::record_deletion(db, id) } else { Ok(()) };
        };
        let transcript = history.transcript.entries();
        db.index(&Entry {
            thread,
            fingerprint: found.fingerprint,
            summary: &thread.summary(transcript),
            transcript,
        })?;
        if history.cost - history.saved_cost > WORTH_SAVING.max(history.weight()) {
            history.saved_cost = history.cost;
            db.save_history(id, history)?;
        } else if history.saved_cost == 0 && found.sighting.is_some() {
            db.drop_history(id)?;
        }
        handover::settle(db, thread)?;
        let seen = thread.sighting();
        let is_news = match &found.sighting {
            Some(before) => (before.phase, before.situation) != (seen.phase, seen.situation),
            None => was_complete || seen.written_at >= self.started_at,
        };
        if is_news && thread.run.is_some() { self.record_phase(db, thread) } else { Ok(()) }
    }
}
