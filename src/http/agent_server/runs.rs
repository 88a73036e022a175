//! Runs. The only kind that we can start is an answer to an interrupt, so a run here is an answer.

use std::sync::Arc;

use actix_web::http::header::{CONTENT_LOCATION, HeaderName};
use actix_web::web::{Bytes, Path};
use actix_web::{HttpRequest, HttpResponse, get, post};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::following::Following;
use crate::config::Role;
use crate::desk::{self, Cached, url_part};
use crate::http::access::Caller;
use crate::http::input::{self, Object};
use crate::http::refusal::{Refusal, Result};
use crate::http::{App, Shared, reply};
use crate::thread::{self, Answer, Phase, Stage, Thread};

pub fn routes(config: &mut ServiceConfig<'_>) {
    config.service(create_run).service(wait_for_run).service(stream_run);
    config.service(list_runs).service(get_run).service(join_run).service(resend_run).service(reopen_run);
}

/// The SDKs' other options are accepted and ignored, but for those that would change what is run.
#[derive(Deserialize, ToSchema)]
struct RunCreate {
    #[schema(value_type = Command)]
    command: Option<Command>,
    /// If given, it must be the thread's newest.
    checkpoint_id: Option<String>,
    /// `values`, the default, and `updates`; other modes stay silent.
    stream_mode: Option<Value>,
    #[schema(ignore)]
    checkpoint: Option<Object>,
    #[schema(ignore)]
    input: Option<Value>,
}

#[derive(Deserialize, ToSchema)]
struct Command {
    /// The answer to the only pending interrupt, or a map of answers by interrupt id.
    #[schema(required = true)]
    resume: Option<Value>,
    #[schema(ignore)]
    update: Option<Value>,
    #[schema(ignore)]
    goto: Option<Value>,
}

#[derive(Serialize, ToSchema)]
struct Run<'a> {
    run_id: &'a str,
    thread_id: &'a str,
    assistant_id: String,
    #[schema(format = DateTime)]
    created_at: String,
    #[schema(format = DateTime)]
    updated_at: String,
    /// `pending`, `running`, `success`, `error`, or `timeout` where the outcome is unknown.
    status: &'static str,
    stage: Stage,
    answered_by: &'a str,
    /// What went wrong with the hand-over. A thread token is not shown the agent's own output.
    problem: Option<&'a str>,
    #[schema(value_type = Object)]
    kwargs: Value,
    #[schema(value_type = Object)]
    metadata: Object,
    multitask_strategy: &'static str,
}

impl<'a> Run<'a> {
    /// What the thread is doing now is the outcome of its newest answer alone.
    fn of(answer: &'a Answer, is_newest: bool, thread: &Thread, caller: &Caller) -> Self {
        let stage = thread.stage_of(answer);
        Self {
            run_id: &answer.id,
            thread_id: &answer.thread_id,
            assistant_id: thread.metadata.get("assistant_id").map(thread::plain).unwrap_or_default(),
            created_at: answer.answered_at.with_offset(),
            updated_at: answer.stage_since.with_offset(),
            status: match stage {
                Stage::Queued => "pending",
                Stage::Sending | Stage::Delivered => "running",
                Stage::Failed | Stage::Dropped => "error",
                Stage::Unknown => "timeout",
                Stage::Done if is_newest && thread.is_run_active => "running",
                Stage::Done
                    if is_newest && thread.phase == Phase::Failed
                        || answer.stage == stage && answer.problem.is_some() =>
                {
                    "error"
                }
                Stage::Done => "success",
            },
            stage,
            answered_by: &answer.answered_by,
            problem: problem_for(answer, caller),
            kwargs: json!({"command": {"resume": answer.resume}}),
            metadata: Object::new(),
            multitask_strategy: "reject",
        }
    }
}

