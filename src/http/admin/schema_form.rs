//! A form for an interrupt's `response_schema`, and the answer that a filled-in one stands for.

use serde_json::{Map, Value};

use super::form::Fields;
use crate::thread::plain;

const MOST_FIELDS: usize = 50;
const LONGEST_REFERENCE_CHAIN: usize = 8;

pub struct SchemaForm {
    pub fields: Vec<Field>,
    is_object: bool,
}

pub struct Field {
    property: String,
    /// Its name in the form.
    pub name: String,
    pub label: String,
    pub help: Option<String>,
    pub is_required: bool,
    is_nullable: bool,
    pub control: Control,
    pub value: String,
}

#[derive(PartialEq)]
pub enum Control {
    Text,
    Number,
    /// The JSON of each option, and its label.
    Choice(Vec<(String, String)>),
    Json,
}

/// Follows `$ref`, and looks through the `anyOf` in which pydantic wraps an optional type.
fn resolve<'a>(root: &'a Value, mut schema: &'a Value) -> (&'a Value, bool) {
    let mut is_nullable = false;
    for _ in 0..LONGEST_REFERENCE_CHAIN {
        let referred =
            schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
        schema = match (referred, schema["anyOf"].as_array().map(Vec::as_slice)) {
            (Some(referred), _) => referred,
            (_, Some([inner, null] | [null, inner])) if null["type"] == "null" => {
                is_nullable = true;
                inner
            }
            _ => break,
        };
    }
    (schema, is_nullable)
}

impl Field {
    fn new(
        root: &Value,
        index: usize,
        property: &str,
        declared: &Value,
        is_required: bool,
        typed: &Fields,
    ) -> Self {
        let (schema, is_nullable) = resolve(root, declared);
        let option = |value: &Value| (value.to_string(), plain(value));
        let control = match (schema["enum"].as_array(), schema.get("const"), schema["type"].as_str()) {
            (Some(options), ..) => Control::Choice(options.iter().map(option).collect()),
            (_, Some(only), _) => Control::Choice(vec![option(only)]),
            (.., Some("boolean")) => Control::Choice(
                [("true", "Yes"), ("false", "No")].map(|(json, label)| (json.into(), label.into())).into(),
            ),
            (.., Some("string")) => Control::Text,
            (.., Some("integer" | "number")) => Control::Number,
            _ => Control::Json,
        };
        let default = declared.get("default").filter(|default| !default.is_null());
        let name = format!("field.{index}");
        Self {
            value: typed.or(&name, || {
                default
                    .map(
                        |default| if control == Control::Text { plain(default) } else { default.to_string() },
                    )
                    .unwrap_or_default()
            }),
            property: property.into(),
            label: declared["title"].as_str().unwrap_or(property).into(),
            help: declared["description"].as_str().map(String::from),
            is_required: is_required && !is_nullable,
            is_nullable: is_required && is_nullable,
            name,
            control,
        }
    }

    /// `None` leaves it out of the answer.
    fn answer(&self) -> Result<Option<Value>, String> {
        match self.control {
            _ if self.value.is_empty() && !self.is_required => Ok(self.is_nullable.then_some(Value::Null)),
            Control::Text => Ok(Some(self.value.as_str().into())),
            Control::Number => {
                let number = self
                    .value
                    .trim()
                    .parse::<i64>()
                    .map(Value::from)
                    .or_else(|_| self.value.trim().parse::<f64>().map(Value::from));
                number.map(Some).map_err(|_| format!("{} must be a number.", self.label))
            }
            Control::Choice(_) | Control::Json => serde_json::from_str(&self.value)
                .map(Some)
                .map_err(|error| format!("{} is not valid JSON: {error}.", self.label)),
        }
    }
}

impl SchemaForm {
    /// `None` for a schema that no form fits better than a box of JSON.
    pub fn new(root: &Value, typed: &Fields) -> Option<Self> {
        let (schema, _) = resolve(root, root);
        let Some(properties) = schema["properties"].as_object() else {
            let field = Field::new(root, 0, "Answer", root, true, typed);
            return (field.control != Control::Json).then(|| Self { fields: vec![field], is_object: false });
        };
        let is_required = |property: &str| {
            schema["required"].as_array().is_some_and(|required| required.contains(&property.into()))
        };
        let fields = properties.iter().enumerate().map(|(index, (property, declared))| {
            Field::new(root, index, property, declared, is_required(property), typed)
        });
        (1..=MOST_FIELDS)
            .contains(&properties.len())
            .then(|| Self { fields: fields.collect(), is_object: true })
    }

    pub fn answer(&self) -> Result<Value, String> {
        let mut answer = Map::new();
        for field in &self.fields {
            answer.extend(field.answer()?.map(|value| (field.property.clone(), value)));
        }
        Ok(if self.is_object { answer.into() } else { answer.into_values().next().unwrap_or_default() })
    }
}
