//! Looking after the two files: what deleting and pruning share, the schedule, compaction and backup.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{Desk, Error, Result};
use crate::source::{self, Parcel};
use crate::store::{Durability, Filter, Folder, Page};
use crate::thread::{Phase, Thread};
use crate::time::Time;

/// How many threads are planned at once, before any of them is erased.
pub const GROUP: usize = 200;
/// As much as is erased in one step. A thread no larger than this goes whole or not at all.
const STEP_BYTES: i64 = 2 << 20;
const ERASURES_EVERY: Duration = Duration::from_secs(5);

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

    /// Runs `work` on each group of the job's threads, then empties the WALs of what it removed.
    pub(super) fn run_job(
        &self,
        job: &Job<'_>,
        work: impl Fn(&[&String], &mut Tally) -> Result<()>,
    ) -> Result<Tally> {
        if job.is_confirmed {
            self.check_changeable()?;
        }
        let mut seen = HashSet::new();
        let ids: Vec<_> = job.ids.iter().filter(|id| seen.insert(*id)).collect();
        let mut tally = Tally::default();
        for (index, group) in ids.chunks(GROUP).enumerate() {
            self.look()?;
            work(group, &mut tally)?;
            if !(job.progress)(index * GROUP + group.len()) {
                break;
            }
        }
        if job.is_confirmed && !ids.is_empty() {
            tally.wal_in_use = !self.clear_wals()?;
            self.usage.forget();
        }
        Ok(tally)
    }

    pub(super) fn clear_wals(&self) -> Result<bool> {
        let theirs = !self.source.is_present() || self.source.clear_wal()?;
        Ok(self.store.get().map_or(Ok(true), |store| store.clear_wal())? && theirs)
    }

    /// Runs until `stop`: finishes deletions that were cut off, and applies `[retention]`.
    pub fn keep_house(&self, stop: &CancellationToken) {
        let (mut erasures_at, mut retention_at, mut left_over) = (None::<Instant>, None::<Instant>, None);
        while !stop.is_cancelled() {
            let is_due = |last: &mut Option<Instant>, every| {
                last.is_none_or(|at| at.elapsed() >= every).then(|| *last = Some(Instant::now())).is_some()
            };
            let mut outcome = Ok(());
            if self.source.is_present() && is_due(&mut erasures_at, ERASURES_EVERY) {
                outcome = self.finish_erasures(&mut left_over);
            }
            if self.readiness() == super::Readiness::Ready
                && is_due(&mut retention_at, self.settings.retention.every)
            {
                outcome = outcome.and(self.apply_retention(stop));
            }
            if let Err(error) = outcome {
                tracing::warn!("upkeep failed, and will be tried again: {error}");
            }
            thread::sleep(Duration::from_millis(200));
        }
    }

    fn apply_retention(&self, stop: &CancellationToken) -> Result<()> {
        let (retention, now) = (&self.settings.retention, Time::now());
        self.write(Durability::Derived, |db| {
            db.sweep_lives(now).and_then(|()| db.sweep_events(now, retention.events))
        })?;
        for (age, deletes) in [(retention.delete_after, true), (retention.prune_after, false)] {
            let Some(age) = age else { continue };
            let filter = &Filter {
                written_before: Some(now - age),
                phases: deletes.then(|| vec![Phase::Finished]),
                ..Filter::default()
            };
            let ids = &self.ids(filter, Page::default())?;
            let job = Job {
                ids,
                actor: "retention",
                is_confirmed: true,
                filter,
                progress: &|_| !stop.is_cancelled(),
            };
            let tally = if deletes { self.delete(&job)? } else { self.prune(&job, 1)? };
            if tally.threads > 0 {
                tracing::info!(
                    threads = tally.threads,
                    bytes = tally.bytes,
                    "retention {}",
                    if deletes { "deleted" } else { "pruned" }
                );
            }
        }
        Ok(())
    }

    /// Returns the size of the agent's file before and after.
    pub fn compact(&self) -> Result<(u64, u64)> {
        self.check_changeable()?;
        self.finish_erasures(&mut None)?;
        let size = || [self.source.bytes()].map(|(main, wal)| main + wal)[0];
        let before = size();
        self.source.compact()?;
        self.store.get().map(|store| store.compact()).transpose()?;
        self.source.release();
        Ok((before, size()))
    }

    /// Copies the agent's file to `destination`, and our own into the data folder beside it,
    /// which is returned if we have one.
    pub fn back_up(&self, destination: &Path, progress: impl Fn(u64, u64)) -> Result<Option<PathBuf>> {
        let folder = Folder::new(destination.with_added_extension("threaddesk"));
        let mut stale_wal = destination.as_os_str().to_owned();
        stale_wal.push("-wal");
        if let Some(taken) =
            [destination, folder.path(), Path::new(&stale_wal)].into_iter().find(|path| path.exists())
        {
            return Err(Error::Conflict(format!("{} already exists", taken.display())));
        }
        let failed = |error: io::Error| {
            Error::Invalid(format!("{} cannot be written: {error}", destination.display()))
        };
        // Under another name until it is whole, so that a cut-off copy never passes for a backup.
        let partial = tempfile::NamedTempFile::new_in(destination.parent().unwrap_or(destination))
            .map_err(failed)?
            .into_temp_path();
        self.source.back_up(&partial, progress)?;
        let mut permissions = fs::metadata(self.source.path()).map_err(source::Error::from)?.permissions();
        if permissions.readonly() {
            permissions = fs::metadata(&partial).map_err(failed)?.permissions();
        }
        fs::set_permissions(&partial, permissions).map_err(failed)?;
        if let Some(store) = self.store.get() {
            store.back_up(&folder)?;
            self.folder
                .read_key()
                .map_err(failed)?
                .iter()
                .try_for_each(|key| folder.keep_key(key))
                .map_err(failed)?;
        }
        partial.persist_noclobber(destination).map_err(|refusal| failed(refusal.error))?;
        Ok(self.store.get().map(|_| folder.path().into()))
    }
}
