//! The steps view: a timeline of checkpoints, newest first, with what each one changed.

use askama::Template;
use askama::filters::HtmlSafe;
use indexmap::IndexMap;

use super::frame::When;
use crate::checkpoint::{Progress, Task};
use crate::desk::{self, Desk, Step, StepQuery, url_part};
use crate::thread::diff::{self, Change, Verb};
use crate::thread::question::call_line;
use crate::thread::{Answer, Question, Stage, Thread, clipped, plain, shorten};
use crate::time;

const STEPS: usize = 15;
/// Of states to read for one page.
const PAGE_BYTES: usize = 5_000_000;
const MOST_LINES: usize = 20;

#[derive(Template)]
#[template(path = "thread/steps.html")]
pub struct Steps {
    url: String,
    namespace: String,
    items: Vec<Item>,
    is_first_page: bool,
    older: Option<String>,
}

impl HtmlSafe for Steps {}

#[derive(Default)]
struct Item {
    title: String,
    number: Option<i64>,
    when: Option<When>,
    took: Option<String>,
    /// It is what has yet to run, and no checkpoint.
    is_next: bool,
    is_abandoned: bool,
    /// The number of the step that it branched from, where that is not the one before it.
    forked_from: Option<i64>,
    asked: Vec<Asked>,
    errors: Vec<String>,
    /// Name and address.
    subgraphs: Vec<(String, String)>,
    changes: Vec<Line>,
    more_changes: usize,
}

struct Asked {
    gist: String,
    is_pending: bool,
    /// Who, when and what.
    answer: Option<(String, When, String)>,
}

struct Line {
    verb: Verb,
    subject: String,
    text: String,
}

impl From<&Change> for Line {
    fn from(change: &Change) -> Self {
        match change {
            Change::Message(verb, parts) => {
                let calls = parts.tool_calls.iter().map(|call| call_line(&call.name, &call.args));
                let text: Vec<_> = [shorten(&parts.text, 240)].into_iter().chain(calls).collect();
                Self {
                    verb: *verb,
                    subject: format!("{} message", parts.role()),
                    text: clipped(text.join(" ").trim(), 600),
                }
            }
            Change::Channel { verb, name, value } => {
                Self { verb: *verb, subject: name.clone(), text: clipped(value, 300) }
            }
        }
    }
}

fn names(tasks: &[&Task]) -> String {
    let mut counts = IndexMap::<_, usize>::new();
    tasks.iter().for_each(|task| {
        *counts.entry(if task.name.is_empty() { "unnamed node" } else { &task.name }).or_default() += 1
    });
    let named: Vec<_> = counts
        .into_iter()
        .map(|(name, count)| if count > 1 { format!("{name} × {count}") } else { name.into() })
        .collect();
    shorten(&named.join(", "), 160)
}

