//! The addresses that events and fronts give for a thread.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Any text as one segment of a path, or one value of a query.
pub fn url_part(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn page_path(thread_id: &str) -> String {
    format!("/admin/threads/{}", url_part(thread_id))
}
