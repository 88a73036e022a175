//! A thread's page: why it is in its phase, what it asks, and one of three views of it.

use actix_web::http::StatusCode;
use actix_web::web::Path;
use actix_web::{HttpRequest, HttpResponse, get};
use askama::Template;
use askama::filters::HtmlSafe;
use serde::Deserialize;

use super::explain::{Sentence, explain};
use super::form::Fields;
use super::frame::{self, Frame, When};
use super::inbox::search_url;
use super::questions::{self, Card, Reply};
use super::steps::Steps;
use super::transcript::Transcript;
use super::tree::Tree;
use crate::checkpoint::Failure;
use crate::config::Role;
use crate::desk::{self, Desk, url_part};
use crate::http::access::Caller;
use crate::http::refusal::Result;
use crate::http::{App, Shared, input};
use crate::thread::{Answer, Phase, Question, Stage, Thread, clipped, is_scalar, plain, shorten};

const MOST_CARDS: usize = 20;
const MOST_CHIPS: usize = 24;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ViewQuery {
    view: Option<ViewName>,
    /// Transcript: the window's end, or one message.
    end: Option<usize>,
    message: Option<usize>,
    /// Steps: a subgraph's namespace, and a checkpoint id.
    ns: String,
    before: Option<String>,
    /// State: a JSON pointer, and the first child.
    path: String,
    from: usize,
}

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum ViewName {
    Transcript,
    Steps,
    State,
}

enum View {
    Transcript(Transcript),
    Steps(Steps),
    State(Tree),
}

/// An answer form that was not accepted.
pub struct Refused {
    pub status: StatusCode,
    pub why: String,
    pub typed: Fields,
}

#[derive(Template)]
#[template(path = "thread/page.html")]
struct ThreadPage {
    frame: Frame,
    id: String,
    url: String,
    phase: Phase,
    created: When,
    updated: When,
    sentence: Sentence,
    /// Key, value, and the search for others like it.
    chips: Vec<(String, String, Option<String>)>,
    refusal: Option<String>,
    /// What was typed into a form whose question is gone.
    stranded: Vec<String>,
    handovers: Vec<Handover>,
    cards: Vec<Card>,
    more_questions: usize,
    failure: Option<(Failure, When)>,
    can_erase: bool,
    /// Each with whether it is the one shown.
    tabs: Vec<(ViewName, bool)>,
    view: Option<View>,
}

/// An answer that is on its way, or that did not get there.
#[derive(Template)]
#[template(path = "thread/handover.html")]
pub struct Handover {
    /// Set where the notice stands away from its thread.
    pub thread_id: Option<String>,
    thread_url: String,
    id: String,
    stage: Stage,
    by: String,
    when: When,
    problem: Option<String>,
    /// Set for an admin.
    csrf: Option<String>,
}

impl HtmlSafe for Handover {}

impl Handover {
    pub fn of(frame: &Frame, answer: &Answer) -> Self {
        Self {
            thread_id: None,
            thread_url: frame.thread_url(&answer.thread_id),
            id: answer.id.clone(),
            stage: answer.stage,
            by: answer.answered_by.clone(),
            when: answer.answered_at.into(),
            problem: answer.problem.clone(),
            csrf: frame.is_admin().then(|| frame.csrf.clone()),
        }
    }
}

#[get("/admin/threads/{id}")]
pub async fn get_thread(
    app: Shared,
    caller: Caller,
    id: Path<String>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    caller.require(Role::Viewer)?;
    respond(&app, &caller, id.into_inner(), input::query(&request)?, None).await
}

pub async fn respond(
    app: &App,
    caller: &Caller,
    id: String,
    query: ViewQuery,
    refused: Option<Refused>,
) -> Result<HttpResponse> {
    let (frame, role) = (Frame::new(app, Some(caller), ""), caller.role);
    let status = refused.as_ref().map_or(StatusCode::OK, |refused| refused.status);
    let page = app.run(move |desk| ThreadPage::read(desk, frame, role, &id, query, refused)).await?;
    Ok(frame::page(&mut HttpResponse::build(status), &page))
}

