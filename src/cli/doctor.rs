//! `doctor`: what the file holds, and what is wrong with it or with the settings.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use serde_json::json;

use super::Target;
use super::terminal::{self, say, say_json};
use crate::config::Settings;
use crate::desk::{Checkup, Desk};
use crate::thread::counted;

const THREADS_NAMED: usize = 20;

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    pub target: Target,
}

impl Doctor {
    pub fn run(&self, desk: &Desk) -> Result<ExitCode> {
        let bar = terminal::progress_bar("Reading", 0);
        let checkup = desk.check_up(|done, all| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        })?;
        drop(bar);
        let (problems, settings) = (problems(&checkup), describe(&desk.settings));
        if self.target.json {
            let mut report = json!(checkup);
            (report["settings"], report["problems"]) = (
                settings.into_iter().map(|[name, value]| (name.to_lowercase(), value)).collect(),
                json!(problems),
            );
            say_json(&report)?;
        } else {
            terminal::table(&[&findings(desk, &checkup)[..], &settings].concat())?;
            say(if problems.is_empty() { "\nNo problems found." } else { "\nProblems:" })?;
            problems.iter().try_for_each(|problem| say(format!("  {problem}")))?;
        }
        Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn tallied(counts: &BTreeMap<String, impl Display>) -> String {
    let each: Vec<_> = counts.iter().map(|(name, count)| format!("{name} ({count})")).collect();
    if each.is_empty() { "none".into() } else { each.join("; ") }
}

fn findings(desk: &Desk, checkup: &Checkup) -> [[String; 2]; 10] {
    let held = match checkup.is_held {
        Some(true) => "yes",
        Some(false) => "no",
        None => "cannot tell on this platform",
    };
    let size = format!(
        "{}, of which {} is free; WAL {}",
        ByteSize(checkup.sizes.file_bytes),
        ByteSize(checkup.free_bytes.unsigned_abs()),
        ByteSize(checkup.sizes.wal_bytes)
    );
    let orphans = format!(
        "{} without a checkpoint; {} without a root checkpoint",
        counted(checkup.orphaned_writes, "write"),
        counted(checkup.rootless_threads, "thread id")
    );
    [
        ("File", desk.source().path().display().to_string()),
        ("Size", size),
        ("Held by an agent", held.into()),
        (
            "Permissions",
            if checkup.is_writable {
                "read and write"
            } else {
                "read only: to delete, prune or compact, run as the file's owner"
            }
            .into(),
        ),
        ("Threads", checkup.threads.to_string()),
        ("Formats", tallied(&checkup.formats)),
        ("Serializers", tallied(&checkup.serializers)),
        ("Omitted channels", tallied(&checkup.omitted_channels)),
        ("Orphans", orphans),
        (
            "Data folder",
            format!(
                "{} ({})",
                desk.folder().path().display(),
                checkup.own_file.as_deref().unwrap_or("not created yet")
            ),
        ),
    ]
    .map(|(name, value)| [name.into(), value])
}

fn describe(settings: &Settings) -> [[String; 2]; 5] {
    let answering = match (&settings.agent.resume_command, &settings.agent.resume_url) {
        (Some(_), _) => "through agent.resume_command",
        (_, Some(_)) => "through agent.resume_url",
        _ => "off; set agent.resume_command or agent.resume_url",
    };
    let age = |age: Option<_>| {
        age.map_or("never".into(), |age| format!("after {}", humantime::format_duration(age)))
    };
    [
        (
            "Keys",
            if settings.keys.is_empty() {
                "one generated admin key".into()
            } else {
                settings.keys.len().to_string()
            },
        ),
        ("Decryption", if settings.checkpoints.aes_key.is_some() { "key set" } else { "no key" }.into()),
        ("Answering", answering.into()),
        ("Webhooks", settings.webhooks.len().to_string()),
        (
            "Retention",
            format!(
                "prune {}; delete {}",
                age(settings.retention.prune_after),
                age(settings.retention.delete_after)
            ),
        ),
    ]
    .map(|(name, value)| [name.into(), value])
}

fn problems(checkup: &Checkup) -> Vec<String> {
    let unreadable = checkup
        .unreadable
        .iter()
        .take(THREADS_NAMED)
        .map(|(id, cause)| format!("thread {id} is unreadable: {cause}"));
    let more = checkup
        .unreadable
        .len()
        .checked_sub(THREADS_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!("{more} more are unreadable"));
    let own = checkup
        .own_file
        .iter()
        .filter(|state| *state != "ok")
        .map(|fault| format!("Threaddesk's own file is damaged: {fault}"));
    unreadable.chain(more).chain(own).collect()
}
