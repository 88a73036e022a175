//! The transcript view: a window of messages, with each tool call beside its result.

use std::collections::HashMap;

use askama::Template;
use askama::filters::HtmlSafe;

use super::frame::When;
use super::markdown::Markdown;
use crate::thread::message::Parts;
use crate::thread::question::call_line;
use crate::thread::transcript::Entry;
use crate::thread::{clip, clipped};

const WINDOW: usize = 50;
const SHOWN_BYTES: usize = 4000;
/// On a message's own page.
const MOST_BYTES: usize = 400_000;
const FOLD_AFTER_BYTES: usize = 300;

#[derive(Template)]
#[template(path = "thread/transcript.html")]
pub struct Transcript {
    url: String,
    messages: Vec<Message>,
    total: usize,
    /// Where the windows before and after this one end.
    earlier: Option<usize>,
    later: Option<usize>,
    is_single: bool,
}

impl HtmlSafe for Transcript {}

struct Message {
    index: usize,
    role: String,
    name: Option<String>,
    when: When,
    body: Option<Markdown>,
    /// For a tool's result whose call is not in the window.
    output: Option<Output>,
    is_cut: bool,
    is_removed: bool,
    images: usize,
    tokens: Option<u64>,
    calls: Vec<Call>,
}

struct Call {
    line: String,
    args: String,
    result: Option<Output>,
}

struct Output {
    index: usize,
    text: String,
    size: String,
    is_cut: bool,
    is_folded: bool,
    is_error: bool,
}

impl Output {
    fn of(index: usize, parts: &Parts, limit: usize) -> Self {
        let (text, is_cut) = clip(&parts.text, limit);
        let size = bytesize::ByteSize(parts.text.len() as u64).to_string();
        Self {
            index,
            text: text.into(),
            size,
            is_cut,
            is_folded: limit == SHOWN_BYTES && text.len() > FOLD_AFTER_BYTES,
            is_error: parts.is_error,
        }
    }
}

impl Transcript {
    /// The window that ends before message `before`, or the one message `only` at length.
    pub fn new(url: &str, entries: &[Entry], before: Option<usize>, only: Option<usize>) -> Self {
        let only = only.filter(|index| *index < entries.len());
        let end = only.map(|index| index + 1).or(before).unwrap_or(usize::MAX).min(entries.len());
        let start = only.unwrap_or(end.saturating_sub(WINDOW));
        let limit = if only.is_some() { MOST_BYTES } else { SHOWN_BYTES };
        let mut messages = Vec::<Message>::new();
        let mut awaited = HashMap::<String, (usize, usize)>::new();
        // Past the window's end only results are taken, so that a call there does not look unanswered.
        for (index, entry) in entries.iter().enumerate().skip(start) {
            let parts = entry.message.parts();
            if let Some((message, call)) = parts.tool_call_id.as_ref().and_then(|id| awaited.remove(id)) {
                messages[message].calls[call].result = Some(Output::of(index, &parts, SHOWN_BYTES));
                continue;
            }
            if index >= end {
                break;
            }
            awaited.extend(
                parts
                    .tool_calls
                    .iter()
                    .enumerate()
                    .filter_map(|(call, made)| Some((made.id.clone()?, (messages.len(), call)))),
            );
            messages.push(Message::of(index, entry, parts, limit));
        }
        let (earlier, later) = ((start > 0).then_some(start), (end < entries.len()).then_some(end + WINDOW));
        Self { url: url.into(), messages, total: entries.len(), earlier, later, is_single: only.is_some() }
    }
}

impl Message {
    fn of(index: usize, entry: &Entry, parts: Parts, limit: usize) -> Self {
        let is_output = matches!(parts.kind.as_str(), "tool" | "function");
        let (text, mut is_cut) = clip(&parts.text, limit);
        let mut calls = Vec::new();
        for call in &parts.tool_calls {
            let args = format!("{:#}", call.args);
            is_cut |= args.len() > limit;
            calls.push(Call {
                line: call_line(&call.name, &call.args),
                args: clipped(&args, limit),
                result: None,
            });
        }
        Self {
            index,
            role: parts.role().into(),
            when: entry.created_at.into(),
            body: (!is_output && !text.is_empty()).then(|| Markdown::new(text)),
            output: is_output.then(|| Output::of(index, &parts, limit)),
            is_cut: is_cut && !is_output,
            is_removed: entry.removed_at.is_some(),
            images: parts.image_urls.len(),
            tokens: parts.tokens,
            calls,
            name: parts.name,
        }
    }
}
