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
/// Copying a backup over the file first empties it, which must not read as every thread deleted.
const ABSENCE_GRACE: Duration = Duration::from_millis(400);
const LONGEST_REST: Duration = Duration::from_secs(2);
const AFTER_TROUBLE: Duration = Duration::from_millis(250);

struct Follower<'a> {
    desk: &'a Desk,
    stop: &'a CancellationToken,
    liveness_at: Instant,
    census_due: Instant,
    present_at: Option<Instant>,
    /// The agent's unused rowids, and our own count of purges, as last seen.
    census: Option<(Option<i64>, i64)>,
}

impl Desk {
    /// Runs until `stop`. Fails only if a second server turns out to have the data folder.
    pub fn follow(&self, stop: &CancellationToken) -> Result<()> {
        let now = Instant::now();
        let mut follower =
            Follower { desk: self, stop, liveness_at: now, census_due: now, present_at: None, census: None };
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
            if self.own_store()?.read(|db| db.index_state())?.is_current {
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
        if Instant::now() > self.census_due && self.take_census()? {
            desk.note(Change::Everything);
        }
        if std::mem::take(&mut desk.changes.lock().needs_reconcile) {
            self.take_census()?;
            let (began, was_ready) = (Instant::now(), desk.readiness().is_ready());
            desk.reconcile(|| {
                desk.source.patrol(|change| desk.note(change))?;
                self.keep_time()?;
                desk.index_arrivals().map(|()| !self.stop.is_cancelled())
            })?;
            // A long delete changes every census, and scans back to back make the agent's WAL grow.
            if was_ready {
                self.census_due =
                    self.census_due.max(Instant::now() + (began.elapsed() * 2).min(LONGEST_REST));
            }
        }
        self.keep_time()
    }

    /// Whether rows of either file were deleted since the last census.
    fn take_census(&mut self) -> Result<bool> {
        let is_needed = std::mem::take(&mut self.desk.changes.lock().needs_census);
        let gaps = match self.census.filter(|_| !is_needed) {
            Some((unchanged, _)) => unchanged,
            None => self.desk.source.read_if_present(0)?.map(|reader| reader.rowid_gaps()).transpose()?,
        };
        let purges = self.desk.own_store()?.read(|db| db.index_state())?.purges;
        self.census_due = Instant::now() + CENSUS_EVERY;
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
