//! Checkpoints, writes and tasks. Every difference between LangGraph's versions and between its two
//! languages ends in this module.

mod interrupt;
mod metadata;
mod task;
mod task_id;
mod trigger;
mod write;

use std::borrow::Cow;

pub use self::interrupt::{Failure, Interrupt};
pub use self::metadata::Metadata;
pub use self::task::{Progress, Surroundings, Task};
pub use self::write::{SENDS, Write, overwrite};
use crate::codec::{self, AesKey, Blob, Document, Entries, Raw, find};
use crate::time::Time;

const NEWEST_FORMAT: u64 = 4;
const START: &str = "__start__";
const END: &str = "__end__";
const PREVIOUS: &str = "__previous__";

/// Why a thread cannot be read, in words for its reader.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a checkpoint cannot be read: {0}")]
    Checkpoint(#[from] codec::Error),
    #[error("a checkpoint's metadata cannot be read: {0}")]
    Metadata(codec::Error),
    #[error("a write to {0} cannot be read: {1}")]
    Write(String, codec::Error),
    #[error(
        "a checkpoint has format {0}, newer than the {NEWEST_FORMAT} that this Threaddesk knows; upgrade Threaddesk"
    )]
    TooNew(u64),
}

pub type Result<T> = std::result::Result<T, Error>;

/// A row of the `checkpoints` table. The root graph's namespace is empty.
#[derive(Debug)]
pub struct Row {
    pub namespace: String,
    pub id: String,
    pub parent_id: Option<String>,
    pub blob: Blob,
    pub metadata: Vec<u8>,
}

/// A checkpoint's id and its parent's.
pub type Link = (String, Option<String>);

/// Tells whether a range of rows is still what it was: a replaced row gets a new rowid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    pub rows: i64,
    pub newest_rowid: i64,
}

/// A row, decrypted. It owns the bytes that a [`Checkpoint`] borrows.
#[derive(Debug)]
pub struct Opened {
    pub namespace: String,
    pub id: String,
    pub parent_id: Option<String>,
    pub metadata: Metadata,
    pub encrypted: bool,
    document: Document,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    JavaScript,
}

#[derive(Debug)]
pub struct Checkpoint<'a> {
    pub row: &'a Opened,
    pub format: u64,
    pub language: Language,
    pub time: Time,
    channels: Entries<'a>,
    versions: Entries<'a>,
    /// Per node, the versions of the channels that last triggered it.
    versions_seen: Entries<'a>,
    pending_sends: Option<Raw<'a>>,
}

impl Row {
    pub fn open(self, key: Option<&AesKey>) -> Result<Opened> {
        Ok(Opened {
            encrypted: self.blob.is_encrypted(),
            document: self.blob.open(key)?,
            metadata: Metadata::parse(self.metadata)?,
            namespace: self.namespace,
            id: self.id,
            parent_id: self.parent_id,
        })
    }
}

impl Opened {
    pub fn read(&self) -> Result<Checkpoint<'_>> {
        let fields = self.document.root().entries()?;
        let field = |name| {
            find(&fields, name).ok_or(codec::Error::damaged("it lacks a field that every checkpoint has"))
        };
        let format = field("v")?.decode()?;
        if format > NEWEST_FORMAT {
            return Err(Error::TooNew(format));
        }
        let stamp = field("ts")?.text().unwrap_or_default();
        let optional_map =
            |name| find(&fields, name).map(Raw::entries).transpose().map(Option::unwrap_or_default);
        Ok(Checkpoint {
            row: self,
            format,
            language: if stamp.ends_with('Z') { Language::JavaScript } else { Language::Python },
            time: stamp.parse().ok().or_else(|| time_of(&self.id)).unwrap_or_default(),
            channels: field("channel_values")?.entries()?,
            versions: optional_map("channel_versions")?,
            versions_seen: optional_map("versions_seen")?,
            pending_sends: find(&fields, "pending_sends"),
        })
    }
}

/// The state that a checkpoint holds.
pub enum Values<'a> {
    Channels(Entries<'a>),
    /// The functional API has no channels, only what the entrypoint last returned.
    Returned(Raw<'a>),
}

impl<'a> Checkpoint<'a> {
    pub fn channel(&self, name: &str) -> Option<Raw<'a>> {
        find(&self.channels, name)
    }

    pub fn was_written(&self, channel: &str) -> bool {
        find(&self.versions, channel).is_some()
    }

    pub fn values(&self) -> Values<'a> {
        match self.channel(END).filter(|returned| !returned.is_null() && !returned.is_undefined()) {
            Some(returned) => Values::Returned(returned),
            None => Values::Channels(
                self.channels.iter().filter(|(name, value)| self.is_state(name, *value)).cloned().collect(),
            ),
        }
    }

    /// Whether a channel belongs to the user's state, and not to LangGraph's routing.
    pub fn is_state(&self, name: &str, value: Raw<'_>) -> bool {
        let is_routing =
            matches!(name, START | END | PREVIOUS | SENDS) || trigger::target(name, self.format).is_some();
        !is_routing && !self.marks_node(name, value) && !value.is_undefined()
    }

    /// Before format 3, a node that has run leaves its name in a channel of that name.
    fn marks_node(&self, name: &str, value: Raw<'_>) -> bool {
        self.format < 3
            && value.text().is_some_and(|text| text == name)
            && find(&self.versions_seen, name).is_some()
    }

    /// The oldest JavaScript format leaves its Sends among the writes of the checkpoint before.
    pub fn has_sends_in_parent(&self) -> bool {
        self.language == Language::JavaScript && self.format < 4
    }

    fn seen(&self, node: &str, channel: &str) -> Option<Raw<'a>> {
        find(&find(&self.versions_seen, node)?.entries().ok()?, channel)
    }

    /// The name of the functional API's entrypoint, once it has run to an end.
    fn entrypoint(&self) -> Option<&Cow<'a, str>> {
        let mut nodes = self.versions_seen.iter().map(|(node, _)| node);
        nodes.find(|node| !node.starts_with("__") && self.seen(node, START).is_some())
    }
}

/// A checkpoint id is a UUIDv6, which tells its time even when the row cannot be read.
pub fn time_of(checkpoint_id: &str) -> Option<Time> {
    let (seconds, nanos) = uuid::Uuid::try_parse(checkpoint_id).ok()?.get_timestamp()?.to_unix();
    Some(Time::default() + std::time::Duration::new(seconds, nanos))
}
