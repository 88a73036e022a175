//! LangSmith Fleet's thread routes.

mod wire;

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Path};
use actix_web::{HttpRequest, HttpResponse, delete, get, patch, post};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_actix_web::service_config::ServiceConfig;
use uuid::Uuid;

use self::wire::{FleetPage, FleetThread, ListItem};
use super::access::Caller;
use super::input::{self, IfExists, Object};
use super::refusal::{Refusal, Result};
use super::search::{self, Search};
use super::thread_body::ThreadBody;
use super::{Shared, reply};
use crate::codec;
use crate::config::Role;
use crate::desk::{Cached, Creation, Rendering, Slot, Update};
use crate::store::{Filter, Page, SortBy};
use crate::thread::{Status, Thread, diff};

pub fn routes(config: &mut ServiceConfig<'_>) {
    config.service(search_threads).service(count_threads).service(list_threads);
    config.service(create_thread).service(update_thread).service(delete_thread);
}

#[derive(Deserialize, IntoParams)]
struct ThreadQuery {
    /// `values.<key>`: keep only these keys of `values`.
    #[serde(default)]
    #[param(required = false)]
    select: Vec<String>,
    /// `agent` adds the agent's id and name.
    #[serde(default)]
    #[param(required = false)]
    include: Vec<String>,
}

/// The thread's fields, and the text of its values.
fn rendered(cached: &Cached) -> (&Rendering, &str) {
    let values = values_of(&cached.thread);
    let render = |thread: &Thread| reply::render(thread, &FleetThread::of(thread, false), values);
    (cached.rendering(Slot::Fleet, render), values)
}

fn values_of(thread: &Thread) -> &str {
    thread.values().map_or("{}", |values| values.get())
}

/// Get a thread
#[utoipa::path(params(ThreadQuery), responses((status = 200, description = "The thread", body = FleetThread), (status = 304, description = "Unchanged")))]
#[get("/v1/fleet/threads/{thread_id}")]
pub async fn get_thread(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let cached = caller.readable_thread(&app, &thread_id).await?;
    if request.query_string().is_empty() {
        return Ok(reply::thread(&request, rendered(&cached)));
    }
    let (thread, mut values) = (&cached.thread, values_of(&cached.thread));
    let query: ThreadQuery = input::query(&request)?;
    let keys: Option<Vec<_>> = input::words(&query.select).map(|path| path.strip_prefix("values.")).collect();
    let keys = keys.ok_or(Refusal::Malformed("select: each entry must be values.<key>".into()))?;
    let selected;
    if let Some(all) = thread.values().filter(|_| !keys.is_empty() && values.starts_with('{')) {
        let mut channels = diff::channels(all);
        channels.retain(|name, _| keys.contains(&name.as_str()));
        selected = codec::to_json(&channels);
        values = selected.get();
    }
    let fields = FleetThread::of(thread, input::words(&query.include).any(|word| word == "agent"));
    Ok(reply::thread(&request, (&reply::render(thread, &fields, values), values)))
}

#[derive(Deserialize, IntoParams)]
struct ListQuery {
    #[param(minimum = 1, maximum = 100, default = 20)]
    page_size: Option<i64>,
    cursor: Option<String>,
    #[param(inline)]
    status: Option<Status>,
    agent_id: Option<Uuid>,
    is_pinned: Option<bool>,
    /// List only test runs, which are otherwise left out.
    test_run: Option<bool>,
    #[serde(default)]
    #[param(required = false)]
    include: Vec<String>,
}

/// List threads, the last written first
#[utoipa::path(params(ListQuery), responses((status = 200, description = "One page", body = FleetPage)))]
#[get("/v1/fleet/threads")]
async fn list_threads(app: Shared, caller: Caller, request: HttpRequest) -> Result<HttpResponse> {
    caller.require(Role::Viewer)?;
    let query: ListQuery = input::query(&request)?;
    let size = input::bounded("page_size", query.page_size, 20, 1..=100)?;
    let position = |cursor| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
    let cursor = query.cursor.filter(|cursor| !cursor.is_empty());
    let after = cursor
        .map(|cursor| {
            position(cursor).ok_or(Refusal::Malformed("cursor: not one that this route gave".into()))
        })
        .transpose()?;
    let mut filter = Filter {
        phases: query.status.map(Status::phases),
        agent_id: query.agent_id.map(|id| id.to_string()),
        ..Filter::default()
    };
    for (flag, wanted) in [("is_pinned", query.is_pinned), ("is_test_run", query.test_run.or(Some(false)))] {
        match wanted {
            Some(true) => filter.metadata.insert(flag.into(), true.into()),
            Some(false) => filter.without_metadata.insert(flag.into(), true.into()),
            None => None,
        };
    }
    let page = Page { sort_by: SortBy::Activity, after, limit: Some(size + 1), ..Page::default() };
    let listed = app.run(move |desk| desk.list(&filter, page)).await?;
    let (shown, rest) = listed.split_at(listed.len().min(size as usize));
    let with_agent = input::words(&query.include).any(|word| word == "agent");
    Ok(HttpResponse::Ok().json(FleetPage {
        items: shown.iter().map(|listed| ListItem::of(listed, with_agent)).collect(),
        next_cursor: shown
            .last()
            .filter(|_| !rest.is_empty())
            .map(|last| BASE64_URL_SAFE_NO_PAD.encode(codec::to_bytes(&last.position()))),
    }))
}

