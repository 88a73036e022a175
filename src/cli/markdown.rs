//! A whole thread as Markdown.

use serde_json::Value;

use crate::codec;
use crate::thread::transcript::Entry;
use crate::thread::{State, Thread, diff, message, plain};

/// More backticks than `text` has in a row, and at least `least`.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

/// A thread's own text goes into code, where no renderer takes it for markup, a link or an image.
fn code(text: &str) -> String {
    let (fence, pad) = (fence(text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", text.replace(['\n', '\r'], " "))
}

fn block(language: &str, text: &str) -> String {
    format!("{fence}{language}\n{text}\n{fence}\n", fence = fence(text, 3))
}

pub fn markdown(thread: &Thread, entries: &[Entry]) -> String {
    let mut out = format!("# {}\n\n", code(thread.title.as_deref().unwrap_or(&thread.id)));
    let mut line = |text: String| out.extend([&text, "\n"]);
    line(format!(
        "- Thread: {}\n- Phase: {} since {}\n- Created: {}",
        code(&thread.id),
        thread.phase,
        thread.phase_since,
        thread.created_at
    ));
    thread
        .state()
        .map(State::next)
        .into_iter()
        .flatten()
        .for_each(|node| line(format!("- Next: {}", code(node))));
    thread
        .omitted_channels()
        .iter()
        .for_each(|name| line(format!("- Left out, as its reducer is unknown: {}", code(name))));
    thread.metadata.iter().for_each(|(key, value)| line(format!("- {}: {}", code(key), code(&plain(value)))));
    for interrupt in thread.interrupts() {
        line(format!(
            "\n## Pending interrupt {}\n\n{}",
            code(&interrupt.id),
            block("json", &format!("{:#}", interrupt.value))
        ));
    }
    if let Some(failure) = thread.error() {
        line(format!(
            "\n## Error in {}\n\n{}",
            code(failure.node.as_deref().unwrap_or("a node")),
            block("text", &format!("{}: {}", failure.error, failure.message))
        ));
    }
    entries.first().inspect(|_| line("\n## Transcript\n".into()));
    for entry in entries {
        let parts = entry.message.parts();
        line(format!(
            "### {}, {}{}\n",
            code(parts.role()),
            entry.created_at,
            entry.removed_at.map_or("", |_| " (removed from the state)")
        ));
        if !parts.text.is_empty() {
            line(block("text", &parts.text));
        }
        parts.tool_calls.iter().for_each(|call| {
            line(format!("Calls {}:\n\n{}", code(&call.name), block("json", &format!("{:#}", call.args))))
        });
    }
    let channels = thread.values().map(diff::channels).unwrap_or_default();
    let others: Value = channels
        .into_iter()
        .filter(|(name, _)| name != message::CHANNEL || entries.is_empty())
        .map(|(name, value)| (name, codec::to_value(value)))
        .collect();
    if others.as_object().is_some_and(|channels| !channels.is_empty()) {
        line(format!("\n## State\n\n{}", block("json", &format!("{others:#}"))));
    }
    out
}
