//! Who is calling, and what they may do. Every handler takes a [`Caller`] and asks it first.

use std::borrow::Cow;
use std::future::{Ready, ready};
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::http::header::{self, HeaderName};
use actix_web::{FromRequest, HttpRequest};
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;

use super::refusal::{Dialect, Refusal, Result};
use super::{App, Shared};
use crate::config::{Key, Role};
use crate::desk::{self, Cached};
use crate::store::Token;

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");

#[derive(Clone, Debug)]
pub struct Caller {
    /// For the audit trail.
    pub name: String,
    pub role: Role,
    /// Set for a thread token, which opens that thread alone.
    pub token: Option<Token>,
    /// Set for a browser that is signed in: what its forms must send back.
    pub csrf: Option<String>,
}

impl App {
    pub(super) fn key(&self, presented: &str) -> Option<&Key> {
        // Every key is compared, so that the time taken does not tell which one matched.
        self.keys.iter().fold(None, |found, key| {
            bool::from(key.secret.expose_secret().as_bytes().ct_eq(presented.as_bytes()))
                .then_some(key)
                .or(found)
        })
    }
}

impl From<&Key> for Caller {
    fn from(key: &Key) -> Self {
        Self { name: key.name.clone(), role: key.role, token: None, csrf: None }
    }
}

impl Caller {
    pub fn identify(app: &App, request: &HttpRequest) -> Result<Self> {
        let text = |name| request.headers().get(name)?.to_str().ok().map(str::trim);
        let bearer = || {
            text(header::AUTHORIZATION)?
                .split_once(' ')
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                .map(|(_, secret)| secret.trim())
        };
        // The SDKs add a key from the environment by themselves, beside the token that they were given.
        for presented in text(API_KEY).into_iter().chain(bearer()) {
            if let Some(key) = app.key(presented) {
                return Ok(key.into());
            }
            if let Some(token) = app.desk.token(presented)? {
                return Ok(Self {
                    name: format!("token of {}", token.issued_by),
                    role: token.role,
                    token: Some(token),
                    csrf: None,
                });
            }
        }
        let takes_cookie = Dialect::of(request.path()) == Dialect::Admin || request.path() == "/events";
        takes_cookie.then(|| app.sessions.caller(app, request)).flatten().ok_or(Refusal::Unauthorized)
    }

    /// For anything that is not confined to one thread.
    pub fn require(&self, role: Role) -> Result<()> {
        self.require_for(None, role)
    }

    fn require_for(&self, thread_id: Option<&str>, role: Role) -> Result<()> {
        let refusal: Cow<'_, str> = match &self.token {
            Some(token) if Some(token.thread_id.as_str()) != thread_id => {
                "a thread token only reads and answers its own thread".into()
            }
            _ if self.role < role => format!("this needs the {role} role").into(),
            _ => return Ok(()),
        };
        Err(Refusal::Forbidden(refusal.into()))
    }

    /// The thread, if the caller may act on it in this role. Small threads are read on the spot,
    /// since handing over to another thread of ours would cost more than the read.
    pub async fn thread(&self, app: &App, id: &str, role: Role) -> Result<Option<Arc<Cached>>> {
        self.require_for(Some(id), role)?;
        let cached = match app.desk.thread_quickly(id) {
            Err(desk::Error::TooSlow) => {
                let id = id.to_owned();
                app.run(move |desk| desk.thread(&id)).await?
            }
            cached => cached?,
        };
        match &self.token {
            Some(token) if !app.desk.is_for_this_life(token, cached.as_deref())? => {
                Err(Refusal::Unauthorized)
            }
            _ => Ok(cached),
        }
    }

    pub async fn existing_thread(&self, app: &App, id: &str, role: Role) -> Result<Arc<Cached>> {
        self.thread(app, id, role).await?.ok_or_else(|| desk::Error::NoThread(id.into()).into())
    }

    pub async fn readable_thread(&self, app: &App, id: &str) -> Result<Arc<Cached>> {
        readable(self.existing_thread(app, id, Role::Viewer).await?)
    }
}

pub fn readable(cached: Arc<Cached>) -> Result<Arc<Cached>> {
    match cached.thread.unreadable_because() {
        Some(cause) => Err(desk::Error::Unreadable(cause.into()).into()),
        None => Ok(cached),
    }
}

impl FromRequest for Caller {
    type Error = Refusal;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(
            request
                .app_data::<Shared>()
                .ok_or(Refusal::Internal)
                .and_then(|app| Self::identify(app, request)),
        )
    }
}
