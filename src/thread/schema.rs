//! Checking an answer against the JSON Schema that came with its question.

use serde_json::Value;

use super::shorten;

pub fn fits_schema(schema: &Value, answer: &Value) -> Result<(), String> {
    let validator = jsonschema::options().should_validate_formats(false).build(schema);
    let validator =
        validator.map_err(|error| format!("the question's own schema cannot be used: {error}"))?;
    validator.validate(answer).map_err(|error| match error.instance_path().as_str() {
        "" => shorten(&error.to_string(), 300),
        path => format!("{path}: {}", shorten(&error.to_string(), 300)),
    })
}
