//! Stored bytes to JSON, as LangGraph's Agent Server would render them.
//!
//! Nothing here trusts a length or a depth that the bytes claim, and nothing is ever unpickled.

mod aes;
mod json;
mod msgpack;
mod numpy;
mod objects;

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::aes::AesKey;
pub use self::json::parse;

/// Python's serializer gives up at this depth too.
pub const MAX_DEPTH: usize = 256;

/// JSON text that is known to be valid and no deeper than [`MAX_DEPTH`].
pub type Json = Box<RawValue>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is stored as a Python pickle, which Threaddesk never runs")]
    Pickle,
    #[error("it is encrypted and no key is set; set checkpoints.aes_key or LANGGRAPH_AES_KEY")]
    NoKey,
    #[error(
        "it is encrypted and the key is wrong (check checkpoints.aes_key or LANGGRAPH_AES_KEY), or the row is damaged"
    )]
    WrongKey,
    #[error("it is stored in the unknown format {0:?}")]
    UnknownFormat(String),
    #[error("it nests deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("it is larger than limits.blob_size")]
    TooLarge,
    #[error("it is damaged: {0}")]
    Damaged(Cow<'static, str>),
}

impl Error {
    pub fn damaged(how: &'static str) -> Self {
        Self::Damaged(how.into())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        // The parser's own message may quote the text, which may have been decrypted.
        Self::Damaged(format!("unexpected JSON at column {}", error.column()).into())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// A `type` column and the blob that it describes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blob {
    pub format: String,
    pub bytes: Vec<u8>,
}

impl Blob {
    /// Stands in for a row that was too large to fetch.
    pub const OVERSIZED: &str = "oversized";

    pub fn is_encrypted(&self) -> bool {
        self.format.ends_with("+aes")
    }

    /// Stores `value` the way the agent stores its own rows: under the key, if one is given.
    pub fn seal(value: &impl Serialize, key: Option<&AesKey>) -> Self {
        let bytes = to_bytes(value);
        match key {
            Some(key) => Self { format: "json+aes".into(), bytes: key.encrypt(bytes) },
            None => Self { format: "json".into(), bytes },
        }
    }

    pub fn unseal<T: DeserializeOwned>(&self, key: Option<&AesKey>) -> Result<T> {
        match self.is_encrypted() {
            true => parse(&key.ok_or(Error::NoKey)?.decrypt(&self.bytes)?),
            false => parse(&self.bytes),
        }
    }

    /// Decrypts the blob and gets it ready to be read piece by piece.
    pub fn open(self, key: Option<&AesKey>) -> Result<Document> {
        let (format, bytes) = match self.format.strip_suffix("+aes") {
            Some(inner) => (inner, key.ok_or(Error::NoKey)?.decrypt(&self.bytes)?),
            None => (self.format.as_str(), self.bytes),
        };
        match format {
            "msgpack" => Ok(Document::Packed(bytes)),
            "json" => json::tidy(bytes).map(Document::Text),
            "null" => Ok(Document::Text("null".into())),
            "bytes" | "bytearray" => Ok(Document::Text(objects::base64(&bytes).to_string())),
            "pickle" => Err(Error::Pickle),
            Self::OVERSIZED => Err(Error::TooLarge),
            "" => Err(Error::damaged("the row has no type")),
            other => Err(Error::UnknownFormat(other.chars().take(40).collect())),
        }
    }
}

/// One opened blob.
#[derive(Debug)]
pub enum Document {
    Packed(Vec<u8>),
    Text(String),
}

impl Document {
    pub fn root(&self) -> Raw<'_> {
        match self {
            Self::Packed(bytes) => Raw::Packed(bytes),
            Self::Text(text) => Raw::Text(text),
        }
    }
}

/// A value that is not decoded yet. Stepping over one costs next to nothing, which is what lets a
/// long history be read without decoding the same messages in every checkpoint.
#[derive(Clone, Copy, Debug)]
pub enum Raw<'a> {
    Packed(&'a [u8]),
    Text(&'a str),
}

pub type Entries<'a> = Vec<(Cow<'a, str>, Raw<'a>)>;

impl<'a> Raw<'a> {
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Packed(bytes) => bytes,
            Self::Text(text) => text.as_bytes(),
        }
    }

    /// The entries of a map; an error for anything else.
    pub fn entries(self) -> Result<Entries<'a>> {
        match self {
            Self::Packed(bytes) => msgpack::entries(bytes),
            Self::Text(text) => json::entries(text),
        }
    }

    /// The items of a list; `None` for anything else.
    pub fn items(self) -> Result<Option<Vec<Self>>> {
        match self {
            Self::Packed(bytes) => msgpack::items(bytes),
            Self::Text(text) => json::items(text),
        }
    }

    /// The content of a string; `None` for anything else.
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Packed(bytes) => msgpack::text(bytes),
            Self::Text(text) => json::text(text),
        }
    }

    /// The class and the arguments of a Python object; `None` for anything else.
    pub fn object(self) -> Option<(Cow<'a, str>, Self)> {
        match self {
            Self::Packed(bytes) => msgpack::object(bytes),
            Self::Text(_) => None,
        }
    }

    /// The value inside a delta channel's snapshot; any other value as it is.
    pub fn without_snapshot(self) -> Self {
        let inner = match self {
            Self::Packed(bytes) => msgpack::snapshot(bytes),
            Self::Text(text) => json::snapshot(text),
        };
        inner.unwrap_or(self)
    }

    pub fn is_null(self) -> bool {
        matches!(self, Self::Packed([0xc0]) | Self::Text("null"))
    }

    /// Whether this is JavaScript's `undefined`, whose key is left out of an object.
    pub fn is_undefined(self) -> bool {
        matches!(self, Self::Text(json::UNDEFINED))
    }

    pub fn write_json(self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Packed(bytes) => msgpack::transcode(bytes, out),
            Self::Text(text) => json::value(text).map(|value| write(out, &value)),
        }
    }

    pub fn json(self) -> Result<Json> {
        let mut out = Vec::with_capacity(self.bytes().len() + 16);
        self.write_json(&mut out)?;
        into_json(out)
    }

    pub fn value(self) -> Result<Value> {
        match self {
            Self::Packed(_) => self.decode(),
            Self::Text(text) => json::value(text),
        }
    }

    pub fn decode<T: DeserializeOwned>(self) -> Result<T> {
        let mut out = Vec::with_capacity(self.bytes().len() + 16);
        self.write_json(&mut out)?;
        parse(&out)
    }
}

pub fn find<'a>(entries: &Entries<'a>, name: &str) -> Option<Raw<'a>> {
    entries.iter().find(|(key, _)| key == name).map(|(_, raw)| *raw)
}

pub fn into_json(bytes: Vec<u8>) -> Result<Json> {
    let text = String::from_utf8(bytes).map_err(|_| Error::damaged("text is not UTF-8"))?;
    // Copied, since the allocator would not give back the buffer's spare room, and this may be cached.
    Ok(serde_json::from_str::<&RawValue>(&text)?.to_owned())
}

/// Appends `value` as JSON. Memory cannot refuse a write, and none of our types can fail to serialize.
pub fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    let _ = serde_json::to_writer(out, value);
}

pub fn to_bytes(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut out = Vec::with_capacity(512);
    write(&mut out, value);
    out
}

pub fn to_json(value: &(impl Serialize + ?Sized)) -> Json {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

pub fn to_value(json: &RawValue) -> Value {
    parse(json.get().as_bytes()).unwrap_or_default()
}
