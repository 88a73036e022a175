//! A row of the `writes` table: one thing that a task wrote, filed under the checkpoint it started from.

use super::{Error, Result};
use crate::codec::{self, AesKey, Blob, Raw, find};

pub const SENDS: &str = "__pregel_tasks";
pub(super) const ERROR: &str = "__error__";
pub(super) const INTERRUPT: &str = "__interrupt__";
pub(super) const RESUME: &str = "__resume__";
pub(super) const HANDLED_ERROR: &str = "__error_source_node__";
const OVERWRITE: &str = "__overwrite__";

#[derive(Clone, Debug)]
pub struct Write {
    /// The rowid, which is the only record of what was written after what.
    pub order: i64,
    pub task_id: String,
    /// Empty in files that have no such column.
    pub task_path: String,
    pub index: i64,
    pub channel: String,
    pub blob: Blob,
}

impl Write {
    pub fn is_output(&self) -> bool {
        !matches!(self.channel.as_str(), ERROR | INTERRUPT | RESUME | HANDLED_ERROR)
    }

    pub fn read<T>(&self, key: Option<&AesKey>, read: impl FnOnce(Raw<'_>) -> codec::Result<T>) -> Result<T> {
        let opened = self.blob.clone().open(key);
        opened
            .and_then(|document| read(document.root()))
            .map_err(|cause| Error::Write(self.channel.clone(), cause))
    }

    /// The order in which LangGraph replays the writes of one step.
    pub fn replay_order(&self) -> (&str, &str, i64) {
        (&self.task_path, &self.task_id, self.index)
    }
}

/// The new value, if this write bypasses the channel's reducer.
pub fn overwrite(written: Raw<'_>) -> Option<Raw<'_>> {
    if let Some((class, fields)) = written.object() {
        return find(&fields.entries().ok().filter(|_| class == "Overwrite")?, "value");
    }
    let fields = written.entries().ok()?;
    match find(&fields, "type").and_then(Raw::text) {
        Some(kind) if kind == OVERWRITE => find(&fields, "value"),
        _ => find(&fields, OVERWRITE).filter(|_| fields.len() == 1),
    }
}
