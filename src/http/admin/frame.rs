//! What every page has around it, and the few ways in which a page ends.

use actix_web::http::header;
use actix_web::{HttpResponse, HttpResponseBuilder};
use askama::Template;
use askama::filters::HtmlSafe;

use super::assets;
use crate::config::Role;
use crate::desk::{Readiness, page_path};
use crate::http::App;
use crate::http::access::Caller;
use crate::http::refusal::{Refusal, Result};
use crate::thread::Phase;
use crate::time::{self, Time};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct Frame {
    pub title: String,
    /// The path under which a proxy serves us; empty if there is none.
    pub prefix: String,
    /// Name and role.
    pub visitor: Option<(String, Role)>,
    pub csrf: String,
    pub waiting: i64,
    pub readiness: Readiness,
    pub file: String,
    /// Read before the page's content, so that the script hears of every later change.
    pub event_id: i64,
}

impl Frame {
    pub fn new(app: &App, caller: Option<&Caller>, title: &str) -> Self {
        let counts = caller.and_then(|_| app.desk.phase_counts().ok()).unwrap_or_default();
        Self {
            title: title.into(),
            prefix: app.desk.settings.path_prefix().into(),
            visitor: caller.map(|caller| (caller.name.clone(), caller.role)),
            csrf: caller.and_then(|caller| caller.csrf.clone()).unwrap_or_default(),
            waiting: counts.get(&Phase::Waiting).copied().unwrap_or_default(),
            readiness: app.desk.readiness(),
            file: app.desk.source().path().display().to_string(),
            event_id: app.desk.newest_event_id(),
        }
    }

    /// For a caller who may see every thread.
    pub fn for_role(app: &App, caller: &Caller, role: Role, title: &str) -> Result<Self> {
        caller.require(role).map(|()| Self::new(app, Some(caller), title))
    }

    pub fn asset(&self, name: &str) -> String {
        format!("{}{}", self.prefix, assets::path(name))
    }

    pub fn thread_url(&self, id: &str) -> String {
        format!("{}{}", self.prefix, page_path(id))
    }

    pub fn is_admin(&self) -> bool {
        self.visitor.as_ref().is_some_and(|(_, role)| *role == Role::Admin)
    }
}

/// A time as a page shows it: relative, with the exact one on hover.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<time datetime="{{ time }}" title="{{ time.utc().format("%Y-%m-%d %H:%M:%S UTC") }}">{{ ago }}</time>"#
)]
pub struct When {
    time: Time,
    ago: String,
}

impl HtmlSafe for When {}

impl From<Time> for When {
    fn from(time: Time) -> Self {
        let age = Time::now().since(time);
        Self {
            time,
            ago: if age.as_secs() < 60 { "just now".into() } else { format!("{} ago", time::brief(age)) },
        }
    }
}

pub fn page(response: &mut HttpResponseBuilder, template: &impl Template) -> HttpResponse {
    let Ok(html) = template.render() else {
        return HttpResponse::from_error(Refusal::Internal);
    };
    response
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::REFERRER_POLICY, "same-origin"))
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .body(html)
}

pub fn redirect(app: &App, path: &str) -> HttpResponseBuilder {
    let mut response = HttpResponse::SeeOther();
    response.insert_header((header::LOCATION, format!("{}{path}", app.desk.settings.path_prefix())));
    response
}
