//! What a server does on a schedule: finishing deletions that were cut off, and `[retention]`.

use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Desk, Job, Readiness, Result};
use crate::store::{Durability, Filter, Page};
use crate::thread::Phase;
use crate::time::Time;

const TICK: Duration = Duration::from_millis(200);
const ERASURES_EVERY: Duration = Duration::from_secs(5);

/// True the first time, and then once in each period.
fn is_due(last: &mut Option<Instant>, every: Duration) -> bool {
    let is_due = last.is_none_or(|at| at.elapsed() >= every);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}

impl Desk {
    /// Runs until `stop`.
    pub fn keep_house(&self, stop: &CancellationToken) {
        let (mut erasures_at, mut retention_at) = (None, None);
        while !stop.is_cancelled() {
            let mut outcome = Ok(());
            if self.source.is_present() && is_due(&mut erasures_at, ERASURES_EVERY) {
                outcome = self.finish_erasures();
            }
            if self.readiness() == Readiness::Ready
                && is_due(&mut retention_at, self.settings.retention.every)
            {
                outcome = outcome.and(self.apply_retention(stop));
            }
            if let Err(error) = outcome {
                tracing::warn!("upkeep failed, and will be tried again: {error}");
            }
            sleep(TICK);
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
            let (tally, deed) =
                if deletes { (self.delete(&job)?, "deleted") } else { (self.prune(&job, 1)?, "pruned") };
            if tally.threads > 0 {
                tracing::info!(threads = tally.threads, bytes = tally.bytes, "retention {deed}");
            }
        }
        Ok(())
    }
}
