//! A POST signed to the Standard Webhooks specification.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, StatusCode};
use secrecy::ExposeSecret;
use sha2::Sha256;
use url::Url;

use crate::config::SigningSecret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A redirect would carry the body to a host that nobody configured, and so would a proxy variable.
/// No connection is reused: an error on a fresh one tells whether the request can have arrived.
static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
    #[expect(deprecated, reason = "the other provider needs a C toolchain beyond what SQLite does")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .no_proxy();
    client
        .pool_max_idle_per_host(0)
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("threaddesk/", env!("CARGO_PKG_VERSION")))
        .build()
});

pub enum Failure {
    /// No connection was made, so nothing arrived.
    NotConnected(String),
    NoReply(String),
    Status(StatusCode),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotConnected(cause) => write!(f, "no connection: {cause}"),
            Self::NoReply(cause) => write!(f, "no reply: {cause}"),
            Self::Status(status) => write!(f, "the receiver replied {status}"),
        }
    }
}

pub async fn post(
    url: &Url,
    secret: &SigningSecret,
    id: &str,
    body: String,
    timeout: Duration,
) -> Result<(), Failure> {
    let client = CLIENT.as_ref().map_err(|error| Failure::NotConnected(root_cause(error)))?;
    let timestamp = chrono::Utc::now().timestamp();
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.0.expose_secret())
        .map_err(|error| Failure::NotConnected(error.to_string()))?;
    mac.update(format!("{id}.{timestamp}.{body}").as_bytes());
    let request = client
        .post(url.clone())
        .timeout(timeout)
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())));
    match request.body(body).send().await {
        Ok(reply) if reply.status().is_success() => Ok(()),
        Ok(reply) => Err(Failure::Status(reply.status())),
        Err(error) if error.is_connect() => Err(Failure::NotConnected(root_cause(&error.without_url()))),
        Err(error) => Err(Failure::NoReply(root_cause(&error.without_url()))),
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
