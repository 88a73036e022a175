//! Full-text search: what is indexed, and how typed text becomes a query that cannot be invalid.

use std::borrow::Cow;

use rusqlite::params;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Db, Result};
use crate::thread::Thread;
use crate::thread::transcript::Entry;

pub const PART_BITS: u32 = 20;
pub const HIGHLIGHT_START: char = '\u{2}';
pub const HIGHLIGHT_END: char = '\u{3}';
const MESSAGES_PER_PART: usize = 32;
/// Invisible to people, and a word break to the tokenizer.
const BREAK: char = '\u{200b}';

pub enum Part<'a> {
    Heading(String),
    Messages(&'a [Entry]),
}

/// A part's number of messages, and its hash.
pub type Mark = (usize, u64);

/// Deleting a row securely rewrites a page for each of its words. So the parts that were `indexed`
/// before keep their bounds, and new messages only ever add a part.
pub fn parts<'a>(thread: &Thread, transcript: &'a [Entry], indexed: &[Mark]) -> Vec<Part<'a>> {
    let (mut name, mut situation) = (thread.id.clone(), String::new());
    let is_clear = !thread.is_encrypted();
    let opening = thread.run.as_ref().and_then(|run| run.digest.opening.as_ref());
    if let Some(title) = thread.title.as_ref().filter(|title| is_clear || Some(*title) != opening) {
        add(&mut name, title);
    }
    if !is_clear {
        return vec![Part::Heading(name)];
    }
    thread.interrupts().for_each(|interrupt| add_leaves(&mut situation, &interrupt.value));
    if let Some(failure) = thread.error() {
        add(&mut situation, &format!("{}: {}", failure.error, failure.message));
    }
    let (mut parts, mut rest) = (vec![Part::Heading(name), Part::Heading(situation)], transcript);
    let lengths = indexed.iter().map(|(messages, _)| *messages).filter(|messages| *messages > 0);
    parts.extend(lengths.map_while(|length| rest.split_off(..length)).map(Part::Messages));
    parts.extend(rest.chunks(MESSAGES_PER_PART).map(Part::Messages));
    parts
}

impl Part<'_> {
    pub fn mark(&self) -> Mark {
        match self {
            Self::Heading(text) => (0, xxh3_64(text.as_bytes())),
            Self::Messages(entries) => (
                entries.len(),
                entries
                    .iter()
                    .fold(0, |hash, entry| xxh3_64_with_seed(&entry.message.hash.to_le_bytes(), hash)),
            ),
        }
    }

    fn text(&self) -> Cow<'_, str> {
        let entries = match self {
            Self::Heading(text) => return text.into(),
            Self::Messages(entries) => entries,
        };
        let mut text = String::new();
        for parts in entries.iter().map(|entry| entry.message.parts()) {
            add(&mut text, &parts.text);
            for call in &parts.tool_calls {
                add(&mut text, &call.name);
                add_leaves(&mut text, &call.args);
            }
        }
        text.into()
    }
}

fn add(text: &mut String, more: &str) {
    text.push('\n');
    text.push_str(more);
}

fn add_leaves(text: &mut String, value: &Value) {
    match value {
        Value::String(leaf) => add(text, leaf),
        Value::Number(leaf) => add(text, &leaf.to_string()),
        Value::Array(items) => items.iter().for_each(|item| add_leaves(text, item)),
        Value::Object(fields) => fields.values().for_each(|field| add_leaves(text, field)),
        Value::Null | Value::Bool(_) => {}
    }
}

/// Scripts in which a space does not end a word: Thai to Khmer, Hangul, kana and Han.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}')
}

/// Makes each character of an unspaced script a word, so that any run of them is found as a phrase.
/// The tokenizer would take an emoji that is newer than its tables for a letter, so those break too.
fn spaced(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 16);
    let is_plain = |byte: &u8| (b' '..=b'~').contains(byte);
    let mut rest = text;
    while let Some(odd) = rest.as_bytes().iter().position(|byte| !is_plain(byte)) {
        // The letter before goes along, since an accent may combine with it.
        let (plain, tail) = rest.split_at(odd.saturating_sub(1));
        let (run, after) = tail.split_at(
            tail.bytes().skip(1).position(|byte| is_plain(&byte)).map_or(tail.len(), |length| length + 1),
        );
        out.push_str(plain);
        rest = after;
        for c in run.nfkc() {
            match c {
                _ if c.is_control() => out.push(' '),
                _ if is_unspaced(c) || c >= '\u{1f000}' => out.extend([BREAK, c, BREAK]),
                _ => out.push(c),
            }
        }
    }
    out + rest
}

/// One FTS5 phrase for each typed word or "quoted run". A final `*` asks for a prefix.
pub fn phrases(typed: &str) -> Vec<String> {
    let pieces: Vec<_> = typed.split('"').collect();
    let is_quoted = |index: usize| index % 2 == 1 && index + 1 < pieces.len();
    let runs = pieces.iter().enumerate().flat_map(|(index, piece)| {
        if is_quoted(index) { vec![*piece] } else { piece.split_whitespace().collect() }
    });
    let phrase = |run: &str| {
        format!("\"{}\"{}", spaced(run).replace('"', " "), if run.ends_with('*') { "*" } else { "" })
    };
    let words: Vec<_> = runs.filter(|run| run.chars().any(char::is_alphanumeric)).map(phrase).collect();
    // Punctuation alone is a query too, and it must not pass for no query at all.
    if words.is_empty() && !typed.trim().is_empty() { vec![phrase(typed)] } else { words }
}

impl Db<'_> {
    pub(super) fn replace_texts(
        &self,
        thread: i64,
        old: &[Mark],
        new: &[Mark],
        parts: &[Part<'_>],
    ) -> Result<()> {
        for index in (0..old.len().max(new.len())).filter(|index| old.get(*index) != new.get(*index)) {
            let rowid = thread << PART_BITS | index as i64;
            if index < old.len() {
                self.run("DELETE FROM texts WHERE rowid = ?", [rowid])?;
            }
            if let Some(text) = parts.get(index).map(Part::text).filter(|text| !text.is_empty()) {
                self.run("INSERT INTO texts (rowid, text) VALUES (?, ?)", params![rowid, spaced(&text)])?;
            }
        }
        Ok(())
    }

    /// Made anew, since deleting every row securely would take minutes.
    pub(super) fn clear_texts(&self) -> Result<()> {
        let create: Option<String> =
            self.one("SELECT sql FROM sqlite_schema WHERE name = 'texts'", [], |row| row.get(0))?;
        self.connection.execute_batch(&format!("DROP TABLE texts; {}", create.unwrap_or_default()))?;
        self.delete_securely(true)
    }

    /// A few words around a match in this thread, the match between the two highlight characters.
    pub fn snippet(&self, thread: i64, typed: &str) -> Result<Option<String>> {
        let sql = "SELECT snippet(texts, 0, char(2), char(3), '…', 18) FROM texts WHERE texts MATCH ? AND rowid >= ? AND rowid < ? ORDER BY rowid DESC LIMIT 1";
        let params = params![phrases(typed).join(" OR "), thread << PART_BITS, (thread + 1) << PART_BITS];
        Ok(self.one(sql, params, |row| row.get::<_, String>(0))?.map(|snippet| snippet.replace(BREAK, "")))
    }
}
