//! Pages of a thread's past states.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use super::context::Context;
use super::{Desk, Error, Result, Step};
use crate::checkpoint::Metadata;
use crate::source::Reader;
use crate::thread::{Thread, history, metadata};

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
