//! A pending question as a card with a form, and the answer that a filled-in form stands for.

use askama::Template;
use askama::filters::HtmlSafe;
use serde_json::{Value, json};

use super::form::Fields;
use super::markdown::Markdown;
use super::schema_form::{Control, SchemaForm};
use crate::checkpoint::Language;
use crate::thread::approval::{Approval, Decision};
use crate::thread::{Question, Thread, clipped, plain};

/// An approver must see all of what they approve, so this is far above any real payload.
const SHOWN_BYTES: usize = 100_000;

#[derive(Template)]
#[template(path = "thread/question.html")]
pub struct Card {
    tag: String,
    node: String,
    prompt: Option<Markdown>,
    details: Vec<(String, String)>,
    actions: Vec<ActionCard>,
    schema_form: Option<SchemaForm>,
    schema: Option<String>,
    typed_answer: String,
    reply: Reply,
}

impl HtmlSafe for Card {}

/// What the visitor can do about the question.
pub enum Reply {
    Form {
        url: String,
        csrf: String,
    },
    /// Answering is off: the call with which their own code would do it.
    ByHand(String),
    /// LangGraph stored it without an id.
    TooOld,
    NotAllowed,
}

struct ActionCard {
    name: String,
    description: Option<String>,
    args: Vec<(String, String)>,
    /// Each allowed decision, and whether it is chosen.
    choices: Vec<(Decision, bool)>,
    edited: String,
    message: String,
}

impl ActionCard {
    fn allows(&self, decision: Decision) -> bool {
        self.choices.iter().any(|(allowed, _)| *allowed == decision)
    }
}

fn rows(value: &Value) -> Vec<(String, String)> {
    let show = |value: &Value| {
        clipped(&if value.is_string() { plain(value) } else { format!("{value:#}") }, SHOWN_BYTES)
    };
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), show(value))).collect(),
        Value::Null => Vec::new(),
        other => vec![("value".into(), show(other))],
    }
}

impl Card {
    /// `typed` is the form as it was last sent, if it was refused.
    pub fn new(question: &Question, reply: Reply, typed: &Fields) -> Self {
        let (interrupt, approval) = (&question.interrupt, Approval::of(&question.interrupt));
        let actions =
            approval.iter().flat_map(|approval| &approval.actions).enumerate().map(|(index, action)| {
                ActionCard {
                    name: action.name.into(),
                    // The middleware's default description only repeats the call.
                    description: action
                        .description
                        .filter(|text| !text.starts_with("Tool execution requires approval"))
                        .map(|text| clipped(text, SHOWN_BYTES)),
                    args: rows(action.args),
                    choices: action
                        .allowed
                        .iter()
                        .map(|decision| {
                            (*decision, typed.get(&format!("decision.{index}")) == decision.to_string())
                        })
                        .collect(),
                    edited: typed.or(&format!("args.{index}"), || format!("{:#}", action.args)),
                    message: typed.get(&format!("message.{index}")).into(),
                }
            });
        let prompt = Question::prompt_of(interrupt).filter(|_| approval.is_none());
        let schema = interrupt.response_schema.as_ref().filter(|_| approval.is_none());
        Self {
            tag: question.tag(),
            node: question.node.clone(),
            prompt: prompt.map(|text| Markdown::new(&clipped(text, SHOWN_BYTES))),
            details: rows(&interrupt.value)
                .into_iter()
                .filter(|(_, text)| approval.is_none() && Some(text.as_str()) != prompt)
                .collect(),
            actions: actions.collect(),
            schema_form: schema.and_then(|schema| SchemaForm::new(schema, typed)),
            schema: schema.map(|schema| clipped(&format!("{schema:#}"), SHOWN_BYTES)),
            typed_answer: typed.get("answer").into(),
            reply,
        }
    }
}

pub fn answer(question: &Question, typed: &Fields) -> Result<Value, String> {
    let json = |label: &str, text: &str| {
        serde_json::from_str(text).map_err(|error| format!("{label} is not valid JSON: {error}."))
    };
    if let Some(approval) = Approval::of(&question.interrupt) {
        let mut choices = Vec::new();
        for (index, action) in approval.actions.iter().enumerate() {
            let field = |name: &str| typed.get(&format!("{name}.{index}"));
            let decision =
                field("decision").parse().map_err(|_| format!("Choose what to do about {}.", action.name))?;
            let args = if decision == Decision::Edit {
                json(&format!("The edit of {}", action.name), field("args"))?
            } else {
                Value::Null
            };
            choices.push((decision, field("message").trim(), args));
        }
        return Ok(approval.answer(&choices));
    }
    match question.interrupt.response_schema.as_ref().and_then(|schema| SchemaForm::new(schema, typed)) {
        Some(form) => form.answer(),
        None if typed.get("as") == "text" => Ok(typed.get("answer").into()),
        None => json("The answer", typed.get("answer")),
    }
}

/// The call that resumes the thread, in the language of its agent.
pub fn resume_call(thread: &Thread, question: &Question) -> String {
    let approve = |approval: Approval<'_>| {
        approval.answer(&vec![(Decision::Approve, "", Value::Null); approval.actions.len()])
    };
    let resume = json!({&question.interrupt.id: Approval::of(&question.interrupt).map_or("your answer".into(), approve)});
    match thread.state().map(|state| state.language) {
        Some(Language::JavaScript) => format!(
            "await graph.invoke(\n  new Command({{ resume: {resume} }}),\n  {},\n);",
            thread.resume_config()
        ),
        _ => format!(
            "graph.invoke(\n    Command(resume={}),\n    {},\n)",
            python(&resume),
            python(&thread.resume_config())
        ),
    }
}

fn python(value: &Value) -> String {
    let join = |items: Vec<String>| items.join(", ");
    match value {
        Value::Null => "None".into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Array(items) => format!("[{}]", join(items.iter().map(python).collect())),
        Value::Object(fields) => format!(
            "{{{}}}",
            join(fields.iter().map(|(key, value)| format!("{}: {}", json!(key), python(value))).collect())
        ),
        scalar => scalar.to_string(),
    }
}
