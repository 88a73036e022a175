//! Signing in with a key or the one-time link, and signing out.

use actix_web::http::{StatusCode, header};
use actix_web::web::Bytes;
use actix_web::{HttpRequest, HttpResponse, get, post};
use askama::Template;
use serde::Deserialize;
use url::Url;

use super::form::Fields;
use super::frame::{self, Frame};
use crate::config::Role;
use crate::http::access::Caller;
use crate::http::refusal::{Refusal, Result};
use crate::http::{App, Shared, input};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    frame: Frame,
    next: &'a str,
    problem: Option<&'a str>,
    has_generated_key: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SignIn {
    code: Option<String>,
    key: String,
    next: String,
}

fn form(app: &App, status: StatusCode, next: &str, problem: Option<&str>) -> HttpResponse {
    let page = SignInPage {
        frame: Frame::new(app, None, "Sign in"),
        next,
        problem,
        has_generated_key: app.desk.settings.keys.is_empty(),
    };
    frame::page(&mut HttpResponse::build(status), &page)
}

fn attempt(app: &App, caller: Option<Caller>, next: &str, problem: &str) -> HttpResponse {
    // Only our own pages, so that a crafted link cannot send a fresh sign-in elsewhere.
    let is_ours = next.starts_with("/admin")
        && next.bytes().all(|byte| byte.is_ascii_graphic())
        && !next.contains("/.");
    match caller {
        Some(caller) => frame::redirect(app, if is_ours { next } else { "/admin" })
            .cookie(app.sessions.begin(app, caller))
            .finish(),
        None if app.sessions.has_failed_too_often() => form(
            app,
            StatusCode::TOO_MANY_REQUESTS,
            next,
            Some("Too many failed sign-ins. Wait a minute, or use a valid key."),
        ),
        None => {
            tracing::warn!("a sign-in failed");
            form(app, StatusCode::UNAUTHORIZED, next, Some(problem))
        }
    }
}

#[get("/admin/sign-in")]
pub async fn get_sign_in(app: Shared, request: HttpRequest) -> Result<HttpResponse> {
    let SignIn { code, next, .. } = input::query(&request)?;
    Ok(match code {
        Some(code) => attempt(
            &app,
            app.sessions.redeem(&code).or_else(|| app.sessions.caller(&app, &request)),
            &next,
            "That link has been used. Sign in with a key.",
        ),
        None => form(&app, StatusCode::OK, &next, None),
    })
}

/// There is no session yet to hold a form token, so the browser's own word on the origin stands in.
fn is_from_elsewhere(app: &App, request: &HttpRequest) -> bool {
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let is_ours = |origin: &str| {
        let is_public = Url::parse(&app.desk.settings.base_url())
            .is_ok_and(|url| url.origin().ascii_serialization() == origin);
        is_public || origin.split_once("://").map(|(_, host)| host) == text(header::HOST.as_str())
    };
    text("sec-fetch-site") != Some("same-origin") && text("origin").is_some_and(|origin| !is_ours(origin))
}

#[post("/admin/sign-in")]
pub async fn post_sign_in(app: Shared, request: HttpRequest, body: Bytes) -> Result<HttpResponse> {
    if is_from_elsewhere(&app, &request) {
        return Err(Refusal::Forbidden("This form was sent from another site.".into()));
    }
    let SignIn { key, next, .. } = input::form(&body)?;
    Ok(attempt(&app, app.key(key.trim()).map(Caller::from), &next, "That is not one of this server's keys."))
}

#[post("/admin/sign-out")]
pub async fn post_sign_out(
    app: Shared,
    caller: Caller,
    request: HttpRequest,
    body: Bytes,
) -> Result<HttpResponse> {
    Fields::checked(&caller, Role::Viewer, &body)?;
    Ok(frame::redirect(&app, "/admin/sign-in").cookie(app.sessions.end(&app, &request)).finish())
}
