//! The interrupts that ask for tool calls to be approved, in each of their styles.

use serde_json::{Value, json};
use strum::{Display, EnumString, VariantArray};

use super::schema::fits_schema;
use crate::checkpoint::Interrupt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Decision {
    Approve,
    Edit,
    Reject,
    Respond,
}

/// The payloads that ask for tool calls to be approved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    PythonBatch,
    JavaScriptBatch,
    PerCall,
    HumanInterrupt,
}

#[derive(Clone, Debug)]
pub struct Action<'a> {
    pub name: &'a str,
    pub args: &'a Value,
    pub description: Option<&'a str>,
    pub allowed: Vec<Decision>,
    args_schema: &'a Value,
}

#[derive(Clone, Debug)]
pub struct Approval<'a> {
    style: Style,
    pub actions: Vec<Action<'a>>,
}

impl Style {
    fn word(self, decision: Decision) -> &'static str {
        match (decision, self == Self::HumanInterrupt) {
            (Decision::Approve, false) => "approve",
            (Decision::Approve, true) => "accept",
            (Decision::Edit, _) => "edit",
            (Decision::Reject, false) => "reject",
            (Decision::Reject, true) => "ignore",
            (Decision::Respond, false) => "respond",
            (Decision::Respond, true) => "response",
        }
    }

    /// The field of an edit that holds the action, and the field of that which names the tool.
    fn edit_fields(self) -> (&'static str, &'static str) {
        match self {
            Self::PythonBatch | Self::PerCall => ("edited_action", "name"),
            Self::JavaScriptBatch => ("editedAction", "name"),
            Self::HumanInterrupt => ("args", "action"),
        }
    }
}

fn allowed(allows: impl Fn(Decision) -> bool) -> Vec<Decision> {
    Decision::VARIANTS.iter().copied().filter(|decision| allows(*decision)).collect()
}

impl<'a> Action<'a> {
    fn new(request: &'a Value, allowed: Vec<Decision>, args_schema: &'a Value) -> Option<Self> {
        let args = request.get("args").unwrap_or(&request["arguments"]);
        let name = request["name"].as_str().or(request["action"].as_str())?;
        Some(Self { name, args, description: request["description"].as_str(), allowed, args_schema })
    }
}

impl<'a> Approval<'a> {
    pub fn of(interrupt: &'a Interrupt) -> Option<Self> {
        let value = &interrupt.value;
        let (style, actions) = if value.get("action_requests").is_some() {
            (
                Style::PythonBatch,
                batch(
                    value,
                    ["action_requests", "review_configs", "action_name", "allowed_decisions", "args_schema"],
                )?,
            )
        } else if value.get("actionRequests").is_some() {
            (
                Style::JavaScriptBatch,
                batch(
                    value,
                    ["actionRequests", "reviewConfigs", "actionName", "allowedDecisions", "argsSchema"],
                )?,
            )
        } else if value["type"] == "tool_approval" {
            let schema = interrupt.response_schema.as_ref();
            let allows = |decision: Decision| {
                schema.is_none_or(|schema| names_constant(schema, &decision.to_string()))
            };
            (Style::PerCall, vec![Action::new(value, allowed(allows), &Value::Null)?])
        } else {
            let requests = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            (Style::HumanInterrupt, requests.iter().map(human_interrupt).collect::<Option<_>>()?)
        };
        (!actions.is_empty()).then_some(Self { style, actions })
    }

    /// The answer for one choice per action: a decision, its message, and the edited arguments.
    pub fn answer(&self, choices: &[(Decision, &str, Value)]) -> Value {
        let (action_field, name_field) = self.style.edit_fields();
        let mut decisions = self.actions.iter().zip(choices).map(|(action, (decision, message, args))| {
            let kind = self.style.word(*decision);
            match (decision, self.style) {
                (Decision::Edit, _) => {
                    json!({"type": kind, action_field: {name_field: action.name, "args": args}})
                }
                (Decision::Respond, Style::HumanInterrupt) => json!({"type": kind, "args": message}),
                (_, Style::HumanInterrupt) => json!({"type": kind, "args": null}),
                (Decision::Reject | Decision::Respond, _) if !message.is_empty() => {
                    json!({"type": kind, "message": message})
                }
                _ => json!({"type": kind}),
            }
        });
        match self.style {
            Style::PythonBatch | Style::JavaScriptBatch => json!({"decisions": decisions.collect::<Value>()}),
            Style::PerCall => decisions.next().unwrap_or_default(),
            Style::HumanInterrupt => decisions.collect(),
        }
    }

