//! Where the bytes of the agent's file are. Measuring reads every thread, so it is done in the
//! background, on request, and the result is kept for a while.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::load::Effort;
use super::{Desk, Job, Result, Tally};
use crate::store::{Filter, Page};
use crate::thread::diff;
use crate::time::Time;

const LARGEST: usize = 10;
const GOOD_FOR: Duration = Duration::from_mins(10);
/// A small file is measured within this, so that its page needs no second visit.
const PATIENCE: Duration = Duration::from_millis(400);

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub measured_at: Time,
    /// Threads measured so far, and in all.
    pub done: usize,
    pub total: usize,
    /// Id, title and bytes.
    pub largest_threads: Vec<(String, Option<String>, i64)>,
    /// Bytes of JSON in the newest state of all threads, by channel.
    pub largest_channels: Vec<(String, i64)>,
    pub prunable: Tally,
    pub problem: Option<String>,
}

impl Usage {
    pub fn is_complete(&self) -> bool {
        self.done == self.total
    }
}

#[derive(Default)]
pub struct Survey {
    latest: Mutex<Option<Usage>>,
    finished: Condvar,
}

impl Survey {
    pub fn forget(&self) {
        self.latest.lock().take_if(|usage| usage.is_complete());
    }
}

impl Desk {
    /// The latest measurement, finished or not. Starts one if there is none, or `again` asks for it.
    pub fn usage(self: &Arc<Self>, again: bool) -> Result<Usage> {
        let mut latest = self.usage.latest.lock();
        let is_outdated =
            |usage: &Usage| usage.is_complete() && (again || Time::now().since(usage.measured_at) > GOOD_FOR);
        if latest.as_ref().is_none_or(is_outdated) {
            let ids = self.ids(&Filter::default(), Page::default())?;
            *latest = Some(Usage { measured_at: Time::now(), total: ids.len(), ..Usage::default() });
            let desk = self.clone();
            std::thread::spawn(move || {
                let usage = desk
                    .measure(&ids)
                    .unwrap_or_else(|error| Usage { problem: Some(error.to_string()), ..Usage::default() });
                *desk.usage.latest.lock() = Some(usage);
                desk.usage.finished.notify_all();
            });
            self.usage.finished.wait_for(&mut latest, PATIENCE);
        }
        Ok(latest.clone().unwrap_or_default())
    }

    /// What the latest measurement found that a prune would free.
    pub fn measured_prune(&self) -> Option<Tally> {
        let is_usable =
            |usage: &&Usage| usage.is_complete() && Time::now().since(usage.measured_at) < GOOD_FOR;
        self.usage.latest.lock().as_ref().filter(is_usable).map(|usage| usage.prunable.clone())
    }

    pub fn free_bytes(&self) -> Result<i64> {
        Ok(self.source.read_if_present(0)?.map_or(Ok(0), |reader| reader.free_bytes())?)
    }

    fn measure(&self, ids: &[String]) -> Result<Usage> {
        let mut usage =
            Usage { measured_at: Time::now(), done: ids.len(), total: ids.len(), ..Usage::default() };
        let mut channels = HashMap::<_, i64>::new();
        for (done, id) in ids.iter().enumerate() {
            self.usage.latest.lock().iter_mut().for_each(|progress| progress.done = done);
            let found = self.load(id, Effort::Thorough)?;
            let Some(thread) = &found.thread else { continue };
            let bytes = match self.plan_prune(&found, &Job::on(&[], "", false), 1)? {
                Ok(plan) => {
                    usage.prunable.add(&plan.tally);
                    plan.thread_bytes
                }
                Err(_) => self.source.read(0)?.parcels(id)?.iter().map(|parcel| parcel.bytes).sum(),
            };
            let place = usage.largest_threads.partition_point(|(.., larger)| *larger >= bytes);
            usage.largest_threads.insert(place, (id.clone(), thread.title.clone(), bytes));
            usage.largest_threads.truncate(LARGEST);
            for (name, value) in thread.values().map(diff::channels).unwrap_or_default() {
                *channels.entry(name).or_default() += value.get().len() as i64;
            }
        }
        usage.largest_channels = channels.into_iter().collect();
        usage.largest_channels.sort_by_key(|(_, bytes)| -bytes);
        usage.largest_channels.truncate(LARGEST);
        Ok(usage)
    }
}
