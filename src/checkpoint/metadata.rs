//! The `metadata` column, which is never encrypted: LangGraph's bookkeeping and the run's own keys.

use serde_json::{Map, Value};

use super::{Error, Result};
use crate::codec::{self, Blob};

const DELTA_COUNTERS: &str = "counters_since_delta_snapshot";

#[derive(Clone, Debug, Default)]
pub struct Metadata {
    /// What the run was given in its `metadata` and `configurable`.
    pub run: Map<String, Value>,
    pub bookkeeping: Map<String, Value>,
}

impl Metadata {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        let mut metadata = Self::default();
        if bytes.is_empty() {
            return Ok(metadata);
        }
        let read = || -> codec::Result<Self> {
            let document = Blob { format: "json".into(), bytes }.open(None)?;
            for (key, value) in document.root().entries()? {
                let side = match &*key {
                    // A copy of the step's output, in clear even where the state is encrypted.
                    "writes" => continue,
                    "source" | "step" | "parents" | DELTA_COUNTERS | "delta_writes_versioned" => {
                        &mut metadata.bookkeeping
                    }
                    "thread_id" | "checkpoint_id" | "checkpoint_ns" | "checkpoint_map" => {
                        &mut metadata.bookkeeping
                    }
                    _ => &mut metadata.run,
                };
                side.insert(key.into(), value.value()?);
            }
            Ok(metadata)
        };
        read().map_err(Error::Metadata)
    }

    /// `input`, `loop`, `update` or `fork`.
    pub fn source(&self) -> &str {
        self.bookkeeping.get("source").and_then(Value::as_str).unwrap_or_default()
    }

    pub fn step(&self) -> i64 {
        self.bookkeeping.get("step").and_then(Value::as_i64).unwrap_or(-1)
    }

    /// For a subgraph, the checkpoint that each enclosing namespace was at.
    pub fn parents(&self) -> Option<&Map<String, Value>> {
        self.bookkeeping.get("parents")?.as_object()
    }

    pub fn delta_channels(&self) -> impl Iterator<Item = &String> {
        self.bookkeeping.get(DELTA_COUNTERS).and_then(Value::as_object).into_iter().flat_map(Map::keys)
    }
}