    pub fn check(&self, answer: &Value) -> Result<(), String> {
        let decisions = match self.style {
            Style::PythonBatch | Style::JavaScriptBatch => {
                answer["decisions"].as_array().ok_or(r#"expected {"decisions": [...]}"#)?
            }
            Style::PerCall => std::slice::from_ref(answer),
            Style::HumanInterrupt => {
                answer.as_array().ok_or(r#"expected a list such as [{"type": "accept"}]"#)?
            }
        };
        if decisions.len() != self.actions.len() {
            return Err(format!(
                "expected one decision for each of the {} actions, but got {}",
                self.actions.len(),
                decisions.len()
            ));
        }
        let checked = |(action, given): (&Action<'_>, &Value)| {
            self.check_one(action, given)
                .map_err(|misfit| format!("the decision on {}: {misfit}", action.name))
        };
        self.actions.iter().zip(decisions).try_for_each(checked)
    }

    fn check_one(&self, action: &Action<'_>, given: &Value) -> Result<(), String> {
        let words: Vec<_> = action.allowed.iter().map(|decision| self.style.word(*decision)).collect();
        let chosen = words
            .iter()
            .position(|word| given["type"] == *word)
            .ok_or_else(|| format!("`type` must be one of: {}", words.join(", ")))?;
        let (action_field, name_field) = self.style.edit_fields();
        let message_field = if self.style == Style::HumanInterrupt { "args" } else { "message" };
        let edited = &given[action_field];
        match action.allowed[chosen] {
            Decision::Edit if !edited[name_field].is_string() || !edited["args"].is_object() => {
                Err(format!("an edit needs `{action_field}` with `{name_field}` and an object `args`"))
            }
            Decision::Edit if action.args_schema.is_object() => {
                fits_schema(action.args_schema, &edited["args"])
            }
            Decision::Respond if !given[message_field].is_string() => {
                Err(format!("a response needs text in `{message_field}`"))
            }
            Decision::Reject if given.get("message").is_some_and(|message| !message.is_string()) => {
                Err("`message` must be text".into())
            }
            _ => Ok(()),
        }
    }
}

fn batch<'a>(
    value: &'a Value,
    [requests, configs, name, decisions, schema]: [&str; 5],
) -> Option<Vec<Action<'a>>> {
    let configs = value[configs].as_array()?;
    let action = |(index, request): (usize, &'a Value)| {
        let config =
            configs.get(index).into_iter().chain(configs).find(|config| config[name] == request["name"])?;
        let words = config[decisions].as_array()?;
        Action::new(
            request,
            allowed(|decision| words.contains(&decision.to_string().into())),
            &config[schema],
        )
    };
    value[requests].as_array()?.iter().enumerate().map(action).collect()
}

fn human_interrupt(request: &Value) -> Option<Action<'_>> {
    let config = request.get("config")?;
    let allows = |decision| match decision {
        Decision::Approve => config["allow_accept"] == true,
        Decision::Edit => config["allow_edit"] == true,
        Decision::Reject => config["allow_ignore"] == true,
        Decision::Respond => config["allow_respond"] == true,
    };
    let action = Action::new(&request["action_request"], allowed(allows), &Value::Null)?;
    Some(Action { description: request["description"].as_str(), ..action })
}

/// Whether a schema anywhere fixes a `type` property to `word`.
fn names_constant(schema: &Value, word: &str) -> bool {
    let kind = &schema["properties"]["type"];
    let nested = schema
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain(schema.as_array().into_iter().flatten());
    kind["const"] == word
        || kind["enum"].as_array().is_some_and(|words| words.contains(&word.into()))
        || nested.into_iter().any(|inner| names_constant(inner, word))
}
