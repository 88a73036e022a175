//! A checkpoint and one write, through to state and transcript: triggers, tasks, interrupts, Python's
//! `repr` of an error, and delta channels. The input is `checkpoint`, `metadata`, `channel` and
//! `value`, joined by the byte 0xc1, which MessagePack and UTF-8 never start anything with.
#![no_main]

use threaddesk::checkpoint::{Row, Surroundings, Write};
use threaddesk::codec::Blob;
use threaddesk::thread::{History, Question, State, diff};

fn blob(bytes: &[u8]) -> Blob {
    let is_json = matches!(bytes.first(), Some(b'{' | b'[' | b'"'));
    Blob { format: if is_json { "json" } else { "msgpack" }.into(), bytes: bytes.into() }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [stored, metadata, channel, value] = bytes.splitn(4, |byte| *byte == 0xc1).collect::<Vec<_>>()[..]
    else {
        return;
    };
    let row = || Row {
        namespace: String::new(),
        id: "1f0".into(),
        parent_id: None,
        blob: blob(stored),
        metadata: metadata.into(),
    };
    let channel = String::from_utf8_lossy(channel).into();
    let writes = [Write {
        order: 1,
        task_id: "task".into(),
        task_path: String::new(),
        index: 0,
        channel,
        blob: blob(value),
    }];

    let mut history = History::default();
    if history.take_in(row(), Some(&writes), None).is_err() {
        history = History::after(history.digest);
        assert!(history.take_in(row(), Some(&writes), None).is_ok(), "its delta channels are known by now");
    }
    history.transcript.entries().iter().for_each(|entry| drop(entry.message.parts()));

    let Ok(opened) = row().open(None) else { return };
    let Ok(checkpoint) = opened.read() else { return };
    let around =
        Surroundings { writes: &writes, parent_sends: &[], namespaces: &Default::default(), key: None };
    if let Ok(state) = State::read(&checkpoint, &history.deltas, around) {
        assert!(diff::between(Some(&state.values), &state.values).is_empty());
        state.pending().iter().for_each(|(_, interrupt)| drop(Question::gists_of(interrupt)));
    }
});
