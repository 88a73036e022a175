//! The state at any checkpoint of any namespace, and pages of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value};

use super::{Desk, Error, Result};
use crate::checkpoint::{Checkpoint, Metadata, Opened, SENDS, Surroundings, Write};
use crate::codec::AesKey;
use crate::source::{Namespace, Reader};
use crate::thread::delta::Deltas;
use crate::thread::{State, Thread, history, metadata, state};

/// Subgraphs do not nest deeper than this; a damaged file might claim so.
const DEEPEST_SUBGRAPH: usize = 32;

/// A state, with what its tasks went on to do.
#[derive(Debug)]
pub struct Step {
    pub state: State,
    /// Whether it is the newest of its namespace, so that its marks may still be pending.
    pub is_head: bool,
    /// By task id.
    pub results: HashMap<String, Value>,
    pub subgraphs: HashMap<String, Step>,
}

#[derive(Clone, Debug, Default)]
pub struct StepQuery {
    pub namespace: String,
    /// Only this checkpoint.
    pub checkpoint_id: Option<String>,
    pub before: Option<String>,
    /// Only this checkpoint and newer ones.
    pub since: Option<String>,
    pub metadata: Map<String, Value>,
    pub limit: usize,
    pub with_subgraphs: bool,
}

/// What all the states of one thread share.
pub struct Context<'a> {
    pub thread_id: &'a str,
    pub key: Option<&'a AesKey>,
    namespaces: &'a [Namespace],
    /// See [`Surroundings::namespaces`].
    subgraphs: BTreeMap<String, i64>,
}

impl<'a> Context<'a> {
    pub fn new(
        desk: &'a Desk,
        thread_id: &'a str,
        namespaces: &'a [Namespace],
        mut subgraphs: BTreeMap<String, i64>,
    ) -> Self {
        for namespace in namespaces.iter().filter(|namespace| !namespace.name.is_empty()) {
            subgraphs.entry(namespace.name.clone()).or_default();
        }
        Self { thread_id, key: desk.key.as_deref(), namespaces, subgraphs }
    }

