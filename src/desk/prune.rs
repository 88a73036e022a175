//! Pruning: dropping a thread's history and never its state.
//!
//! What to keep is worked out from the format. As a second line of defence, the state is read again
//! inside the transaction, and any difference rolls that step back.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::context::Context;
use super::job::next_step;
use super::load::{Effort, Found};
use super::{Desk, Error, Job, Result, Skip, Tally};
use crate::checkpoint::{self, Task};
use crate::source::{Eraser, Parcel, Reader};
use crate::store::{Action, Durability};
use crate::thread::{Digest, Thread};

const LONGEST_CHECK: Duration = Duration::from_millis(500);

pub struct Plan {
    id: String,
    digest: Digest,
    fingerprint: Option<i64>,
    /// The rows to drop, oldest first, so that a prune that is cut off leaves a shorter history.
    parcels: Vec<Parcel>,
    /// The namespaces that stay, and the state of each.
    namespaces: Vec<String>,
    states: Vec<Option<Essence>>,
    /// How long reading those takes, and so how long each step keeps the agent waiting.
    check_takes: Duration,
    has_begun: bool,
    pub tally: Tally,
    pub thread_bytes: i64,
}

/// All that a reader, or a resumed graph, takes from a checkpoint.
#[derive(PartialEq)]
struct Essence {
    values_hash: u128,
    omitted_channels: Vec<String>,
    tasks: Vec<Task>,
}

impl Desk {
    /// Keeps the newest `keep` checkpoints of each live namespace, and whatever those need.
    pub fn prune(&self, job: &Job<'_>, keep: usize) -> Result<Tally> {
        let mut losing_text = 0;
        self.run_job(job, |ids, tally| {
            let mut plans = VecDeque::new();
            for id in ids {
                match self.plan_prune(&self.load(id, Effort::Thorough)?, job, keep)? {
                    Ok(plan) if plan.parcels.is_empty() => {}
                    Ok(plan) if plan.check_takes > LONGEST_CHECK && self.source.holder().is_present() => {
                        tally.skipped.push((plan.id, Skip::TooLarge))
                    }
                    Ok(plan) if job.is_confirmed => plans.push_back(plan),
                    Ok(plan) => tally.add(&plan.tally),
                    Err(skip) => tally.skipped.push(((*id).clone(), skip)),
                }
            }
            if plans.is_empty() {
                return Ok(());
            }
            self.save_origins(&plans)?;
            let mut pruned = Vec::new();
            while !plans.is_empty() {
                for (plan, skip) in
                    self.source.erase(self.blob_limit(), |eraser| self.prune_some(eraser, &mut plans))?
                {
                    match skip {
                        Some(skip) => tally.skipped.push((plan.id.clone(), skip)),
                        None => tally.add(&plan.tally),
                    }
                    // The earlier steps of a large thread stand, even if a later one was refused.
                    if skip.is_none() || plan.has_begun {
                        pruned.push(plan);
                    }
                }
            }
            let loses_text = |plan: &Plan| plan.tally.messages_only_in_history > 0;
            losing_text += pruned.iter().filter(|plan| loses_text(plan)).count();
            self.write(Durability::Derived, |db| {
                db.expect_removals(losing_text)?;
                for plan in &pruned {
                    if loses_text(plan) {
                        db.drop_text(&plan.id)?;
                    }
                    db.drop_history(&plan.id)?;
                    db.audit(job.actor, Action::Pruned, &plan.id)?;
                }
                Ok(())
            })?;
            let pruned: Vec<_> = pruned.into_iter().map(|plan| plan.id).collect();
            pruned.iter().for_each(|id| self.cache.forget(id));
            self.refresh(&pruned)
        })
    }

    /// The title, the merged metadata and the creation time come from the rows that are about to go.
    fn save_origins(&self, plans: &VecDeque<Plan>) -> Result<()> {
        let _acting = self.acting.lock();
        let lives = plans
            .iter()
            .map(|plan| Ok(self.load(&plan.id, Effort::Full)?.life))
            .collect::<Result<Vec<_>>>()?;
        self.write(Durability::Kept, |db| {
            for (plan, life) in plans.iter().zip(lives) {
                db.set_origin(
                    life.map_or_else(|| db.begin_life(&plan.id, None), |life| Ok(life.n))?,
                    &plan.digest,
                )?;
            }
            Ok(())
        })
    }

