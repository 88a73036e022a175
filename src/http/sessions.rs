//! Signed-in browsers. They live in memory, so a restart signs everyone out.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::cookie::{Cookie, SameSite};
use governor::{DefaultDirectRateLimiter, Quota};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::App;
use super::access::Caller;
use crate::config::Key;
use crate::desk::secret;

const LIFETIME: Duration = Duration::from_hours(12);
const MOST_SESSIONS: usize = 10_000;
const FAILURES_A_MINUTE: NonZeroU32 = NonZeroU32::new(10).unwrap();

/// Filed by the hash of their secret, so that the time of a look-up says nothing about it.
type BySecret = HashMap<[u8; 32], (Caller, Instant)>;

pub struct Sessions {
    signed_in: Mutex<BySecret>,
    invitations: Mutex<BySecret>,
    failures: DefaultDirectRateLimiter,
}

fn hash(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

fn file(entries: &Mutex<BySecret>, caller: Caller, prefix: &str) -> String {
    let (secret, mut entries) = (secret(prefix), entries.lock());
    let is_full = entries.len() >= MOST_SESSIONS;
    entries.retain(|_, (old, since)| since.elapsed() < LIFETIME && !(is_full && old.name == caller.name));
    entries.insert(hash(&secret), (caller, Instant::now()));
    secret
}

fn if_fresh((caller, since): (Caller, Instant)) -> Option<Caller> {
    (since.elapsed() < LIFETIME).then_some(caller)
}

/// Browsers share cookies between the ports of one host, so each server names its own.
fn cookie_name(app: &App) -> String {
    format!("threaddesk_{:08x}", xxh3_64(app.desk.settings.base_url().as_bytes()) as u32)
}

fn cookie(app: &App, value: String) -> Cookie<'static> {
    let settings = &app.desk.settings;
    let path = Some(settings.path_prefix()).filter(|path| !path.is_empty()).unwrap_or("/");
    // Lax, so that a link in a webhook's message opens signed in. Forms carry their own token.
    let cookie =
        Cookie::build(cookie_name(app), value).path(path.to_owned()).http_only(true).same_site(SameSite::Lax);
    cookie.secure(settings.base_url().starts_with("https:")).finish()
}

impl Sessions {
    pub fn new() -> Self {
        Self {
            signed_in: Mutex::default(),
            invitations: Mutex::default(),
            failures: DefaultDirectRateLimiter::direct(Quota::per_minute(FAILURES_A_MINUTE)),
        }
    }

    /// A code that works once.
    pub fn invite(&self, key: &Key) -> String {
        file(&self.invitations, key.into(), "once")
    }

    pub fn redeem(&self, code: &str) -> Option<Caller> {
        self.invitations.lock().remove(&hash(code)).and_then(if_fresh)
    }

    /// Counts a failed sign-in, and tells whether there have been too many. A right key is never
    /// asked this, so nobody can lock another out.
    pub fn has_failed_too_often(&self) -> bool {
        self.failures.check().is_err()
    }

    pub fn begin(&self, app: &App, caller: Caller) -> Cookie<'static> {
        cookie(app, file(&self.signed_in, Caller { csrf: Some(secret("form")), ..caller }, "session"))
    }

    pub fn caller(&self, app: &App, request: &HttpRequest) -> Option<Caller> {
        let presented = hash(request.cookie(&cookie_name(app))?.value());
        self.signed_in.lock().get(&presented).cloned().and_then(if_fresh)
    }

    /// True for any caller that did not come by a session.
    pub fn is_still_signed_in(&self, caller: &Caller) -> bool {
        caller.csrf.is_none()
            || self
                .signed_in
                .lock()
                .values()
                .any(|(other, since)| other.csrf == caller.csrf && since.elapsed() < LIFETIME)
    }

    /// Returns the cookie that clears the browser's.
    pub fn end(&self, app: &App, request: &HttpRequest) -> Cookie<'static> {
        if let Some(presented) = request.cookie(&cookie_name(app)) {
            self.signed_in.lock().remove(&hash(presented.value()));
        }
        let mut cleared = cookie(app, String::new());
        cleared.make_removal();
        cleared
    }
}
