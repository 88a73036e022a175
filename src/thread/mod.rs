//! The one model of a thread, from which every front is mapped. Rows and the time are passed in.

pub mod answer;
pub mod approval;
pub mod delta;
pub mod diff;
pub mod history;
pub mod message;
pub mod metadata;
pub mod phase;
pub mod question;
mod schema;
pub mod state;
mod summary;
pub mod transcript;
mod wording;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use uuid::Uuid;
use xxhash_rust::xxh3::Xxh3Default;

pub use self::answer::{Answer, Stage};
pub use self::history::{Digest, History};
pub use self::phase::{Phase, Status};
pub use self::question::Question;
pub use self::state::State;
pub use self::summary::{Preview, Summary};
pub use self::wording::{clip, clipped, counted, plain, shorten};
use crate::checkpoint::{Failure, Interrupt};
use crate::config::Settings;
use crate::time::Time;

/// The namespace in which the Agent Server derives an assistant's id from its graph's.
const ASSISTANT_NAMESPACE: Uuid = uuid::uuid!("6ba7b821-9dad-11d1-80b4-00c04fd430c8");

/// What the agent's file holds of a thread that has run.
#[derive(Debug)]
pub struct Run {
    /// The newest root checkpoint.
    pub head_id: String,
    /// Its state, or why that cannot be read.
    pub state: Result<State, String>,
    /// The pending interrupts, whether or not somebody has answered them through us.
    pub questions: Vec<Question>,
    pub digest: Digest,
    /// The time of the newest checkpoint in any namespace.
    pub checkpointed_at: Time,
}

impl Run {
    fn asks(&self, key: &str) -> bool {
        self.questions.iter().any(|question| question.key == key)
    }
}

/// What callers attached to a thread through our API.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    /// Set if the thread was created through us.
    pub created_at: Option<Time>,
    pub updated_at: Option<Time>,
    pub title: Option<String>,
    pub metadata: Map<String, Value>,
}

/// What we noted when we last indexed the thread: the times that the file does not hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub head_id: String,
    pub phase: Phase,
    pub phase_since: Time,
    pub written_at: Time,
    pub situation: i64,
    pub was_dead: bool,
}

/// Everything that a thread is derived from.
#[derive(Debug)]
pub struct Evidence {
    pub run: Option<Run>,
    pub labels: Labels,
    pub open_answers: Vec<Answer>,
    pub sighting: Option<Sighting>,
    /// When we saw its newest row arrive, if that is not indexed yet.
    pub arrived_at: Option<Time>,
    pub unheld_at: Time,
    pub now: Time,
}

#[derive(Debug)]
pub struct Thread {
    pub id: String,
    pub phase: Phase,
    pub phase_since: Time,
    pub title: Option<String>,
    pub created_at: Time,
    pub updated_at: Time,
    /// The last write; `None` until the thread has run.
    pub state_updated_at: Option<Time>,
    pub metadata: Map<String, Value>,
    pub run: Option<Run>,
    pub open_answers: Vec<Answer>,
    /// Whether the agent's own run is busy and alive, leaving our hand-overs aside.
    pub is_run_active: bool,
}

