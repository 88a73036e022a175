//! Printing for people: text that cannot steer their terminal, tables and progress bars.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::desk::{self, Desk, Readiness};

/// A thread's text is a stranger's, and an escape sequence in it would be obeyed.
pub fn harmless(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

pub fn say(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", harmless(text.as_ref()))
}

pub fn say_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", crate::codec::to_json(value))
}

/// Pads all columns but the last.
pub fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> io::Result<()> {
    let rows: Vec<_> =
        rows.iter().map(|row| row.each_ref().map(|cell| harmless(cell).replace(['\n', '\t'], " "))).collect();
    let widths: [_; COLUMNS] = std::array::from_fn(|column| {
        rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in &rows {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| console::pad_str(cell, width, console::Alignment::Left, None))
            .collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    out.flush()
}

/// On standard error, and only if that is a terminal.
pub fn progress_bar(doing: &'static str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length as u64)
        .with_style(style)
        .with_message(doing)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

/// Draws the index's progress until `is_done`.
pub fn show_indexing(desk: &Desk, is_done: impl Fn() -> bool) {
    let bar = progress_bar("Indexing", 0);
    while !is_done() {
        if let Readiness::Indexing { done, total: total @ 1.. } = desk.readiness() {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
        std::thread::park_timeout(Duration::from_millis(50));
    }
}

/// Brings the index up to date for a command that needs it.
pub fn catch_up(desk: &Desk) -> desk::Result<()> {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let drawing = scope.spawn(|| show_indexing(desk, || is_done.load(Ordering::Relaxed)));
        let outcome = desk.catch_up();
        is_done.store(true, Ordering::Relaxed);
        drawing.thread().unpark();
        outcome
    })
}
