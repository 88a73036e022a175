//! MessagePack straight to JSON text, with no tree in between, and LangGraph's extension types.

use std::borrow::Cow;

use rmp::Marker;
use serde_json::Value;

use super::{Entries, Error, MAX_DEPTH, Raw, Result, numpy, objects, parse, write};

const EXT_ONE_ARGUMENT: u8 = 0;
const EXT_ARGUMENTS: u8 = 1;
const EXT_KEYWORDS: u8 = 2;
const EXT_METHOD: u8 = 3;
const EXT_PYDANTIC_V1: u8 = 4;
const EXT_PYDANTIC_V2: u8 = 5;
const EXT_NUMPY: u8 = 6;
const EXT_DELTA_SNAPSHOT: u8 = 7;

enum Token<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(&'a [u8]),
    Binary(&'a [u8]),
    List(usize),
    Map(usize),
    Ext(u8, &'a [u8]),
}

struct Reader<'a>(&'a [u8]);

fn cut_short() -> Error {
    Error::damaged("the data ends too early")
}

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(cut_short)
    }

    #[inline]
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| cut_short())
    }

    #[inline]
    fn length(&mut self, width: usize) -> Result<usize> {
        Ok(self.take(width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    #[inline]
    fn sized(&mut self, width: usize) -> Result<&'a [u8]> {
        let length = self.length(width)?;
        self.take(length)
    }

    fn ext(&mut self, length: usize) -> Result<Token<'a>> {
        let [code] = self.fixed()?;
        Ok(Token::Ext(code, self.take(length)?))
    }

    #[inline(always)]
    fn token(&mut self) -> Result<Token<'a>> {
        let [marker] = self.fixed()?;
        Ok(match Marker::from_u8(marker) {
            Marker::Null => Token::Nil,
            Marker::True => Token::Bool(true),
            Marker::False => Token::Bool(false),
            Marker::FixPos(number) => Token::Unsigned(number.into()),
            Marker::U8 => Token::Unsigned(u8::from_be_bytes(self.fixed()?).into()),
            Marker::U16 => Token::Unsigned(u16::from_be_bytes(self.fixed()?).into()),
            Marker::U32 => Token::Unsigned(u32::from_be_bytes(self.fixed()?).into()),
            Marker::U64 => Token::Unsigned(u64::from_be_bytes(self.fixed()?)),
            Marker::FixNeg(number) => Token::Signed(number.into()),
            Marker::I8 => Token::Signed(i8::from_be_bytes(self.fixed()?).into()),
            Marker::I16 => Token::Signed(i16::from_be_bytes(self.fixed()?).into()),
            Marker::I32 => Token::Signed(i32::from_be_bytes(self.fixed()?).into()),
            Marker::I64 => Token::Signed(i64::from_be_bytes(self.fixed()?)),
            Marker::F32 => Token::Float(f32::from_be_bytes(self.fixed()?).into()),
            Marker::F64 => Token::Float(f64::from_be_bytes(self.fixed()?)),
            Marker::FixStr(length) => Token::Text(self.take(length.into())?),
            Marker::Str8 => Token::Text(self.sized(1)?),
            Marker::Str16 => Token::Text(self.sized(2)?),
            Marker::Str32 => Token::Text(self.sized(4)?),
            Marker::Bin8 => Token::Binary(self.sized(1)?),
            Marker::Bin16 => Token::Binary(self.sized(2)?),
            Marker::Bin32 => Token::Binary(self.sized(4)?),
            Marker::FixArray(length) => Token::List(length.into()),
            Marker::Array16 => Token::List(self.length(2)?),
            Marker::Array32 => Token::List(self.length(4)?),
            Marker::FixMap(length) => Token::Map(length.into()),
            Marker::Map16 => Token::Map(self.length(2)?),
            Marker::Map32 => Token::Map(self.length(4)?),
            Marker::FixExt1 => self.ext(1)?,
            Marker::FixExt2 => self.ext(2)?,
            Marker::FixExt4 => self.ext(4)?,
            Marker::FixExt8 => self.ext(8)?,
            Marker::FixExt16 => self.ext(16)?,
            Marker::Ext8 => self.length(1).and_then(|length| self.ext(length))?,
            Marker::Ext16 => self.length(2).and_then(|length| self.ext(length))?,
            Marker::Ext32 => self.length(4).and_then(|length| self.ext(length))?,
            Marker::Reserved => return Err(Error::damaged("it is not MessagePack")),
        })
    }

    /// Steps over one value and returns its bytes.
    fn skip(&mut self) -> Result<&'a [u8]> {
        let start = self.0;
        let mut left = 1_usize;
        while left > 0 {
            left = (left - 1).saturating_add(match self.token()? {
                Token::List(length) => length,
                Token::Map(length) => length.saturating_mul(2),
                _ => 0,
            });
        }
        Ok(&start[..start.len() - self.0.len()])
    }

    /// A map key of any scalar type, as the text that JSON needs.
    fn key(&mut self, depth: usize) -> Result<Cow<'a, str>> {
        let start = self.0;
        if let Token::Text(bytes) = self.token()? {
            return Ok(utf8(bytes));
        }
        self.0 = start;
        Ok(objects::key(self.value(depth)?).into())
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        let mut out = Vec::new();
        self.transcode(&mut out, depth)?;
        parse(&out)
    }

    fn transcode(&mut self, out: &mut Vec<u8>, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        match self.token()? {
            Token::Nil => out.extend(b"null"),
            Token::Bool(flag) => write(out, &flag),
            Token::Unsigned(number) => write(out, &number),
            Token::Signed(number) => write(out, &number),
            Token::Float(number) => write(out, &number),
            Token::Text(bytes) => write_text(out, bytes),
            Token::Binary(bytes) => write(out, &objects::base64(bytes)),
            Token::List(length) => {
                out.push(b'[');
                for index in 0..length {
                    out.extend((index > 0).then_some(b','));
                    self.transcode(out, depth + 1)?;
                }
                out.push(b']');
            }
            Token::Map(length) => {
                out.push(b'{');
                for index in 0..length {
                    out.extend((index > 0).then_some(b','));
                    match self.0.first().copied().map(Marker::from_u8) {
                        Some(Marker::FixStr(_)) => self.transcode(out, depth + 1)?,
                        _ => write(out, &self.scalar_key(depth + 1)?),
                    }
                    out.push(b':');
                    self.transcode(out, depth + 1)?;
                }
                out.push(b'}');
            }
            Token::Ext(code, payload) => Reader(payload).transcode_ext(code, out, depth + 1)?,
        }
        Ok(())
    }

    /// A key that is a map could hold such keys itself, and each level would double the escaping.
    fn scalar_key(&mut self, depth: usize) -> Result<Cow<'a, str>> {
        const KEY_DEPTH: usize = 6;
        self.key(depth.max(MAX_DEPTH - KEY_DEPTH))
    }

    fn transcode_ext(&mut self, code: u8, out: &mut Vec<u8>, depth: usize) -> Result<()> {
        match code {
            EXT_DELTA_SNAPSHOT => self.transcode(out, depth)?,
            EXT_PYDANTIC_V1 | EXT_PYDANTIC_V2 => {
                self.class()?;
                self.transcode(out, depth)?;
            }
            EXT_ONE_ARGUMENT | EXT_ARGUMENTS | EXT_KEYWORDS | EXT_METHOD => {
                let (module, name) = self.class()?;
                let Some(render) = objects::python(&module, &name) else {
                    return self.transcode(out, depth);
                };
                let arguments = match self.value(depth)? {
                    Value::Array(arguments) if code == EXT_ARGUMENTS => arguments,
                    argument => vec![argument],
                };
                write(out, &render(&arguments));
            }
            EXT_NUMPY => {
                self.token()?;
                let (dtype, shape, order) = (self.key(depth)?, self.value(depth)?, self.key(depth)?);
                let Token::Binary(data) = self.token()? else {
                    return Err(Error::damaged("a NumPy array has no data"));
                };
                numpy::transcode(
                    &dtype,
                    &serde_json::from_value::<Vec<usize>>(shape)?,
                    order == "F",
                    data,
                    out,
                )?;
            }
            _ => return Err(Error::UnknownFormat(format!("MessagePack extension {code}"))),
        }
        Ok(())
    }

    /// The module and name with which the payload of every object starts.
    fn class(&mut self) -> Result<(Cow<'a, str>, Cow<'a, str>)> {
        match (self.token()?, self.token()?, self.token()?) {
            (Token::List(3..), Token::Text(module), Token::Text(name)) => Ok((utf8(module), utf8(name))),
            _ => Err(Error::damaged("an object has no class")),
        }
    }
}