/// Search threads
#[utoipa::path(request_body = Search, responses((status = 200, description = "One page", body = [ThreadBody])))]
#[post("/v1/fleet/threads/search")]
async fn search_threads(app: Shared, caller: Caller, body: Bytes) -> Result<HttpResponse> {
    search::search(&app, &caller, &body).await
}

/// Count threads
#[utoipa::path(request_body = Search, responses((status = 200, description = "How many match", body = i64, content_type = "application/json")))]
#[post("/v1/fleet/threads/count")]
async fn count_threads(app: Shared, caller: Caller, body: Bytes) -> Result<HttpResponse> {
    search::count(&app, &caller, &body).await
}

#[derive(Deserialize, ToSchema)]
struct FleetCreate {
    thread_id: Option<String>,
    agent_id: Option<Uuid>,
    #[schema(value_type = Option<Object>)]
    metadata: Option<Object>,
    if_exists: Option<IfExists>,
    options: Option<FleetOptions>,
}

#[derive(Deserialize, ToSchema)]
struct FleetOptions {
    test_run: Option<bool>,
}

/// Create a thread, which the agent takes over when it writes under the same id
#[utoipa::path(request_body = FleetCreate, responses((status = 201, description = "The thread", body = FleetThread)))]
#[post("/v1/fleet/threads")]
async fn create_thread(app: Shared, caller: Caller, body: Bytes) -> Result<HttpResponse> {
    caller.require(Role::Approver)?;
    let asked: FleetCreate = input::body(&body)?;
    let mut metadata = asked.metadata.unwrap_or_default();
    metadata.extend(asked.agent_id.map(|id| ("agent_id".into(), id.to_string().into())));
    metadata.extend(
        asked
            .options
            .filter(|options| options.test_run == Some(true))
            .map(|_| ("is_test_run".into(), true.into())),
    );
    let creation = Creation {
        thread_id: asked.thread_id,
        metadata,
        may_exist: asked.if_exists == Some(IfExists::DoNothing),
    };
    let cached = app.run(move |desk| desk.create(&creation, &caller.name)).await?;
    Ok(reply::changed_thread(StatusCode::CREATED, rendered(&cached)))
}

#[derive(Deserialize, ToSchema)]
struct FleetUpdate {
    /// Null clears it.
    #[serde(default, deserialize_with = "input::present")]
    title: Option<Option<String>>,
    #[schema(value_type = Option<Object>)]
    metadata: Option<Object>,
}

/// Set a thread's title, or merge keys into its metadata
#[utoipa::path(request_body = FleetUpdate, responses((status = 200, description = "The thread", body = FleetThread)))]
#[patch("/v1/fleet/threads/{thread_id}")]
async fn update_thread(
    app: Shared,
    caller: Caller,
    thread_id: Path<String>,
    body: Bytes,
) -> Result<HttpResponse> {
    caller.require(Role::Approver)?;
    let asked: FleetUpdate = input::body(&body)?;
    let update = Update {
        title: asked.title,
        metadata: asked.metadata.into_iter().flatten().filter_map(unwrap_flag).collect(),
    };
    let cached = app.run(move |desk| desk.update(&thread_id, update, &caller.name)).await?;
    Ok(reply::changed_thread(StatusCode::OK, rendered(&cached)))
}

/// Fleet's OpenAPI file wraps its own flags in `{set, value}`, and its SDK does not.
fn unwrap_flag((key, value): (String, Value)) -> Option<(String, Value)> {
    let is_flag =
        matches!(key.as_str(), "is_pinned" | "is_test_run" | "read_status" | "sandbox_recreated_at");
    match value["set"].as_bool().filter(|_| is_flag) {
        Some(is_set) => is_set.then(|| (key, value["value"].clone())),
        None => Some((key, value)),
    }
}

/// Delete a thread from both files
#[utoipa::path(responses((status = 204, description = "Gone, or never there")))]
#[delete("/v1/fleet/threads/{thread_id}")]
async fn delete_thread(app: Shared, caller: Caller, thread_id: Path<String>) -> Result<HttpResponse> {
    caller.require(Role::Admin)?;
    app.run(move |desk| desk.delete_one(&thread_id, &caller.name)).await?;
    Ok(HttpResponse::NoContent().finish())
}