    pub fn head_of(&self, namespace: &str) -> Option<&'a str> {
        let index = self.namespaces.binary_search_by(|known| known.name.as_str().cmp(namespace)).ok()?;
        Some(&self.namespaces[index].head_id)
    }

    pub fn open(&self, reader: &Reader<'_>, namespace: &str, id: &str) -> Result<Option<Opened>> {
        Ok(reader.checkpoint(self.thread_id, namespace, id)?.map(|row| row.open(self.key)).transpose()?)
    }

    pub fn parent_sends(&self, reader: &Reader<'_>, checkpoint: &Checkpoint<'_>) -> Result<Vec<Write>> {
        let parent = checkpoint.row.parent_id.as_ref().filter(|_| checkpoint.has_sends_in_parent());
        let writes = parent
            .map(|parent| reader.writes(self.thread_id, &checkpoint.row.namespace, parent))
            .transpose()?;
        Ok(writes.into_iter().flatten().filter(|write| write.channel == SENDS).collect())
    }

    pub fn state(
        &self,
        reader: &Reader<'_>,
        checkpoint: &Checkpoint<'_>,
        writes: &[Write],
        deltas: &Deltas,
    ) -> Result<State> {
        let parent_sends = &self.parent_sends(reader, checkpoint)?;
        Ok(State::read(
            checkpoint,
            deltas,
            Surroundings { writes, parent_sends, namespaces: &self.subgraphs, key: self.key },
        )?)
    }

    /// Those of the root, and those that this checkpoint names. On Python 1.2.6 a manual update names
    /// none, so there the checkpoints before it are asked.
    pub fn delta_channels(
        &self,
        reader: &Reader<'_>,
        opened: &Opened,
        of_root: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>> {
        let (mut channels, mut seen) = (of_root.clone(), HashSet::new());
        let (mut metadata, mut parent_id) = (opened.metadata.clone(), opened.parent_id.clone());
        loop {
            channels.extend(metadata.delta_channels);
            let parent = parent_id.filter(|id| metadata.source == "update" && seen.insert(id.clone()));
            let Some(row) = parent
                .map(|id| reader.checkpoint(self.thread_id, &opened.namespace, &id))
                .transpose()?
                .flatten()
            else {
                return Ok(channels);
            };
            (metadata, parent_id) = (Metadata::parse(row.metadata).unwrap_or_default(), row.parent_id);
        }
    }

    /// The ancestors whose rows make up the delta channels of `checkpoint`, newest first. The walk
    /// ends at a snapshot of each channel, or before an ancestor that `is_known`.
    pub fn ancestors_needed(
        &self,
        reader: &mut Reader<'_>,
        checkpoint: &Checkpoint<'_>,
        channels: &BTreeSet<String>,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>> {
        let mut unseeded: Vec<_> = channels
            .iter()
            .filter(|name| checkpoint.was_written(name) && checkpoint.channel(name).is_none())
            .collect();
        let (mut ancestors, mut seen) = (Vec::new(), HashSet::from([checkpoint.row.id.clone()]));
        let mut next = checkpoint.row.parent_id.clone();
        while let Some(id) =
            next.filter(|id| !unseeded.is_empty() && !is_known(id) && seen.insert(id.clone()))
        {
            reader.breathe()?;
            let Some(row) = reader.checkpoint(self.thread_id, &checkpoint.row.namespace, &id)? else { break };
            next = row.parent_id.clone();
            if let Some(ancestor) = row.open(self.key).ok().as_ref().and_then(|opened| opened.read().ok()) {
                unseeded.retain(|name| ancestor.channel(name).is_none());
            }
            ancestors.push(id);
        }
        Ok(ancestors)
    }

    /// The delta channels at `checkpoint`. `known` is where an earlier call left off.
    fn fold(
        &self,
        reader: &mut Reader<'_>,
        checkpoint: &Checkpoint<'_>,
        channels: &BTreeSet<String>,
        known: Option<(String, Deltas)>,
    ) -> Result<Deltas> {
        if channels.is_empty() || known.as_ref().is_some_and(|(id, _)| *id == checkpoint.row.id) {
            return Ok(known.map(|(_, deltas)| deltas).unwrap_or_default());
        }
        let namespace = &checkpoint.row.namespace;
        let ancestors = self.ancestors_needed(reader, checkpoint, channels, |id| {
            known.as_ref().is_some_and(|(known, _)| known == id)
        })?;
        let oldest = ancestors
            .last()
            .map(|id| reader.checkpoint(self.thread_id, namespace, id))
            .transpose()?
            .flatten();
        let beyond = oldest.map_or_else(|| checkpoint.row.parent_id.clone(), |row| row.parent_id);
        let (mut parent, mut deltas) = match known.filter(|(id, _)| Some(id) == beyond.as_ref()) {
            Some((id, deltas)) => (Some(id), deltas),
            None => (None, Deltas::new(channels)),
        };
        let writes_of = |reader: &Reader<'_>, parent: Option<String>| {
            parent.map_or(Ok(Vec::new()), |id| reader.writes(self.thread_id, namespace, &id))
        };
        for id in ancestors.into_iter().rev() {
            reader.breathe()?;
            let opened =
                reader.checkpoint(self.thread_id, namespace, &id)?.and_then(|row| row.open(self.key).ok());
            let writes = writes_of(reader, parent.replace(id))?;
            match opened.as_ref().and_then(|opened| opened.read().ok()) {
                Some(ancestor) => deltas.advance(&writes, &ancestor, self.key),
                None => deltas.lose_track(),
            }
        }
        deltas.advance(&writes_of(reader, parent)?, checkpoint, self.key);
        Ok(deltas)
    }

    /// `folded` carries the delta channels from one call to the next.
    pub fn step(
        &self,
        reader: &mut Reader<'_>,
        opened: &Opened,
        delta_channels: &BTreeSet<String>,
        folded: &mut Option<(String, Deltas)>,
    ) -> Result<Step> {
        let checkpoint = opened.read()?;
        let channels = self.delta_channels(reader, opened, delta_channels)?;
        let deltas = self.fold(
            reader,
            &checkpoint,
            &channels,
            folded.take().filter(|(_, deltas)| deltas.covers(&channels)),
        )?;
        let writes = reader.writes(self.thread_id, &opened.namespace, &opened.id)?;
        let state = self.state(reader, &checkpoint, &writes, &deltas)?;
        *folded = Some((opened.id.clone(), deltas));
        let mut by_task = HashMap::<_, Vec<_>>::new();
        for write in &writes {
            by_task.entry(&write.task_id).or_default().push(write);
        }
        let finished = state.tasks.iter().filter(|task| task.has_output);
        let results = finished
            .filter_map(|task| {
                Some((task.id.clone(), state::result(&checkpoint, by_task.get(&task.id)?, self.key)))
            })
            .collect();
        Ok(Step {
            is_head: self.head_of(&opened.namespace) == Some(&opened.id),
            state,
            results,
            subgraphs: HashMap::new(),
        })
    }

    fn add_subgraphs(
        &self,
        reader: &mut Reader<'_>,
        step: &mut Step,
        delta_channels: &BTreeSet<String>,
        depth: usize,
    ) -> Result<()> {
        for task in step.state.tasks.iter().filter(|_| depth < DEEPEST_SUBGRAPH) {
            reader.breathe()?;
            let Some((namespace, head_id)) =
                task.namespaces.first().and_then(|name| Some((name, self.head_of(name)?)))
            else {
                continue;
            };
            if let Some(opened) = self.open(reader, namespace, head_id)? {
                let mut inner = self.step(reader, &opened, delta_channels, &mut None)?;
                self.add_subgraphs(reader, &mut inner, delta_channels, depth + 1)?;
                step.subgraphs.insert(task.id.clone(), inner);
            }
        }
        Ok(())
    }
}

