//! The `metadata` column, which is never encrypted: LangGraph's bookkeeping and the run's own keys.

use serde_json::{Map, Value};

use super::{Error, Result};
use crate::codec::{self, Blob, Raw};

const DELTA_COUNTERS: &str = "counters_since_delta_snapshot";

/// The two halves stay text until they are asked for: most checkpoints only repeat the one before.
#[derive(Clone, Debug, Default)]
pub struct Metadata {
    /// `input`, `loop`, `update` or `fork`.
    pub source: String,
    pub step: i64,
    pub delta_channels: Vec<String>,
    run: Vec<u8>,
    bookkeeping: Vec<u8>,
}

impl Metadata {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        if bytes.is_empty() { Ok(Self::default()) } else { Self::split(bytes).map_err(Error::Metadata) }
    }

    fn split(bytes: Vec<u8>) -> codec::Result<Self> {
        let mut this = Self::default();
        let document = Blob { format: "json".into(), bytes }.open(None)?;
        for (key, value) in document.root().entries()? {
            match &*key {
                // A copy of the step's output, in clear even where the state is encrypted.
                "writes" => continue,
                "source" => this.source = value.text().unwrap_or_default().into(),
                "step" => this.step = codec::parse(value.bytes()).unwrap_or_default(),
                DELTA_COUNTERS => this
                    .delta_channels
                    .extend(value.entries().into_iter().flatten().map(|(name, _)| name.into())),
                "parents"
                | "delta_writes_versioned"
                | "thread_id"
                | "checkpoint_id"
                | "checkpoint_ns"
                | "checkpoint_map" => {}
                _ => {
                    append(&mut this.run, &key, value);
                    continue;
                }
            }
            append(&mut this.bookkeeping, &key, value);
        }
        Ok(this)
    }

    /// What the run was given in its `metadata` and `configurable`, credentials and all.
    pub fn run(&self) -> Map<String, Value> {
        object(&self.run)
    }

    pub fn has_same_run_as(&self, other: &Self) -> bool {
        self.run == other.run
    }

    pub fn bookkeeping(&self) -> Map<String, Value> {
        object(&self.bookkeeping)
    }
}

fn append(object: &mut Vec<u8>, key: &str, value: Raw<'_>) {
    object.reserve(96);
    let opening = if object.pop().is_some() { b',' } else { b'{' };
    object.push(opening);
    codec::write(object, key);
    object.push(b':');
    object.extend_from_slice(value.bytes());
    object.push(b'}');
}

fn object(text: &[u8]) -> Map<String, Value> {
    match Raw::Text(str::from_utf8(text).unwrap_or_default()).value() {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}
