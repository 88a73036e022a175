//! The two marks that a task can leave in place of its output: questions, and an error.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Interrupt {
    pub id: String,
    pub value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_schema: Option<Value>,
    /// Before Python 0.6 and JavaScript 1.0 the file holds no id, but this path of `node:task` pairs.
    #[serde(skip)]
    pub(super) old_path: Option<Vec<String>>,
}

impl Interrupt {
    /// Only an id that LangGraph itself stored can safely address an answer.
    pub fn has_stored_id(&self) -> bool {
        self.old_path.is_none()
    }

    pub(super) fn all_in(stored: Value, task_id: &str) -> Vec<Self> {
        match stored {
            Value::Array(items) => items.into_iter().map(|item| Self::new(item, task_id)).collect(),
            single => vec![Self::new(single, task_id)],
        }
    }

    fn new(mut stored: Value, task_id: &str) -> Self {
        let mut take = |field| stored.get_mut(field).map(Value::take).filter(|value| !value.is_null());
        let (value, response_schema) = (take("value").unwrap_or_default(), take("response_schema"));
        if let Some(Value::String(id)) = take("id") {
            return Self { id, value, response_schema, old_path: None };
        }
        let path: Vec<String> =
            take("ns").and_then(|path| serde_json::from_value(path).ok()).unwrap_or_default();
        let id = if path.is_empty() { id_for(task_id) } else { id_for(&path.join("|")) };
        Self { id, value, response_schema, old_path: Some(path) }
    }
}

/// The id of the first question that the task of this namespace asks.
pub(super) fn id_for(task_namespace: &str) -> String {
    format!("{:032x}", xxh3_128(task_namespace.as_bytes()))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Failure {
    /// The exception's class.
    pub error: String,
    pub message: String,
    pub node: Option<String>,
    /// The error as LangGraph shows it on a task.
    #[serde(skip)]
    pub stored: String,
}

impl Failure {
    pub(super) fn new(stored: &Value, node: &str) -> Self {
        let node = (!node.is_empty()).then(|| node.into());
        if let Value::String(repr) = stored {
            let (error, message) = split_repr(repr).unwrap_or_else(|| ("Exception".into(), repr.clone()));
            return Self { error, message, node, stored: repr.clone() };
        }
        let error = stored["name"].as_str().unwrap_or("Error").to_owned();
        let message = stored["message"].as_str().map_or_else(|| stored.to_string(), String::from);
        Self { stored: format!("{error}: {message}"), error, message, node }
    }

    /// A failing task cancels its siblings, whose errors then say nothing of the cause.
    pub fn is_cancellation(&self) -> bool {
        matches!(self.error.as_str(), "CancelledError" | "AbortError")
    }
}

/// Python stores only `repr(exception)`, such as `ValueError('boom')`.
fn split_repr(repr: &str) -> Option<(String, String)> {
    let (class, arguments) = repr.strip_suffix(')')?.split_once('(')?;
    let is_name = !class.is_empty() && class.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.'));
    is_name.then(|| (class.into(), string_literal(arguments).unwrap_or_else(|| arguments.into())))
}

/// The text of the Python string literal that `source` starts with.
fn string_literal(source: &str) -> Option<String> {
    let mut chars = source.chars();
    let quote = chars.next().filter(|c| matches!(c, '\'' | '"'))?;
    let mut text = String::new();
    loop {
        let next = chars.next()?;
        if next == quote {
            return Some(text);
        }
        let escaped = if next == '\\' { chars.next() } else { None };
        let mut hex = |digits| {
            let code = u32::from_str_radix(&chars.by_ref().take(digits).collect::<String>(), 16).ok()?;
            Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
        };
        text.push(match escaped {
            None => next,
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('x') => hex(2)?,
            Some('u') => hex(4)?,
            Some('U') => hex(8)?,
            Some(literal) => literal,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_python_repr_splits_into_class_and_message() {
        for (repr, class, message) in [
            (r#"ValueError("it's over")"#, "ValueError", "it's over"),
            (r"KeyError('a\'b\n\x00\u200b\\')", "KeyError", "a'b\n\0\u{200b}\\"),
            ("CancelledError()", "CancelledError", ""),
            ("OSError(2, 'No such file')", "OSError", "2, 'No such file'"),
            ("1 validation error for Order (x)", "Exception", "1 validation error for Order (x)"),
        ] {
            let failure = Failure::new(&repr.into(), "charge");
            assert_eq!((failure.error.as_str(), failure.message.as_str()), (class, message));
        }
    }
}
