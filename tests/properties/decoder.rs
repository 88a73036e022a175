//! Our MessagePack reader against an independent writer, and both readers against damage.

use proptest::prelude::*;
use serde_json::{Value, json};
use threaddesk::codec::{self, AesKey, Blob, MAX_DEPTH};

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        (-300..70_000_i64).prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        "(NaN|-Infinity|\\\\|\"|ud83d|\\[|\\PC){0,300}".prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 80, 20, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..20).prop_map(Value::from),
            prop::collection::vec(("k\\PC{0,6}", inner), 0..20).prop_map(Value::from_iter),
        ]
    })
}

fn encode(value: &rmpv::Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}

/// Every other map is wrapped as a pydantic model, which must read as its fields.
fn pack(value: &Value) -> rmpv::Value {
    match value {
        Value::Null => rmpv::Value::Nil,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            let whole = number.as_u64().map(Into::into).or(number.as_i64().map(Into::into));
            whole.unwrap_or_else(|| number.as_f64().unwrap().into())
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(pack).collect(),
        Value::Object(fields) => {
            let map = rmpv::Value::Map(
                fields.iter().map(|(key, value)| (key.as_str().into(), pack(value))).collect(),
            );
            match fields.len() % 2 {
                0 => map,
                _ => {
                    rmpv::Value::Ext(5, encode(&rmpv::Value::Array(vec!["app".into(), "Model".into(), map])))
                }
            }
        }
    }
}

fn decode(format: &str, bytes: Vec<u8>) -> codec::Result<Value> {
    Blob { format: format.into(), bytes }.open(None)?.root().value()
}

proptest! {
    #![proptest_config(super::seeded(300))]

    #[test]
    fn a_value_reads_the_same_from_both_formats(value in any_json()) {
        prop_assert_eq!(&decode("msgpack", encode(&pack(&value)))?, &value);
        prop_assert_eq!(&decode("json", value.to_string().into())?, &value);
    }

    #[test]
    fn stepping_over_items_agrees_with_decoding_them(items in prop::collection::vec(any_json(), 0..5)) {
        let list = Value::from(items.clone());
        for (format, bytes) in [("msgpack", encode(&pack(&list))), ("json", list.to_string().into())] {
            let document = Blob { format: format.into(), bytes }.open(None)?;
            let read: codec::Result<Vec<_>> = document.root().items()?.unwrap().into_iter().map(codec::Raw::value).collect();
            prop_assert_eq!(&read?, &items);
        }
    }

    #[test]
    fn a_row_that_is_cut_short_is_refused(value in any_json(), cut in any::<prop::sample::Index>()) {
        let list = json!([value]);
        for (format, mut bytes) in [("msgpack", encode(&pack(&list))), ("json", list.to_string().into())] {
            bytes.truncate(cut.index(bytes.len()));
            prop_assert!(decode(format, bytes).is_err());
        }
    }

    #[test]
    fn a_damaged_row_gives_json_or_an_error(value in any_json(), hits in any::<[(prop::sample::Index, u8); 3]>()) {
        let mut bytes = encode(&pack(&value));
        hits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        let mut out = Vec::new();
        if codec::Raw::Packed(&bytes).write_json(&mut out).is_ok() {
            prop_assert!(codec::parse::<Value>(&out).is_ok());
        }
    }

    #[test]
    fn what_is_sealed_opens_only_with_its_key(value in any_json(), length in prop::sample::select(&[16, 24, 32][..])) {
        let (key, other) = (AesKey::new(&vec![1; length]), AesKey::new(&vec![2; length]));
        let sealed = Blob::seal(&value, key.as_ref());
        prop_assert_eq!(sealed.unseal::<Value>(key.as_ref())?, value);
        prop_assert!(matches!(sealed.unseal::<Value>(other.as_ref()), Err(codec::Error::WrongKey)));
    }
}

#[test]
fn nesting_is_read_up_to_the_limit_and_refused_past_it() {
    let packed = |depth| [vec![0x91; depth], vec![0xc0]].concat();
    let text = |depth| format!("{}null{}", "[".repeat(depth), "]".repeat(depth)).into_bytes();
    assert_eq!(decode("msgpack", packed(MAX_DEPTH)).unwrap(), decode("json", text(MAX_DEPTH)).unwrap());
    assert!(matches!(decode("msgpack", packed(MAX_DEPTH + 1)), Err(codec::Error::TooDeep)));
    assert!(matches!(decode("json", text(MAX_DEPTH + 1)), Err(codec::Error::TooDeep)));
}

#[test]
fn what_the_writers_allow_and_json_does_not_is_mended() {
    let stored = br#"{"a": [NaN, -Infinity, -1], "b": "cut \ud83d, whole \ud83e\uddf5, NaN"}"#;
    assert_eq!(
        decode("json", stored.into()).unwrap(),
        json!({"a": [null, null, -1], "b": "cut \u{fffd}, whole 🧵, NaN"})
    );
}