fn write_text(out: &mut Vec<u8>, bytes: &[u8]) {
    // Most text needs neither checking nor escaping. With no early exit, this test is vectorised.
    if bytes.iter().fold(true, |is_plain, byte| {
        is_plain & matches!(byte, b' '..=b'~') & (*byte != b'"') & (*byte != b'\\')
    }) {
        out.push(b'"');
        out.extend_from_slice(bytes);
        out.push(b'"');
    } else {
        write(out, &utf8(bytes));
    }
}

fn utf8(bytes: &[u8]) -> Cow<'_, str> {
    // The strict check is several times faster than the lossy one.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

pub fn transcode(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    Reader(bytes).transcode(out, 0)
}

pub fn entries(bytes: &[u8]) -> Result<Entries<'_>> {
    let mut reader = Reader(bytes);
    let Token::Map(length) = reader.token()? else {
        return Err(Error::damaged("expected a map"));
    };
    let mut entries = Vec::with_capacity(length.min(64));
    for _ in 0..length {
        entries.push((reader.scalar_key(0)?, Raw::Packed(reader.skip()?)));
    }
    Ok(entries)
}

pub fn snapshot(bytes: &[u8]) -> Option<Raw<'_>> {
    match Reader(bytes).token() {
        Ok(Token::Ext(EXT_DELTA_SNAPSHOT, payload)) => Some(Raw::Packed(payload)),
        _ => None,
    }
}

pub fn items(bytes: &[u8]) -> Result<Option<Vec<Raw<'_>>>> {
    let mut reader = Reader(bytes);
    let Token::List(length) = reader.token()? else {
        return Ok(None);
    };
    (0..length).map(|_| reader.skip().map(Raw::Packed)).collect::<Result<_>>().map(Some)
}

pub fn text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    match Reader(bytes).token() {
        Ok(Token::Text(bytes)) => Some(utf8(bytes)),
        _ => None,
    }
}

pub fn object(bytes: &[u8]) -> Option<(Cow<'_, str>, Raw<'_>)> {
    let Ok(Token::Ext(..=EXT_PYDANTIC_V2, payload)) = Reader(bytes).token() else {
        return None;
    };
    let mut reader = Reader(payload);
    Some((reader.class().ok()?.1, Raw::Packed(reader.skip().ok()?)))
}
