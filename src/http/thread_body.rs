//! A thread as the Agent Server shapes it, which is also how Fleet's search returns one.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::input::Object;
use super::reply;
use crate::checkpoint::{Failure, Interrupt};
use crate::desk::{Cached, Rendering, Slot};
use crate::thread::{Phase, Status, Thread};

/// A search with `select` returns only the fields that it names.
#[derive(Serialize, ToSchema)]
#[schema(as = Thread)]
pub struct ThreadBody<'a> {
    #[schema(required = false)]
    thread_id: &'a str,
    #[schema(required = false, format = DateTime)]
    created_at: String,
    #[schema(required = false, format = DateTime)]
    updated_at: String,
    #[schema(required = false, format = DateTime)]
    state_updated_at: String,
    #[schema(required = false, value_type = Object)]
    metadata: &'a Object,
    #[schema(required = false)]
    status: Status,
    #[schema(required = false, value_type = Object)]
    config: Value,
    /// Null until the thread has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Value>,
    error: Option<Failure>,
    /// The pending interrupts, by task id.
    #[schema(required = false, value_type = HashMap<String, Vec<Interrupt>>)]
    interrupts: IndexMap<&'a str, Vec<&'a Interrupt>>,
    #[schema(required = false)]
    phase: Phase,
    #[schema(required = false, format = DateTime)]
    phase_since: String,
    #[schema(required = false)]
    omitted_channels: &'a [String],
}

/// The thread's fields, and the text of its values.
pub fn rendered(cached: &Cached) -> (&Rendering, &str) {
    let values = cached.thread.values().map_or("null", RawValue::get);
    (
        cached.rendering(Slot::AgentServer, |thread| reply::render(thread, &ThreadBody::of(thread), values)),
        values,
    )
}

impl<'a> ThreadBody<'a> {
    fn of(thread: &'a Thread) -> Self {
        let mut interrupts = IndexMap::<_, Vec<_>>::new();
        for question in thread.questions() {
            interrupts.entry(question.task_id.as_str()).or_default().push(&question.interrupt);
        }
        Self {
            thread_id: &thread.id,
            created_at: thread.created_at.with_offset(),
            updated_at: thread.updated_at.with_offset(),
            state_updated_at: thread.state_updated_at.unwrap_or(thread.created_at).with_offset(),
            metadata: &thread.metadata,
            status: thread.phase.status(),
            config: thread.config(),
            values: None,
            error: thread.error(),
            interrupts,
            phase: thread.phase,
            phase_since: thread.phase_since.with_offset(),
            omitted_channels: thread.omitted_channels(),
        }
    }
}
