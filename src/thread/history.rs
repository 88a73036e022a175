//! What only the whole run of a thread's root checkpoints can tell. It is built oldest first and
//! extended as the thread grows, so that following a step never means reading the past again.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::delta::Deltas;
use super::transcript::Transcript;
use super::{message, metadata, shorten};
use crate::checkpoint::{self, Checkpoint, Extent, Link, Metadata, Row, Write};
use crate::codec::AesKey;
use crate::time::Time;

const OPENING_CHARS: usize = 80;
/// Looking a row up takes as long as reading this many bytes.
const ROW_COST: usize = 20_000;

/// The small part of a history, which every reply needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    /// The newest root checkpoint taken in, and the rows up to it.
    pub through: String,
    pub checkpoints: Extent,
    pub created_at: Option<Time>,
    /// The run metadata of all checkpoints, the newest winning; credentials are masked.
    pub metadata: Map<String, Value>,
    /// The keys of `metadata` that the latest run gave.
    pub run_keys: BTreeSet<String>,
    /// The first human message, shortened.
    pub opening: Option<String>,
    pub delta_channels: BTreeSet<String>,
    pub encrypted: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub digest: Digest,
    pub transcript: Transcript,
    pub deltas: Deltas,
    /// The writes before `digest.through`. One that lands late changes a delta channel.
    pub writes: Extent,
    /// What building it again would cost, in bytes read, and how much of that is saved in the index.
    pub cost: usize,
    pub saved_cost: usize,
    /// The digest already covers the checkpoints up to this one: it was saved before a prune.
    digested: String,
    #[serde(skip)]
    last_digested: Option<Metadata>,
}

/// The walk met a delta channel that earlier checkpoints did not name, and must start over.
pub struct NewDeltaChannels;

impl History {
    /// An empty history that goes on from what is known of checkpoints that no longer exist.
    pub fn after(mut origin: Digest) -> Self {
        let digested = std::mem::take(&mut origin.through);
        Self { deltas: Deltas::new(&origin.delta_channels), digest: origin, digested, ..Self::default() }
    }

    /// Takes in the next checkpoint. `parent_writes` is `None` for one on an abandoned fork.
    pub fn take_in(
        &mut self,
        row: Row,
        parent_writes: Option<&[Write]>,
        key: Option<&AesKey>,
    ) -> Result<(), NewDeltaChannels> {
        let (id, clear_metadata) = (row.id.clone(), row.metadata.clone());
        self.cost += ROW_COST + row.blob.bytes.len();
        let opened = row.open(key);
        match opened.as_ref().ok().and_then(|opened| opened.read().ok()) {
            Some(checkpoint) => {
                self.digest.encrypted |= checkpoint.row.encrypted;
                self.digest_metadata(&id, Some(checkpoint.time), &checkpoint.row.metadata)?;
                if let Some(writes) = parent_writes {
                    self.follow(&checkpoint, writes, key);
                }
            }
            None => {
                self.digest_metadata(
                    &id,
                    checkpoint::time_of(&id),
                    &Metadata::parse(clear_metadata).unwrap_or_default(),
                )?;
                if parent_writes.is_some() {
                    self.deltas.lose_track();
                }
            }
        }
        Ok(())
    }

    fn digest_metadata(
        &mut self,
        id: &str,
        time: Option<Time>,
        metadata: &Metadata,
    ) -> Result<(), NewDeltaChannels> {
        let digest = &mut self.digest;
        if metadata.delta_channels.iter().any(|name| !digest.delta_channels.contains(name)) {
            digest.delta_channels.extend(metadata.delta_channels.iter().cloned());
            return Err(NewDeltaChannels);
        }
        digest.created_at = digest.created_at.or(time);
        if *id > *self.digested {
            let is_repeat = self.last_digested.as_ref().is_some_and(|last| metadata.has_same_run_as(last));
            if metadata.source == "input" || !is_repeat {
                let run = metadata::mask_all(metadata.run());
                digest.run_keys.retain(|_| metadata.source != "input");
                digest.run_keys.extend(run.keys().cloned());
                digest.metadata.extend(run);
                self.last_digested = Some(metadata.clone());
            }
        }
        Ok(())
    }

    fn follow(&mut self, checkpoint: &Checkpoint<'_>, parent_writes: &[Write], key: Option<&AesKey>) {
        let known = self.transcript.entries().len();
        self.deltas.advance(parent_writes, checkpoint, key);
        if let Some(messages) = self.deltas.messages() {
            self.transcript.observe_folded(messages, checkpoint.time);
        } else if let Some(list) = checkpoint.channel(message::CHANNEL) {
            // A damaged list costs this step alone: the next checkpoint holds its messages too.
            let _ = self.transcript.observe_stored(checkpoint, list);
        }
        if self.digest.opening.is_none() && checkpoint.row.id > self.digested {
            let mut said = self.transcript.entries()[known..].iter().map(|entry| entry.message.parts());
            let first = said.find(|parts| parts.kind == "human" && !parts.text.trim().is_empty());
            self.digest.opening = first.map(|parts| shorten(&parts.text, OPENING_CHARS));
        }
    }

    pub fn weight(&self) -> usize {
        1024 + self.transcript.weight() + self.deltas.weight()
    }
}

/// The indices of the links from `links[from]` back to its oldest ancestor among them, newest
/// first. A cycle ends where it closes.
pub fn ancestry(links: &[Link], from: usize) -> Vec<usize> {
    let mut unvisited: HashMap<_, _> = links.iter().enumerate().map(|(index, (id, _))| (id, index)).collect();
    let first = links.get(from).and_then(|(id, _)| unvisited.remove(id));
    std::iter::successors(first, |index| unvisited.remove(links[*index].1.as_ref()?)).collect()
}
