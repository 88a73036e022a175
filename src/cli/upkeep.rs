//! `delete`, `prune`, `compact` and `backup`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::{ArgGroup, Args};
use serde_json::json;

use super::terminal::{self, say, say_json};
use super::{Selection, Target, absolute};
use crate::desk::{self, Desk, Job, Skip, Tally};
use crate::store::{Filter, Page};
use crate::thread::counted;

const ACTOR: &str = "command line";
const SKIPS_NAMED: usize = 10;

#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).multiple(true).args(["ids", "metadata", "older_than"])))]
pub struct Delete {
    #[command(flatten)]
    pub target: Target,
    /// The threads; with --where or --older-than, those of them that match
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Do it; without this, only preview
    #[arg(long)]
    yes: bool,
}

#[derive(Args)]
pub struct Prune {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    selection: Selection,
    /// How many of each thread's newest checkpoints stay
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    keep: u32,
    /// Do it; without this, only preview
    #[arg(long)]
    yes: bool,
}

/// Chooses the threads and runs a job on them. Only a filter needs the index.
fn run_job(
    desk: &Desk,
    named: &[String],
    selection: &Selection,
    yes: bool,
    work: impl Fn(&Job<'_>) -> desk::Result<Tally>,
) -> Result<Tally> {
    if yes {
        desk.check_changeable()?;
        desk.finish_erasures()?;
    }
    // An index that exists holds the threads' text too, and must follow.
    if !selection.is_empty() || yes && desk.folder().is_set_up() {
        terminal::catch_up(desk)?;
    }
    let filter = &Filter { ids: named.into(), ..selection.filter() };
    let ids = &match (selection.is_empty(), named) {
        (true, []) => desk.ids_in_file()?,
        (true, _) => named.into(),
        (false, _) => desk.ids(filter, Page::default())?,
    };
    let bar = terminal::progress_bar(if yes { "Erasing" } else { "Measuring" }, ids.len());
    let progress = &|done| {
        bar.set_position(done as u64);
        true
    };
    Ok(work(&Job { ids, actor: ACTOR, is_confirmed: yes, filter, progress })?)
}

fn report(target: &Target, tally: &Tally, yes: bool, summary: &str, after: &str) -> Result<()> {
    if target.json {
        let mut report = json!(tally);
        report["skipped"] =
            tally.skipped.iter().map(|(id, skip)| json!({"thread_id": id, "reason": skip})).collect();
        report["applied"] = yes.into();
        return Ok(say_json(&report)?);
    }
    say(summary)?;
    for (id, skip) in tally.skipped.iter().take(SKIPS_NAMED) {
        say(format!("  Skipped {id}: {skip}"))?;
    }
    if let Some(more @ 1..) = tally.skipped.len().checked_sub(SKIPS_NAMED) {
        say(format!("  Skipped {more} more; --json lists them"))?;
    }
    if tally.wal_in_use {
        say(
            "A long reader kept the WAL from being emptied, so it still holds the text; run this again later.",
        )?;
    }
    if tally.threads > 0 {
        say(if yes { after } else { "Nothing was changed. Add --yes to do it." })?;
    }
    Ok(())
}

fn amounts(tally: &Tally) -> String {
    format!(
        "{} of {}, {}",
        counted(tally.checkpoints, "checkpoint"),
        counted(tally.threads, "thread"),
        ByteSize(tally.bytes.unsigned_abs())
    )
}

impl Delete {
    pub fn run(&self, desk: &Desk) -> Result<ExitCode> {
        let tally = run_job(desk, &self.ids, &self.selection, self.yes, |job| desk.delete(job))?;
        let summary = format!("{} {}.", if self.yes { "Deleted" } else { "Would delete" }, amounts(&tally));
        let after = "Pages that the agent itself freed earlier may still hold their text. `threaddesk compact` clears those, and returns the space to the disk.";
        report(&self.target, &tally, self.yes, &summary, after)?;
        Ok(if tally.skipped.is_empty() && !tally.wal_in_use { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Prune {
    pub fn run(&self, desk: &Desk) -> Result<ExitCode> {
        let mut tally =
            run_job(desk, &[], &self.selection, self.yes, |job| desk.prune(job, self.keep as usize))?;
        tally.skipped.retain(|(_, skip)| *skip != Skip::NotFound);
        let summary = format!(
            "{} {}.\nEvery state stays. Lost: those past steps, {}, and {} that only the history holds.",
            if self.yes { "Dropped" } else { "Would drop" },
            amounts(&tally),
            counted(tally.forks, "abandoned fork"),
            counted(tally.messages_only_in_history, "message"),
        );
        report(
            &self.target,
            &tally,
            self.yes,
            &summary,
            "The agent will reuse the space; `threaddesk compact` returns it to the disk.",
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
pub struct Compact {
    #[command(flatten)]
    pub target: Target,
}

impl Compact {
    pub fn run(&self, desk: &Desk) -> Result<ExitCode> {
        let spinner = indicatif::ProgressBar::new_spinner()
            .with_message("Compacting")
            .with_finish(indicatif::ProgressFinish::AndClear);
        spinner.enable_steady_tick(std::time::Duration::from_millis(100));
        let (before, after) = desk.compact()?;
        drop(spinner);
        match self.target.json {
            true => say_json(&json!({"bytes_before": before, "bytes_after": after}))?,
            false => say(format!("Compacted from {} to {}.", ByteSize(before), ByteSize(after)))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
pub struct Backup {
    #[command(flatten)]
    pub target: Target,
    /// The file to create, or a folder to create it in
    #[arg(value_name = "DEST", value_hint = clap::ValueHint::AnyPath)]
    destination: PathBuf,
}

impl Backup {
    pub fn run(&self, desk: &Desk) -> Result<ExitCode> {
        let mut destination = absolute(&self.destination)?;
        if destination.is_dir() {
            destination.extend(self.target.file.file_name());
        }
        if let Some(folder) = destination.parent().filter(|folder| !folder.is_dir()) {
            bail!("the folder {} does not exist", folder.display());
        }
        let bar = terminal::progress_bar("Copying pages", 0);
        let data_dir = desk.back_up(&destination, |done, all| {
            bar.set_length(all);
            bar.set_position(done);
        })?;
        drop(bar);
        match (self.target.json, &data_dir) {
            (true, _) => say_json(
                &json!({"file": destination.to_string_lossy(), "data_dir": data_dir.map(|path| path.to_string_lossy().into_owned())}),
            )?,
            (false, Some(data_dir)) => {
                say(format!("Copied to {} and {}.", destination.display(), data_dir.display()))?
            }
            (false, None) => say(format!("Copied to {}.", destination.display()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
