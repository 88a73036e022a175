//! `export`: whole threads as Markdown or JSON Lines. This is the one way in which what we decrypt
//! can reach a disk.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Target, terminal};
use crate::checkpoint::{Failure, Interrupt};
use crate::codec;
use crate::desk::{self, Desk};
use crate::thread::transcript::Entry;
use crate::thread::{Phase, State, Status, Thread, diff, message, plain};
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

/// More backticks than `text` has in a row, and at least `least`.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

/// A thread's own text goes into code, where no renderer takes it for markup, a link or an image.
fn code(text: &str) -> String {
    let (fence, pad) = (fence(text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", text.replace(['\n', '\r'], " "))
}

fn block(language: &str, text: &str) -> String {
    format!("{fence}{language}\n{text}\n{fence}\n", fence = fence(text, 3))
}

fn markdown(thread: &Thread, entries: &[Entry]) -> String {
    let mut out = format!("# {}\n\n", code(thread.title.as_deref().unwrap_or(&thread.id)));
    let mut line = |text: String| out.extend([&text, "\n"]);
    line(format!(
        "- Thread: {}\n- Phase: {} since {}\n- Created: {}",
        code(&thread.id),
        thread.phase,
        thread.phase_since,
        thread.created_at
    ));
    thread
        .state()
        .map(State::next)
        .into_iter()
        .flatten()
        .for_each(|node| line(format!("- Next: {}", code(node))));
    thread
        .omitted_channels()
        .iter()
        .for_each(|name| line(format!("- Left out, as its reducer is unknown: {}", code(name))));
    thread.metadata.iter().for_each(|(key, value)| line(format!("- {}: {}", code(key), code(&plain(value)))));
    for interrupt in thread.interrupts() {
        line(format!(
            "\n## Pending interrupt {}\n\n{}",
            code(&interrupt.id),
            block("json", &format!("{:#}", interrupt.value))
        ));
    }
    if let Some(failure) = thread.error() {
        line(format!(
            "\n## Error in {}\n\n{}",
            code(failure.node.as_deref().unwrap_or("a node")),
            block("text", &format!("{}: {}", failure.error, failure.message))
        ));
    }
    entries.first().inspect(|_| line("\n## Transcript\n".into()));
    for entry in entries {
        let parts = entry.message.parts();
        line(format!(
            "### {}, {}{}\n",
            code(parts.role()),
            entry.created_at,
            entry.removed_at.map_or("", |_| " (removed from the state)")
        ));
        if !parts.text.is_empty() {
            line(block("text", &parts.text));
        }
        parts.tool_calls.iter().for_each(|call| {
            line(format!("Calls {}:\n\n{}", code(&call.name), block("json", &format!("{:#}", call.args))))
        });
    }
    let channels = thread.values().map(diff::channels).unwrap_or_default();
    let others: Value = channels
        .into_iter()
        .filter(|(name, _)| name != message::CHANNEL || entries.is_empty())
        .map(|(name, value)| (name, codec::to_value(value)))
        .collect();
    if others.as_object().is_some_and(|channels| !channels.is_empty()) {
        line(format!("\n## State\n\n{}", block("json", &format!("{others:#}"))));
    }
    out
}