impl Desk {
    /// The root checkpoints that led to the newest; the others are abandoned forks.
    pub fn lineage(&self, thread: &Thread) -> Result<HashSet<String>> {
        let Some(run) = &thread.run else {
            return Ok(HashSet::new());
        };
        let links = self.source.read(0)?.links(&thread.id, "", &run.head_id)?;
        Ok(history::ancestry(&links, links.len().saturating_sub(1))
            .into_iter()
            .map(|index| links[index].0.clone())
            .collect())
    }

    /// Newest first, abandoned forks included. Older checkpoints that cannot be read are left out.
    pub fn steps(&self, thread: &Thread, query: &StepQuery) -> Result<Vec<Step>> {
        let Some(run) = &thread.run else {
            return Ok(Vec::new());
        };
        let mut folded =
            self.with_history_at_hand(thread, |history| (run.head_id.clone(), history.deltas.clone()));
        let mut reader = self.source.read(self.blob_limit())?;
        let namespaces = reader.namespaces(&thread.id)?;
        let subgraphs =
            if namespaces.len() > 1 { reader.newest_subgraph_writes(&thread.id)? } else { BTreeMap::new() };
        let context = Context::new(self, &thread.id, &namespaces, subgraphs);
        let (mut steps, mut bytes) = (Vec::new(), 0);
        for id in choose(&mut reader, &thread.id, query)?.iter().rev() {
            reader.breathe()?;
            let read = context.open(&reader, &query.namespace, id).and_then(|opened| {
                opened
                    .map(|opened| context.step(&mut reader, &opened, &run.digest.delta_channels, &mut folded))
                    .transpose()
            });
            let mut step = match read {
                Ok(Some(step)) => step,
                Ok(None) => continue,
                Err(Error::Unreadable(_)) if query.limit > 1 => continue,
                Err(error) => return Err(error),
            };
            bytes += step.state.values.get().len() as u64;
            if bytes > self.blob_limit() && !steps.is_empty() {
                return Err(Error::Invalid(
                    "limit: these checkpoints are larger together than limits.blob_size; ask for fewer"
                        .into(),
                ));
            }
            if query.with_subgraphs {
                context.add_subgraphs(&mut reader, &mut step, &run.digest.delta_channels, 0)?;
            }
            steps.push(step);
        }
        steps.reverse();
        Ok(steps)
    }
}

fn choose(reader: &mut Reader<'_>, thread_id: &str, query: &StepQuery) -> Result<Vec<String>> {
    let mut chosen = Vec::new();
    let wanted = Value::from(query.metadata.clone());
    let ids = match &query.checkpoint_id {
        Some(id) => vec![id.clone()],
        None => reader.checkpoint_ids(
            thread_id,
            &query.namespace,
            query.before.as_deref(),
            query.metadata.is_empty().then_some(query.limit),
        )?,
    };
    for id in ids.into_iter().take_while(|id| Some(id) >= query.since.as_ref()) {
        let mut matches = query.metadata.is_empty();
        if !matches {
            reader.breathe()?;
            let stored = reader
                .checkpoint(thread_id, &query.namespace, &id)?
                .and_then(|row| Metadata::parse(row.metadata).ok());
            // Masked first, or the filter would let a caller guess at a credential.
            matches = stored.is_some_and(|stored| {
                metadata::contains(
                    &metadata::mask_all(stored.run()).into_iter().chain(stored.bookkeeping()).collect(),
                    &wanted,
                )
            });
        }
        chosen.extend(matches.then_some(id));
        if chosen.len() >= query.limit {
            break;
        }
    }
    Ok(chosen)
}