impl Thread {
    /// `None` if the thread has neither run nor been created.
    pub fn derive(id: &str, evidence: Evidence, settings: &Settings) -> Option<Self> {
        let Evidence { run, labels, open_answers, sighting, arrived_at, unheld_at, now } = evidence;
        let began_at = run.as_ref().map(|run| run.digest.created_at.unwrap_or(run.checkpointed_at));
        let created_at = labels.created_at.into_iter().chain(began_at).min()?;
        let same_head =
            sighting.as_ref().filter(|seen| run.as_ref().is_some_and(|run| run.head_id == seen.head_id));
        let state = run.as_ref().map(|run| run.state.as_ref());
        let state_updated_at = run.as_ref().map(|run| match state {
            Some(Ok(state)) if !state.tasks.is_empty() => arrived_at
                .max(same_head.map(|seen| seen.written_at))
                .unwrap_or_default()
                .max(run.checkpointed_at),
            _ => run.checkpointed_at,
        });
        let written_at = state_updated_at.unwrap_or(created_at);

        let found_dead = same_head.is_some_and(|seen| seen.was_dead && seen.written_at == written_at);
        let signs = phase::Signs { now, written_at, unheld_at, found_dead };
        let is_run_active = matches!(state, Some(Ok(state)) if phase::is_busy(state) && signs.is_alive(state, &settings.checkpoints));
        let is_asked = |key: &str| run.as_ref().is_some_and(|run| run.asks(key));
        let phase = match state {
            None => Phase::Finished,
            Some(Err(_)) => Phase::Unreadable,
            Some(Ok(state)) => phase::derive(state, answer::handing(&open_answers, is_asked), is_run_active),
        };

        let metadata = merged_metadata(run.as_ref(), labels.metadata, &settings.agent.name);
        let titled = ["title", "thread_title"]
            .iter()
            .find_map(|key| metadata.get(*key)?.as_str().filter(|title| !title.is_empty()));
        let title =
            labels.title.or(titled.map(String::from)).or_else(|| run.as_ref()?.digest.opening.clone());
        let mut thread = Self {
            id: id.into(),
            phase,
            phase_since: open_answers.iter().map(|answer| answer.answered_at).fold(written_at, Time::max),
            title,
            created_at,
            updated_at: labels.updated_at.unwrap_or_default().max(written_at),
            state_updated_at,
            metadata,
            run,
            open_answers,
            is_run_active,
        };
        if let Some(seen) =
            sighting.filter(|seen| seen.phase == phase && seen.situation == thread.situation())
        {
            thread.phase_since = seen.phase_since;
        }
        Some(thread)
    }

    /// Drops what only indexing, pruning and answering need, to take less room in a cache.
    pub fn slim(&mut self) {
        if let Some(run) = self.run.as_mut().filter(|run| run.questions.is_empty()) {
            (run.digest.metadata, run.digest.run_keys, run.digest.opening) = Default::default();
        }
    }

    pub fn sighting(&self) -> Sighting {
        Sighting {
            head_id: self.run.as_ref().map(|run| run.head_id.clone()).unwrap_or_default(),
            phase: self.phase,
            phase_since: self.phase_since,
            written_at: self.state_updated_at.unwrap_or(self.created_at),
            situation: self.situation(),
            was_dead: !self.is_run_active && self.state().is_some_and(phase::is_busy),
        }
    }

    /// Changes when there is something new to tell within one phase: another question, another
    /// error, or the end of another run.
    fn situation(&self) -> i64 {
        let mut hasher = Xxh3Default::new();
        if let Some(run) = self.run.as_ref().filter(|_| self.phase != Phase::Running) {
            hasher.update(run.head_id.as_bytes());
            hasher.update(self.questions_tag().as_bytes());
            hasher.update(
                self.state().and_then(State::failure).map_or(&[], |failure| failure.stored.as_bytes()),
            );
        }
        hasher.digest().cast_signed()
    }

    pub fn state(&self) -> Option<&State> {
        self.run.as_ref()?.state.as_ref().ok()
    }

    pub fn unreadable_because(&self) -> Option<&str> {
        self.run.as_ref()?.state.as_ref().err().map(String::as_str)
    }

    pub fn values(&self) -> Option<&RawValue> {
        self.state().map(|state| &*state.values)
    }

    pub fn omitted_channels(&self) -> &[String] {
        self.state().map_or(&[], |state| &state.omitted_channels)
    }

    /// Whether this interrupt has an answer on its way, although the file still shows it.
    pub fn is_answered(&self, interrupt_id: &str) -> bool {
        self.open_answers.iter().any(|answer| answer.resume.contains_key(interrupt_id))
            && self.interrupts().all(|interrupt| interrupt.id != interrupt_id)
    }

