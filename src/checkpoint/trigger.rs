//! Which nodes a checkpoint makes due. The graph's edges are not stored, but the names of its
//! routing channels give them away.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::write::SENDS;
use super::{Checkpoint, Result, START, Write};
use crate::codec::{self, AesKey, Raw, find};

/// The node that a routing channel triggers.
pub fn target(channel: &str, format: u64) -> Option<&str> {
    let (kind, rest) = channel.split_once(':')?;
    let routes = matches!(kind, "branch" | "join") || format < 3 && matches!(kind, "start" | START);
    rest.rsplit(':').next().filter(|_| routes)
}

/// The due nodes, each with the channels that fired it.
pub fn due<'a>(checkpoint: &'a Checkpoint<'_>) -> Result<IndexMap<&'a str, Vec<&'a str>>> {
    let mut due = IndexMap::<_, Vec<_>>::new();
    for (channel, value) in &checkpoint.channels {
        let nodes = match target(channel, checkpoint.format) {
            Some(node) if is_ready(channel, &value.value()?) => vec![node],
            None if channel == START => vec![checkpoint.entrypoint().map_or(START, |name| name)],
            // A plain edge of an old format shows only once it has been followed before.
            None if checkpoint.marks_node(channel, *value) => {
                let nodes = checkpoint.versions_seen.iter().map(|(node, _)| &**node);
                nodes
                    .filter(|node| !node.starts_with("__") && checkpoint.seen(node, channel).is_some())
                    .collect()
            }
            _ => continue,
        };
        let version = find(&checkpoint.versions, channel);
        for node in nodes.into_iter().filter(|node| is_newer(version, checkpoint.seen(node, channel))) {
            due.entry(node).or_default().push(&**channel);
        }
    }
    Ok(due)
}

fn is_ready(channel: &str, value: &Value) -> bool {
    let (held, released) = match value.as_array().map(Vec::as_slice) {
        Some([held, Value::Bool(released)]) => (held, *released),
        _ => (value, true),
    };
    let Some((sources, _)) = channel.strip_prefix("join:").and_then(|rest| rest.rsplit_once(':')) else {
        return released;
    };
    let arrived = held.as_array().into_iter().flatten().filter_map(Value::as_str);
    released
        && arrived.flat_map(|node| node.split('+')).collect::<BTreeSet<_>>() == sources.split('+').collect()
}

/// Python's versions are zero-padded text, and JavaScript's are numbers.
fn is_newer(version: Option<Raw<'_>>, seen: Option<Raw<'_>>) -> bool {
    match (version, seen) {
        (Some(version), Some(seen)) if version.text().is_some() => version.text() > seen.text(),
        (Some(version), Some(seen)) => version.decode::<f64>().ok() > seen.decode().ok(),
        (version, _) => version.is_some(),
    }
}

/// The node of each Send, in order.
pub fn sends(
    checkpoint: &Checkpoint<'_>,
    parent_sends: &[Write],
    key: Option<&AesKey>,
) -> Result<Vec<String>> {
    let mut sends = checkpoint
        .channel(SENDS)
        .or(checkpoint.pending_sends)
        .map(Raw::items)
        .transpose()?
        .flatten()
        .unwrap_or_default();
    // Some versions store the pair `[seen, sends]`.
    if let [_, wrapped] = sends[..]
        && let Some(inner) = wrapped.items()?
    {
        sends = inner;
    }
    if sends.is_empty() {
        let mut rows: Vec<_> = parent_sends.iter().collect();
        rows.sort_by_key(|row| row.index);
        return rows.into_iter().map(|row| row.read(key, node_of)).collect();
    }
    Ok(sends.into_iter().map(node_of).collect::<codec::Result<_>>()?)
}

fn node_of(send: Raw<'_>) -> codec::Result<String> {
    // A Send carries its node's whole input, which is not worth decoding for the name.
    let node = match send.object() {
        Some((_, arguments)) => {
            arguments.items()?.and_then(|arguments| arguments.first()?.text()).map(String::from)
        }
        None => send.value()?["node"].as_str().map(String::from),
    };
    node.ok_or(codec::Error::damaged("a Send names no node"))
}
