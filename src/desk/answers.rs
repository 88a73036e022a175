//! Accepting answers: one per question, checked, and on disk before anyone is told.

use serde_json::{Map, Value};

use super::{Desk, Error, Result};
use crate::store::Action;
use crate::thread::{Answer, Question, Stage, Thread};
use crate::time::Time;

impl Desk {
    /// `resume` is a value for the only pending interrupt, or a map of values by interrupt id.
    /// With `seen`, one of those must be the thread's [`Thread::questions_tag`].
    pub fn answer(&self, id: &str, resume: Value, seen: Option<&[String]>, actor: &str) -> Result<Answer> {
        self.act(id, |found| {
            let thread = found.thread.as_ref().ok_or_else(|| Error::NoThread(id.into()))?;
            if !self.settings.can_answer() {
                return Err(Error::Invalid(
                    "answering is off: set agent.resume_command or agent.resume_url".into(),
                ));
            }
            let (questions, resume) = address(thread, resume, seen)?;
            // The question's own event comes before its answer's, however quick the answer.
            if found.sighting != Some(thread.sighting()) {
                self.refresh(&[id.into()])?;
            }
            let now = Time::now();
            let answer = Answer {
                id: uuid::Uuid::now_v7().to_string(),
                thread_id: id.into(),
                checkpoint_id: thread.sighting().head_id,
                question_keys: questions.iter().map(|question| question.key.clone()).collect(),
                resume,
                answered_by: actor.into(),
                asked_at: thread.state_updated_at.unwrap_or(now),
                answered_at: now,
                stage: Stage::Queued,
                stage_since: now,
                problem: None,
            };
            self.keep(id, |db| {
                db.add_answer(found.life(db, id)?, &answer, thread.is_encrypted())?;
                self.record_answer(db, thread, &answer)?;
                db.audit(actor, Action::Answered, id)
            })?;
            Ok(answer)
        })
    }

    /// Sends an answer again whose outcome is unknown, or that failed while its question still waits.
    pub fn resend(&self, id: &str, answer_id: &str, actor: &str) -> Result<()> {
        self.overrule(id, answer_id, actor, Action::Resent)
    }

    /// Gives up on an answer whose outcome is unknown, so that its question can be answered anew.
    pub fn reopen(&self, id: &str, answer_id: &str, actor: &str) -> Result<()> {
        self.overrule(id, answer_id, actor, Action::Reopened)
    }

    fn overrule(&self, id: &str, answer_id: &str, actor: &str, action: Action) -> Result<()> {
        self.act(id, |found| {
            let thread = found.thread.as_ref().ok_or_else(|| Error::NoThread(id.into()))?;
            let (answer, _) = self.find_answer(found.life.as_ref().map(|life| life.n), answer_id)?;
            let is_waiting = |key: &String| thread.questions().any(|question| question.key == *key);
            let (stage, problem) = match (action, thread.stage_of(&answer)) {
                (Action::Resent, Stage::Unknown) => (Stage::Queued, None),
                (Action::Resent, Stage::Failed) if answer.question_keys.iter().all(is_waiting) => {
                    (Stage::Queued, None)
                }
                (Action::Reopened, Stage::Unknown) => (
                    Stage::Failed,
                    Some(format!("its outcome was unknown, and {actor} reopened the question")),
                ),
                (_, stage) => {
                    return Err(Error::Conflict(format!(
                        "the answer is {stage}, and cannot be {action} now"
                    )));
                }
            };
            self.keep(id, |db| {
                db.move_answer(&answer, stage, problem.as_deref())?;
                db.audit(actor, action, id)
            })
        })
    }

    /// One answer of this life of a thread, and whether it is the newest.
    pub fn find_answer(&self, life: Option<i64>, answer_id: &str) -> Result<(Answer, bool)> {
        let mut newest_first = self.answers(life)?.into_iter().rev().enumerate();
        let found = newest_first.find(|(_, answer)| answer.id == answer_id);
        found
            .map(|(age, answer)| (answer, age == 0))
            .ok_or_else(|| Error::NotFound(format!("run {answer_id}")))
    }

    /// All that were given to this life of a thread, oldest first.
    pub fn answers(&self, life: Option<i64>) -> Result<Vec<Answer>> {
        self.read(|db| life.map_or(Ok(Vec::new()), |life| db.answers(life)))
    }

    pub fn troubled_answers(&self, limit: i64) -> Result<Vec<Answer>> {
        self.read(|db| db.troubled_answers(limit))
    }

    /// How long each question answered since then had waited, in microseconds, shortest first.
    pub fn answer_waits(&self, since: Time) -> Result<Vec<i64>> {
        self.read(|db| db.answer_waits(since))
    }
}

/// Finds the questions that `resume` answers, and checks each value against its question.
fn address<'a>(
    thread: &'a Thread,
    resume: Value,
    seen: Option<&[String]>,
) -> Result<(Vec<&'a Question>, Map<String, Value>)> {
    if let Some(cause) = thread.unreadable_because() {
        return Err(Error::Unreadable(cause.into()));
    }
    let pending: Vec<_> = thread.questions().collect();
    if pending.is_empty() {
        return Err(Error::Conflict(format!(
            "the thread is {} and asks nothing; its question may just have been answered",
            thread.phase
        )));
    }
    if seen.is_some_and(|tags| !tags.contains(&thread.questions_tag())) {
        return Err(Error::QuestionChanged);
    }
    let is_interrupt_id = |key: &String| {
        key.len() == 32 && key.bytes().all(|byte| byte.is_ascii_hexdigit())
            || pending.iter().any(|question| question.interrupt.id == *key)
    };
    let resume = match (resume, pending.as_slice()) {
        (Value::Object(by_id), _) if !by_id.is_empty() && by_id.keys().all(is_interrupt_id) => by_id,
        (bare, [only]) => Map::from_iter([(only.interrupt.id.clone(), bare)]),
        _ => {
            return Err(Error::Invalid(format!(
                "command.resume: {} interrupts are pending, so give a map of values by interrupt id",
                pending.len()
            )));
        }
    };
    let check = |(id, value): (&String, &Value)| {
        let question = pending.iter().find(|question| question.interrupt.id == *id);
        let question = *question.ok_or_else(|| {
            Error::Conflict(format!("interrupt {id} is not pending; it may just have been answered"))
        })?;
        if !question.interrupt.has_stored_id() {
            return Err(Error::Invalid("this question was stored without an id, by LangGraph before 0.6 (Python) or 1.0 (JavaScript), so no answer can be aimed at it safely".into()));
        }
        question
            .check(value)
            .map(|()| question)
            .map_err(|misfit| Error::Invalid(format!("the answer does not fit the question: {misfit}")))
    };
    Ok((resume.iter().map(check).collect::<Result<_>>()?, resume))
}
