//! Task ids, computed as LangGraph computes them: nothing else ties a write to its node.

use serde_json::json;
use sha1::{Digest, Sha1};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use super::{Checkpoint, Language, START, trigger};

pub const PULL: &str = "__pregel_pull";
pub const PUSH: &str = "__pregel_push";

/// The ids that a triggered node's task may have, the likeliest first.
pub fn triggered(checkpoint: &Checkpoint<'_>, node: &str, fired: &[&str]) -> Vec<String> {
    let mut triggers = fired.to_vec();
    triggers.sort_unstable();
    if checkpoint.language == Language::JavaScript {
        let each_alone = triggers.iter().map(|trigger| json!([trigger]));
        return each_alone
            .chain([json!(triggers)])
            .map(|tail| javascript(checkpoint, node, PULL, &tail))
            .collect();
    }
    let mut ids = Vec::new();
    if checkpoint.format > 1 && fired != [START] {
        let own = format!("branch:to:{node}");
        let channels = checkpoint.versions.iter().map(|(channel, _)| &**channel);
        let mut all: Vec<_> = channels
            .filter(|channel| *channel != own && trigger::target(channel, checkpoint.format) == Some(node))
            .collect();
        all.push(&own);
        all.sort_unstable();
        ids.push(python(checkpoint, node, PULL, &all.concat()));
    }
    ids.push(python(checkpoint, node, PULL, &triggers.concat()));
    ids
}

pub fn sent(checkpoint: &Checkpoint<'_>, node: &str, index: usize) -> String {
    match checkpoint.language {
        Language::Python => python(checkpoint, node, PUSH, &index.to_string()),
        Language::JavaScript => javascript(checkpoint, node, PUSH, &index.to_string().into()),
    }
}

/// The namespace of a node's subgraph, less the `:task_id` that most have.
pub fn prefix(checkpoint: &Checkpoint<'_>, node: &str) -> String {
    match checkpoint.row.namespace.as_str() {
        "" => node.into(),
        outer => format!("{outer}|{node}"),
    }
}

fn seed(checkpoint: &Checkpoint<'_>) -> (Uuid, i64) {
    (Uuid::try_parse(&checkpoint.row.id).unwrap_or_default(), checkpoint.row.metadata.step.saturating_add(1))
}

fn python(checkpoint: &Checkpoint<'_>, node: &str, kind: &str, tail: &str) -> String {
    let (id, step) = seed(checkpoint);
    let text = format!("{}{step}{node}{kind}{tail}", prefix(checkpoint, node));
    let input = [id.as_bytes(), text.as_bytes()].concat();
    let digest = match checkpoint.format {
        ..=1 => Uuid::from_slice(&Sha1::digest(&input)[..16]).unwrap_or_default(),
        _ => Uuid::from_u128(xxh3_128(&input)),
    };
    digest.to_string()
}

fn javascript(checkpoint: &Checkpoint<'_>, node: &str, kind: &str, tail: &serde_json::Value) -> String {
    let (id, step) = seed(checkpoint);
    let text = json!([prefix(checkpoint, node), step.to_string(), node, kind, tail]).to_string();
    Uuid::new_v5(&id, text.as_bytes()).to_string()
}
