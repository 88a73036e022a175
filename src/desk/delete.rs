//! Deleting threads, so that no trace of their text is left in either file.
//!
//! The intent is committed to our file first. From then on the thread is hidden, and if we are
//! killed the next start finishes the job.

use std::collections::VecDeque;

use super::job::next_step;
use super::load::Effort;
use super::{Desk, Error, Job, Result, Skip, Tally, feed};
use crate::source::{Eraser, Parcel};
use crate::store::{Action, Db, Durability, Erasure, Lock};

struct Plan {
    erasure: Erasure,
    parcels: Vec<Parcel>,
    /// Until then, a write to the thread still spares it.
    has_begun: bool,
    tally: Tally,
    was_visible: bool,
}

/// What one batch did to a thread.
#[derive(PartialEq)]
enum Advance {
    Begun,
    Finished,
    Spared,
}

impl Desk {
    pub fn delete(&self, job: &Job<'_>) -> Result<Tally> {
        self.run_job(job, |ids, tally| {
            let (mut plans, skipped_before) = (VecDeque::new(), tally.skipped.len());
            for id in ids {
                match self.plan_deletion(id, job)? {
                    Ok(plan) => plans.push_back(plan),
                    Err(skip) => tally.skipped.push(((*id).clone(), skip)),
                }
            }
            if !job.is_confirmed {
                plans.iter().for_each(|plan| tally.add(&plan.tally));
                return Ok(());
            }
            self.write(Durability::Kept, |db| {
                db.expect_removals(job.ids.len())?;
                // A thread that the agent itself deleted may have left text in our events and answers.
                for (id, skip) in &tally.skipped[skipped_before..] {
                    if *skip == Skip::NotFound && db.purge(id)? {
                        feed::record_deletion(db, id)?;
                    }
                }
                plans.iter().try_for_each(|plan| db.begin_erasure(&plan.erasure))
            })?;
            plans.iter().for_each(|plan| self.cache.invalidate(&plan.erasure.thread_id));
            self.carry_out(plans, tally)
        })
    }

    /// Deletes one thread, and tells whether there was one.
    pub fn delete_one(&self, id: &str, actor: &str) -> Result<bool> {
        match self.delete(&Job::on(&[id.into()], actor, true))?.skipped.first() {
            None => Ok(true),
            Some((_, Skip::NotFound)) => Ok(false),
            Some(_) => Err(Error::Conflict(format!(
                "thread {id} is running, and would come back with its next checkpoint"
            ))),
        }
    }

    fn plan_deletion(&self, id: &str, job: &Job<'_>) -> Result<std::result::Result<Plan, Skip>> {
        // Taken before the thread is judged, so that any write after the judgement is noticed.
        let (fingerprint, parcels) = match self.source.read_if_present(0)? {
            Some(reader) => (reader.fingerprint(id)?, reader.parcels(id)?),
            None => (None, Vec::new()),
        };
        let thread = self.load(id, Effort::Full)?.thread;
        let end = |parcel: Option<&Parcel>| parcel.map(|parcel| parcel.id.clone()).unwrap_or_default();
        let erasure = Erasure {
            thread_id: id.into(),
            oldest: end(parcels.first()),
            fingerprint,
            through: end(parcels.last()),
            actor: job.actor.into(),
        };
        Ok(match thread.as_ref().and_then(|thread| job.objection(thread)) {
            Some(skip) => Err(skip),
            None if thread.is_none() && parcels.is_empty() => Err(Skip::NotFound),
            None => Ok(Plan {
                erasure,
                tally: Tally::of(&parcels),
                parcels,
                has_begun: false,
                was_visible: thread.is_some(),
            }),
        })
    }

    fn carry_out(&self, mut plans: VecDeque<Plan>, tally: &mut Tally) -> Result<()> {
        while !plans.is_empty() {
            let advances = match self.source.is_present() {
                true => self.source.erase(0, |eraser| erase_some(eraser, &mut plans))?,
                false => plans.iter().map(|_| Advance::Finished).collect(),
            };
            self.write(Durability::Derived, |db| {
                for (plan, advance) in plans.iter_mut().zip(&advances) {
                    let is_news = std::mem::take(&mut plan.was_visible);
                    if *advance != Advance::Spared && (db.purge(&plan.erasure.thread_id)? || is_news) {
                        feed::record_deletion(db, &plan.erasure.thread_id)?;
                    }
                    match advance {
                        Advance::Begun => continue,
                        Advance::Finished => {
                            db.audit(&plan.erasure.actor, Action::Deleted, &plan.erasure.thread_id)?
                        }
                        Advance::Spared => {}
                    }
                    db.end_erasure(&plan.erasure.thread_id)?;
                }
                Ok(())
            })?;
            for advance in advances.into_iter().filter(|advance| *advance != Advance::Begun) {
                let Some(plan) = plans.pop_front() else { break };
                self.cache.forget(&plan.erasure.thread_id);
                match advance {
                    Advance::Spared => tally.skipped.push((plan.erasure.thread_id, Skip::Changed)),
                    _ => tally.add(&plan.tally),
                }
            }
            self.publish_events()?;
        }
        Ok(())
    }

    /// Finishes what deletes and prunes left undone, unless one is under way in any process.
    pub fn finish_erasures(&self) -> Result<()> {
        let is_left_over =
            |db: &Db<'_>| Ok(db.scrub_due()? + db.wal_traces()? > 0 || !db.erasures()?.is_empty());
        if !self.read(is_left_over)? {
            return Ok(());
        }
        let Some(_alone) = self.folder.lock(Lock::Erasing)? else { return Ok(()) };
        if self.check_changeable().is_err() {
            return Ok(self.own_store()?.scrub()?);
        }
        self.write(Durability::Derived, |db| db.expect_wal_traces())?;
        let mut plans = VecDeque::new();
        for erasure in self.read(|db| db.erasures())? {
            let mut parcels = self.source.read(0)?.parcels(&erasure.thread_id)?;
            parcels.retain(|parcel| parcel.id <= erasure.through);
            let has_begun = parcels.first().is_none_or(|first| first.id != erasure.oldest);
            plans.push_back(Plan { erasure, parcels, has_begun, tally: Tally::default(), was_visible: true });
        }
        self.carry_out(plans, &mut Tally::default())?;
        self.own_store()?.scrub()?;
        // One try, since each holds the agent up and a replicator may never let go.
        self.clear_wals().map(drop)
    }
}

/// Works through the plans in order; only the last that it touches can be left unfinished.
fn erase_some(eraser: &mut Eraser<'_>, plans: &mut VecDeque<Plan>) -> Result<Vec<Advance>> {
    let mut advances = Vec::new();
    for plan in plans {
        let is_written = |now: Option<i64>| now.is_some() && now != plan.erasure.fingerprint;
        if !std::mem::replace(&mut plan.has_begun, true)
            && is_written(eraser.reader.fingerprint(&plan.erasure.thread_id)?)
        {
            advances.push(Advance::Spared);
            continue;
        }
        loop {
            eraser.remove(&plan.erasure.thread_id, &next_step(&mut plan.parcels))?;
            if plan.parcels.is_empty() || !eraser.has_time() {
                break;
            }
        }
        advances.push(if plan.parcels.is_empty() { Advance::Finished } else { Advance::Begun });
        if !eraser.has_time() {
            break;
        }
    }
    Ok(advances)
}
