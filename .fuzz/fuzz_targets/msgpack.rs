//! Any bytes give valid JSON or an error: MessagePack, its extensions and NumPy arrays.
#![no_main]

use threaddesk::codec::{self, Raw};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (raw, mut out) = (Raw::Packed(bytes), Vec::new());
    if raw.write_json(&mut out).is_ok() {
        codec::parse::<serde_json::Value>(&out).expect("what we write is JSON");
        assert!(raw.items().is_ok(), "what decodes can also be stepped over");
    }
    let _ = (raw.entries(), raw.object(), raw.without_snapshot().items());
});
