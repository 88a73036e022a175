//! The commands. They call the same operations as the server, and are the only code that prints.

mod doctor;
mod export;
mod markdown;
mod reading;
mod serve;
mod terminal;
mod upkeep;

use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::{self, Settings};
use crate::desk::{self, Desk};
use crate::store::Filter;
use crate::time::Time;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// The settings file [default: ./threaddesk.toml, if it exists]
    #[arg(long, global = true, value_name = "TOML")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the API and the console beside an agent
    Serve(serve::Serve),
    /// Serve a sample, to look around
    Demo(serve::Demo),
    /// List threads, the last written first
    List(reading::List),
    /// Show one thread: its phase, its questions and its transcript
    Show(reading::Show),
    /// Write threads to standard output as Markdown or JSON Lines
    Export(export::Export),
    /// Delete threads, leaving no trace of their text
    Delete(upkeep::Delete),
    /// Drop the history of threads, and never their state
    Prune(upkeep::Prune),
    /// Return the space that deleting and pruning freed to the disk; the agent must be stopped
    Compact(upkeep::Compact),
    /// Copy the agent's file and our own, beside a live agent
    Backup(upkeep::Backup),
    /// Check the file, its permissions and the settings
    Doctor(doctor::Doctor),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// What every command on a file takes.
#[derive(Args)]
struct Target {
    /// The agent's SQLite file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: PathBuf,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Selection {
    /// Only threads with this metadata; may be repeated
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = key_and_value)]
    metadata: Vec<(String, String)>,
    /// Only threads that were last written longer ago than this, such as 30d or 12h
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

impl Selection {
    fn is_empty(&self) -> bool {
        self.metadata.is_empty() && self.older_than.is_none()
    }

    fn filter(&self) -> Filter {
        Filter {
            typed_metadata: self.metadata.clone(),
            written_before: self.older_than.map(|age| Time::now() - age),
            ..Filter::default()
        }
    }
}

fn absolute(path: &std::path::Path) -> Result<PathBuf> {
    path::absolute(config::expand_home(path)).with_context(|| format!("{:?} is no path", path.display()))
}

/// Says which file an error is about.
fn explain(error: desk::Error, settings: &(PathBuf, PathBuf)) -> anyhow::Error {
    let (file, data_dir) = settings;
    match error {
        desk::Error::Source(cause) => anyhow::anyhow!("{}: {cause}", file.display()),
        desk::Error::Store(cause) => anyhow::anyhow!("{}: {cause}", data_dir.display()),
        desk::Error::SecondServer => anyhow::anyhow!("{}: {error}", data_dir.display()),
        other => other.into(),
    }
}

fn paths(settings: &Settings) -> (PathBuf, PathBuf) {
    (settings.checkpoints.path.clone(), settings.data_dir())
}

impl Target {
    /// Opens the file and runs `work` on it.
    fn with_desk(
        &self,
        mut settings: Settings,
        work: impl FnOnce(&Desk) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        settings.checkpoints.path = absolute(&self.file)?;
        let paths = paths(&settings);
        let outcome = Desk::open(settings).map_err(anyhow::Error::from).and_then(|desk| {
            let outcome = work(&desk);
            desk.source().release();
            outcome
        });
        outcome.map_err(|error| error.downcast().map_or_else(|other| other, |error| explain(error, &paths)))
    }
}

pub fn run() -> ExitCode {
    match dispatch(Cli::parse()) {
        Ok(code) => code,
        // The reader of a pipe, such as `head`, has all that it wants.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", terminal::harmless(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    let settings = || Settings::load(cli.config.as_deref());
    match cli.command {
        Command::Serve(command) => command.run(settings()?),
        Command::Demo(command) => command.run(cli.config.as_deref()),
        Command::List(command) => command.target.with_desk(settings()?, |desk| command.run(desk)),
        Command::Show(command) => command.target.with_desk(settings()?, |desk| command.run(desk)),
        Command::Export(command) => command.target.with_desk(settings()?, |desk| command.run(desk)),
        Command::Delete(command) => command.target.with_desk(settings()?, |desk| command.run(desk)),
        Command::Prune(command) => command.target.with_desk(settings()?, |desk| command.run(desk)),
        Command::Compact(command) => command.target.with_desk(settings()?, |desk| command.run(desk)),
        Command::Backup(command) => command.target.with_desk(settings()?, |desk| command.run(desk)),
        Command::Doctor(command) => command.target.with_desk(settings()?, |desk| command.run(desk)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "threaddesk", &mut script);
            io::stdout().write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