impl Steps {
    pub fn read(
        desk: &Desk,
        thread: &Thread,
        answers: &[Answer],
        url: &str,
        namespace: &str,
        before: Option<String>,
    ) -> desk::Result<Self> {
        let query = |checkpoint_id, before, limit| StepQuery {
            namespace: namespace.into(),
            checkpoint_id,
            before,
            limit,
            ..StepQuery::default()
        };
        let mut page = Self {
            url: url.into(),
            namespace: namespace.into(),
            items: Vec::new(),
            is_first_page: before.is_none(),
            older: None,
        };
        // Fewer at a time where each is large.
        let per_page = (PAGE_BYTES / thread.values().map_or(1, |values| values.get().len())).clamp(2, STEPS);
        let steps = desk.steps(thread, &query(None, before, per_page + 1))?;
        let lineage = if namespace.is_empty() { Some(desk.lineage(thread)?) } else { None };
        if let Some(head) = steps.first().filter(|step| step.is_head && !step.state.tasks.is_empty()) {
            let mut item = Item { is_next: true, ..Item::default() };
            page.describe_tasks(&mut item, head, thread, answers);
            page.items.push(item);
        }
        for (index, step) in steps.iter().enumerate().take(per_page) {
            let state = &step.state;
            let before = steps
                .get(index + 1)
                .filter(|before| Some(&before.state.checkpoint_id) == state.parent_id.as_ref());
            let elsewhere = match state.parent_id.clone().filter(|_| before.is_none()) {
                Some(id) => desk.steps(thread, &query(Some(id), None, 2))?,
                None => Vec::new(),
            };
            let parent = before.or(elsewhere.first());
            let changes = diff::between(parent.map(|parent| &*parent.state.values), &state.values);
            let mut item = Item {
                number: Some(state.metadata.step),
                when: Some(state.time.into()),
                is_abandoned: lineage.as_ref().is_some_and(|lineage| !lineage.contains(&state.checkpoint_id)),
                forked_from: elsewhere.first().map(|parent| parent.state.metadata.step),
                changes: changes.iter().take(MOST_LINES).map(Line::from).collect(),
                more_changes: changes.len().saturating_sub(MOST_LINES),
                ..Item::default()
            };
            match (state.metadata.source.as_str(), parent) {
                ("input", _) => item.title = "New input".into(),
                ("update", _) => item.title = "Manual update".into(),
                ("fork", _) => item.title = "Fork".into(),
                (_, Some(parent)) => {
                    item.took = Some(time::brief(state.time.since(parent.state.time)));
                    page.describe_tasks(&mut item, parent, thread, answers);
                }
                (_, None) => item.title = "Oldest step in the file".into(),
            }
            page.items.push(item);
        }
        page.older = steps.get(per_page).map(|_| {
            page.address(namespace) + "&before=" + &url_part(&steps[per_page - 1].state.checkpoint_id)
        });
        Ok(page)
    }

    fn address(&self, namespace: &str) -> String {
        format!("{}?view=steps&ns={}", self.url, url_part(namespace))
    }

    /// The tasks that started from `step`.
    fn describe_tasks(&self, item: &mut Item, step: &Step, thread: &Thread, answers: &[Answer]) {
        let tasks: Vec<_> = step.state.tasks.iter().collect();
        item.title = if tasks.is_empty() { "Step".into() } else { names(&tasks) };
        for task in tasks.iter().filter(|task| !task.interrupts.is_empty()).take(MOST_LINES) {
            for interrupt in &task.interrupts {
                let given = answers.iter().rev().find(|answer| {
                    !matches!(answer.stage, Stage::Failed | Stage::Dropped)
                        && answer.resume.contains_key(&interrupt.id)
                });
                let is_pending = thread.interrupts().any(|pending| pending.id == interrupt.id)
                    && task.progress == Progress::Asking;
                let answer = given.filter(|_| !is_pending).map(|answer| {
                    (
                        answer.answered_by.clone(),
                        answer.answered_at.into(),
                        shorten(&plain(&answer.resume[&interrupt.id]), 200),
                    )
                });
                item.asked.push(Asked { gist: Question::gists_of(interrupt).join(", "), is_pending, answer });
            }
        }
        // A node's later question replaces its earlier one in the file, but its answer is with us.
        let is_replaced =
            |id: &String| tasks.iter().flat_map(|task| &task.interrupts).all(|interrupt| interrupt.id != *id);
        for answer in answers
            .iter()
            .filter(|answer| answer.stage == Stage::Done && answer.checkpoint_id == step.state.checkpoint_id)
        {
            for (_, value) in answer.resume.iter().filter(|(id, _)| is_replaced(id)) {
                let answer = Some((
                    answer.answered_by.clone(),
                    answer.answered_at.into(),
                    shorten(&plain(value), 200),
                ));
                item.asked.push(Asked { gist: "an earlier question".into(), is_pending: false, answer });
            }
        }
        item.errors = tasks
            .iter()
            .filter_map(|task| task.error.as_ref())
            .take(MOST_LINES)
            .map(|error| shorten(&error.stored, 300))
            .collect();
        let with_subgraph =
            tasks.iter().filter_map(|task| Some((task.name.clone(), self.address(task.namespaces.first()?))));
        item.subgraphs = with_subgraph.take(MOST_LINES).collect();
    }
}
