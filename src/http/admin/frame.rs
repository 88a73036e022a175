//! What every page has around it, and the few ways in which a page ends.

use actix_web::http::header;
use actix_web::{HttpResponse, HttpResponseBuilder};
use askama::Template;
use askama::filters::HtmlSafe;
use indexmap::IndexMap;
use subtle::ConstantTimeEq;

use super::assets;
use crate::config::Role;
use crate::desk::{Readiness, page_path};
use crate::http::access::Caller;
use crate::http::refusal::{Refusal, Result};
use crate::http::{App, input};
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

fn prefix(app: &App) -> &str {
    app.desk.settings.server.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
}

impl Frame {
    pub fn new(app: &App, caller: Option<&Caller>, title: &str) -> Self {
        let counts = caller.and_then(|_| app.desk.phase_counts().ok()).unwrap_or_default();
        Self {
            title: title.into(),
            prefix: prefix(app).into(),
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
    response.insert_header((header::LOCATION, format!("{}{path}", prefix(app))));
    response
}

/// A submitted form.
#[derive(Clone, Default)]
pub struct Fields(pub IndexMap<String, String>);

impl Fields {
    /// Refuses a form that did not come from one of this session's pages. A key in a header needs
    /// no such proof, since no other site can make a browser send one.
    pub fn checked(caller: &Caller, role: Role, body: &[u8]) -> Result<Self> {
        caller.require(role)?;
        let pairs: Vec<(String, String)> = input::form(body)?;
        let fields =
            Self(pairs.into_iter().map(|(name, value)| (name, value.replace("\r\n", "\n"))).collect());
        match caller
            .csrf
            .as_ref()
            .is_none_or(|csrf| csrf.as_bytes().ct_eq(fields.get("csrf").as_bytes()).into())
        {
            true => Ok(fields),
            false => Err(Refusal::Forbidden(
                "This form is not from your current sign-in. Go back, reload the page and send it again."
                    .into(),
            )),
        }
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// What was typed into this field, or `initial` if the form has not been sent yet.
    pub fn or(&self, name: &str, initial: impl FnOnce() -> String) -> String {
        self.0.get(name).cloned().unwrap_or_else(initial)
    }
}

/// The start of a long text, and whether that is less than all of it.
pub fn clip(text: &str, bytes: usize) -> (&str, bool) {
    (&text[..text.floor_char_boundary(bytes)], text.len() > bytes)
}

/// Like [`clip`], with an ellipsis in place of the rest.
pub fn clipped(text: &str, bytes: usize) -> String {
    let (start, is_cut) = clip(text, bytes);
    format!("{start}{}", if is_cut { "…" } else { "" })
}
