//! `GET /events`: what happens to threads, as Server-Sent Events.
//!
//! Each stream pulls at its own pace. One that falls behind reads from the log, so a slow client
//! costs nobody else anything and still misses nothing.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse, get};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::broadcast::Receiver;
use tokio::time::Instant;
use utoipa::IntoParams;

use super::access::Caller;
use super::refusal::{Refusal, Result};
use super::{Shared, input, reply};
use crate::config::{EventKind, Role};
use crate::desk::Published;
use crate::time::Time;

/// Short enough for clients and proxies that give up on a silent connection.
pub const HEARTBEAT: Duration = Duration::from_secs(4);

#[derive(Deserialize, IntoParams)]
struct EventsQuery {
    /// Only this thread's. A thread token gets its own thread's in any case.
    thread_id: Option<String>,
    /// Only these, such as `thread.waiting`.
    #[serde(default, rename = "type")]
    #[param(required = false)]
    kinds: Vec<String>,
    /// For clients that cannot send the `Last-Event-ID` header, which wins over it.
    last_event_id: Option<i64>,
}

struct Subscription {
    app: Shared,
    caller: Caller,
    thread_id: Option<String>,
    kinds: Vec<EventKind>,
    live: Receiver<Arc<Published>>,
    /// The id of the last event that was sent or passed over.
    cursor: i64,
    /// `Some` while catching up from the log.
    backlog: Option<VecDeque<Arc<Published>>>,
    _permit: OwnedSemaphorePermit,
}

/// Stream events
#[utoipa::path(params(EventsQuery), responses((status = 200, description = "One event for each change", body = String, content_type = "text/event-stream")))]
#[get("/events")]
pub async fn stream_events(app: Shared, caller: Caller, request: HttpRequest) -> Result<HttpResponse> {
    let query: EventsQuery = input::query(&request)?;
    let thread_id = query.thread_id.or_else(|| caller.token.as_ref().map(|token| token.thread_id.clone()));
    match &thread_id {
        Some(id) if caller.token.is_some() => drop(caller.thread(&app, id, Role::Viewer).await?),
        _ => caller.require(Role::Viewer)?,
    }
    let kind = |word: &str| {
        word.trim_start_matches("thread.")
            .parse()
            .map_err(|_| Refusal::Malformed(format!("type: there is no event {word}")))
    };
    let kinds = input::words(&query.kinds).map(kind).collect::<Result<_>>()?;
    let header = request.headers().get("last-event-id").filter(|id| !id.is_empty());
    let header = header.map(|id| {
        id.to_str()
            .ok()
            .and_then(|id| id.trim().parse().ok())
            .ok_or(Refusal::Malformed("Last-Event-ID: must be the id of an event".into()))
    });
    let resume_after = header.transpose()?.or(query.last_event_id);

    let (live, newest) = (app.desk.subscribe(), app.desk.newest_event_id());
    // An id beyond ours comes from a data folder that has since been replaced.
    let cursor = resume_after.unwrap_or(newest).min(newest);
    let subscription = Subscription {
        _permit: app.open_stream()?,
        app,
        caller,
        thread_id,
        kinds,
        live,
        cursor,
        backlog: (cursor < newest).then(VecDeque::new),
    };
    // The id lets a browser that reconnects before its first event resume from here.
    let opening = Bytes::from(format!(": connected\nid: {cursor}\n\n"));
    let events = stream::unfold(subscription, |mut subscription| async {
        Some((subscription.next().await?, subscription))
    });
    Ok(reply::streamed("text/event-stream")
        .streaming(stream::iter([opening]).chain(events).map(Ok::<_, Infallible>)))
}

impl Subscription {
    /// `None` ends the stream.
    async fn next(&mut self) -> Option<Bytes> {
        let stop = self.app.stop.clone();
        let heartbeat = Instant::now() + HEARTBEAT;
        let next = stop.run_until_cancelled(tokio::time::timeout_at(heartbeat, self.next_wanted())).await?;
        if self.caller.token.as_ref().is_some_and(|token| token.expires_at < Time::now())
            || !self.app.sessions.is_still_signed_in(&self.caller)
        {
            return None;
        }
        let Ok(event) = next else {
            return Some(": heartbeat\n\n".into());
        };
        let event = event?;
        if !self.may_see(&event).await? {
            return Some(": heartbeat\n\n".into());
        }
        Some(format!("id: {}\nevent: thread.{}\ndata: {}\n\n", event.id, event.kind, event.body).into())
    }

    async fn next_wanted(&mut self) -> Option<Arc<Published>> {
        loop {
            let event = match self.backlog.as_mut().map(VecDeque::pop_front) {
                Some(Some(event)) => event,
                Some(None) => {
                    let (cursor, thread_id) = (self.cursor, self.thread_id.clone());
                    let page = self
                        .app
                        .run(move |desk| desk.events_after(cursor, thread_id.as_deref()))
                        .await
                        .ok()?;
                    self.backlog = (!page.is_empty()).then(|| page.into());
                    continue;
                }
                None => match self.live.recv().await {
                    Ok(event) => event,
                    Err(_) => {
                        self.backlog = Some(VecDeque::new());
                        continue;
                    }
                },
            };
            let is_new = event.id > self.cursor;
            self.cursor = self.cursor.max(event.id);
            if is_new
                && self.thread_id.as_ref().is_none_or(|id| *id == event.thread_id)
                && (self.kinds.is_empty() || self.kinds.contains(&event.kind))
            {
                return Some(event);
            }
        }
    }

    /// A token sees nothing of another life of its thread's id, before or after. `None` once it is void.
    async fn may_see(&self, event: &Published) -> Option<bool> {
        if self.caller.token.is_none() || event.kind == EventKind::Deleted {
            return Some(true);
        }
        let cached = self.caller.thread(&self.app, &event.thread_id, Role::Viewer).await.ok()?;
        Some(cached.is_some_and(|cached| event.thread_created_at == Some(cached.thread.created_at)))
    }
}
