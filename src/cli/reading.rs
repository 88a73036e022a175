//! `list` and `show`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::terminal::{self, say, say_json};
use super::{Selection, Target, export};
use crate::desk::Desk;
use crate::store::{Filter, Listed, Page, SortBy};
use crate::thread::{Phase, shorten};
use crate::time::{self, Time};

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    selection: Selection,
    /// waiting, failed, stopped, running, finished or unreadable; several with commas
    #[arg(long, value_delimiter = ',')]
    phase: Option<Vec<Phase>>,
    /// Words to find in ids, titles, transcripts, interrupts and errors
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    query: Option<String>,
    /// At most this many [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
}

impl List {
    pub fn run(&self, desk: &Desk) -> Result<ExitCode> {
        terminal::catch_up(desk)?;
        let filter = Filter {
            phases: self.phase.clone(),
            text: self.query.clone().unwrap_or_default(),
            ..self.selection.filter()
        };
        filter.check_size().map_err(anyhow::Error::msg)?;
        let threads = desk.list(
            &filter,
            Page { sort_by: SortBy::Activity, limit: self.limit.map(i64::from), ..Page::default() },
        )?;
        if self.target.json {
            say_json(
                &threads.iter().map(|thread| crate::codec::to_json(&as_json(thread))).collect::<Vec<_>>(),
            )?;
        } else if threads.is_empty() {
            eprintln!("No thread matches.");
        } else {
            let heading = ["THREAD", "PHASE", "FOR", "TITLE", "DETAIL"].map(String::from);
            terminal::table(&[heading].into_iter().chain(threads.iter().map(as_row)).collect::<Vec<_>>())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn as_row(thread: &Listed) -> [String; 5] {
    let title = shorten(thread.summary.title.as_deref().unwrap_or("-"), 40);
    let detail = shorten(&thread.summary.gist(thread.phase).unwrap_or_default(), 70);
    [
        thread.id.clone(),
        thread.phase.to_string(),
        time::brief(Time::now().since(thread.phase_since)),
        title,
        detail,
    ]
}

fn as_json(thread: &Listed) -> serde_json::Value {
    json!({
        "thread_id": thread.id,
        "title": thread.summary.title,
        "phase": thread.phase,
        "status": thread.phase.status(),
        "phase_since": thread.phase_since,
        "created_at": thread.created_at,
        "updated_at": thread.updated_at,
        "metadata": thread.metadata,
        "asks": thread.summary.asks,
        "error": thread.summary.error,
    })
}

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    pub target: Target,
    /// The thread's id
    id: String,
}

impl Show {
    pub fn run(&self, desk: &Desk) -> Result<ExitCode> {
        let text = export::render(desk, &self.id, self.target.json)?;
        if self.target.json {
            export::write_exactly(&text)?
        } else {
            say(text)?
        }
        Ok(ExitCode::SUCCESS)
    }
}
