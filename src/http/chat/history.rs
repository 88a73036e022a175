//! A conversation's messages, a page at a time from the newest.

use actix_web::{HttpRequest, HttpResponse, get};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Envelope, conversation, success};
use crate::config::Role;
use crate::http::access::{self, Caller};
use crate::http::refusal::{Refusal, Result};
use crate::http::{Shared, input};
use crate::thread::message::ToolCall;
use crate::thread::transcript::Entry;
use crate::time::Time;

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
struct HistoryQuery {
    conversation_id: Option<String>,
    /// Another name for `conversationId`.
    session_id: Option<String>,
    #[param(minimum = 1, maximum = 100, default = 20)]
    limit: Option<i64>,
    /// Only messages with an earlier `createdAt`.
    #[param(value_type = Option<String>, format = DateTime)]
    before: Option<Time>,
    /// Only messages before this one. Messages of one step share their time, so page by this.
    before_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ChatMessage {
    id: String,
    /// `user`, `assistant`, `tool` or `system`.
    role: String,
    content: String,
    /// The time of the first checkpoint that holds it.
    created_at: Time,
    conversation_id: String,
    session_id: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    image_urls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens_used: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ChatMessages(Vec<ChatMessage>);

/// A message that has no id of its own goes by its place.
fn id_of(index: usize, entry: &Entry) -> String {
    entry.message.id.clone().unwrap_or_else(|| format!("message-{index}"))
}

fn page(thread_id: &str, entries: &[Entry], query: &HistoryQuery, limit: usize) -> Result<Vec<ChatMessage>> {
    let by_id = query
        .before_id
        .as_ref()
        .map(|id| entries.iter().enumerate().position(|(index, entry)| id_of(index, entry) == *id));
    let end = match (by_id, query.before) {
        (Some(Some(index)), _) => index,
        (_, Some(before)) => entries.iter().take_while(|entry| entry.created_at < before).count(),
        (Some(None), None) => {
            return Err(Refusal::Malformed("beforeId: the conversation has no such message".into()));
        }
        (None, None) => entries.len(),
    };
    let message = |index: usize| {
        let (entry, parts) = (&entries[index], entries[index].message.parts());
        ChatMessage {
            id: id_of(index, entry),
            role: parts.role().into(),
            content: parts.text,
            created_at: entry.created_at,
            conversation_id: thread_id.into(),
            session_id: thread_id.into(),
            image_urls: parts.image_urls,
            tokens_used: parts.tokens,
            tool_calls: parts.tool_calls,
            tool_call_id: parts.tool_call_id,
        }
    };
    Ok((end.saturating_sub(limit)..end).map(message).collect())
}

/// The newest messages of a conversation, oldest first, with those that summarisation removed
#[utoipa::path(params(HistoryQuery), responses((status = 200, description = "One page", body = Envelope<ChatMessages>)))]
#[get("/v1/ai/workflow/chat/history")]
pub async fn get_history(app: Shared, caller: Caller, request: HttpRequest) -> Result<HttpResponse> {
    let mut query: HistoryQuery = input::query(&request)?;
    let id = conversation(query.conversation_id.take().or(query.session_id.take()))?;
    let limit = input::bounded("limit", query.limit, 20, 1..=100)? as usize;
    let messages = match caller.thread(&app, &id, Role::Viewer).await?.map(access::readable).transpose()? {
        Some(_) => {
            app.run(move |desk| desk.with_transcript(&id, |_, entries| page(&id, entries, &query, limit)))
                .await??
        }
        None => Vec::new(),
    };
    Ok(success(&ChatMessages(messages)))
}