    pub fn is_encrypted(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.digest.encrypted)
    }

    /// Whether the file still shows the question with this key.
    pub fn is_asked(&self, key: &str) -> bool {
        self.run.as_ref().is_some_and(|run| run.asks(key))
    }

    pub fn has_moved_past(&self, answer: &Answer) -> bool {
        self.state().is_some() && !answer.question_keys.iter().any(|key| self.is_asked(key))
    }

    /// The answer's stage as of this reading of the thread, which the index may not have recorded yet.
    pub fn stage_of(&self, answer: &Answer) -> Stage {
        match answer.stage {
            Stage::Delivered | Stage::Unknown if self.has_moved_past(answer) => Stage::Done,
            stage => stage,
        }
    }

    /// The questions that wait for an answer.
    pub fn questions(&self) -> impl Iterator<Item = &Question> {
        let is_answered = |question: &Question| {
            self.open_answers.iter().any(|answer| answer.question_keys.contains(&question.key))
        };
        self.run.iter().flat_map(|run| &run.questions).filter(move |question| !is_answered(question))
    }

    pub fn interrupts(&self) -> impl Iterator<Item = &Interrupt> {
        self.questions().map(|question| &question.interrupt)
    }

    /// See [`Question::tag`].
    pub fn questions_tag(&self) -> String {
        let mut hasher = Xxh3Default::new();
        for question in self.questions() {
            hasher.update(question.tag().as_bytes());
        }
        format!("{:016x}", hasher.digest())
    }

    pub fn error(&self) -> Option<Failure> {
        match self.unreadable_because() {
            Some(cause) => Some(Failure {
                error: "Unreadable".into(),
                message: cause.into(),
                node: None,
                stored: cause.into(),
            }),
            None => self.state()?.failure().filter(|_| self.phase == Phase::Failed).cloned(),
        }
    }

    pub fn agent_id(&self) -> Uuid {
        agent_id(&self.metadata)
    }

    /// The configuration recorded with the newest checkpoint.
    pub fn config(&self) -> Value {
        let Some(run) = &self.run else {
            return json!({});
        };
        let mut configurable = self.state().map(State::run_metadata).unwrap_or_default();
        configurable.extend(
            [("thread_id", &*self.id), ("checkpoint_ns", ""), ("checkpoint_id", &run.head_id)]
                .map(|(key, value)| (key.into(), value.into())),
        );
        Value::from_iter([("configurable", configurable)])
    }

    /// The configuration to resume with: the run's own scalar keys, which the resumed node would
    /// otherwise lose. A checkpoint id would replay or fork, and a masked credential would mislead.
    pub fn resume_config(&self) -> Value {
        let mut configurable = Map::from_iter([("thread_id".into(), self.id.as_str().into())]);
        if let Some(Run { digest, .. }) = &self.run {
            let is_runs_own = |key: &String| {
                digest.run_keys.contains(key) && key != "run_id" && !key.starts_with("langgraph_")
            };
            let kept = digest
                .metadata
                .iter()
                .filter(|(key, value)| is_runs_own(key) && is_scalar(value) && !metadata::is_credential(key));
            configurable.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
        }
        json!({"configurable": configurable})
    }
}

fn merged_metadata(run: Option<&Run>, labels: Map<String, Value>, agent_name: &str) -> Map<String, Value> {
    let mut metadata = run.map(|run| run.digest.metadata.clone()).unwrap_or_default();
    metadata.extend(labels);
    let graph_id = plain(metadata.entry("graph_id").or_insert_with(|| agent_name.into()));
    metadata
        .entry("assistant_id")
        .or_insert_with(|| Uuid::new_v5(&ASSISTANT_NAMESPACE, graph_id.as_bytes()).to_string().into());
    metadata
}

pub fn agent_id(metadata: &Map<String, Value>) -> Uuid {
    let text = |key| metadata.get(key).map(plain).unwrap_or_default();
    let assistant = text("assistant_id");
    let given = Uuid::try_parse(&text("agent_id")).or_else(|_| Uuid::try_parse(&assistant));
    given.unwrap_or_else(|_| Uuid::new_v5(&ASSISTANT_NAMESPACE, assistant.as_bytes()))
}

pub fn is_scalar(value: &Value) -> bool {
    !value.is_array() && !value.is_object()
}
