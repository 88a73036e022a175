//! A thread's state: the latest, at any checkpoint, and its history.

use actix_web::web::{Bytes, Path};
use actix_web::{HttpRequest, HttpResponse, get, post};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};
use utoipa_actix_web::service_config::ServiceConfig;

use crate::checkpoint::{Interrupt, Progress, Task};
use crate::codec;
use crate::desk::{Step, StepQuery};
use crate::http::access::Caller;
use crate::http::input::{self, Object};
use crate::http::refusal::{Refusal, Result};
use crate::http::{App, Shared, reply};
use crate::thread::Thread;

pub fn routes(config: &mut ServiceConfig<'_>) {
    config
        .service(get_state)
        .service(get_state_at)
        .service(post_state_at)
        .service(get_history)
        .service(post_history);
}

#[derive(Default, Serialize, ToSchema)]
struct ThreadState<'a> {
    /// As stored: the output of a task that finished beside a waiting one is in its `result` only.
    #[schema(value_type = Value)]
    values: Option<&'a RawValue>,
    next: Vec<&'a str>,
    tasks: Vec<ThreadTask<'a>>,
    interrupts: Vec<&'a Interrupt>,
    #[schema(value_type = Option<Object>)]
    metadata: Option<Object>,
    #[schema(format = DateTime)]
    created_at: Option<String>,
    checkpoint: Option<CheckpointRef>,
    parent_checkpoint: Option<CheckpointRef>,
    checkpoint_id: Option<&'a str>,
    parent_checkpoint_id: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
struct ThreadTask<'a> {
    id: &'a str,
    name: &'a str,
    path: Value,
    error: Option<&'a str>,
    interrupts: Vec<&'a Interrupt>,
    checkpoint: Option<CheckpointRef>,
    #[schema(no_recursion)]
    state: Option<ThreadState<'a>>,
    result: Option<&'a Value>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
struct CheckpointRef {
    thread_id: Option<String>,
    checkpoint_ns: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    checkpoint_map: Option<Object>,
}

impl CheckpointRef {
    fn new(thread: &Thread, namespace: &str, id: Option<&String>) -> Self {
        Self {
            thread_id: Some(thread.id.clone()),
            checkpoint_ns: Some(namespace.into()),
            checkpoint_id: id.cloned(),
            checkpoint_map: None,
        }
    }
}

