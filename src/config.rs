//! The TOML file as typed settings. The defaults are `config/threaddesk.toml`, which is embedded.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, path};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use config::{Config, File, FileFormat};
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};
use url::Url;

const DEFAULTS: &str = include_str!("../config/threaddesk.toml");
const USUAL_FILE: &str = "threaddesk.toml";

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct Error {
    file: PathBuf,
    cause: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub checkpoints: Checkpoints,
    pub agent: Agent,
    pub server: Server,
    pub limits: Limits,
    pub log: Log,
    pub retention: Retention,
    #[serde(default)]
    pub keys: Vec<Key>,
    #[serde(default)]
    pub webhooks: Vec<Webhook>,
    /// Where relative paths start.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoints {
    pub path: PathBuf,
    pub read_only: bool,
    #[serde(with = "humantime_serde")]
    pub stalled_after: Duration,
    pub breakpoints: Vec<String>,
    pub aes_key: Option<SecretString>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub name: String,
    pub resume_command: Option<Vec<String>>,
    pub resume_url: Option<Url>,
    pub resume_secret: Option<SigningSecret>,
    #[serde(with = "humantime_serde")]
    pub resume_timeout: Duration,
    pub max_resumes: usize,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    pub listen: String,
    pub cors_origins: Vec<Url>,
    #[serde(with = "humantime_serde")]
    pub shutdown_timeout: Duration,
    pub data_dir: Option<PathBuf>,
    pub public_url: Option<Url>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub request_size: ByteSize,
    pub blob_size: ByteSize,
    pub cache_size: ByteSize,
    pub streams: usize,
    #[serde(with = "humantime_serde")]
    pub webhook_timeout: Duration,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Log {
    pub level: LogLevel,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    #[serde(with = "humantime_serde")]
    pub events: Duration,
    #[serde(with = "humantime_serde")]
    pub every: Duration,
    #[serde(default, with = "humantime_serde")]
    pub prune_after: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    pub delete_after: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub name: String,
    pub role: Role,
    pub secret: SecretString,
}

/// Each role may do all that the ones before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    Display,
    EnumString,
    IntoStaticStr,
    strum::AsRefStr,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Viewer,
    Approver,
    Admin,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: Url,
    pub secret: SigningSecret,
    #[serde(default = "all_events")]
    pub events: Vec<EventKind>,
}

fn all_events() -> Vec<EventKind> {
    EventKind::VARIANTS.to_vec()
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
    utoipa::ToSchema,
)]
#[strum(serialize_all = "lowercase")]
pub enum EventKind {
    #[serde(rename = "thread.running")]
    Running,
    #[serde(rename = "thread.waiting")]
    Waiting,
    #[serde(rename = "thread.stopped")]
    Stopped,
    #[serde(rename = "thread.failed")]
    Failed,
    #[serde(rename = "thread.finished")]
    Finished,
    #[serde(rename = "thread.answered")]
    Answered,
    #[serde(rename = "thread.deleted")]
    Deleted,
}

/// A Standard Webhooks secret: `whsec_`, then the key in base64.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct SigningSecret(pub SecretSlice<u8>);

impl TryFrom<String> for SigningSecret {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match BASE64_STANDARD.decode(text.trim_start_matches("whsec_")) {
            Ok(key) if !key.is_empty() => Ok(Self(key.into())),
            _ => Err("expected \"whsec_\" and then base64, as from `openssl rand -base64 32`"),
        }
    }
}

impl Settings {
    /// Reads `file`, else `./threaddesk.toml` if it exists, then the two secrets in the environment.
    pub fn load(file: Option<&Path>) -> Result<Self, Error> {
        let usual = Path::new(USUAL_FILE);
        let file = file.or(usual.exists().then_some(usual));
        Self::read(file).map_err(|cause| Error {
            file: file.unwrap_or(Path::new("settings")).into(),
            cause: without_values(&cause.to_string()),
        })
    }

    fn read(file: Option<&Path>) -> Result<Self, Box<dyn std::error::Error>> {
        let text = file.map(std::fs::read_to_string).transpose()?;
        let mut folder = path::absolute(file.unwrap_or(Path::new(USUAL_FILE)))?;
        folder.pop();
        let mut settings = Self::parse(&text.unwrap_or_default(), &folder)?;
        settings.add_environment();
        settings.check()?;
        Ok(settings)
    }

    pub fn parse(toml: &str, folder: &Path) -> Result<Self, config::ConfigError> {
        let mut settings: Self = Config::builder()
            .add_source(File::from_str(DEFAULTS, FileFormat::Toml))
            .add_source(File::from_str(toml, FileFormat::Toml))
            .build()?
            .try_deserialize()?;
        for path in settings.server.data_dir.iter_mut().chain([&mut settings.checkpoints.path]) {
            *path = folder.join(expand_home(path));
        }
        settings.folder = folder.into();
        Ok(settings)
    }

