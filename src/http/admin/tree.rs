//! The state view: JSON as a tree that folds. What does not fit the page is behind a link to its own.

use askama::Template;
use askama::filters::HtmlSafe;
use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::desk::url_part;
use crate::thread::{clip, clipped, counted};

const MOST_NODES: usize = 900;
const CHILDREN: usize = 50;
const DEEPEST: usize = 6;
const LEAF_BYTES: usize = 240;
/// For a value on a page of its own.
const MOST_BYTES: usize = 400_000;

#[derive(Template)]
#[template(path = "thread/state.html")]
pub struct Tree {
    url: String,
    /// A JSON pointer to the value that is shown.
    pointer: String,
    nodes: Vec<Node>,
    omitted_channels: Vec<String>,
    curl: String,
}

impl HtmlSafe for Tree {}

enum Node {
    Open { key: String, size: String, is_open: bool },
    Close,
    Leaf { key: String, kind: &'static str, text: String, whole: Option<String> },
    Link { key: String, text: String, url: String },
}

/// `None` for a scalar.
fn children(value: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    match value.get().as_bytes().first()? {
        b'{' => Some(serde_json::from_str::<IndexMap<_, _>>(value.get()).ok()?.into_iter().collect()),
        b'[' => Some(
            serde_json::from_str::<Vec<_>>(value.get())
                .ok()?
                .into_iter()
                .enumerate()
                .map(|(index, item)| (index.to_string(), item))
                .collect(),
        ),
        _ => None,
    }
}

fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

impl Tree {
    pub fn new(
        url: &str,
        values: Option<&RawValue>,
        omitted_channels: &[String],
        pointer: &str,
        from: usize,
        curl: String,
    ) -> Self {
        let mut tree = Self {
            url: url.into(),
            pointer: pointer.into(),
            nodes: Vec::new(),
            omitted_channels: omitted_channels.into(),
            curl,
        };
        let step = |value, segment| {
            children(value)?.into_iter().find(|(key, _)| escape(key) == segment).map(|(_, child)| child)
        };
        if let Some(value) = values.and_then(|values| pointer.split('/').skip(1).try_fold(values, step)) {
            match children(value) {
                Some(children) => tree.add_all(children, pointer, from, 0),
                None => tree.add_leaf("value".into(), value, None),
            }
        }
        tree
    }

    fn address(&self, pointer: &str, from: usize) -> String {
        format!("{}?view=state&path={}&from={from}", self.url, url_part(pointer))
    }

    fn add_all(&mut self, all: Vec<(String, &RawValue)>, pointer: &str, from: usize, depth: usize) {
        let total = all.len();
        for (index, (key, value)) in all.into_iter().enumerate().skip(from) {
            if index - from == CHILDREN || depth > 0 && self.nodes.len() > MOST_NODES {
                return self.nodes.push(Node::Link {
                    key: String::new(),
                    text: format!("{} more", total - index),
                    url: self.address(pointer, index),
                });
            }
            let pointer = format!("{pointer}/{}", escape(&key));
            let key = clipped(&key, LEAF_BYTES);
            let Some(inner) = children(value).filter(|inner| !inner.is_empty()) else {
                self.add_leaf(key, value, Some(&pointer));
                continue;
            };
            let size = counted(inner.len(), if value.get().starts_with('[') { "item" } else { "key" });
            if depth == DEEPEST || self.nodes.len() > MOST_NODES {
                self.nodes.push(Node::Link { key, text: size, url: self.address(&pointer, 0) });
                continue;
            }
            self.nodes.push(Node::Open { key, size, is_open: depth == 0 });
            self.add_all(inner, &pointer, 0, depth + 1);
            self.nodes.push(Node::Close);
        }
    }

    /// Without a pointer to link to, the value is on its own page.
    fn add_leaf(&mut self, key: String, value: &RawValue, pointer: Option<&str>) {
        let string = serde_json::from_str::<String>(value.get()).ok();
        let (text, is_cut) = clip(
            string.as_deref().unwrap_or(value.get()),
            if pointer.is_some() { LEAF_BYTES } else { MOST_BYTES },
        );
        let whole = pointer.filter(|_| is_cut).map(|pointer| self.address(pointer, 0));
        self.nodes.push(Node::Leaf {
            key,
            kind: if string.is_some() { "string" } else { "literal" },
            text: format!("{text}{}", if is_cut { "…" } else { "" }),
            whole,
        });
    }
}