impl<'a> ThreadState<'a> {
    fn of(thread: &'a Thread, step: &'a Step) -> Self {
        let (state, bookkeeping) = (&step.state, step.state.metadata.bookkeeping());
        let reference = |id: &String| {
            let mut reference = CheckpointRef::new(thread, &state.namespace, Some(id));
            if let Some(parents) =
                bookkeeping.get("parents").and_then(Value::as_object).filter(|parents| !parents.is_empty())
            {
                reference
                    .checkpoint_map
                    .insert(parents.clone())
                    .insert(state.namespace.clone(), id.as_str().into());
            }
            reference
        };
        let tasks: Vec<_> = state.tasks.iter().map(|task| ThreadTask::of(thread, step, task)).collect();
        let mut metadata = Object::from_iter([("thread_id".into(), thread.id.as_str().into())]);
        metadata.extend(
            ["graph_id", "assistant_id"]
                .iter()
                .filter_map(|key| thread.metadata.get_key_value(*key))
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        metadata.extend(state.run_metadata().into_iter().chain(bookkeeping.clone()));
        Self {
            values: Some(&state.values),
            next: if step.is_head {
                state.next()
            } else {
                tasks.iter().map(|task| task.name).filter(|name| !name.is_empty()).collect()
            },
            interrupts: tasks.iter().flat_map(|task| task.interrupts.clone()).collect(),
            tasks,
            metadata: Some(metadata),
            created_at: Some(state.time.with_offset()),
            checkpoint: Some(reference(&state.checkpoint_id)),
            parent_checkpoint: state.parent_id.as_ref().map(reference),
            checkpoint_id: Some(&state.checkpoint_id),
            parent_checkpoint_id: state.parent_id.as_deref(),
        }
    }
}

impl<'a> ThreadTask<'a> {
    /// The newest checkpoint shows only what is pending; an older one shows what happened.
    fn of(thread: &'a Thread, step: &'a Step, task: &'a Task) -> Self {
        let is_pending =
            |interrupt: &&Interrupt| task.progress == Progress::Asking && !thread.is_answered(&interrupt.id);
        let subgraph = step.subgraphs.get(&task.id);
        Self {
            id: &task.id,
            name: &task.name,
            path: task.path(),
            error: task
                .error
                .as_ref()
                .filter(|_| !step.is_head || task.progress == Progress::Failed)
                .map(|error| error.stored.as_str()),
            interrupts: task
                .interrupts
                .iter()
                .filter(|interrupt| !step.is_head || is_pending(interrupt))
                .collect(),
            checkpoint: task
                .namespaces
                .first()
                .filter(|_| subgraph.is_none())
                .map(|namespace| CheckpointRef::new(thread, namespace, None)),
            state: subgraph.map(|step| ThreadState::of(thread, step)),
            result: step.results.get(&task.id),
        }
    }
}

/// Renders where the steps are read, since both can take long.
async fn respond(
    app: &App,
    caller: &Caller,
    thread_id: &str,
    query: Result<StepQuery>,
    render: fn(&Thread, &StepQuery, &[Step]) -> Vec<u8>,
) -> Result<HttpResponse> {
    let cached = caller.readable_thread(app, thread_id).await?;
    let query = query?;
    let body =
        app.run(move |desk| Ok(render(&cached.thread, &query, &desk.steps(&cached.thread, &query)?))).await?;
    Ok(HttpResponse::Ok().insert_header(reply::JSON).body(body))
}

/// An unknown checkpoint gives an empty state that echoes its id, as on the reference server.
fn one(thread: &Thread, query: &StepQuery, steps: &[Step]) -> Vec<u8> {
    let (empty, id) = (codec::to_json(&json!({})), query.checkpoint_id.as_ref());
    codec::to_bytes(&steps.first().map_or_else(
        || ThreadState {
            values: Some(&empty),
            checkpoint: id.map(|id| CheckpointRef::new(thread, &query.namespace, Some(id))),
            checkpoint_id: id.map(String::as_str),
            ..ThreadState::default()
        },
        |step| ThreadState::of(thread, step),
    ))
}

fn all(thread: &Thread, _: &StepQuery, steps: &[Step]) -> Vec<u8> {
    codec::to_bytes(&steps.iter().map(|step| ThreadState::of(thread, step)).collect::<Vec<_>>())
}

fn at(checkpoint: CheckpointRef, subgraphs: Option<bool>) -> StepQuery {
    let (namespace, with_subgraphs) =
        (checkpoint.checkpoint_ns.unwrap_or_default(), subgraphs.unwrap_or_default());
    StepQuery {
        namespace,
        checkpoint_id: checkpoint.checkpoint_id.filter(|id| !id.is_empty()),
        limit: 1,
        with_subgraphs,
        ..StepQuery::default()
    }
}

#[derive(Deserialize, IntoParams)]
struct StateQuery {
    /// Nest each subgraph's state in its task.
    subgraphs: Option<bool>,
}

fn at_id(request: &HttpRequest, checkpoint_id: Option<String>) -> Result<StepQuery> {
    Ok(at(
        CheckpointRef { checkpoint_id, ..CheckpointRef::default() },
        input::query::<StateQuery>(request)?.subgraphs,
    ))
}

/// Get the latest state
#[utoipa::path(params(StateQuery), responses((status = 200, description = "The state", body = ThreadState)))]
#[get("/threads/{thread_id}/state")]
async fn get_state(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    respond(&app, &caller, &thread_id, at_id(&request, None), one).await
}

/// Get the state at a checkpoint
#[utoipa::path(params(StateQuery), responses((status = 200, description = "The state", body = ThreadState)))]
#[get("/threads/{thread_id}/state/{checkpoint_id}")]
async fn get_state_at(
    app: Shared,
    caller: Caller,
    path: Path<(String, String)>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let (thread_id, checkpoint_id) = path.into_inner();
    respond(&app, &caller, &thread_id, at_id(&request, Some(checkpoint_id)), one).await
}

#[derive(Deserialize, ToSchema)]
struct StateAt {
    /// A `checkpoint_ns` alone selects that subgraph's latest state.
    checkpoint: CheckpointRef,
    subgraphs: Option<bool>,
}

/// Get the state at a checkpoint of any namespace
#[utoipa::path(request_body = StateAt, responses((status = 200, description = "The state", body = ThreadState)))]
#[post("/threads/{thread_id}/state/checkpoint")]
async fn post_state_at(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    body: Bytes,
) -> Result<HttpResponse> {
    let query = input::body(&body).map(|asked: StateAt| at(asked.checkpoint, asked.subgraphs));
    respond(&app, &caller, &thread_id, query, one).await
}

#[derive(Default, Deserialize, ToSchema)]
struct HistorySearch {
    #[schema(minimum = 1, maximum = 1000, default = 1)]
    limit: Option<i64>,
    /// A checkpoint id, a checkpoint, or `{"configurable": checkpoint}`.
    before: Option<Value>,
    #[schema(value_type = Option<Object>)]
    metadata: Option<Object>,
    checkpoint: Option<CheckpointRef>,
}

impl HistorySearch {
    fn query(self) -> Result<StepQuery> {
        let before = self.before.map(|before| match before.get("configurable").unwrap_or(&before) {
            Value::String(id) => Ok(Some(id.clone())),
            Value::Object(checkpoint)
                if checkpoint.get("checkpoint_id").is_none_or(|id| id.is_string() || id.is_null()) =>
            {
                Ok(checkpoint.get("checkpoint_id").and_then(Value::as_str).map(String::from))
            }
            _ => Err(Refusal::Invalid(
                "before: expected a checkpoint id, or an object with checkpoint_id".into(),
            )),
        });
        Ok(StepQuery {
            before: before.transpose()?.flatten().filter(|id| !id.is_empty()),
            metadata: self.metadata.unwrap_or_default(),
            limit: input::bounded("limit", self.limit, 1, 1..=1000)? as usize,
            ..at(self.checkpoint.unwrap_or_default(), None)
        })
    }
}

/// Get past states, newest first
#[utoipa::path(request_body = HistorySearch, responses((status = 200, description = "The states", body = [ThreadState])))]
#[post("/threads/{thread_id}/history")]
async fn post_history(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    body: Bytes,
) -> Result<HttpResponse> {
    respond(&app, &caller, &thread_id, input::body(&body).and_then(HistorySearch::query), all).await
}

#[derive(Deserialize, IntoParams)]
struct HistoryQuery {
    #[param(minimum = 1, maximum = 1000, default = 1)]
    limit: Option<i64>,
    /// A checkpoint id.
    before: Option<String>,
}

/// Get past states of the root graph, newest first
#[utoipa::path(params(HistoryQuery), responses((status = 200, description = "The states", body = [ThreadState])))]
#[get("/threads/{thread_id}/history")]
async fn get_history(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let query = input::query(&request).and_then(|HistoryQuery { limit, before }| {
        HistorySearch { limit, before: before.map(Value::from), ..HistorySearch::default() }.query()
    });
    respond(&app, &caller, &thread_id, query, all).await
}
