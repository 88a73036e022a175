//! Delta channels, whose value is mostly not in the checkpoint but in the writes that led to it.
//!
//! The reducer is code that we never see. Those of `messages` and `files` are well known; any other
//! channel is known only where a checkpoint holds it whole.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::message::{self, Message};
use crate::checkpoint::{Checkpoint, Language, Write, overwrite};
use crate::codec::{self, AesKey, Json, Raw};

const FILES: &str = "files";
const REMOVE_ALL: &str = "__remove_all__";

/// The delta channels of one namespace, as of one checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Deltas(BTreeMap<String, Folded>);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Folded {
    Messages(Vec<Message>),
    Files(IndexMap<String, Json>),
    Whole(Json),
    Unknown,
}

impl Deltas {
    /// The channels before their first write.
    pub fn new<'a>(channels: impl IntoIterator<Item = &'a String>) -> Self {
        Self(channels.into_iter().map(|name| (name.clone(), Folded::empty(name))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, channels: &BTreeSet<String>) -> bool {
        self.0.keys().eq(channels)
    }

    pub fn messages(&self) -> Option<&[Message]> {
        match self.0.get(message::CHANNEL)? {
            Folded::Messages(messages) => Some(messages),
            _ => None,
        }
    }

    /// Moves on to `checkpoint`, given the writes of its parent.
    pub fn advance(&mut self, parent_writes: &[Write], checkpoint: &Checkpoint<'_>, key: Option<&AesKey>) {
        for (name, folded) in &mut self.0 {
            if let Some(whole) = checkpoint.channel(name) {
                *folded = Folded::seeded(name, whole, checkpoint.language).unwrap_or(Folded::Unknown);
                continue;
            }
            let mut writes: Vec<_> = parent_writes.iter().filter(|write| write.channel == *name).collect();
            writes.sort_by_key(|write| write.replay_order());
            for write in writes {
                if write.read(key, |written| folded.apply(name, written, checkpoint.language)).is_err() {
                    *folded = Folded::Unknown;
                }
            }
        }
    }

    /// After a checkpoint that cannot be read, nothing is known until the next snapshot.
    pub fn lose_track(&mut self) {
        self.0.values_mut().for_each(|folded| *folded = Folded::Unknown);
    }

    /// The channels that `checkpoint` has a value for but does not hold; `None` where it is unknown.
    pub fn missing_from<'a>(
        &'a self,
        checkpoint: &Checkpoint<'_>,
    ) -> impl Iterator<Item = (&'a str, Option<Json>)> {
        let missing = self
            .0
            .iter()
            .filter(|(name, _)| checkpoint.was_written(name) && checkpoint.channel(name).is_none());
        missing.map(|(name, folded)| (name.as_str(), folded.json()))
    }

    pub fn weight(&self) -> usize {
        let weight = |folded: &Folded| match folded {
            Folded::Messages(messages) => messages.iter().map(|message| message.json.get().len() + 128).sum(),
            Folded::Files(files) => files.values().map(|file| file.get().len() + 128).sum(),
            Folded::Whole(json) => json.get().len(),
            Folded::Unknown => 0,
        };
        self.0.values().map(weight).sum()
    }
}

impl Folded {
    fn empty(channel: &str) -> Self {
        match channel {
            message::CHANNEL => Self::Messages(Vec::new()),
            FILES => Self::Files(IndexMap::new()),
            _ => Self::Unknown,
        }
    }

    fn seeded(channel: &str, whole: Raw<'_>, language: Language) -> codec::Result<Self> {
        let mut folded = Self::empty(channel);
        let whole = whole.without_snapshot();
        folded.reduce(whole, language)?;
        Ok(if matches!(folded, Self::Unknown) { Self::Whole(whole.json()?) } else { folded })
    }

    fn apply(&mut self, channel: &str, written: Raw<'_>, language: Language) -> codec::Result<()> {
        match overwrite(written) {
            Some(whole) if whole.is_null() => *self = Self::empty(channel),
            Some(whole) => *self = Self::seeded(channel, whole, language)?,
            None => self.reduce(written, language)?,
        }
        Ok(())
    }

    fn reduce(&mut self, written: Raw<'_>, language: Language) -> codec::Result<()> {
        match self {
            Self::Messages(messages) => match message_items(written)?
                .into_iter()
                .map(|item| Message::read(item, language))
                .collect::<codec::Result<Option<Vec<_>>>>()?
            {
                Some(added) => added.into_iter().for_each(|message| add_message(messages, message)),
                None => *self = Self::Unknown,
            },
            Self::Files(files) => match written.entries() {
                Ok(entries) => {
                    for (path, file) in entries {
                        match file.is_null() {
                            true => files.shift_remove(&*path),
                            false => files.insert(path.into(), file.json()?),
                        };
                    }
                }
                Err(_) => *self = Self::Unknown,
            },
            Self::Whole(_) | Self::Unknown => *self = Self::Unknown,
        }
        Ok(())
    }

    fn json(&self) -> Option<Json> {
        match self {
            Self::Messages(messages) => {
                Some(codec::to_json(&messages.iter().map(|message| &message.json).collect::<Vec<_>>()))
            }
            Self::Files(files) => Some(codec::to_json(files)),
            Self::Whole(json) => Some(json.clone()),
            Self::Unknown => None,
        }
    }
}

/// A write is one message or a list of them. The tuple `(role, text)` is stored as a list too.
fn message_items(written: Raw<'_>) -> codec::Result<Vec<Raw<'_>>> {
    let is_pair = |items: &Vec<Raw<'_>>| {
        items.len() == 2 && items[0].text().is_some_and(|role| message::type_of_role(&role).is_some())
    };
    Ok(written.items()?.filter(|items| !is_pair(items)).unwrap_or_else(|| vec![written]))
}

fn add_message(messages: &mut Vec<Message>, message: Message) {
    let known = message.id.as_ref().and_then(|_| messages.iter().rposition(|old| old.id == message.id));
    match (known, message.is_removal) {
        (_, true) if message.id.as_deref() == Some(REMOVE_ALL) => messages.clear(),
        (Some(index), true) => drop(messages.remove(index)),
        (None, true) => {}
        (Some(index), false) => messages[index] = message,
        (None, false) => messages.push(message),
    }
}