impl ThreadPage {
    fn read(
        desk: &Desk,
        mut frame: Frame,
        role: Role,
        id: &str,
        query: ViewQuery,
        refused: Option<Refused>,
    ) -> desk::Result<Self> {
        let (cached, url) = (desk.existing(id)?, frame.thread_url(id));
        let (thread, answers) = (&cached.thread, desk.answers(cached.life)?);
        let (sentence, name, transcript) = desk.with_transcript(id, |_, entries| {
            let name = query.view.unwrap_or(if entries.is_empty() && thread.run.is_some() {
                ViewName::State
            } else {
                ViewName::Transcript
            });
            let transcript = (name == ViewName::Transcript)
                .then(|| Transcript::new(&url, entries, query.end, query.message));
            (explain(thread, entries, &desk.settings.checkpoints), name, transcript)
        })?;
        let curl = format!(
            "curl -H \"X-Api-Key: $THREADDESK_API_KEY\" \\\n  '{}/v1/fleet/threads/{}'",
            desk.settings.base_url(),
            url_part(id)
        );
        let view = match name {
            _ if thread.phase == Phase::Unreadable => None,
            ViewName::Transcript => transcript.map(View::Transcript),
            ViewName::Steps => {
                Some(View::Steps(Steps::read(desk, thread, &answers, &url, &query.ns, query.before)?))
            }
            ViewName::State => Some(View::State(Tree::new(
                &url,
                thread.values(),
                thread.omitted_channels(),
                &query.path,
                query.from,
                curl,
            ))),
        };

        let (refusal, typed) = refused.map(|refused| (refused.why, refused.typed)).unzip();
        let (typed, blank) = (typed.unwrap_or_default(), Fields::default());
        let was_sent = |question: &Question| question.tag() == typed.get("question");
        let card = |question: &Question| {
            let reply = match role {
                Role::Viewer => Reply::NotAllowed,
                _ if !question.interrupt.has_stored_id() => Reply::TooOld,
                _ if !desk.settings.can_answer() => Reply::ByHand(questions::resume_call(thread, question)),
                _ => Reply::Form { url: format!("{url}/answer"), csrf: frame.csrf.clone() },
            };
            Card::new(question, reply, if was_sent(question) { &typed } else { &blank })
        };
        let cards = thread.questions().take(MOST_CARDS).map(card).collect();
        let is_stranded = !thread.questions().any(was_sent);
        let is_written = |name: &str| {
            name == "answer"
                || name.starts_with("message.")
                || name.starts_with("field.")
                || name
                    .strip_prefix("args.")
                    .is_some_and(|index| typed.get(&format!("decision.{index}")) == "edit")
        };
        let stranded = typed
            .0
            .iter()
            .filter(|(name, text)| is_stranded && is_written(name) && !text.is_empty())
            .map(|(_, text)| text.clone())
            .collect();
        let has_just_failed = |answer: &&Answer| {
            answer.stage == Stage::Failed
                && thread.questions().any(|question| answer.question_keys.contains(&question.key))
        };

        frame.title = shorten(thread.title.as_deref().unwrap_or(id), 200);
        Ok(Self {
            id: id.into(),
            phase: thread.phase,
            created: thread.created_at.into(),
            updated: thread.updated_at.into(),
            sentence,
            chips: chips(&frame, thread),
            refusal,
            stranded,
            handovers: thread
                .open_answers
                .iter()
                .chain(answers.last().filter(has_just_failed))
                .map(|answer| Handover::of(&frame, answer))
                .collect(),
            cards,
            more_questions: thread.questions().count().saturating_sub(MOST_CARDS),
            failure: thread.error().filter(|_| thread.phase == Phase::Failed).map(|failure| {
                (Failure { message: clipped(&failure.message, 10_000), ..failure }, thread.phase_since.into())
            }),
            can_erase: frame.is_admin()
                && !desk.settings.checkpoints.read_only
                && thread.phase != Phase::Running,
            tabs: <ViewName as strum::VariantArray>::VARIANTS
                .iter()
                .map(|tab| (*tab, *tab == name))
                .collect(),
            view,
            url,
            frame,
        })
    }
}

fn chips(frame: &Frame, thread: &Thread) -> Vec<(String, String, Option<String>)> {
    let chip = |(key, value): (&String, &serde_json::Value)| {
        let text = plain(value);
        let typed = if text.contains(char::is_whitespace) {
            format!("{key}:\"{text}\"")
        } else {
            format!("{key}:{text}")
        };
        (
            shorten(key, 40),
            shorten(&text, 60),
            (is_scalar(value) && text.len() < 200).then(|| search_url(frame, None, &typed, 1)),
        )
    };
    thread
        .metadata
        .iter()
        .filter(|(key, _)| *key != "assistant_id" && !key.starts_with("ls_"))
        .take(MOST_CHIPS)
        .map(chip)
        .collect()
}
