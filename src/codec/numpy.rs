//! NumPy arrays as nested JSON lists.

use super::{Error, Result, objects, write};

/// NumPy's own limit.
const MAX_DIMENSIONS: usize = 64;
/// An array without elements has no bytes to bound its shape by.
const MAX_EMPTY_LISTS: usize = 4096;

type WriteElement = fn(&mut Vec<u8>, [u8; 8]);

struct Array<'a> {
    data: &'a [u8],
    width: usize,
    big_endian: bool,
    write_element: WriteElement,
}

pub fn transcode(
    dtype: &str,
    shape: &[usize],
    column_major: bool,
    data: &[u8],
    out: &mut Vec<u8>,
) -> Result<()> {
    let Some((width, write_element)) = dtype.get(1..).and_then(element_type) else {
        // JSON has no form for complex numbers or records, so they stay the bytes that they are.
        write(out, &objects::base64(data));
        return Ok(());
    };
    let lists = shape.iter().try_fold(1_usize, |lists, length| lists.checked_mul(*length.max(&1)));
    let fits = match lists {
        Some(lists) if shape.contains(&0) => lists <= MAX_EMPTY_LISTS,
        Some(elements) => elements.checked_mul(width) == Some(data.len()),
        None => false,
    };
    if !fits || shape.len() > MAX_DIMENSIONS {
        return Err(Error::damaged("a NumPy array does not fit its shape"));
    }
    let stride =
        |axis: usize| if column_major { &shape[..axis] } else { &shape[axis + 1..] }.iter().product();
    let axes: Vec<_> = shape.iter().enumerate().map(|(axis, length)| (*length, stride(axis))).collect();
    Array { data, width, big_endian: dtype.starts_with('>'), write_element }.write(&axes, 0, out);
    Ok(())
}

impl Array<'_> {
    fn write(&self, axes: &[(usize, usize)], first: usize, out: &mut Vec<u8>) {
        let Some(((length, stride), inner)) = axes.split_first() else {
            let mut element = [0; 8];
            element[..self.width].copy_from_slice(&self.data[first * self.width..][..self.width]);
            if self.big_endian {
                element[..self.width].reverse();
            }
            return (self.write_element)(out, element);
        };
        out.push(b'[');
        for index in 0..*length {
            out.extend((index > 0).then_some(b','));
            self.write(inner, first + index * stride, out);
        }
        out.push(b']');
    }
}

/// The width of an element, and how to write one from its little-endian bytes.
fn element_type(code: &str) -> Option<(usize, WriteElement)> {
    Some(match code {
        "b1" => (1, |out, bytes| write(out, &(bytes[0] != 0))),
        "u1" | "u2" | "u4" | "u8" => {
            (code[1..].parse().ok()?, |out, bytes| write(out, &u64::from_le_bytes(bytes)))
        }
        "i1" => (1, |out, [a, ..]| write(out, &a.cast_signed())),
        "i2" => (2, |out, [a, b, ..]| write(out, &i16::from_le_bytes([a, b]))),
        "i4" => (4, |out, [a, b, c, d, ..]| write(out, &i32::from_le_bytes([a, b, c, d]))),
        "i8" => (8, |out, bytes| write(out, &i64::from_le_bytes(bytes))),
        "f2" => (2, |out, [a, b, ..]| write(out, &half::f16::from_le_bytes([a, b]).to_f32())),
        "f4" => (4, |out, [a, b, c, d, ..]| write(out, &f32::from_le_bytes([a, b, c, d]))),
        "f8" => (8, |out, bytes| write(out, &f64::from_le_bytes(bytes))),
        _ => return None,
    })
}
