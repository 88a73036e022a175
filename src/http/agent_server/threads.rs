//! Threads: get, search, create, update, delete and prune; and our tokens for one of them.

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Path};
use actix_web::{HttpRequest, HttpResponse, delete, get, patch, post};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use crate::config::Role;
use crate::desk::{self, Creation, Job, Skip, Update};
use crate::http::access::Caller;
use crate::http::input::{self, IfExists, Object};
use crate::http::refusal::{Refusal, Result};
use crate::http::search::{self, Search};
use crate::http::thread_body::{ThreadBody, rendered};
use crate::http::{Shared, reply};
use crate::time::Time;

pub fn routes(config: &mut ServiceConfig<'_>) {
    config.service(get_thread).service(search_threads).service(count_threads).service(create_thread);
    config.service(update_thread).service(delete_thread).service(prune_threads).service(create_token);
}

/// Get a thread
#[utoipa::path(responses((status = 200, description = "The thread", body = ThreadBody), (status = 304, description = "Unchanged")))]
#[get("/threads/{thread_id}")]
async fn get_thread(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let cached = caller.readable_thread(&app, &thread_id).await?;
    Ok(reply::thread(&request, rendered(&cached)))
}

/// Search threads
#[utoipa::path(request_body = Search, responses((status = 200, description = "One page", body = [ThreadBody], headers(
    ("X-Pagination-Total" = i64, description = "How many match in all")))))]
#[post("/threads/search")]
async fn search_threads(app: Shared, caller: Caller, body: Bytes) -> Result<HttpResponse> {
    search::search(&app, &caller, &body).await
}

/// Count threads
#[utoipa::path(request_body = Search, responses((status = 200, description = "How many match", body = i64, content_type = "application/json")))]
#[post("/threads/count")]
async fn count_threads(app: Shared, caller: Caller, body: Bytes) -> Result<HttpResponse> {
    search::count(&app, &caller, &body).await
}

#[derive(Deserialize, ToSchema)]
struct ThreadCreate {
    thread_id: Option<String>,
    #[schema(value_type = Option<Object>)]
    metadata: Option<Object>,
    if_exists: Option<IfExists>,
    #[schema(ignore)]
    supersteps: Option<Vec<Value>>,
    #[schema(ignore)]
    ttl: Option<Value>,
}

/// Accepting one would promise a deletion that never comes.
fn refuse_ttl(ttl: Option<&Value>) -> Result<()> {
    ttl.map_or(Ok(()), |_| {
        Err(Refusal::Invalid("ttl: a thread has none of its own; set retention.delete_after".into()))
    })
}

/// Create a thread, which the agent takes over when it writes under the same id
#[utoipa::path(request_body = ThreadCreate, responses((status = 200, description = "The thread", body = ThreadBody)))]
#[post("/threads")]
async fn create_thread(app: Shared, caller: Caller, body: Bytes) -> Result<HttpResponse> {
    caller.require(Role::Approver)?;
    let asked: ThreadCreate = input::body(&body)?;
    refuse_ttl(asked.ttl.as_ref())?;
    if asked.supersteps.is_some_and(|steps| !steps.is_empty()) {
        return Err(Refusal::needs_graph("supersteps: applying them"));
    }
    let may_exist = asked.if_exists == Some(IfExists::DoNothing);
    let creation =
        Creation { thread_id: asked.thread_id, metadata: asked.metadata.unwrap_or_default(), may_exist };
    let cached = app.run(move |desk| desk.create(&creation, &caller.name)).await?;
    Ok(reply::changed_thread(StatusCode::OK, rendered(&cached)))
}

#[derive(Deserialize, ToSchema)]
struct ThreadUpdate {
    #[schema(value_type = Option<Object>)]
    metadata: Option<Object>,
    #[schema(ignore)]
    ttl: Option<Value>,
}

/// Merge keys into a thread's metadata
#[utoipa::path(request_body = ThreadUpdate, responses(
    (status = 200, description = "The thread", body = ThreadBody), (status = 204, description = "With `Prefer: return=minimal`")))]
