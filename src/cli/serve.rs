//! `serve` and `demo`: wiring the server, the follower and the deliveries, and stopping them in order.

use std::io::{IsTerminal, stderr};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use clap::Args;
use secrecy::ExposeSecret;
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::terminal::{self, say};
use super::{absolute, explain, paths};
use crate::config::{Key, Log, LogFormat, LogLevel, Role, Settings};
use crate::desk::{Desk, Readiness};
use crate::store::{Filter, Page};
use crate::thread::{Phase, counted};
use crate::{delivery, http, platform};

const SAMPLE: &[u8] = include_bytes!("../../assets/sample.sqlite");
const SHORTEST_SAFE_KEY: usize = 20;

#[derive(Args)]
pub struct Serve {
    /// The agent's SQLite file, which need not exist yet [default: checkpoints.path]
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// [default: server.listen, 127.0.0.1:2025]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Build the index again; titles, answers and the audit trail stay
    #[arg(long)]
    reindex: bool,
}

#[derive(Args)]
pub struct Demo {
    /// [default: 127.0.0.1:2025]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

impl Demo {
    /// Only a settings file that is named applies: the sample must not reach a real agent's webhooks.
    pub fn run(self, config: Option<&Path>) -> Result<ExitCode> {
        let folder = tempfile::Builder::new()
            .prefix("threaddesk-demo-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let (file, no_settings) =
            (folder.path().join("sample.sqlite"), folder.path().join("threaddesk.toml"));
        std::fs::write(&file, SAMPLE)
            .and_then(|()| std::fs::write(&no_settings, "agent.name = 'support'"))
            .context("cannot write the sample")?;
        let mut settings = Settings::load(config.or(Some(&no_settings)))?;
        settings.server.data_dir = None;
        Serve { file: Some(file), listen: self.listen, reindex: false }.run(settings)
    }
}

impl Serve {
    pub fn run(self, mut settings: Settings) -> Result<ExitCode> {
        if let Some(file) = &self.file {
            settings.checkpoints.path = absolute(file)?;
        }
        start_logging(&settings.log);
        let address = self.listen.unwrap_or(settings.server.listen);
        let listener = TcpListener::bind(&address)
            .with_context(|| format!("cannot listen on {address} (--listen, or server.listen)"))?;
        settings.server.listen = listener.local_addr()?.to_string();
        if let Err(error) = platform::allow_open_files(settings.limits.streams as u64 + 1024) {
            tracing::warn!(
                "the limit on open files stays as it is, and may be below limits.streams: {error}"
            );
        }

        let (paths, desk) = (paths(&settings), Arc::new(Desk::new(settings)));
        let generated = desk
            .start_serving()
            .and_then(|key| if self.reindex { desk.reindex().map(|()| key) } else { Ok(key) });
        let generated = generated.map_err(|error| explain(error, &paths))?.map(|secret| Key {
            name: "admin".into(),
            role: Role::Admin,
            secret: secret.into(),
        });
        let stop = CancellationToken::new();
        let app = http::App::new(
            desk.clone(),
            desk.settings.keys.iter().cloned().chain(generated).collect(),
            stop.clone(),
        );
        greet(&desk, app.sign_in_link())?;

        let followed = thread::scope(|scope| -> Result<_> {
            let _stop_on_any_exit = stop.drop_guard_ref();
            let follower = scope.spawn(|| {
                let _stop_on_any_exit = stop.drop_guard_ref();
                desk.follow(&stop)
            });
            scope.spawn(|| desk.keep_house(&stop));
            scope.spawn(|| report_index(&desk, &stop));
            actix_web::rt::System::new().block_on(listen(app, listener, &desk, &stop))?;
            follower.join().map_err(|_| anyhow::anyhow!("following the file failed unexpectedly"))
        });
        desk.source().release();
        followed?.map_err(|error| explain(error, &paths))?;
        Ok(ExitCode::SUCCESS)
    }
}

async fn listen(
    app: http::App,
    listener: TcpListener,
    desk: &Arc<Desk>,
    stop: &CancellationToken,
) -> Result<()> {
    let on_signal = stop.clone();
    ctrlc::set_handler(move || on_signal.cancel())?;
    let deliveries = tokio::spawn(delivery::run(desk.clone(), stop.clone()));
    http::serve(app, listener)?.await?;
    if tokio::time::timeout(desk.settings.server.shutdown_timeout, deliveries).await.is_err() {
        tracing::warn!("an answer is still being handed over; the next start will find out how it ended");
    }
    Ok(())
}

fn greet(desk: &Desk, sign_in_link: Option<String>) -> Result<()> {
    let (settings, is_present) = (&desk.settings, desk.source().is_present());
    let file = settings.checkpoints.path.display();
    say(format!("Threaddesk is listening on http://{}", settings.server.listen))?;
    say(if is_present {
        format!("  Serving    {file}")
    } else {
        format!("  Waiting for {file}, which does not exist or has no tables yet")
    })?;
    if settings.keys.is_empty() {
        let key_file = desk.folder().key_file();
        say(format!(
            "  Admin key  {}{}",
            key_file.display(),
            if key_file.exists() { "" } else { " (once the file appears)" }
        ))?;
    }
    say(format!("  Sign in    {} (works once)", sign_in_link.unwrap_or_default()))?;
    for key in settings.keys.iter().filter(|key| key.secret.expose_secret().len() < SHORTEST_SAFE_KEY) {
        tracing::warn!(
            "the key {:?} is short enough to guess; make one with `openssl rand -hex 24`",
            key.name
        );
    }
    Ok(())
}

/// Shows the first indexing, and then says what it found.
fn report_index(desk: &Desk, stop: &CancellationToken) {
    terminal::show_indexing(desk, || stop.is_cancelled() || desk.readiness() == Readiness::Ready);
    let Some(counts) = desk.phase_counts().ok().filter(|_| !stop.is_cancelled()) else { return };
    tracing::info!("the index is complete, with {}", counted(counts.values().sum::<i64>(), "thread"));
    let unreadable = Filter { phases: Some(vec![Phase::Unreadable]), ..Filter::default() };
    for thread in desk.list(&unreadable, Page { limit: Some(1), ..Page::default() }).unwrap_or_default() {
        let cause = thread.summary.error.map(|error| error.message).unwrap_or_default();
        tracing::warn!(
            "{} cannot be read; in {:?}, {cause}",
            counted(counts.get(&Phase::Unreadable).copied().unwrap_or(1), "thread"),
            thread.id
        );
    }
}

fn start_logging(log: &Log) {
    let level = match log.level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    // Libraries stay quiet at every level: their traces could show a header, and so a key.
    let targets = Targets::new()
        .with_target(env!("CARGO_CRATE_NAME"), level)
        .with_default(level.min(LevelFilter::WARN));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(stderr)
        .with_target(false)
        .with_ansi(stderr().is_terminal());
    let lines = match log.format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(targets).init();
}
