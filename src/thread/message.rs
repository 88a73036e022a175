//! One chat message: as JSON for clients, and taken apart for people.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::checkpoint::Language;
use crate::codec::{self, Json, Raw};

pub const CHANNEL: &str = "messages";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub id: Option<String>,
    /// Of the stored bytes, so that a message is recognised without decoding it again.
    pub hash: u64,
    pub is_removal: bool,
    pub json: Json,
}

impl Message {
    /// `None` if the item is nothing that LangChain would take for a message.
    pub fn read(item: Raw<'_>, language: Language) -> codec::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Typed<'a> {
            r#type: &'a str,
            id: Option<String>,
            #[serde(rename = "additional_kwargs")]
            _only_a_message_object_has: IgnoredAny,
        }
        let hash = xxh3_64(item.bytes());
        let json = item.json()?;
        if let Ok(Typed { r#type, id, .. }) = serde_json::from_str(json.get()) {
            return Ok(Some(Self { id, hash, is_removal: r#type == "remove", json }));
        }
        Ok(complete(codec::to_value(&json), language).map(|fields| Self {
            id: fields["id"].as_str().map(String::from),
            hash,
            is_removal: fields["type"] == "remove",
            json: codec::to_json(&fields),
        }))
    }

    pub fn parts(&self) -> Parts {
        Parts::of(self.json.get())
    }
}

/// The message type that LangChain gives to a role.
pub fn type_of_role(role: &str) -> Option<&'static str> {
    Some(match role {
        "user" | "human" => "human",
        "assistant" | "ai" => "ai",
        "system" | "developer" => "system",
        "tool" => "tool",
        "function" => "function",
        "remove" => "remove",
        _ => return None,
    })
}

/// Makes a message of raw input (a string, `[role, text]` or `{role, content}`), as the reducer does.
fn complete(input: Value, language: Language) -> Option<Value> {
    let mut given = match input {
        Value::String(text) => {
            Map::from_iter([("role".into(), "human".into()), ("content".into(), text.into())])
        }
        Value::Array(pair) if pair.len() == 2 => {
            ["role".into(), "content".into()].into_iter().zip(pair).collect()
        }
        Value::Object(fields) => fields,
        _ => return None,
    };
    let role = given.shift_remove("role").or(given.shift_remove("type"))?;
    let kind = type_of_role(role.as_str()?)?;
    let mut message = json!({"content": "", "additional_kwargs": {}, "response_metadata": {}, "type": kind});
    let defaults = match (language, kind) {
        (Language::Python, "ai") => {
            json!({"name": null, "id": null, "tool_calls": [], "invalid_tool_calls": [], "usage_metadata": null})
        }
        (Language::Python, "tool") => {
            json!({"name": null, "id": null, "artifact": null, "status": "success"})
        }
        (Language::Python, _) => json!({"name": null, "id": null}),
        (Language::JavaScript, "ai") => json!({"tool_calls": [], "invalid_tool_calls": []}),
        (Language::JavaScript, _) => json!({}),
    };
    message.as_object_mut()?.extend(defaults.as_object()?.clone());
    for (field, value) in given {
        match field.as_str() {
            "content" if value.is_null() => {}
            "tool_calls" => message[field] = value.as_array().into_iter().flatten().map(tool_call).collect(),
            "content" | "id" | "name" | "tool_call_id" | "artifact" | "status" => message[field] = value,
            "additional_kwargs" | "response_metadata" | "usage_metadata" | "invalid_tool_calls" => {
                message[field] = value
            }
            _ => drop(message["additional_kwargs"].as_object_mut()?.insert(field, value)),
        }
    }
    Some(message)
}

/// Takes OpenAI's shape of a call as well as LangChain's.
fn tool_call(call: &Value) -> Value {
    let (name, args) = match call["function"]["arguments"].as_str() {
        Some(arguments) => (&call["function"]["name"], serde_json::from_str(arguments).unwrap_or_default()),
        None => (&call["name"], call["args"].clone()),
    };
    json!({"name": name, "args": args, "id": call["id"], "type": "tool_call"})
}

#[derive(Clone, Debug, Default)]
pub struct Parts {
    /// `human`, `ai`, `system` or `tool`, mostly.
    pub kind: String,
    pub text: String,
    pub image_urls: Vec<String>,
    pub name: Option<String>,
    pub tool_calls: Vec<ToolCall>,
    pub tool_call_id: Option<String>,
    pub is_error: bool,
    pub tokens: Option<u64>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct ToolCall {
    pub id: Option<String>,
    pub name: String,
    pub args: Value,
}

impl Parts {
    pub fn of(json: &str) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Fields {
            r#type: Value,
            content: Value,
            name: Value,
            tool_calls: Value,
            tool_call_id: Value,
            status: Value,
            usage_metadata: Value,
        }

        let message: Fields = codec::parse(json.as_bytes()).unwrap_or_default();
        let text = |value: &Value| value.as_str().map(String::from);
        let content = &message.content;
        let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        let texts: Vec<_> =
            blocks.iter().filter_map(|block| block.as_str().or(block["text"].as_str())).collect();
        let image_url = |block: &Value| match block["type"].as_str()? {
            "image_url" => text(&block["image_url"]["url"]).or(text(&block["image_url"])),
            "image" => text(&block["url"]).or(text(&block["source"]["url"])),
            _ => None,
        };
        let call = |call: &Value| ToolCall {
            id: text(&call["id"]),
            name: text(&call["name"]).unwrap_or_default(),
            args: call["args"].clone(),
        };
        let kind = message.r#type.as_str().unwrap_or_default();
        Self {
            kind: if kind == "AIMessageChunk" { "ai" } else { kind }.into(),
            text: texts.join("\n\n"),
            image_urls: blocks.iter().filter_map(image_url).collect(),
            name: text(&message.name),
            tool_calls: message.tool_calls.as_array().into_iter().flatten().map(call).collect(),
            tool_call_id: text(&message.tool_call_id),
            is_error: message.status == "error",
            tokens: message.usage_metadata["total_tokens"].as_u64(),
        }
    }

    /// The role as chat APIs name it.
    pub fn role(&self) -> &str {
        match self.kind.as_str() {
            "human" => "user",
            "ai" => "assistant",
            other => other,
        }
    }
}
