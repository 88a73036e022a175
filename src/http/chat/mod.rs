//! The routes that a chat page calls after a refresh. A conversation is a thread, and one that the
//! file does not know has simply not begun.

mod history;

use actix_web::http::header::HeaderName;
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, get};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_actix_web::service_config::ServiceConfig;

use super::access::{self, Caller};
use super::refusal::{Refusal, Result};
use super::{Shared, input, reply};
use crate::codec;
use crate::config::Role;
use crate::desk::Slot;
use crate::store::{Filter, Page, SortBy};
use crate::thread::{Phase, Thread, diff};
use crate::time::Time;

const EVENT_ID: HeaderName = HeaderName::from_static("x-event-id");
const NOT_BEGUN: &[u8] = br#"{"isActive":false,"mode":null,"pendingInterrupt":null}"#;

pub fn routes(config: &mut ServiceConfig<'_>) {
    config.service(history::get_history).service(list_sessions);
}

/// For the OpenAPI document; [`envelope`] writes it around data that is already JSON.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
#[expect(dead_code)]
struct Envelope<T> {
    code: u16,
    message: String,
    request_id: String,
    data: T,
}

fn envelope(request_id: &str, data: &[u8]) -> Vec<u8> {
    [br#"{"code":200,"message":"success","requestId":""#, request_id.as_bytes(), br#"","data":"#, data, b"}"]
        .concat()
}

/// A reply under way, and its id.
fn begin() -> (HttpResponseBuilder, String) {
    let (mut response, request_id) = (HttpResponse::Ok(), reply::request_id());
    response.insert_header((reply::REQUEST_ID, request_id.as_str()));
    (response, request_id)
}

fn success(data: &impl Serialize) -> HttpResponse {
    let (mut response, request_id) = begin();
    response.insert_header(reply::JSON).body(envelope(&request_id, &codec::to_bytes(data)))
}

fn conversation(id: Option<String>) -> Result<String> {
    id.filter(|id| !id.is_empty()).ok_or(Refusal::Malformed("conversationId: is required".into()))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
struct SnapshotQuery {
    #[param(required = true, value_type = String, min_length = 1)]
    conversation_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Snapshot<'a> {
    /// A turn that waits for the user is not active.
    is_active: bool,
    /// The state's `mode` channel.
    #[schema(value_type = Value)]
    mode: Option<&'a RawValue>,
    /// The value of the first pending interrupt.
    #[schema(value_type = Value)]
    pending_interrupt: Option<&'a Value>,
}

impl<'a> Snapshot<'a> {
    fn of(thread: &'a Thread) -> Self {
        let may_have_mode =
            |values: &&RawValue| memchr::memmem::find(values.get().as_bytes(), b"\"mode\"").is_some();
        Self {
            is_active: thread.phase == Phase::Running,
            mode: thread
                .values()
                .filter(may_have_mode)
                .and_then(|values| diff::channels(values).swap_remove("mode")),
            pending_interrupt: thread.interrupts().next().map(|interrupt| &interrupt.value),
        }
    }
}

/// Whether a turn is running, and what it asks
#[utoipa::path(params(SnapshotQuery), responses(
    (status = 200, description = "The snapshot", body = Envelope<Snapshot>, headers(
        ("X-Event-Id" = i64, description = "Send as `Last-Event-ID` to `/events` to get every later change"))),
    (status = 304, description = "Unchanged"),
))]
#[get("/v1/ai/workflow/chat/snapshot")]
pub async fn get_snapshot(app: Shared, caller: Caller, request: HttpRequest) -> Result<HttpResponse> {
    let id = conversation(input::query::<SnapshotQuery>(&request)?.conversation_id)?;
    let (mut response, request_id) = begin();
    // Read before the thread, so that no change can fall between the two.
    response.insert_header((EVENT_ID, app.desk.newest_event_id()));
    let Some(cached) = caller.thread(&app, &id, Role::Viewer).await?.map(access::readable).transpose()?
    else {
        return Ok(reply::unless_known(&request, &mut response, &"\"none\"".into(), || {
            envelope(&request_id, NOT_BEGUN)
        }));
    };
    let rendering =
        cached.rendering(Slot::Snapshot, |thread| reply::render(thread, &Snapshot::of(thread), ""));
    Ok(reply::unless_known(&request, &mut response, &rendering.etag, || {
        envelope(&request_id, &rendering.fields)
    }))
}

#[derive(Deserialize, IntoParams)]
struct SessionsQuery {
    #[param(minimum = 1, maximum = 50, default = 20)]
    limit: Option<i64>,
    #[param(minimum = 0)]
    offset: Option<i64>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Sessions {
    items: Vec<Session>,
    has_more: bool,
    limit: i64,
    offset: i64,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Session {
    /// The thread's id.
    session_id: String,
    context_type: &'static str,
    /// The first user message, shortened.
    preview: String,
    message_count: usize,
    first_message_at: Time,
    last_message_at: Time,
}

/// List conversations, the last written first
#[utoipa::path(params(SessionsQuery), responses((status = 200, description = "One page", body = Envelope<Sessions>)))]
#[get("/v1/ai/workflow/chat/sessions")]
async fn list_sessions(app: Shared, caller: Caller, request: HttpRequest) -> Result<HttpResponse> {
    caller.require(Role::Viewer)?;
    let query: SessionsQuery = input::query(&request)?;
    let (limit, offset) = (
        input::bounded("limit", query.limit, 20, 1..=50)?,
        input::bounded("offset", query.offset, 0, 0..=i64::MAX)?,
    );
    let page = Page { sort_by: SortBy::Activity, offset, limit: Some(limit + 1), ..Page::default() };
    let listed = app.run(move |desk| desk.list(&Filter::default(), page)).await?;
    let has_more = listed.len() as i64 > limit;
    let items = listed.into_iter().take(limit as usize).map(|listed| Session {
        session_id: listed.id,
        context_type: "session",
        preview: listed.summary.opening.unwrap_or_default(),
        message_count: listed.summary.message_count,
        first_message_at: listed.summary.first_message_at.unwrap_or(listed.created_at),
        last_message_at: listed.summary.last_message_at.unwrap_or(listed.created_at),
    });
    Ok(success(&Sessions { items: items.collect(), has_more, limit, offset }))
}
