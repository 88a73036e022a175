//! Rules for the free-form maps that runs and callers attach to a thread.

use serde_json::{Map, Value};

const MASK: &str = "********";

/// Whether a key names a credential: `api_key`, `accessToken`, `db-password`, but not `max_tokens`.
pub fn is_credential(key: &str) -> bool {
    const ANYWHERE: [&str; 11] = [
        "apikey",
        "accesskey",
        "privatekey",
        "signingkey",
        "encryptionkey",
        "password",
        "passwd",
        "passphrase",
        "secretkey",
        "authorization",
        "credential",
    ];
    const AT_THE_END: [&str; 10] = [
        "token_",
        "_jwt_",
        "_bearer_",
        "cookie_",
        "cookies_",
        "_auth_",
        "_pwd_",
        "_dsn_",
        "_secrets_",
        "_aes_key_",
    ];
    let mut words = String::from("_");
    for (before, c) in std::iter::once(' ').chain(key.chars()).zip(key.chars()) {
        words.extend((c.is_uppercase() && before.is_lowercase()).then_some('_'));
        words.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
    }
    let joined = words.replace('_', "");
    words.push('_');
    words.contains("secret_")
        || ANYWHERE.iter().any(|part| joined.contains(part))
        || AT_THE_END.iter().any(|end| words.ends_with(end))
}

pub fn mask_all(mut fields: Map<String, Value>) -> Map<String, Value> {
    fields.iter_mut().for_each(|(key, value)| mask(key, value));
    fields
}

fn mask(key: &str, value: &mut Value) {
    match value {
        Value::Null => {}
        _ if is_credential(key) => *value = MASK.into(),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| mask(key, value)),
        Value::Array(items) => items.iter_mut().for_each(|item| mask("", item)),
        _ => {}
    }
}

/// The Agent Server's filter: containment through objects, equality for all else.
pub fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|whole| contains(whole, part)))
        }
        _ => canonical(whole) == canonical(part),
    }
}

/// One spelling for equal values: `1.0` is `1`, and keys are sorted.
pub fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 && float.abs() < 9e15 => {
                (float as i64).into()
            }
            _ => value.clone(),
        },
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => {
            let mut sorted: Map<_, _> =
                fields.iter().map(|(key, value)| (key.clone(), canonical(value))).collect();
            sorted.sort_keys();
            sorted.into()
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_their_lookalikes() {
        for key in [
            "api_key",
            "OPENAI_API_KEY",
            "x-api-key",
            "apiKey",
            "Authorization",
            "db_password",
            "access_token",
            "accessToken",
            "token",
            "client_secret",
            "aws_secret_access_key",
            "cookie",
        ] {
            assert!(is_credential(key), "{key}");
        }
        for key in [
            "max_tokens",
            "token_count",
            "user_id",
            "key",
            "cache_key",
            "author",
            "secretary",
            "oauth_provider",
        ] {
            assert!(!is_credential(key), "{key}");
        }
    }
}
