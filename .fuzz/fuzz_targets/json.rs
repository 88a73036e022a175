//! Mending JSON and opening its envelopes never fails on, or changes, plain valid JSON.
#![no_main]

use serde_json::Value;
use threaddesk::codec::Blob;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let document = Blob { format: "json".into(), bytes: bytes.into() }.open(None);
    let ours = document.ok().and_then(|document| {
        let _ = (document.root().entries(), document.root().without_snapshot().items());
        document.root().value().ok()
    });
    if let Ok(plain) = serde_json::from_slice::<Value>(bytes) {
        let ours = ours.expect("valid JSON is read");
        assert!(ours == plain || plain.to_string().contains(r#""lc":"#));
    }
});
