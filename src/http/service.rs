//! Routes about the server itself, and what happens to a request that no route takes.

use actix_web::dev::ResourceDef;
use actix_web::{HttpRequest, HttpResponse, get, web};
use serde_json::json;
use utoipa_actix_web::service_config::ServiceConfig;

use super::Shared;
use super::access::Caller;
use super::openapi::Api;
use super::refusal::{Refusal, Result};
use crate::config::Role;
use crate::desk;

/// Upstream routes that we know and cannot serve.
const NEED_THE_GRAPH: [(&str, &str); 9] = [
    ("/threads/{id}/state", "POST"),
    ("/threads/{id}/state", "PATCH"),
    ("/threads/{id}/copy", ""),
    ("/threads/{id}/commands", ""),
    ("/threads/{id}/stream{rest:.*}", ""),
    ("/threads/{id}/runs/{run}/{action:cancel|stream}", ""),
    ("/{family:assistants|runs}{rest:(/.*)?}", ""),
    ("/v1/fleet/threads/{id}/resolve-interrupt", ""),
    ("/v1/fleet/threads/{id}/runs{rest:.*}", ""),
];

pub fn routes(config: &mut ServiceConfig<'_>) {
    config.service(get_ok).service(get_info).service(get_ready).service(get_openapi);
}

/// Whether the server is up
#[utoipa::path(security(()), responses((status = 200, description = "It is", body = Object)))]
#[get("/ok")]
async fn get_ok() -> HttpResponse {
    HttpResponse::Ok().json(json!({"ok": true, "services": {}}))
}

/// What the server is
#[utoipa::path(security(()), responses((status = 200, description = "Its version", body = Object)))]
#[get("/info")]
async fn get_info() -> HttpResponse {
    HttpResponse::Ok().json(json!({
        "name": env!("CARGO_PKG_NAME"),
        "version": env!("CARGO_PKG_VERSION"),
        "flags": {"assistants": false, "crons": false, "langsmith": false},
        "host": {"kind": "self-hosted", "project_id": null, "host_revision_id": null, "revision_id": null, "tenant_id": null},
    }))
}

/// Whether lists can be served; 503 with the reason until they can
#[utoipa::path(responses((status = 200, description = "They can", body = Object)))]
#[get("/ready")]
async fn get_ready(app: Shared, caller: Caller) -> Result<HttpResponse> {
    caller.require(Role::Viewer)?;
    match app.desk.readiness() {
        readiness if readiness.is_ready() => {
            Ok(HttpResponse::Ok().json(json!({"ready": true, "detail": readiness.to_string()})))
        }
        readiness => Err(desk::Error::NotReady(readiness.to_string()).into()),
    }
}

/// This document
#[utoipa::path(security(()), responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
#[get("/openapi.json")]
async fn get_openapi(api: web::Data<Api>) -> HttpResponse {
    HttpResponse::Ok().json(api.document())
}

pub async fn fall_back(_: Caller, api: web::Data<Api>, request: HttpRequest) -> Result<HttpResponse> {
    static UPSTREAM: std::sync::LazyLock<Vec<(ResourceDef, &str)>> = std::sync::LazyLock::new(|| {
        NEED_THE_GRAPH.map(|(path, method)| (ResourceDef::new(path), method)).into()
    });
    if UPSTREAM.iter().any(|(route, method)| {
        (method.is_empty() || request.method() == *method) && route.is_match(request.path())
    }) {
        return Err(Refusal::needs_graph("this call"));
    }
    let allowed =
        request.match_pattern().map(|pattern| api.methods(&pattern)).filter(|methods| !methods.is_empty());
    Err(allowed.map_or(Refusal::NoRoute, Refusal::WrongMethod))
}
