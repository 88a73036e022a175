//! One sentence on why a thread is in its phase. It claims only what the file shows.

use crate::checkpoint::Progress;
use crate::config::Checkpoints;
use crate::thread::transcript::Entry;
use crate::thread::{Phase, Stage, State, Thread, counted, phase};
use crate::time::{self, Time};

const NODES_NAMED: usize = 3;

/// Pieces of text, each marked if it is a node's name.
#[derive(Default)]
pub struct Sentence(pub Vec<(bool, String)>);

impl Sentence {
    fn say(mut self, text: impl Into<String>) -> Self {
        self.0.push((false, text.into()));
        self
    }

    /// Says nothing where the file does not name the nodes.
    fn nodes<'a>(mut self, lead: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: indexmap::IndexSet<_> = names.into_iter().filter(|name| !name.is_empty()).collect();
        for (index, name) in names.iter().take(NODES_NAMED).enumerate() {
            self.0.extend([(false, if index == 0 { lead } else { ", " }.into()), (true, (*name).into())]);
        }
        if names.len() > NODES_NAMED {
            self.say(format!(" and {} more", names.len() - NODES_NAMED))
        } else {
            self
        }
    }
}

pub fn explain(thread: &Thread, entries: &[Entry], settings: &Checkpoints) -> Sentence {
    let sentence = Sentence::default();
    let Some(state) = thread.state() else {
        return sentence.say(
            thread
                .unreadable_because()
                .map_or("Created; the agent has not written to it yet.".into(), |cause| {
                    format!("Unreadable: {cause}.")
                }),
        );
    };
    let ago = |time: Time| time::brief(Time::now().since(time));
    let quiet = ago(thread.state_updated_at.unwrap_or(thread.created_at));
    let is_lost = thread.open_answers.iter().any(|answer| answer.stage == Stage::Unknown);
    match thread.phase {
        Phase::Waiting => {
            let wanted = match thread.questions().count() {
                1 => "an answer".into(),
                count => counted(count, "answer"),
            };
            let nodes = thread.questions().map(|question| question.node.as_str());
            sentence
                .say(format!("Waiting {} for {wanted}", ago(thread.phase_since)))
                .nodes(" in ", nodes)
                .say(".")
        }
        Phase::Running if !thread.is_run_active => {
            sentence.say("Running: an answer is being handed to the agent.")
        }
        Phase::Running => {
            sentence.say("Running").nodes(" ", open_nodes(state)).say(format!("; last written {quiet} ago."))
        }
        Phase::Failed => sentence
            .say("Failed")
            .nodes(" in ", state.failure().and_then(|failure| failure.node.as_deref()))
            .say(format!(" {quiet} ago.")),
        Phase::Stopped if is_lost => {
            sentence.say("Stopped: an answer was sent, and nothing shows whether the agent got it.")
        }
        Phase::Stopped => stopped(state, settings)
            .say(format!("; nothing written for {quiet}."))
            .say(unanswered_calls(entries)),
        Phase::Finished | Phase::Unreadable => {
            sentence.say(format!("Finished {quiet} ago; no task is left."))
        }
    }
}

fn open_nodes(state: &State) -> impl Iterator<Item = &str> {
    state.tasks_that_are(Progress::Open).map(|task| task.name.as_str())
}

fn stopped(state: &State, settings: &Checkpoints) -> Sentence {
    let sentence = Sentence::default();
    match open_nodes(state).next() {
        None => sentence.say("Stopped").nodes(" after ", state.tasks.iter().map(|task| task.name.as_str())),
        Some(_) if phase::is_manual_update(state) => {
            sentence.say("Stopped after a manual update").nodes(", before ", open_nodes(state))
        }
        Some(_) if phase::is_at_breakpoint(state, settings) => {
            sentence.say("Stopped at a breakpoint").nodes(" before ", open_nodes(state))
        }
        Some(_) => sentence.say("Stopped").nodes(" before ", open_nodes(state)),
    }
}

fn unanswered_calls(entries: &[Entry]) -> String {
    let last = entries.iter().rev().find(|entry| entry.removed_at.is_none());
    match last.map_or(0, |entry| entry.message.parts().tool_calls.len()) {
        0 => String::new(),
        1 => " The tool call has no result.".into(),
        calls => format!(" The {calls} tool calls have no result."),
    }
}
