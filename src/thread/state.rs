//! A graph's state at one checkpoint: its values and its tasks.

use serde_json::{Map, Value};

use super::delta::Deltas;
use super::metadata;
use crate::checkpoint::{
    self, Checkpoint, Failure, Interrupt, Metadata, Progress, Surroundings, Task, Values, Write,
};
use crate::codec::{self, AesKey, Json};
use crate::time::Time;

#[derive(Clone, Debug)]
pub struct State {
    pub namespace: String,
    pub checkpoint_id: String,
    pub parent_id: Option<String>,
    pub time: Time,
    pub language: checkpoint::Language,
    pub format: u64,
    pub metadata: Metadata,
    pub values: Json,
    /// Delta channels whose reducer is unknown.
    pub omitted_channels: Vec<String>,
    pub tasks: Vec<Task>,
}

impl State {
    pub fn read(
        checkpoint: &Checkpoint<'_>,
        deltas: &Deltas,
        around: Surroundings<'_>,
    ) -> checkpoint::Result<Self> {
        let mut omitted_channels = Vec::new();
        let values = match checkpoint.values() {
            Values::Returned(value) => value.json()?,
            Values::Channels(channels) => {
                let mut out = Vec::with_capacity(
                    channels.iter().map(|(_, value)| value.bytes().len()).sum::<usize>() + 64,
                );
                out.push(b'{');
                for (name, value) in channels {
                    start_field(&mut out, &name);
                    value.write_json(&mut out)?;
                }
                for (name, folded) in deltas.missing_from(checkpoint) {
                    match folded {
                        Some(json) => {
                            start_field(&mut out, name);
                            out.extend(json.get().as_bytes());
                        }
                        None => omitted_channels.push(name.into()),
                    }
                }
                out.push(b'}');
                codec::into_json(out)?
            }
        };
        let row = checkpoint.row;
        Ok(Self {
            namespace: row.namespace.clone(),
            checkpoint_id: row.id.clone(),
            parent_id: row.parent_id.clone(),
            time: checkpoint.time,
            language: checkpoint.language,
            format: checkpoint.format,
            metadata: row.metadata.clone(),
            values,
            omitted_channels,
            tasks: checkpoint.tasks(around)?,
        })
    }

    /// What its run was given, with credentials masked.
    pub fn run_metadata(&self) -> Map<String, Value> {
        metadata::mask_all(self.metadata.run())
    }

    /// The nodes that have yet to produce their output.
    pub fn next(&self) -> Vec<&str> {
        self.tasks
            .iter()
            .filter(|task| !task.has_output && !task.name.is_empty())
            .map(|task| task.name.as_str())
            .collect()
    }

    pub fn tasks_that_are(&self, progress: Progress) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(move |task| task.progress == progress)
    }

    /// Each pending interrupt once, with the task that waits on it.
    pub fn pending(&self) -> Vec<(&Task, &Interrupt)> {
        let mut seen = std::collections::HashSet::new();
        let all = self
            .tasks_that_are(Progress::Asking)
            .flat_map(|task| task.interrupts.iter().map(move |interrupt| (task, interrupt)));
        all.filter(|(_, interrupt)| seen.insert(&interrupt.id)).collect()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.tasks_that_are(Progress::Failed)
            .filter_map(|task| task.error.as_ref())
            .min_by_key(|error| error.is_cancellation())
    }
}

fn start_field(out: &mut Vec<u8>, name: &str) {
    if out.len() > 1 {
        out.push(b',');
    }
    codec::write(out, name);
    out.push(b':');
}

/// What a finished task wrote to the state, from its own rows.
pub fn result(checkpoint: &Checkpoint<'_>, own: &[&Write], key: Option<&AesKey>) -> Value {
    let mut written = Map::new();
    for write in own.iter().filter(|write| write.is_output()) {
        let read = |value: codec::Raw<'_>| {
            let marks_node = checkpoint.format < 3 && value.text().is_some_and(|text| text == write.channel);
            (write.channel == "__end__" || checkpoint.is_state(&write.channel, value) && !marks_node)
                .then(|| value.value())
                .transpose()
        };
        match (write.channel.as_str(), write.read(key, read)) {
            ("__end__" | "__return__", Ok(Some(returned))) => return returned,
            (channel, Ok(Some(value))) if channel != "__no_writes__" => {
                drop(written.insert(channel.into(), value))
            }
            _ => {}
        }
    }
    written.into()
}
