//! Following the file after an answer, until the thread settles.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{Stream, stream};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::runs::problem_for;
use crate::codec;
use crate::config::Role;
use crate::desk::{Cached, StepQuery};
use crate::http::Shared;
use crate::http::access::Caller;
use crate::http::events::HEARTBEAT;
use crate::http::refusal::Result;
use crate::thread::{Answer, Phase, Stage, State};

const POLL: Duration = Duration::from_millis(25);
/// More steps than this between two polls are not all reported.
const MOST_STEPS: usize = 25;

pub struct Following {
    app: Shared,
    caller: Caller,
    answer: Answer,
    /// The checkpoint that was last reported.
    reported: String,
    _permit: OwnedSemaphorePermit,
}

enum News {
    /// The thread has a new checkpoint; the one before is given.
    Moved(Arc<Cached>, String),
    Nothing,
    Settled(Arc<Cached>),
    Failed(Value),
}

impl Following {
    pub fn new(app: Shared, caller: Caller, answer: Answer, permit: OwnedSemaphorePermit) -> Self {
        Self { app, caller, reported: answer.checkpoint_id.clone(), answer, _permit: permit }
    }

    /// Waits no longer than a heartbeat.
    async fn next(&mut self) -> News {
        let began = Instant::now();
        while began.elapsed() < HEARTBEAT {
            match self.poll().await {
                Ok(News::Nothing) if self.app.stop.is_cancelled() => {
                    return failure("Shutdown", "Threaddesk is stopping; the answer is kept");
                }
                Ok(News::Nothing) => tokio::time::sleep(POLL).await,
                Ok(news) => return news,
                Err(refusal) => return failure("Unavailable", &refusal.to_string()),
            }
        }
        News::Nothing
    }

    async fn poll(&mut self) -> Result<News> {
        let cached = self.caller.existing_thread(&self.app, &self.answer.thread_id, Role::Viewer).await?;
        let thread = &cached.thread;
        if let Some(state) = thread.state().filter(|state| state.checkpoint_id != self.reported) {
            let before = std::mem::replace(&mut self.reported, state.checkpoint_id.clone());
            return Ok(News::Moved(cached, before));
        }
        if thread.phase == Phase::Running {
            return Ok(News::Nothing);
        }
        if let Some(error) = thread.error() {
            return Ok(failure(&error.error, &error.message));
        }
        let (life, id) = (cached.life, self.answer.id.clone());
        let (answer, _) = self.app.run(move |desk| desk.find_answer(life, &id)).await?;
        let has_run_on = thread.stage_of(&answer) == Stage::Done && thread.phase != Phase::Stopped;
        Ok(match problem_for(&answer, &self.caller).filter(|_| !has_run_on) {
            Some(problem) => failure("HandoverFailed", problem),
            None => News::Settled(cached),
        })
    }

    /// Blank lines while it waits, which JSON allows and which keep the connection open, and then the result.
    pub fn outcome(self) -> impl Stream<Item = std::result::Result<Bytes, Infallible>> {
        stream::unfold(Some(self), |following| async {
            let mut following = following?;
            let last = match following.next().await {
                News::Moved(..) | News::Nothing => return Some((Ok("\n".into()), Some(following))),
                News::Settled(cached) => final_values(&cached),
                News::Failed(error) => json!({"__error__": error}),
            };
            Some((Ok(last.to_string().into()), None))
        })
    }

    pub fn events(self, modes: &Value) -> impl Stream<Item = std::result::Result<Bytes, Infallible>> + use<> {
        let has =
            |mode: &str| *modes == mode || modes.as_array().is_some_and(|modes| modes.contains(&mode.into()));
        let (values, updates) = (has("values") || modes.is_null(), has("updates"));
        let opening = event("metadata", &json!({"run_id": self.answer.id, "attempt": 1}));
        let rest = stream::unfold(Some(self), move |following| async move {
            let mut following = following?;
            let (text, is_last) = match following.next().await {
                News::Moved(cached, before) => {
                    (following.steps(cached, before, values, updates).await.unwrap_or_default(), false)
                }
                News::Nothing => (String::new(), false),
                News::Settled(cached) => (ending(&cached, values, updates), true),
                News::Failed(error) => (event("error", &error), true),
            };
            let text = if text.is_empty() { ": heartbeat\n\n".into() } else { text };
            Some((Ok(text.into()), (!is_last).then_some(following)))
        });
        futures_util::StreamExt::chain(stream::iter([Ok(opening.into())]), rest)
    }

    /// The events of each step after the checkpoint `before`.
    async fn steps(
        &self,
        cached: Arc<Cached>,
        before: String,
        values: bool,
        updates: bool,
    ) -> Result<String> {
        let head = self.reported.clone();
        self.app
            .run(move |desk| {
                let query = StepQuery {
                    since: Some(before.clone()),
                    before: Some(format!("{head}~")),
                    limit: MOST_STEPS,
                    ..StepQuery::default()
                };
                let steps = desk.steps(&cached.thread, &query)?;
                let parents: HashSet<_> =
                    steps.iter().filter_map(|step| step.state.parent_id.as_ref()).collect();
                let mut text = String::new();
                for step in steps.iter().rev() {
                    let State { checkpoint_id, tasks, .. } = &step.state;
                    if values && *checkpoint_id != before {
                        text += &event("values", &step.state.values);
                    }
                    let results =
                        tasks.iter().filter_map(|task| Some((&task.name, step.results.get(&task.id)?)));
                    text.extend(
                        results
                            .filter(|_| updates && parents.contains(checkpoint_id))
                            .map(|(name, result)| event("updates", &json!({name: result}))),
                    );
                }
                Ok(text)
            })
            .await
    }
}

fn failure(error: &str, message: &str) -> News {
    News::Failed(json!({"error": error, "message": message}))
}

fn event(name: &str, data: &(impl serde::Serialize + ?Sized)) -> String {
    format!("event: {name}\ndata: {}\n\n", codec::to_json(data))
}

fn asked(cached: &Cached) -> Option<Value> {
    let interrupts: Vec<_> = cached.thread.interrupts().collect();
    (!interrupts.is_empty()).then(|| json!(interrupts))
}

fn final_values(cached: &Cached) -> Value {
    let mut values = cached.thread.values().map(codec::to_value).unwrap_or_default();
    if let Some(interrupts) = asked(cached) {
        if !values.is_object() {
            values = json!({});
        }
        values["__interrupt__"] = interrupts;
    }
    values
}

fn ending(cached: &Cached, values: bool, updates: bool) -> String {
    let Some(interrupts) = asked(cached) else {
        return String::new();
    };
    let update = updates.then(|| event("updates", &json!({"__interrupt__": interrupts})));
    update.into_iter().chain(values.then(|| event("values", &final_values(cached)))).collect()
}
