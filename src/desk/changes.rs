//! What the watcher has seen and the index has yet to take in.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::{Desk, Result};
use crate::source::Change;
use crate::time::Time;

/// Far longer than any read that may have missed the arrival in the index.
const REMEMBER_ARRIVALS: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Changes {
    /// When each thread's newest row was seen to arrive; write rows carry no time of their own.
    pub arrivals: HashMap<String, Time>,
    pub unindexed: HashSet<String>,
    /// Since when the index has been behind.
    pub behind_since: Option<Time>,
    /// Rows may have been deleted.
    pub needs_census: bool,
    /// The whole file must be compared with the index.
    pub needs_reconcile: bool,
}

impl Changes {
    pub fn forget_old_arrivals(&mut self, now: Time) {
        self.arrivals.retain(|id, at| now.since(*at) < REMEMBER_ARRIVALS || self.unindexed.contains(id));
    }
}

impl Desk {
    pub(super) fn look(&self) -> Result<()> {
        Ok(self.source.look(|change| self.note(change))?)
    }

    pub(super) fn note(&self, change: Change) {
        let mut changes = self.changes.lock();
        changes.needs_census = true;
        match change {
            Change::Threads { written, cut } => {
                let now = Time::now();
                self.cache.tick();
                changes.arrivals.extend(written.iter().map(|id| (id.clone(), now)));
                for id in written.into_iter().chain(cut) {
                    self.cache.invalidate(&id);
                    changes.unindexed.insert(id);
                    changes.behind_since.get_or_insert(now);
                }
            }
            Change::Unexplained => self.cache.invalidate_all(),
            Change::Everything => {
                self.cache.invalidate_all();
                changes.needs_reconcile = true;
            }
        }
    }

    /// How far lists are behind the file.
    pub fn index_lag(&self) -> Duration {
        self.changes.lock().behind_since.map_or(Duration::ZERO, |since| Time::now().since(since))
    }
}
