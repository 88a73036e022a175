//! Shaping replies that more than one front sends.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use bytes::Bytes;
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::codec;
use crate::desk::Rendering;
use crate::thread::Thread;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub const JSON: (HeaderName, HeaderValue) =
    (header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
/// Private, since a shared cache would not know that `X-Api-Key` decides who may read a reply.
const REVALIDATE: (HeaderName, HeaderValue) =
    (header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));

pub fn request_id() -> String {
    uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36]).to_owned()
}

/// The first half of the tag stands for the pending questions alone. `If-Match` compares only that,
/// so that a new title does not void an answer.
pub fn render(thread: &Thread, fields: &impl Serialize, values: &str) -> Rendering {
    let fields = codec::to_bytes(fields);
    let content = xxh3_64_with_seed(values.as_bytes(), xxh3_64(&fields));
    Rendering {
        etag: format!("\"{}-{content:016x}\"", thread.questions_tag()).into(),
        fields: fields.as_slice().into(),
    }
}

/// Appends the object of `fields` with `values` put in.
pub fn write_thread(out: &mut Vec<u8>, fields: &[u8], values: &str) {
    out.reserve(fields.len() + values.len() + 12);
    for piece in [&fields[..fields.len() - 1], b",\"values\":", values.as_bytes(), b"}"] {
        out.extend_from_slice(piece);
    }
}

pub fn thread(request: &HttpRequest, (rendering, values): (&Rendering, &str)) -> HttpResponse {
    unless_known(request, &mut HttpResponse::Ok(), &rendering.etag, || thread_body(rendering, values))
}

/// The reply to a call that created or changed the thread.
pub fn changed_thread(status: StatusCode, (rendering, values): (&Rendering, &str)) -> HttpResponse {
    HttpResponse::build(status).insert_header(JSON).body(thread_body(rendering, values))
}

fn thread_body(rendering: &Rendering, values: &str) -> Vec<u8> {
    let mut body = Vec::new();
    write_thread(&mut body, &rendering.fields, values);
    body
}

/// Sends 304 in place of the body where `If-None-Match` has the tag.
pub fn unless_known(
    request: &HttpRequest,
    response: &mut HttpResponseBuilder,
    etag: &Bytes,
    body: impl FnOnce() -> Vec<u8>,
) -> HttpResponse {
    response.insert_header(REVALIDATE);
    if let Ok(etag) = HeaderValue::from_maybe_shared(etag.clone()) {
        response.insert_header((header::ETAG, etag));
    }
    match entity_tags(request, header::IF_NONE_MATCH)
        .any(|tag| tag == "*" || etag.get(1..etag.len() - 1) == Some(tag.as_bytes()))
    {
        true => response.status(StatusCode::NOT_MODIFIED).finish(),
        false => response.insert_header(JSON).body(body()),
    }
}

/// The tags of a header, without their quotes. A compressing proxy marks them weak, which is no matter here.
fn entity_tags(request: &HttpRequest, name: HeaderName) -> impl Iterator<Item = &str> {
    let lists = request.headers().get_all(name).map(|value| value.to_str().unwrap_or("unreadable"));
    lists.flat_map(|list| list.split(',')).map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"'))
}

/// The questions that `If-Match` says its sender saw; `None` if it pins none.
pub fn questions_seen(request: &HttpRequest) -> Option<Vec<String>> {
    let tags: Vec<_> = entity_tags(request, header::IF_MATCH)
        .filter_map(|tag| tag.split('-').next())
        .map(String::from)
        .collect();
    Some(tags).filter(|tags| !tags.is_empty() && !tags.iter().any(|tag| tag == "*"))
}

/// Starts a reply that is sent as it is produced, with proxies told not to hold it back.
pub fn streamed(content_type: &'static str) -> HttpResponseBuilder {
    let mut response = HttpResponse::Ok();
    response
        .content_type(content_type)
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .insert_header(("x-accel-buffering", "no"));
    response
}
