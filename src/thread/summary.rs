//! What a list shows of a thread, so that no list has to read the threads themselves.

use serde::{Deserialize, Serialize};

use super::{Phase, Question, State, Thread, shorten, transcript};
use crate::checkpoint::Failure;
use crate::time::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub title: Option<String>,
    pub opening: Option<String>,
    pub last_message: Option<Preview>,
    pub message_count: usize,
    pub first_message_at: Option<Time>,
    pub last_message_at: Option<Time>,
    /// The first few of the things that it asks, and how many there are.
    pub asks: Vec<String>,
    pub ask_count: usize,
    pub error: Option<Failure>,
    pub next: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Preview {
    pub r#type: String,
    pub content: String,
}

impl Thread {
    pub fn summary(&self, entries: &[transcript::Entry]) -> Summary {
        let mut said = entries
            .iter()
            .rev()
            .filter(|entry| entry.removed_at.is_none())
            .map(|entry| entry.message.parts());
        let last = said.find(|parts| {
            matches!(parts.kind.as_str(), "human" | "ai" | "system" | "tool") && !parts.text.is_empty()
        });
        Summary {
            title: self.title.clone(),
            opening: self.run.as_ref().and_then(|run| run.digest.opening.clone()),
            last_message: last
                .map(|parts| Preview { content: shorten(&parts.text, 200), r#type: parts.kind }),
            message_count: entries.len(),
            first_message_at: entries.first().map(|entry| entry.created_at),
            last_message_at: entries.last().map(|entry| entry.created_at),
            asks: self.interrupts().flat_map(Question::gists_of).take(3).collect(),
            ask_count: self.interrupts().map(|interrupt| Question::gists_of(interrupt).len()).sum(),
            error: self.error().map(|failure| Failure { message: shorten(&failure.message, 300), ..failure }),
            next: self
                .state()
                .map(State::next)
                .unwrap_or_default()
                .into_iter()
                .take(3)
                .map(String::from)
                .collect(),
        }
    }
}

impl Summary {
    /// The one line by which a thread can be judged unopened.
    pub fn gist(&self, phase: Phase) -> Option<String> {
        match (&self.error, self.asks.first()) {
            (Some(error), _) if phase == Phase::Unreadable => Some(error.message.clone()),
            (Some(error), _) => Some(format!("{}: {}", error.error, error.message)),
            (None, Some(ask)) if self.ask_count > 1 => Some(format!("{ask} +{} more", self.ask_count - 1)),
            (None, Some(ask)) => Some(ask.clone()),
            (None, None) if phase != Phase::Finished && !self.next.is_empty() => {
                Some(format!("next: {}", self.next.join(", ")))
            }
            (None, None) => self.last_message.as_ref().map(|last| last.content.replace("**", "")),
        }
    }
}
