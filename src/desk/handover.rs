//! The stages of an answer after it is accepted. It is marked as being sent before it is sent, and
//! goes back into the queue only when it surely did not arrive: a repeat could answer the next question.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Desk, Result};
use crate::store::{self, Db};
use crate::thread::{Answer, Stage, Thread};
use crate::time::Time;

const RETRY_AFTER: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(15));

/// An answer that is ours to send now.
pub struct Handover {
    pub answer: Answer,
    pub body: Value,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// The command exited with 0, or the receiver replied 2xx.
    Taken,
    /// It arrived, and the agent's code reported a failure.
    Refused(String),
    /// It surely did not arrive.
    NotSent(String),
    Unknown(String),
}

/// What was being sent when the last server ended may or may not have arrived.
pub fn recover(db: &Db<'_>) -> store::Result<()> {
    for answer in db.answers_at(Stage::Sending)? {
        db.move_answer(
            &answer,
            Stage::Unknown,
            Some("Threaddesk stopped while the answer was being handed over"),
        )?;
        db.mark_stale(&answer.thread_id)?;
    }
    Ok(())
}

/// Closes the answers that the thread has moved past.
pub fn settle(db: &Db<'_>, thread: &Thread) -> store::Result<()> {
    let past = thread.open_answers.iter().filter(|answer| thread.stage_of(answer) == Stage::Done);
    past.into_iter().try_for_each(|answer| db.move_answer(answer, Stage::Done, None).map(drop))
}

/// Two resumes of one thread at once would fork it and run its nodes twice.
fn is_clear_for(thread: &Thread, answer: &Answer) -> bool {
    let is_in_the_way = |other: &Answer| match other.stage {
        Stage::Sending => true,
        Stage::Queued => other.answered_at < answer.answered_at,
        _ => !thread.has_moved_past(other),
    };
    let is_queued =
        thread.open_answers.iter().any(|open| open.id == answer.id && open.stage == Stage::Queued);
    is_queued
        && thread.state().is_some()
        && !thread.is_run_active
        && !thread.open_answers.iter().any(is_in_the_way)
}

impl Desk {
    /// Claims up to `most` answers whose turn has come, and tells whether any others are still open.
    pub fn claim_handovers(&self, most: usize) -> Result<(Vec<Handover>, bool)> {
        let (queued, delivered) =
            self.read(|db| Ok((db.answers_at(Stage::Queued)?, db.answers_at(Stage::Delivered)?)))?;
        let (now, stalled_after) = (Time::now(), self.settings.checkpoints.stalled_after);
        for answer in delivered.iter().filter(|answer| now.since(answer.stage_since) > stalled_after) {
            let problem =
                "the agent's code took the answer, but the thread did not move within stalled_after";
            self.keep(&answer.thread_id, |db| db.move_answer(answer, Stage::Unknown, Some(problem)))?;
        }
        let is_due = |answer: &&Answer| {
            let wait = (now.since(answer.answered_at) / 4).clamp(RETRY_AFTER.0, RETRY_AFTER.1);
            // An answer that reads as empty is sealed under a key that we do not have now.
            !answer.resume.is_empty() && (answer.problem.is_none() || now.since(answer.stage_since) > wait)
        };
        let mut claimed = Vec::new();
        for answer in queued.iter().filter(is_due) {
            if claimed.len() == most {
                break;
            }
            match self.claim(answer) {
                Ok(handover) => claimed.extend(handover),
                // Those already claimed must be sent whatever befalls this one.
                Err(error) => tracing::warn!(thread_id = answer.thread_id, "an answer has to wait: {error}"),
            }
        }
        let are_others_open = queued.len() + delivered.len() > claimed.len();
        Ok((claimed, are_others_open))
    }

    fn claim(&self, answer: &Answer) -> Result<Option<Handover>> {
        let id = &answer.thread_id;
        if !self.thread(id)?.is_some_and(|cached| is_clear_for(&cached.thread, answer)) {
            return Ok(None);
        }
        self.act(id, |found| {
            let Some(thread) = found.thread.as_ref().filter(|thread| is_clear_for(thread, answer)) else {
                return Ok(None);
            };
            if !answer.question_keys.iter().all(|key| thread.is_asked(key)) {
                let problem = "the question was gone before the answer could be handed over";
                return self.keep(id, |db| db.move_answer(answer, Stage::Dropped, Some(problem))).map(|_| None);
            }
            let body = json!({"answer_id": answer.id, "thread_id": id, "config": thread.resume_config(), "resume": answer.resume});
            let handover = Handover { answer: Answer { stage: Stage::Sending, ..answer.clone() }, body };
            Ok(self.keep(id, |db| db.move_answer(answer, Stage::Sending, None))?.then_some(handover))
        })
    }

    pub fn conclude_handover(&self, answer: &Answer, outcome: &Outcome) -> Result<()> {
        let id = &answer.thread_id;
        self.act(id, |found| {
            let has_moved = found.thread.as_ref().is_some_and(|thread| thread.has_moved_past(answer));
            let is_overdue = Time::now().since(answer.answered_at) > self.settings.checkpoints.stalled_after;
            let (stage, problem) = match outcome {
                Outcome::NotSent(problem) if is_overdue => (Stage::Failed, Some(problem)),
                Outcome::NotSent(problem) => (Stage::Queued, Some(problem)),
                Outcome::Taken => (if has_moved { Stage::Done } else { Stage::Delivered }, None),
                Outcome::Refused(problem) | Outcome::Unknown(problem) if has_moved => {
                    (Stage::Done, Some(problem))
                }
                Outcome::Refused(problem) => (Stage::Failed, Some(problem)),
                Outcome::Unknown(problem) => (Stage::Unknown, Some(problem)),
            };
            self.keep(id, |db| db.move_answer(answer, stage, problem.map(String::as_str)).map(drop))
        })
    }
}
