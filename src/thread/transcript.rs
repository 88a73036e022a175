//! Everything that was said in a thread, including what summarisation later took out of its state.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::message::Message;
use crate::checkpoint::Checkpoint;
use crate::codec;
use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Its latest wording.
    pub message: Message,
    /// The time of the first checkpoint that holds it.
    pub created_at: Time,
    /// The time of the first checkpoint that no longer does.
    pub removed_at: Option<Time>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Transcript {
    entries: Vec<Entry>,
    /// The state's list as last seen: each item's hash, and its entry if it is a message.
    current: Vec<(u64, Option<usize>)>,
    by_id: HashMap<String, usize>,
}

impl Transcript {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Takes in the list of messages that a checkpoint holds.
    pub fn observe_stored(&mut self, checkpoint: &Checkpoint<'_>, list: codec::Raw<'_>) -> codec::Result<()> {
        let items = list.items()?.unwrap_or_default();
        let hashes: Vec<_> = items.iter().map(|item| xxh3_64(item.bytes())).collect();
        self.observe(&hashes, checkpoint.time, |index| {
            Message::read(items[index], checkpoint.language).ok().flatten()
        });
        Ok(())
    }

    /// Takes in the list of messages that a delta channel folds to.
    pub fn observe_folded(&mut self, messages: &[Message], time: Time) {
        let hashes: Vec<_> = messages.iter().map(|message| message.hash).collect();
        self.observe(&hashes, time, |index| Some(messages[index].clone()));
    }

    /// Calls `decode` only for the items that the list did not have before.
    fn observe(&mut self, hashes: &[u64], time: Time, decode: impl Fn(usize) -> Option<Message>) {
        let unchanged = self.current.iter().zip(hashes).take_while(|((old, _), new)| old == *new).count();
        let mut displaced = HashMap::<_, Vec<_>>::new();
        for (hash, place) in self.current.drain(unchanged..).rev() {
            if let Some(place) = place {
                self.entries[place].removed_at = Some(time);
                displaced.entry(hash).or_default().push(place);
            }
        }
        for (index, hash) in hashes.iter().enumerate().skip(unchanged) {
            let moved = displaced.get_mut(hash).and_then(Vec::pop);
            let place = moved.or_else(|| decode(index).map(|message| self.record(message, time)));
            if let Some(place) = place {
                self.entries[place].removed_at = None;
            }
            self.current.push((*hash, place));
        }
    }

    fn record(&mut self, message: Message, created_at: Time) -> usize {
        let next = self.entries.len();
        let place = message.id.clone().map_or(next, |id| *self.by_id.entry(id).or_insert(next));
        match self.entries.get_mut(place) {
            Some(entry) => entry.message = message,
            None => self.entries.push(Entry { message, created_at, removed_at: None }),
        }
        place
    }

    pub fn weight(&self) -> usize {
        self.entries.iter().map(|entry| entry.message.json.get().len() + 256).sum()
    }
}
