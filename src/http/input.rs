//! Parsing what a request carries. Handlers do so after checking the caller, and every error names its field.

use std::fmt::Display;
use std::ops::RangeInclusive;

use actix_web::HttpRequest;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::refusal::{Refusal, Result};
use crate::thread::metadata::canonical;

/// An open JSON object.
pub type Object = Map<String, Value>;

fn name_field<E: Display>(error: &serde_path_to_error::Error<E>) -> String {
    match error.path().iter().len() {
        0 => error.inner().to_string(),
        _ => format!("{}: {}", error.path(), error.inner()),
    }
}

/// A JSON object; no body at all is an empty one.
pub fn body<T: for<'a> Deserialize<'a>>(bytes: &[u8]) -> Result<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    let value = if bytes.is_empty() { Ok(Object::new()) } else { serde_json::from_slice(bytes) };
    let mut value =
        value.map_err(|error| Refusal::Malformed(format!("the body is not a JSON object: {error}")))?;
    // To JSON Schema, and so to generated clients, `5.0` is an integer.
    value.values_mut().filter(|field| field.is_f64()).for_each(|field| *field = canonical(field));
    serde_path_to_error::deserialize(Value::Object(value))
        .map_err(|error| Refusal::Invalid(name_field(&error)))
}

pub fn form<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(bytes))
        .map_err(|error| Refusal::Malformed(name_field(&error)))
}

pub fn query<'a, T: Deserialize<'a>>(request: &'a HttpRequest) -> Result<T> {
    form(request.query_string().as_bytes())
}

/// A whole number within its range, or `default` if none was given.
pub fn bounded(field: &str, given: Option<i64>, default: i64, range: RangeInclusive<i64>) -> Result<i64> {
    let number = given.unwrap_or(default);
    match (range.contains(&number), *range.end()) {
        (true, _) => Ok(number),
        (false, i64::MAX) => Err(Refusal::Malformed(format!("{field}: must be {} or more", range.start()))),
        (false, end) => Err(Refusal::Malformed(format!("{field}: must be from {} to {end}", range.start()))),
    }
}

/// Tells a field that is null from one that is left out, with `#[serde(default)]`.
pub fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Clients send lists both as `a=x&a=y` and as `a=x,y`.
pub fn words(values: &[String]) -> impl Iterator<Item = &str> {
    values.iter().flat_map(|value| value.split(',')).map(str::trim).filter(|word| !word.is_empty())
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IfExists {
    #[default]
    Raise,
    DoNothing,
}
