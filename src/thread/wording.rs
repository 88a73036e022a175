//! Values and text, cut and counted for people.

use serde_json::Value;

/// A value as people write it: text without its quotes.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The text on one line, cut to `limit` characters.
pub fn shorten(text: &str, limit: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let mut chars = words.skip(1).peekable();
    let mut short: String = chars.by_ref().take(limit).collect();
    if chars.peek().is_some() {
        short.pop();
        short.truncate(short.trim_end().len());
        short.push('…');
    }
    short
}

/// `1 thread`, `12,000 threads`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        count => format!("{} {noun}s", indicatif::HumanCount(count)),
    }
}

/// The start of a long text, and whether that is less than all of it.
pub fn clip(text: &str, bytes: usize) -> (&str, bool) {
    (&text[..text.floor_char_boundary(bytes)], text.len() > bytes)
}

/// Like [`clip`], with an ellipsis in place of the rest.
pub fn clipped(text: &str, bytes: usize) -> String {
    let (start, is_cut) = clip(text, bytes);
    format!("{start}{}", if is_cut { "…" } else { "" })
}