#[patch("/threads/{thread_id}")]
async fn update_thread(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    request: HttpRequest,
    body: Bytes,
) -> Result<HttpResponse> {
    caller.require(Role::Approver)?;
    let asked: ThreadUpdate = input::body(&body)?;
    refuse_ttl(asked.ttl.as_ref())?;
    let update = Update { title: None, metadata: asked.metadata.unwrap_or_default() };
    let cached = app.run(move |desk| desk.update(&thread_id, update, &caller.name)).await?;
    let is_minimal = request.headers().get("prefer").is_some_and(|preference| preference == "return=minimal");
    Ok(if is_minimal {
        HttpResponse::NoContent().finish()
    } else {
        reply::changed_thread(StatusCode::OK, rendered(&cached))
    })
}

/// Delete a thread from both files
#[utoipa::path(responses((status = 204, description = "Gone")))]
#[delete("/threads/{thread_id}")]
async fn delete_thread(app: Shared, caller: Caller, thread_id: Path<String>) -> Result<HttpResponse> {
    caller.require(Role::Admin)?;
    app.run(move |desk| {
        desk.delete_one(&thread_id, &caller.name)?
            .then_some(())
            .ok_or(desk::Error::NoThread(thread_id.into_inner()))
    })
    .await?;
    Ok(HttpResponse::NoContent().finish())
}

#[derive(Deserialize, ToSchema)]
struct Prune {
    thread_ids: Vec<String>,
    /// Required: the reference server's default deletes.
    strategy: Strategy,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Strategy {
    KeepLatest,
    Delete,
}

#[derive(Serialize, ToSchema)]
struct Pruned {
    pruned_count: usize,
    /// Why each of the other threads was left alone, by id.
    #[schema(value_type = HashMap<String, String>)]
    skipped: indexmap::IndexMap<String, Skip>,
}

/// Drop the history of threads, or delete them
#[utoipa::path(request_body = Prune, responses((status = 200, description = "What was done", body = Pruned)))]
#[post("/threads/prune")]
async fn prune_threads(app: Shared, caller: Caller, body: Bytes) -> Result<HttpResponse> {
    caller.require(Role::Admin)?;
    let Prune { thread_ids, strategy } = input::body(&body)?;
    let tally = app.run(move |desk| {
        let job = Job::on(&thread_ids, &caller.name, true);
        match strategy {
            Strategy::KeepLatest => desk.prune(&job, 1),
            Strategy::Delete => desk.delete(&job),
        }
    });
    let tally = tally.await?;
    Ok(HttpResponse::Ok()
        .json(Pruned { pruned_count: tally.threads, skipped: tally.skipped.into_iter().collect() }))
}

#[derive(Deserialize, ToSchema)]
struct TokenCreate {
    #[schema(minimum = 1, maximum = 86400, default = 3600)]
    ttl_seconds: Option<i64>,
    /// `viewer`, the default, or `approver`.
    role: Option<Role>,
}

#[derive(Serialize, ToSchema)]
struct ThreadToken {
    token: String,
    expires_at: Time,
}

/// Make a token that opens this thread alone, for a browser
#[utoipa::path(request_body = TokenCreate, responses((status = 200, description = "The token", body = ThreadToken)))]
#[post("/threads/{thread_id}/tokens")]
async fn create_token(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    body: Bytes,
) -> Result<HttpResponse> {
    caller.require(Role::Viewer)?;
    let asked: TokenCreate = input::body(&body)?;
    let lifetime = Duration::from_secs(
        input::bounded("ttl_seconds", asked.ttl_seconds, 3600, 1..=86_400)?.unsigned_abs(),
    );
    let role = asked.role.unwrap_or(Role::Viewer);
    caller.require(role)?;
    if role == Role::Admin {
        return Err(Refusal::Invalid("role: a token is a viewer or an approver".into()));
    }
    let (token, expires_at) =
        app.run(move |desk| desk.issue_token(&thread_id, role, lifetime, &caller.name)).await?;
    Ok(HttpResponse::Ok()
        .insert_header(("cache-control", "no-store"))
        .json(ThreadToken { token, expires_at }))
}
