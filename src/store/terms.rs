//! Filters on metadata and on values. Each `path = value` that a thread has is stored as one hash,
//! and a filter matches where the thread has all of the filter's own.

use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Db, Result};
use crate::codec;
use crate::thread::{Thread, diff, is_scalar, metadata};

const METADATA: u64 = 1;
const VALUES: u64 = 2;
const AGENT: u64 = 3;
/// Marks the threads whose values could not be indexed. Even a hash would give a short value away.
pub const ENCRYPTED: i64 = 0;

pub fn of_thread(thread: &Thread) -> Vec<i64> {
    let mut terms = of_metadata(&thread.metadata);
    terms.push(of_agent(&thread.agent_id().to_string()));
    if thread.is_encrypted() {
        terms.push(ENCRYPTED);
    } else if let Some(values) = thread.values().filter(|values| values.get().starts_with('{')) {
        let scalars =
            diff::channels(values).into_iter().filter(|(_, value)| !value.get().starts_with(['[', '{']));
        terms.extend(of_values(&scalars.map(|(name, value)| (name, codec::to_value(value))).collect()));
    }
    terms.sort_unstable();
    terms.dedup();
    terms
}

pub fn of_metadata(fields: &Map<String, Value>) -> Vec<i64> {
    let mut terms = Vec::new();
    flatten(METADATA, fields, &mut terms);
    terms
}

/// Only the scalar channels; a filter on any other is checked against the thread itself.
pub fn of_values(channels: &Map<String, Value>) -> Vec<i64> {
    channels
        .iter()
        .filter(|(_, value)| is_scalar(value))
        .map(|(name, value)| leaf(path(VALUES, name), value))
        .collect()
}

pub fn of_agent(agent_id: &str) -> i64 {
    path(AGENT, agent_id).cast_signed()
}

fn flatten(parent: u64, fields: &Map<String, Value>, terms: &mut Vec<i64>) {
    for (key, value) in fields {
        let path = path(parent, key);
        match value {
            Value::Object(nested) => {
                terms.push(path.cast_signed());
                flatten(path, nested, terms);
            }
            _ => terms.push(leaf(path, value)),
        }
    }
}

fn path(parent: u64, key: &str) -> u64 {
    xxh3_64_with_seed(key.as_bytes(), parent)
}

fn leaf(path: u64, value: &Value) -> i64 {
    xxh3_64_with_seed(&codec::to_bytes(&metadata::canonical(value)), !path).cast_signed()
}

impl Db<'_> {
    /// Both lists are sorted.
    pub(super) fn replace_terms(&self, thread: i64, old: &[i64], new: &[i64]) -> Result<()> {
        for hash in old.iter().filter(|hash| new.binary_search(hash).is_err()) {
            self.run("DELETE FROM terms WHERE hash = ? AND thread = ?", [*hash, thread])?;
        }
        for hash in new.iter().filter(|hash| old.binary_search(hash).is_err()) {
            self.run("INSERT OR IGNORE INTO terms VALUES (?, ?)", [*hash, thread])?;
        }
        Ok(())
    }
}
