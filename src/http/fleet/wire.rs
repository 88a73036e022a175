//! A thread as Fleet shapes it.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::checkpoint::{Failure, Interrupt};
use crate::http::input::Object;
use crate::store::Listed;
use crate::thread::{self, Phase, Preview, State, Status, Thread};
use crate::time::Time;

#[derive(Serialize, ToSchema)]
pub struct FleetThread<'a> {
    id: &'a str,
    thread_id: &'a str,
    agent_id: Uuid,
    title: Option<&'a str>,
    status: Status,
    phase: Phase,
    phase_since: Time,
    created_at: Time,
    updated_at: Time,
    /// Null until the thread has run.
    state_updated_at: Option<Time>,
    /// The pending interrupts, each under its own id.
    #[schema(value_type = HashMap<String, Vec<Interrupt>>)]
    interrupts: IndexMap<&'a str, Vec<&'a Interrupt>>,
    has_interrupts: bool,
    error: Option<Failure>,
    /// The nodes that have yet to run.
    next: Vec<&'a str>,
    /// Delta channels that are left out of `values`, because their reducer is unknown.
    omitted_channels: &'a [String],
    #[schema(value_type = Object)]
    config: Value,
    #[schema(value_type = Object)]
    metadata: &'a Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<Agent>,
    /// The state's channels; for the functional API, what the entrypoint returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(required = true)]
    values: Option<Value>,
}

#[derive(Serialize, ToSchema)]
struct Agent {
    id: Uuid,
    name: String,
}

impl Agent {
    fn of(metadata: &Object) -> Self {
        Self {
            id: thread::agent_id(metadata),
            name: metadata.get("graph_id").map(thread::plain).unwrap_or_default(),
        }
    }
}

impl<'a> FleetThread<'a> {
    /// Without `values`, which the reply adds from their stored text.
    pub fn of(thread: &'a Thread, with_agent: bool) -> Self {
        let interrupts: IndexMap<_, _> =
            thread.interrupts().map(|interrupt| (interrupt.id.as_str(), vec![interrupt])).collect();
        Self {
            id: &thread.id,
            thread_id: &thread.id,
            agent_id: thread.agent_id(),
            title: thread.title.as_deref(),
            status: thread.phase.status(),
            phase: thread.phase,
            phase_since: thread.phase_since,
            created_at: thread.created_at,
            updated_at: thread.updated_at,
            state_updated_at: thread.state_updated_at,
            has_interrupts: !interrupts.is_empty(),
            interrupts,
            error: thread.error(),
            next: thread.state().map(State::next).unwrap_or_default(),
            omitted_channels: thread.omitted_channels(),
            config: thread.config(),
            metadata: &thread.metadata,
            agent: with_agent.then(|| Agent::of(&thread.metadata)),
            values: None,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = FleetListItem)]
pub struct ListItem<'a> {
    id: &'a str,
    agent_id: Uuid,
    title: Option<&'a str>,
    status: Status,
    phase: Phase,
    phase_since: Time,
    has_interrupts: bool,
    /// With its message shortened. For an unreadable thread, the cause.
    error: Option<&'a Failure>,
    #[schema(value_type = Object)]
    metadata: &'a Object,
    created_at: Time,
    updated_at: Time,
    state_updated_at: Option<Time>,
    last_message: Option<&'a Preview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<Agent>,
}

impl<'a> ListItem<'a> {
    pub fn of(listed: &'a Listed, with_agent: bool) -> Self {
        let Listed { id, summary, metadata, .. } = listed;
        Self {
            id,
            agent_id: thread::agent_id(metadata),
            title: summary.title.as_deref(),
            status: listed.phase.status(),
            phase: listed.phase,
            phase_since: listed.phase_since,
            has_interrupts: summary.ask_count > 0,
            error: summary.error.as_ref(),
            metadata,
            created_at: listed.created_at,
            updated_at: listed.updated_at,
            state_updated_at: listed.state_updated_at,
            last_message: summary.last_message.as_ref(),
            agent: with_agent.then(|| Agent::of(metadata)),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct FleetPage<'a> {
    pub items: Vec<ListItem<'a>>,
    pub next_cursor: Option<String>,
}
