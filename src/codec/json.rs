//! JSON rows: what Python and JavaScript write beyond the standard, and LangChain's `lc` envelopes.

use std::borrow::Cow;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Entries, Error, MAX_DEPTH, Raw, Result, objects};

pub const UNDEFINED: &str = r#"{"lc":2,"type":"undefined"}"#;

/// Parses text whose depth is already bounded; serde's own bound is below ours.
pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let mut deserializer = serde_json::Deserializer::from_slice(bytes);
    deserializer.disable_recursion_limit();
    let value = T::deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(value)
}

/// Bounds the depth, and replaces what the writers allow but JSON does not: Python's `NaN` and
/// `Infinity`, and the half of a surrogate pair that is left when an emoji is cut in two.
pub fn tidy(mut bytes: Vec<u8>) -> Result<String> {
    let (mut at, mut depth) = (0, 0_usize);
    let mut not_numbers = Vec::new();
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => at = tidy_string(&mut bytes, at + 1),
            b'[' | b'{' if depth == MAX_DEPTH => return Err(Error::TooDeep),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'N' | b'I' | b'-' => {
                let words = ["NaN", "Infinity", "-Infinity"];
                if let Some(word) = words.iter().find(|word| bytes[at..].starts_with(word.as_bytes())) {
                    not_numbers.push(at..at + word.len());
                    at += word.len() - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if !not_numbers.is_empty() {
        let (mut mended, mut from) = (Vec::with_capacity(bytes.len()), 0);
        for word in not_numbers {
            mended.extend([&bytes[from..word.start], b"null"].concat());
            from = word.end;
        }
        mended.extend(&bytes[from..]);
        bytes = mended;
    }
    Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
}

/// Returns the position of the closing quote.
fn tidy_string(bytes: &mut [u8], mut at: usize) -> usize {
    let escape = |bytes: &[u8], at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found;
        if bytes[at] == b'"' {
            return at;
        }
        match escape(bytes, at) {
            Some(0xD800..=0xDBFF) if matches!(escape(bytes, at + 6), Some(0xDC00..=0xDFFF)) => at += 6,
            Some(0xD800..=0xDFFF) => bytes[at..at + 6].copy_from_slice(b"\\ufffd"),
            _ => {}
        }
        at += 2;
    }
    bytes.len()
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct EntriesVisitor;

impl<'a> Visitor<'a> for EntriesVisitor {
    type Value = Entries<'a>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> std::result::Result<Entries<'a>, A::Error> {
        let mut entries = Vec::with_capacity(8);
        while let Some((Text(key), value)) = map.next_entry::<_, &RawValue>()? {
            entries.push((key, Raw::Text(value.get())));
        }
        Ok(entries)
    }
}

pub fn entries(text: &str) -> Result<Entries<'_>> {
    Ok(serde_json::Deserializer::from_str(text).deserialize_map(EntriesVisitor)?)
}

pub fn snapshot(text: &str) -> Option<Raw<'_>> {
    let is_snapshot = text.starts_with(r#"{"lc":2,"type":"delta_snapshot""#);
    super::find(&is_snapshot.then(|| entries(text))?.ok()?, "value")
}

pub fn items(text: &str) -> Result<Option<Vec<Raw<'_>>>> {
    if !text.trim_start().starts_with('[') {
        return Ok(None);
    }
    let items: Vec<&RawValue> = serde_json::from_str(text)?;
    Ok(Some(items.into_iter().map(|item| Raw::Text(item.get())).collect()))
}

pub fn text(text: &str) -> Option<Cow<'_, str>> {
    text.starts_with('"').then(|| serde_json::from_str::<Text<'_>>(text).ok())?.map(|text| text.0)
}

pub fn value(text: &str) -> Result<Value> {
    Ok(revive(parse(text.as_bytes())?).unwrap_or_default())
}

/// Replaces every envelope by what it stands for; `None` is `undefined`.
fn revive(value: Value) -> Option<Value> {
    match value {
        Value::Array(items) => Some(items.into_iter().map(|item| revive(item).unwrap_or_default()).collect()),
        Value::Object(fields) => {
            let revived = fields.into_iter().filter_map(|(key, value)| Some((key, revive(value)?)));
            open_envelope(revived.collect())
        }
        scalar => Some(scalar),
    }
}

fn open_envelope(mut fields: Map<String, Value>) -> Option<Value> {
    let version = fields.get("lc").and_then(Value::as_u64);
    match (version, fields.get("type").and_then(Value::as_str)) {
        (Some(2), Some("undefined")) => None,
        (Some(2), Some("delta_snapshot")) => fields.shift_remove("value"),
        (Some(1), Some("secret")) => Some(Value::Null),
        (Some(1 | 2), Some("constructor")) => Some(construct(&mut fields).unwrap_or(Value::Object(fields))),
        _ => Some(Value::Object(fields)),
    }
}

fn construct(envelope: &mut Map<String, Value>) -> Option<Value> {
    let id: Vec<String> = Deserialize::deserialize(envelope.get("id")?).ok()?;
    let (name, module) = id.split_last()?;
    if module.is_empty() {
        return objects::javascript(name, envelope.get("args")?.as_array()?);
    }
    let mut arguments = match (envelope.shift_remove("args"), envelope.shift_remove("kwargs")) {
        (Some(Value::Array(arguments)), _) if !arguments.is_empty() => arguments,
        (_, keywords) => keywords.into_iter().collect(),
    };
    if let Some(render) = objects::python(&module.join("."), name) {
        return Some(render(&arguments));
    }
    if let (Some(kind), [Value::Object(fields)]) = (objects::message_type(name), arguments.as_mut_slice()) {
        fields.entry("type").or_insert(kind.into());
    }
    Some(if arguments.len() == 1 { arguments.remove(0) } else { arguments.into() })
}
