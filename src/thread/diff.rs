//! What one step changed in the state.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::message::{self, Parts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Added,
    Changed,
    Removed,
}

#[derive(Debug)]
pub enum Change {
    Message(Verb, Parts),
    /// The value is JSON text: for a list that grew, only the new items.
    Channel {
        verb: Verb,
        name: String,
        value: String,
    },
}

/// The channels of a state; the functional API's bare value counts as one.
pub fn channels(values: &RawValue) -> IndexMap<String, &RawValue> {
    serde_json::from_str(values.get()).unwrap_or_else(|_| IndexMap::from([("value".into(), values)]))
}

pub fn between(before: Option<&RawValue>, after: &RawValue) -> Vec<Change> {
    let (before, after) = (before.map(channels).unwrap_or_default(), channels(after));
    let mut changes = Vec::new();
    for (name, new) in &after {
        let old = before.get(name).map(|old| old.get());
        if old == Some(new.get()) {
            continue;
        }
        let (old_items, new_items) = (items(old.unwrap_or("[]")), items(new.get()));
        let (verb, value) = match old_items.zip(new_items) {
            Some((old, new)) if name == message::CHANNEL && new.iter().all(|item| item.starts_with('{')) => {
                changes.extend(messages(&old, &new));
                continue;
            }
            Some((old, new)) if new.starts_with(&old) => {
                (Verb::Added, format!("[{}]", new[old.len()..].join(",")))
            }
            _ => (if old.is_some() { Verb::Changed } else { Verb::Added }, new.get().into()),
        };
        changes.push(Change::Channel { verb, name: name.clone(), value });
    }
    let gone = before.iter().filter(|(name, _)| !after.contains_key(*name));
    changes.extend(gone.map(|(name, old)| Change::Channel {
        verb: Verb::Removed,
        name: name.clone(),
        value: old.get().into(),
    }));
    changes
}

fn items(list: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(list).ok()?.into_iter().map(RawValue::get).collect())
}

/// Messages are matched by id, since a removal shifts every position after it.
fn messages(old: &[&str], new: &[&str]) -> Vec<Change> {
    fn by_id<'a>(items: &[&'a str]) -> IndexMap<&'a str, &'a str> {
        #[derive(serde::Deserialize)]
        struct Identified<'a> {
            id: &'a str,
        }
        items
            .iter()
            .map(|item| {
                (serde_json::from_str(item).map_or(*item, |message: Identified<'_>| message.id), *item)
            })
            .collect()
    }
    let same = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let (old, new) = (by_id(&old[same..]), by_id(&new[same..]));
    let removed =
        old.iter().filter(|(id, _)| !new.contains_key(*id)).map(|(_, message)| (Verb::Removed, message));
    let written = new.iter().filter_map(|(id, message)| match old.get(id) {
        Some(before) => (before != message).then_some((Verb::Changed, message)),
        None => Some((Verb::Added, message)),
    });
    removed.chain(written).map(|(verb, message)| Change::Message(verb, Parts::of(message))).collect()
}