/// Past its first line a problem is the command's standard error, which is no visitor's business.
pub fn problem_for<'a>(answer: &'a Answer, caller: &Caller) -> Option<&'a str> {
    answer
        .problem
        .as_deref()
        .and_then(|problem| if caller.token.is_some() { problem.lines().next() } else { Some(problem) })
}

struct Accepted {
    answer: Answer,
    /// The thread as it was just before.
    before: Arc<Cached>,
    stream_modes: Value,
}

async fn accept(
    app: &App,
    caller: &Caller,
    thread_id: String,
    request: &HttpRequest,
    body: &[u8],
) -> Result<Accepted> {
    let cached = caller.existing_thread(app, &thread_id, Role::Approver).await?;
    let asked: RunCreate = input::body(body)?;
    let is_given = |value: &Option<Value>| {
        value.as_ref().is_some_and(|value| *value != json!({}) && *value != json!([]))
    };
    let resume = match asked.command {
        Some(command) if is_given(&command.update) || is_given(&command.goto) => {
            Err("command: a run with `update` or `goto`")
        }
        Some(Command { resume: Some(_), .. }) if is_given(&asked.input) => Err("input: a run with input"),
        Some(Command { resume: Some(resume), .. }) => Ok(resume),
        _ => Err("command.resume: is required, since any other run"),
    };
    let resume = resume.map_err(Refusal::needs_graph)?;
    let from =
        asked.checkpoint_id.or_else(|| asked.checkpoint?.get("checkpoint_id")?.as_str().map(String::from));
    if from.is_some_and(|id| id != cached.thread.sighting().head_id) {
        return Err(desk::Error::Conflict(
            "checkpoint_id: the thread has moved on from that checkpoint, and a fork needs the graph's code"
                .into(),
        )
        .into());
    }
    let (seen, actor) = (reply::questions_seen(request), caller.name.clone());
    let answer = app.run(move |desk| desk.answer(&thread_id, resume, seen.as_deref(), &actor)).await?;
    Ok(Accepted { answer, before: cached, stream_modes: asked.stream_mode.unwrap_or_default() })
}

fn location(answer: &Answer) -> (HeaderName, String) {
    (CONTENT_LOCATION, format!("/threads/{}/runs/{}", url_part(&answer.thread_id), answer.id))
}

/// Answer an interrupt. `If-Match` with the ETag of the thread or its snapshot pins the answer to what was seen
#[utoipa::path(request_body = RunCreate, responses((status = 200, description = "The answer is on disk", body = Run)))]
#[post("/threads/{thread_id}/runs")]
async fn create_run(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    request: HttpRequest,
    body: Bytes,
) -> Result<HttpResponse> {
    let Accepted { answer, before, .. } =
        accept(&app, &caller, thread_id.into_inner(), &request, &body).await?;
    let run = Run::of(&answer, true, &before.thread, &caller);
    Ok(HttpResponse::Ok().insert_header(location(&answer)).json(run))
}

/// Answer an interrupt, and wait until the thread settles
#[utoipa::path(request_body = RunCreate, responses((status = 200, description = "Its values, with `__interrupt__` if it asks again; or `__error__`", body = Value)))]
#[post("/threads/{thread_id}/runs/wait")]
async fn wait_for_run(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    request: HttpRequest,
    body: Bytes,
) -> Result<HttpResponse> {
    let permit = app.open_stream()?;
    let Accepted { answer, .. } = accept(&app, &caller, thread_id.into_inner(), &request, &body).await?;
    Ok(reply::streamed("application/json")
        .insert_header(location(&answer))
        .streaming(Following::new(app, caller, answer, permit).outcome()))
}

