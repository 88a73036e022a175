//! Reading the state at any checkpoint of any namespace, with the other rows that it depends on.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{Desk, Result};
use crate::checkpoint::{Checkpoint, Metadata, Opened, SENDS, Surroundings, Write};
use crate::codec::AesKey;
use crate::source::{Namespace, Reader};
use crate::thread::delta::Deltas;
use crate::thread::{State, state};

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

    pub fn add_subgraphs(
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
