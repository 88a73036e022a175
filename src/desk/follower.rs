//! The loop that keeps the index in step with the agent's file while a server runs.

use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Desk, Error, Readiness, Result};
use crate::source::Change;
use crate::thread::phase::Signs;
use crate::time::Time;

const TICK: Duration = Duration::from_millis(20);
const LIVENESS_EVERY: Duration = Duration::from_millis(250);
/// Counting the rows is the only way to notice some deletes, and takes 20 ms on a large file.
const CENSUS_EVERY: Duration = Duration::from_millis(800);
/// A long delete of ours moves every census, and comparing the file each time would crowd the agent.
const RECONCILE_MID_JOB_EVERY: Duration = Duration::from_secs(15);
/// Copying a backup over the file first empties it, which must not read as every thread deleted.
const ABSENCE_GRACE: Duration = Duration::from_millis(400);
const AFTER_TROUBLE: Duration = Duration::from_millis(250);

struct Follower<'a> {
    desk: &'a Desk,
    stop: &'a CancellationToken,
    liveness_at: Instant,
    census_at: Instant,
    reconciled_at: Instant,
    present_at: Option<Instant>,
    /// The agent's unused rowids, and our own count of purges, as last seen.
    census: Option<(Option<i64>, i64)>,
    /// The count of purges when a census was last due, whether or not it was then taken.
    purges: i64,
}

impl Desk {
    /// Runs until `stop`. Fails only if a second server turns out to have the data folder.
    pub fn follow(&self, stop: &CancellationToken) -> Result<()> {
        let now = Instant::now();
        let mut follower = Follower {
            desk: self,
            stop,
            liveness_at: now,
            census_at: now,
            reconciled_at: now,
            present_at: None,
            census: None,
            purges: 0,
        };
        self.changes.lock().needs_reconcile = true;
        while !stop.is_cancelled() {
            match follower.step() {
                Ok(()) => sleep(TICK),
                Err(Error::SecondServer) => return Err(Error::SecondServer),
                Err(error) => {
                    let trouble = Readiness::Trouble(error.to_string());
                    if self.readiness() != trouble {
                        tracing::warn!(file = %self.source.path().display(), "{error}; trying again");
                    }
                    self.readiness.set(trouble);
                    self.changes.lock().needs_reconcile = true;
                    sleep(AFTER_TROUBLE);
                }
            }
        }
        Ok(())
    }

    /// For a command: brings the index up to date, or waits for the server that keeps it to do so.
    pub fn catch_up(&self) -> Result<()> {
        while !self.claim_index()? {
            if self.index_state()?.is_current {
                self.readiness.set(Readiness::Ready);
                return Ok(());
            }
            sleep(TICK);
        }
        self.write(crate::store::Durability::Derived, |db| db.set_current(false))?;
        self.reconcile(|| Ok(true))?;
        self.stop_dead_runs()
    }

    fn index_arrivals(&self) -> Result<()> {
        let ids: Vec<_> = self.changes.lock().unindexed.drain().collect();
        if ids.is_empty() {
            return Ok(());
        }
        let began = Time::now();
        self.refresh(&ids)?;
        let mut changes = self.changes.lock();
        changes.behind_since = (!changes.unindexed.is_empty()).then_some(began);
        Ok(())
    }

    fn stop_dead_runs(&self) -> Result<()> {
        let running = self.read(|db| db.running())?;
        if running.is_empty() {
            return Ok(());
        }
        self.source.holder();
        let signs = |written_at| Signs {
            now: Time::now(),
            written_at,
            unheld_at: self.source.unheld_at(),
            found_dead: false,
        };
        let lapsed = running
            .into_iter()
            .filter(|(_, written_at)| signs(*written_at).have_lapsed(&self.settings.checkpoints));
        self.refresh(&lapsed.map(|(id, _)| id).collect::<Vec<_>>())
    }
}

impl Follower<'_> {
    fn step(&mut self) -> Result<()> {
        let desk = self.desk;
        desk.source.patrol(|change| desk.note(change))?;
        if desk.source.is_present() {
            self.present_at = Some(Instant::now());
            if desk.store.get().is_none() {
                desk.readiness.set(Readiness::default());
            }
        } else if desk.store.get().is_none() {
            desk.readiness.set(Readiness::NoFile);
            return Ok(());
        } else if self.present_at.is_some_and(|at| at.elapsed() < ABSENCE_GRACE) {
            return Ok(());
        }
        if !desk.claim_index()? {
            return Ok(());
        }
        desk.index_arrivals()?;
        if self.census_at.elapsed() > CENSUS_EVERY && !self.waits_for_job()? && self.take_census()? {
            desk.note(Change::Everything);
        }
        if std::mem::take(&mut desk.changes.lock().needs_reconcile) {
            self.take_census()?;
            desk.reconcile(|| {
                desk.source.patrol(|change| desk.note(change))?;
                self.keep_time()?;
                desk.index_arrivals().map(|()| !self.stop.is_cancelled())
            })?;
            self.reconciled_at = Instant::now();
        }
        self.keep_time()
    }

    /// Whether to put the census off, because a delete or prune is at work.
    fn waits_for_job(&mut self) -> Result<bool> {
        let purges = self.desk.index_state()?.purges;
        let waits = std::mem::replace(&mut self.purges, purges) != purges
            && self.reconciled_at.elapsed() < RECONCILE_MID_JOB_EVERY;
        if waits {
            self.desk.cache.invalidate_all();
            self.census_at = Instant::now();
        }
        Ok(waits)
    }

    /// Whether rows of either file were deleted since the last census.
    fn take_census(&mut self) -> Result<bool> {
        let is_needed = std::mem::take(&mut self.desk.changes.lock().needs_census);
        let gaps = match self.census.filter(|_| !is_needed) {
            Some((unchanged, _)) => unchanged,
            None => self.desk.source.read_if_present(0)?.map(|reader| reader.rowid_gaps()).transpose()?,
        };
        let purges = self.desk.index_state()?.purges;
        self.census_at = Instant::now();
        Ok(self.census.replace((gaps, purges)) != Some((gaps, purges)))
    }

    fn keep_time(&mut self) -> Result<()> {
        if self.liveness_at.elapsed() < LIVENESS_EVERY {
            return Ok(());
        }
        self.liveness_at = Instant::now();
        self.desk.changes.lock().forget_old_arrivals(Time::now());
        self.desk.stop_dead_runs()?;
        // A command in another process records events too.
        self.desk.publish_events()
    }
}