/// Answer an interrupt, and stream the thread's states until it settles
#[utoipa::path(request_body = RunCreate, responses((status = 200, description = "`metadata`, `values`, `updates` and `error` events", body = String, content_type = "text/event-stream")))]
#[post("/threads/{thread_id}/runs/stream")]
async fn stream_run(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    request: HttpRequest,
    body: Bytes,
) -> Result<HttpResponse> {
    let permit = app.open_stream()?;
    let Accepted { answer, stream_modes, .. } =
        accept(&app, &caller, thread_id.into_inner(), &request, &body).await?;
    Ok(reply::streamed("text/event-stream")
        .insert_header(location(&answer))
        .streaming(Following::new(app, caller, answer, permit).events(&stream_modes)))
}

/// List the answers given to a thread, newest first
#[utoipa::path(responses((status = 200, description = "The answers", body = [Run])))]
#[get("/threads/{thread_id}/runs")]
async fn list_runs(app: Shared, caller: Caller, thread_id: Path<String>) -> Result<HttpResponse> {
    let cached = caller.existing_thread(&app, &thread_id, Role::Viewer).await?;
    let life = cached.life;
    let answers = app.run(move |desk| desk.answers(life)).await?;
    Ok(HttpResponse::Ok().json(
        answers
            .iter()
            .rev()
            .enumerate()
            .map(|(age, answer)| Run::of(answer, age == 0, &cached.thread, &caller))
            .collect::<Vec<_>>(),
    ))
}

async fn show(app: &App, caller: &Caller, (thread_id, run_id): (String, String)) -> Result<HttpResponse> {
    let cached = caller.existing_thread(app, &thread_id, Role::Viewer).await?;
    let life = cached.life;
    let (answer, is_newest) = app.run(move |desk| desk.find_answer(life, &run_id)).await?;
    Ok(HttpResponse::Ok().json(Run::of(&answer, is_newest, &cached.thread, caller)))
}

/// Get one answer
#[utoipa::path(responses((status = 200, description = "The answer", body = Run)))]
#[get("/threads/{thread_id}/runs/{run_id}")]
async fn get_run(app: Shared, caller: Caller, path: Path<(String, String)>) -> Result<HttpResponse> {
    show(&app, &caller, path.into_inner()).await
}

/// Wait until the thread has settled after an answer
#[utoipa::path(responses((status = 200, description = "As for `/runs/wait`", body = Value)))]
#[get("/threads/{thread_id}/runs/{run_id}/join")]
async fn join_run(app: Shared, caller: Caller, path: Path<(String, String)>) -> Result<HttpResponse> {
    let (thread_id, run_id) = path.into_inner();
    let life = caller.existing_thread(&app, &thread_id, Role::Viewer).await?.life;
    let (answer, _) = app.run(move |desk| desk.find_answer(life, &run_id)).await?;
    let permit = app.open_stream()?;
    Ok(reply::streamed("application/json").streaming(Following::new(app, caller, answer, permit).outcome()))
}

/// Send an answer again whose hand-over failed, or whose outcome is unknown
#[utoipa::path(responses((status = 200, description = "The answer", body = Run)))]
#[post("/threads/{thread_id}/runs/{run_id}/resend")]
async fn resend_run(app: Shared, caller: Caller, path: Path<(String, String)>) -> Result<HttpResponse> {
    caller.require(Role::Admin)?;
    let ((thread_id, run_id), actor) = (path.clone(), caller.name.clone());
    app.run(move |desk| desk.resend(&thread_id, &run_id, &actor)).await?;
    show(&app, &caller, path.into_inner()).await
}

/// Give up on an answer whose outcome is unknown, and ask its question again
#[utoipa::path(responses((status = 200, description = "The answer", body = Run)))]
#[post("/threads/{thread_id}/runs/{run_id}/reopen")]
async fn reopen_run(app: Shared, caller: Caller, path: Path<(String, String)>) -> Result<HttpResponse> {
    caller.require(Role::Admin)?;
    let ((thread_id, run_id), actor) = (path.clone(), caller.name.clone());
    app.run(move |desk| desk.reopen(&thread_id, &run_id, &actor)).await?;
    show(&app, &caller, path.into_inner()).await
}
