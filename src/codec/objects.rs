//! The JSON form of the Python and JavaScript classes that are not simply their arguments.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use uuid::Uuid;

/// Builds the JSON from a constructor's arguments; keyword arguments come as one object.
pub type Render = fn(&[Value]) -> Value;

pub fn python(module: &str, name: &str) -> Option<Render> {
    Some(match (module.split('.').next()?, name) {
        // Whatever the module: the file holds these in clear, and a reply must not.
        (_, "SecretStr" | "SecretBytes" | "Secret") | ("zoneinfo", "ZoneInfo") => |_| Value::Null,
        ("uuid", "UUID") => uuid,
        ("decimal", "Decimal") => decimal,
        ("datetime", "date") => date,
        ("datetime", "time") => time,
        ("datetime", "timedelta") => timedelta,
        ("datetime", "timezone") => timezone,
        ("pathlib", _) => path,
        ("re", "compile") => first,
        ("langgraph", "Send") => |arguments| json!({"node": arguments.first(), "args": arguments.get(1)}),
        _ => return None,
    })
}

pub fn javascript(name: &str, arguments: &[Value]) -> Option<Value> {
    let items = || arguments.first().and_then(Value::as_array).into_iter().flatten();
    Some(match name {
        "Set" | "RegExp" => first(arguments),
        "Map" => items().map(|pair| (key(pair[0].clone()), pair[1].clone())).collect(),
        "Error" => json!({"error": name, "message": arguments.first()}),
        "Uint8Array" => {
            base64(&items().filter_map(|byte| u8::try_from(byte.as_u64()?).ok()).collect::<Vec<_>>())
        }
        _ => return None,
    })
}

/// The `type` of a LangChain message class.
pub fn message_type(class: &str) -> Option<&'static str> {
    Some(match class.trim_end_matches("Chunk") {
        "HumanMessage" => "human",
        "AIMessage" => "ai",
        "SystemMessage" => "system",
        "ToolMessage" => "tool",
        "FunctionMessage" => "function",
        "RemoveMessage" => "remove",
        "ChatMessage" => "generic",
        _ => return None,
    })
}

pub fn base64(bytes: &[u8]) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}

pub fn key(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn first(arguments: &[Value]) -> Value {
    arguments.first().cloned().unwrap_or_default()
}

fn whole(arguments: &[Value], index: usize) -> i64 {
    arguments.get(index).and_then(Value::as_i64).unwrap_or(0)
}

fn uuid(arguments: &[Value]) -> Value {
    let parsed = arguments.first().and_then(Value::as_str).and_then(|hex| Uuid::try_parse(hex).ok());
    parsed.map_or_else(|| first(arguments), |id| id.to_string().into())
}

fn decimal(arguments: &[Value]) -> Value {
    let text = arguments.first().and_then(Value::as_str).unwrap_or_default();
    let (digits, exponent) = text.split_once(['E', 'e']).unwrap_or((text, "0"));
    let (units, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let integer = || {
        let zeros = exponent.parse::<u32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
        let number =
            format!("{units}{fraction}").parse::<i128>().ok()?.checked_mul(10_i128.checked_pow(zeros)?)?;
        serde_json::Number::from_i128(number)
    };
    integer().map_or_else(|| json!(text.parse::<f64>().ok()), Value::Number)
}

fn date(arguments: &[Value]) -> Value {
    let [year, month, day] = [0, 1, 2].map(|index| whole(arguments, index));
    format!("{year:04}-{month:02}-{day:02}").into()
}

fn time(arguments: &[Value]) -> Value {
    let fields = first(arguments);
    let [hour, minute, second, micros] = ["hour", "minute", "second", "microsecond"]
        .map(|name| fields.get(name).and_then(Value::as_i64).unwrap_or_default());
    match micros {
        0 => format!("{hour:02}:{minute:02}:{second:02}").into(),
        _ => format!("{hour:02}:{minute:02}:{second:02}.{micros:06}").into(),
    }
}

fn timedelta(arguments: &[Value]) -> Value {
    let [days, seconds, micros] = [0, 1, 2].map(|index| i128::from(whole(arguments, index)));
    json!(((days * 86_400 + seconds) * 1_000_000 + micros) as f64 / 1e6)
}

fn timezone(arguments: &[Value]) -> Value {
    let minutes = (first(arguments).as_f64().unwrap_or_default() / 60.0) as i64;
    let (sign, away) = (if minutes < 0 { '-' } else { '+' }, minutes.unsigned_abs());
    match arguments.get(1) {
        Some(name @ Value::String(_)) => name.clone(),
        _ if minutes == 0 => "UTC".into(),
        _ => format!("UTC{sign}{:02}:{:02}", away / 60, away % 60).into(),
    }
}

fn path(arguments: &[Value]) -> Value {
    let parts: Vec<_> = arguments.iter().filter_map(Value::as_str).collect();
    match parts.as_slice() {
        [] => ".".into(),
        ["/", rest @ ..] => format!("/{}", rest.join("/")).into(),
        _ => parts.join("/").into(),
    }
}