    /// Returns the plans that it ended, each with the reason if it could not be carried through.
    fn prune_some(
        &self,
        eraser: &mut Eraser<'_>,
        plans: &mut VecDeque<Plan>,
    ) -> Result<Vec<(Plan, Option<Skip>)>> {
        let mut ended = Vec::new();
        while let Some(mut plan) = plans.pop_front() {
            let step = next_step(&mut plan.parcels);
            let is_unchanged = |reader: &mut Reader<'_>| match self.essences(
                reader,
                &plan.id,
                &plan.namespaces,
                &plan.digest.delta_channels,
            ) {
                Err(Error::Unreadable(_)) => Ok(false),
                states => states.map(|states| states == plan.states),
            };
            if eraser.reader.fingerprint(&plan.id)? != plan.fingerprint {
                ended.push((plan, Some(Skip::Changed)));
            } else if !eraser.remove_if(&plan.id, &step, is_unchanged)? {
                ended.push((plan, Some(Skip::StateWouldChange)));
            } else if plan.parcels.is_empty() {
                ended.push((plan, None));
            } else {
                plan.fingerprint = eraser.reader.fingerprint(&plan.id)?;
                plans.push_front(Plan { has_begun: true, ..plan });
            }
            if !eraser.has_time() {
                break;
            }
        }
        Ok(ended)
    }

    pub(super) fn plan_prune(
        &self,
        found: &Found,
        job: &Job<'_>,
        keep: usize,
    ) -> Result<std::result::Result<Plan, Skip>> {
        let Some(thread) = &found.thread else {
            return Ok(Err(Skip::NotFound));
        };
        if let Some(skip) = job.objection(thread).or(thread.unreadable_because().map(|_| Skip::Unreadable)) {
            return Ok(Err(skip));
        }
        match self.choose_rows(found, thread, keep) {
            Err(Error::Unreadable(_)) => Ok(Err(Skip::Unreadable)),
            plan => plan.map(Ok),
        }
    }

    fn choose_rows(&self, found: &Found, thread: &Thread, keep: usize) -> Result<Plan> {
        let (id, digest) =
            (thread.id.clone(), thread.run.as_ref().map(|run| run.digest.clone()).unwrap_or_default());
        let mut plan = Plan {
            id,
            digest,
            fingerprint: found.fingerprint,
            parcels: Vec::new(),
            namespaces: Vec::new(),
            states: Vec::new(),
            check_takes: Duration::ZERO,
            has_begun: false,
            tally: Tally::default(),
            thread_bytes: 0,
        };
        if thread.run.is_none() {
            return Ok(plan);
        }
        let mut reader = self.source.read(self.blob_limit())?;
        let parcels = reader.parcels(&plan.id)?;
        plan.thread_bytes = parcels.iter().map(|parcel| parcel.bytes).sum();
        let kept = self.rows_to_keep(&mut reader, &plan, &parcels, keep.max(1))?;
        // Writes can land before their checkpoint, so those newer than every checkpoint stay.
        let newest = parcels.iter().rfind(|parcel| parcel.has_checkpoint).map(|parcel| parcel.id.clone());
        plan.parcels = parcels
            .into_iter()
            .filter(|parcel| {
                Some(&parcel.id) <= newest.as_ref()
                    && !kept.contains(&(parcel.namespace.clone(), parcel.id.clone()))
            })
            .collect();
        if plan.parcels.is_empty() {
            return Ok(plan);
        }
        plan.namespaces = kept.iter().map(|(namespace, _)| namespace.clone()).collect();
        plan.namespaces.dedup();
        let began = Instant::now();
        plan.states = self.essences(&mut reader, &plan.id, &plan.namespaces, &plan.digest.delta_channels)?;
        plan.check_takes = began.elapsed();

        let links = reader.links(&plan.id, "", &plan.digest.through)?;
        drop(reader);
        let parents: HashSet<_> = links.iter().filter_map(|(_, parent)| parent.as_ref()).collect();
        let is_lost_tip = |id: &String| !parents.contains(id) && !kept.contains(&(String::new(), id.clone()));
        let kept_since = kept
            .first()
            .and_then(|(_, oldest)| checkpoint::time_of(oldest))
            .map(|time| time + Duration::from_millis(1));
        let history = found.history.clone().unwrap_or_default();
        plan.tally = Tally {
            forks: links.iter().filter(|(id, _)| is_lost_tip(id)).count(),
            messages_only_in_history: history
                .lock()
                .transcript
                .entries()
                .iter()
                .filter(|entry| entry.removed_at.is_some() && entry.removed_at <= kept_since)
                .count(),
            ..Tally::of(&plan.parcels)
        };
        Ok(plan)
    }

    /// Pairs of namespace and checkpoint id.
    fn rows_to_keep(
        &self,
        reader: &mut Reader<'_>,
        plan: &Plan,
        parcels: &[Parcel],
        keep: usize,
    ) -> Result<BTreeSet<(String, String)>> {
        let namespaces = reader.namespaces(&plan.id)?;
        let context = Context::new(self, &plan.id, &namespaces, Default::default());
        let mut by_namespace = HashMap::<&str, Vec<_>>::new();
        parcels
            .iter()
            .rev()
            .for_each(|parcel| by_namespace.entry(&parcel.namespace).or_default().push(parcel));
        let parcels_of = |namespace: &str| by_namespace.get(namespace).into_iter().flatten();
        let newest = |namespace: &str| {
            parcels_of(namespace).filter(|parcel| parcel.has_checkpoint).take(keep).collect::<Vec<_>>()
        };
        let oldest_root = newest("").last().map(|parcel| &parcel.id);
        // A subgraph is live if it ran after a root checkpoint that stays, or has its own checkpointer.
        let outermost = |name: &'_ str| name.split('|').next().unwrap_or_default().to_owned();
        let is_live = |namespace: &&crate::source::Namespace| {
            !outermost(&namespace.name).contains(':') || Some(&namespace.head_id) > oldest_root
        };
        let mut live: HashSet<_> =
            namespaces.iter().filter(is_live).map(|namespace| outermost(&namespace.name)).collect();
        let mut kept = BTreeSet::new();
        // The root comes first, so its tasks are known by the time that the subgraphs are judged.
        for namespace in &namespaces {
            if !live.contains(&outermost(&namespace.name)) {
                continue;
            }
            // A subgraph's newest write is the only sign that its task was resumed.
            let last_written = parcels_of(&namespace.name)
                .filter(|_| !namespace.name.is_empty())
                .max_by_key(|parcel| parcel.newest_write);
            kept.extend(
                last_written
                    .filter(|parcel| parcel.newest_write.is_some())
                    .map(|parcel| (namespace.name.clone(), parcel.id.clone())),
            );
            for parcel in newest(&namespace.name) {
                let opened = context
                    .open(reader, &namespace.name, &parcel.id)?
                    .ok_or(Error::Unreadable("a checkpoint has vanished".into()))?;
                let checkpoint = opened.read()?;
                let channels = context.delta_channels(reader, &opened, &plan.digest.delta_channels)?;
                let has_sends = !context.parent_sends(reader, &checkpoint)?.is_empty();
                let ancestors = context.ancestors_needed(reader, &checkpoint, &channels, |_| false)?;
                let needed =
                    ancestors.iter().chain(opened.parent_id.iter().filter(|_| has_sends)).chain([&parcel.id]);
                kept.extend(needed.map(|id| (namespace.name.clone(), id.clone())));
                if namespace.name.is_empty() && namespaces.len() > 1 {
                    let tasks = context.step(reader, &opened, &BTreeSet::new(), &mut None)?.state.tasks;
                    live.extend(tasks.iter().flat_map(|task| &task.namespaces).map(|name| outermost(name)));
                }
            }
        }
        Ok(kept)
    }

    /// Read from the rows alone, with no cache and no index.
    fn essences(
        &self,
        reader: &mut Reader<'_>,
        id: &str,
        names: &[String],
        delta_channels: &BTreeSet<String>,
    ) -> Result<Vec<Option<Essence>>> {
        let namespaces = reader.namespaces(id)?;
        let context = Context::new(self, id, &namespaces, reader.newest_subgraph_writes(id)?);
        let mut essence = |name: &String| {
            let opened = context
                .head_of(name)
                .map(|head_id| context.open(reader, name, head_id))
                .transpose()?
                .flatten();
            let step =
                opened.map(|opened| context.step(reader, &opened, delta_channels, &mut None)).transpose()?;
            Ok(step.map(|step| Essence {
                values_hash: xxhash_rust::xxh3::xxh3_128(step.state.values.get().as_bytes()),
                omitted_channels: step.state.omitted_channels,
                tasks: step.state.tasks,
            }))
        };
        names.iter().map(&mut essence).collect()
    }
}
