//! `export`: whole threads as Markdown or JSON Lines. This is the one way in which what we decrypt
//! can reach a disk.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::markdown::markdown;
use super::{Target, terminal};
use crate::checkpoint::{Failure, Interrupt};
use crate::codec;
use crate::desk::{self, Desk};
use crate::thread::transcript::Entry;
use crate::thread::{Phase, State, Status, Thread};
use crate::time::Time;

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    pub target: Target,
    /// The threads [default: all]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// --json is short for jsonl
    #[arg(long, value_enum, default_value = "markdown")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    #[value(alias = "md")]
    Markdown,
    Jsonl,
}

impl Export {
    pub fn run(&self, desk: &Desk) -> Result<ExitCode> {
        let ids = if self.ids.is_empty() { desk.ids_in_file()? } else { self.ids.clone() };
        let as_json = self.target.json || self.format == Format::Jsonl;
        let bar = terminal::progress_bar("Exporting", ids.len());
        let mut code = ExitCode::SUCCESS;
        for id in bar.wrap_iter(ids.iter()) {
            match render(desk, id, as_json) {
                Ok(text) => {
                    bar.suspend(|| if as_json { write_exactly(&text) } else { terminal::say(text) })?
                }
                // Rows that an application stored without a root namespace are no thread.
                Err(desk::Error::NoThread(_)) if self.ids.is_empty() => {}
                Err(error @ (desk::Error::NoThread(_) | desk::Error::Unreadable(_))) => {
                    bar.suspend(|| eprintln!("{}", terminal::harmless(&format!("left out {id}: {error}"))));
                    code = ExitCode::FAILURE;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(code)
    }
}

pub fn write_exactly(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

pub fn render(desk: &Desk, id: &str, as_json: bool) -> desk::Result<String> {
    desk.with_transcript(id, |thread, entries| match thread.unreadable_because() {
        Some(cause) => Err(desk::Error::Unreadable(cause.into())),
        None if as_json => Ok(Box::<str>::from(codec::to_json(&Record::of(thread, entries))).into()),
        None => Ok(markdown(thread, entries)),
    })?
}

#[derive(Serialize)]
struct Record<'a> {
    thread_id: &'a str,
    title: Option<&'a str>,
    phase: Phase,
    status: Status,
    created_at: Time,
    updated_at: Time,
    metadata: &'a Map<String, Value>,
    next: Vec<&'a str>,
    interrupts: Vec<&'a Interrupt>,
    error: Option<Failure>,
    omitted_channels: &'a [String],
    values: Option<&'a RawValue>,
    transcript: Vec<Said<'a>>,
}

#[derive(Serialize)]
struct Said<'a> {
    created_at: Time,
    removed_at: Option<Time>,
    message: &'a RawValue,
}

impl<'a> Record<'a> {
    fn of(thread: &'a Thread, entries: &'a [Entry]) -> Self {
        Self {
            thread_id: &thread.id,
            title: thread.title.as_deref(),
            phase: thread.phase,
            status: thread.phase.status(),
            created_at: thread.created_at,
            updated_at: thread.updated_at,
            metadata: &thread.metadata,
            next: thread.state().map(State::next).unwrap_or_default(),
            interrupts: thread.interrupts().collect(),
            error: thread.error(),
            omitted_channels: thread.omitted_channels(),
            values: thread.values(),
            transcript: entries
                .iter()
                .map(|entry| Said {
                    created_at: entry.created_at,
                    removed_at: entry.removed_at,
                    message: &entry.message.json,
                })
                .collect(),
        }
    }
}