    fn add_environment(&mut self) {
        let secret = |name| env::var(name).ok().filter(|text| !text.is_empty()).map(SecretString::from);
        self.checkpoints.aes_key = self.checkpoints.aes_key.take().or_else(|| secret("LANGGRAPH_AES_KEY"));
        self.keys.extend(secret("THREADDESK_API_KEY").map(|secret| Key {
            name: "THREADDESK_API_KEY".into(),
            role: Role::Admin,
            secret,
        }));
    }

    fn check(&self) -> Result<(), &'static str> {
        let Self { agent, checkpoints, keys, limits, retention, server, webhooks, .. } = self;
        let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
        let fits_a_header = |key: &Key| {
            let secret = key.secret.expose_secret();
            !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let aes_key_length = checkpoints.aes_key.as_ref().map(|key| key.expose_secret().len());
        let rules = [
            (
                matches!(aes_key_length, None | Some(16 | 24 | 32)),
                "checkpoints.aes_key (or LANGGRAPH_AES_KEY) must have 16, 24 or 32 bytes",
            ),
            (!checkpoints.stalled_after.is_zero(), "checkpoints.stalled_after must be above zero"),
            (
                agent.resume_command.is_none() || agent.resume_url.is_none(),
                "set agent.resume_command or agent.resume_url, not both",
            ),
            (
                agent.resume_command.iter().all(|words| !words.is_empty()),
                "agent.resume_command must name a program",
            ),
            (agent.resume_url.iter().all(is_web), "agent.resume_url must start with http:// or https://"),
            (
                agent.resume_url.is_none() || agent.resume_secret.is_some(),
                "agent.resume_url needs agent.resume_secret, which signs each request",
            ),
            (!agent.resume_timeout.is_zero(), "agent.resume_timeout must be above zero"),
            ((1..=1024).contains(&agent.max_resumes), "agent.max_resumes must be from 1 to 1024"),
            (
                server.cors_origins.iter().all(is_web),
                "server.cors_origins must each start with http:// or https://",
            ),
            (server.public_url.iter().all(is_web), "server.public_url must start with http:// or https://"),
            ((1..=1_000_000).contains(&limits.streams), "limits.streams must be from 1 to 1000000"),
            (!limits.webhook_timeout.is_zero(), "limits.webhook_timeout must be above zero"),
            (!retention.every.is_zero(), "retention.every must be above zero"),
            (
                keys.iter().all(fits_a_header),
                "keys.secret must be printable ASCII without spaces, and not empty",
            ),
            (distinct(keys.iter().map(|key| key.name.as_str())), "two keys have the same keys.name"),
            (
                distinct(keys.iter().map(|key| key.secret.expose_secret())),
                "two keys have the same keys.secret",
            ),
            (
                webhooks.iter().all(|hook| is_web(&hook.url)),
                "webhooks.url must start with http:// or https://",
            ),
            (
                distinct(webhooks.iter().map(|hook| hook.url.as_str())),
                "two webhooks have the same webhooks.url",
            ),
        ];
        rules.into_iter().try_for_each(|(holds, cause)| holds.then_some(()).ok_or(cause))
    }

    pub fn data_dir(&self) -> PathBuf {
        let beside_the_file = || self.checkpoints.path.with_added_extension("threaddesk");
        self.server.data_dir.clone().unwrap_or_else(beside_the_file)
    }

    pub fn can_answer(&self) -> bool {
        self.agent.resume_command.is_some() || self.agent.resume_url.is_some()
    }

    /// The path under which a proxy serves us, without a final slash; empty if there is none.
    pub fn path_prefix(&self) -> &str {
        self.server.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    /// The address that people open, without a final slash.
    pub fn base_url(&self) -> String {
        match &self.server.public_url {
            Some(url) => url.as_str().trim_end_matches('/').into(),
            None => format!(
                "http://{}",
                self.server.listen.replace("0.0.0.0", "127.0.0.1").replace("[::]", "[::1]")
            ),
        }
    }
}

/// The parser quotes the line or the text at fault, which may be a secret on its way into a log.
fn without_values(message: &str) -> String {
    let is_quotation =
        |line: &&str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
    let message = message.lines().filter(|line| !is_quotation(line)).collect::<Vec<_>>().join(": ");
    match message.split_once("string \"").and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?.1)))
    {
        Some((before, after)) => format!("{before}text{after}"),
        None => message,
    }
}

fn distinct<'a>(mut texts: impl Iterator<Item = &'a str>) -> bool {
    let mut seen = HashSet::new();
    texts.all(|text| seen.insert(text))
}

/// No shell sees the settings file, so `~` is ours to expand.
pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
