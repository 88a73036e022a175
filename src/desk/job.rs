//! What deleting and pruning share: a job on some threads, its steps and its tally.

use std::collections::HashSet;

use serde::Serialize;

use super::{Desk, Error, Result};
use crate::source::{Parcel, persist};
use crate::store::{Durability, Filter, Lock};
use crate::thread::{Phase, Thread};

/// How many threads are planned at once, before any of them is erased.
const GROUP: usize = 200;
/// As much as is erased in one step. A thread no larger than this goes whole or not at all.
const STEP_BYTES: i64 = 2 << 20;

/// One delete or prune.
pub struct Job<'a> {
    pub ids: &'a [String],
    pub actor: &'a str,
    /// False only previews.
    pub is_confirmed: bool,
    /// What chose the threads. It is checked again on each, just before it goes.
    pub filter: &'a Filter,
    /// Told how many threads are done; returning false stops the job.
    pub progress: &'a dyn Fn(usize) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    #[strum(to_string = "not found")]
    NotFound,
    #[strum(to_string = "running")]
    Running,
    #[strum(to_string = "unreadable")]
    Unreadable,
    #[strum(to_string = "written to meanwhile")]
    Changed,
    #[strum(to_string = "its state would have changed")]
    StateWouldChange,
    #[strum(to_string = "too large to check beside a running agent")]
    TooLarge,
}

/// What a job removed, or would remove.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    pub threads: usize,
    pub checkpoints: usize,
    pub bytes: i64,
    /// Only a prune counts these two.
    pub forks: usize,
    pub messages_only_in_history: usize,
    pub skipped: Vec<(String, Skip)>,
    /// A reader kept a WAL from being emptied, so the removed text is still in it.
    pub wal_in_use: bool,
}

impl Tally {
    pub(super) fn of(parcels: &[Parcel]) -> Self {
        let checkpoints = parcels.iter().filter(|parcel| parcel.has_checkpoint).count();
        Self {
            threads: 1,
            checkpoints,
            bytes: parcels.iter().map(|parcel| parcel.bytes).sum(),
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.threads += other.threads;
        self.checkpoints += other.checkpoints;
        self.bytes += other.bytes;
        self.forks += other.forks;
        self.messages_only_in_history += other.messages_only_in_history;
    }
}

impl<'a> Job<'a> {
    /// For threads that were named one by one.
    pub fn on(ids: &'a [String], actor: &'a str, is_confirmed: bool) -> Self {
        static ANY: std::sync::LazyLock<Filter> = std::sync::LazyLock::new(Filter::default);
        Self { ids, actor, is_confirmed, filter: &ANY, progress: &|_| true }
    }

    pub(super) fn objection(&self, thread: &Thread) -> Option<Skip> {
        match thread.phase {
            Phase::Running => Some(Skip::Running),
            _ => (!self.filter.still_chooses(thread)).then_some(Skip::Changed),
        }
    }
}

/// Takes the oldest parcels that fit in one step.
pub fn next_step(parcels: &mut Vec<Parcel>) -> Vec<Parcel> {
    let mut bytes = 0;
    let fitting = parcels.iter().take_while(|parcel| {
        bytes += parcel.bytes + 1024;
        bytes <= STEP_BYTES
    });
    let count = fitting.count().max(1).min(parcels.len());
    parcels.drain(..count).collect()
}

impl Desk {
    pub fn check_changeable(&self) -> Result<()> {
        if self.settings.checkpoints.read_only {
            Err(Error::ReadOnly)
        } else {
            Ok(self.source.check_writable()?)
        }
    }

    /// Runs `work` on each group of the job's threads, then clears away the traces of what it removed.
    pub(super) fn run_job(
        &self,
        job: &Job<'_>,
        mut work: impl FnMut(&[&String], &mut Tally) -> Result<()>,
    ) -> Result<Tally> {
        if job.is_confirmed {
            self.check_changeable()?;
        }
        let is_erasing = job.is_confirmed && !job.ids.is_empty();
        let share_lock = || self.own_store().and_then(|_| Ok(self.folder.share(Lock::Erasing)?));
        let _erasing = is_erasing.then(share_lock).transpose()?;
        let mut seen = HashSet::new();
        let ids: Vec<_> = job.ids.iter().filter(|id| seen.insert(*id)).collect();
        let mut tally = Tally::default();
        for (index, group) in ids.chunks(GROUP).enumerate() {
            if is_erasing {
                self.own_store()?.fold_wal()?;
                self.write(Durability::Derived, |db| db.expect_wal_traces())?;
            }
            self.look()?;
            work(group, &mut tally)?;
            if !(job.progress)(index * GROUP + group.len()) {
                break;
            }
        }
        if is_erasing {
            // Again, as another job may have emptied the WALs meanwhile.
            self.write(Durability::Derived, |db| db.expect_wal_traces())?;
            self.own_store()?.scrub()?;
            tally.wal_in_use = !persist(|| self.clear_wals())?;
            self.usage.forget();
        }
        Ok(tally)
    }

    /// False if a reader kept us from it. Our file remembers that, and housekeeping tries again.
    pub(super) fn clear_wals(&self) -> Result<bool> {
        let traces = self.read(|db| db.wal_traces())?;
        let theirs = !self.source.is_present() || self.source.clear_wal()?;
        let are_cleared = self.own_store()?.clear_wal()? && theirs;
        if are_cleared {
            self.write(Durability::Derived, |db| db.forget_wal_traces(traces))?;
        }
        Ok(are_cleared)
    }
}
