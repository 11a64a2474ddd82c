//! kcat's format strings, and printing a record by one.

use std::fmt::NumBuffer;

use anyhow::{Result, bail};
use ottla::{Headers, RecordRef};

use crate::envelope::Envelope;
use crate::{escapes, terminal};

#[derive(Debug, Clone)]
pub(super) struct Format(Vec<Piece>);

/// Turns records into text.
pub(super) struct Printer {
    pub(super) format: Format,
    /// What an empty or a null key or value prints as.
    pub(super) nothing: &'static str,
    pub(super) is_for_terminal: bool,
}

#[derive(Debug, Clone, Copy)]
enum Piece {
    Byte(u8),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    KeyLength,
    Value,
    ValueLength,
    BinaryValueLength,
    Headers,
    Envelope,
}

impl Format {
    pub(super) fn parse(mut text: &[u8]) -> Result<Self> {
        let mut pieces = Vec::new();
        loop {
            let (piece, rest) = match text {
                [] => return Ok(Self(pieces)),
                [b'%'] => bail!("it ends in a lone %; write %% for a percent sign"),
                [b'%', letter, rest @ ..] => (Piece::named(*letter)?, rest),
                // A backslash does not hide a field: `\%s` is a backslash and the value.
                [b'\\', rest @ ..] if !rest.starts_with(b"%") => {
                    let (byte, rest) = escapes::in_format(rest)?;
                    (Piece::Byte(byte), rest)
                }
                [byte, rest @ ..] => (Piece::Byte(*byte), rest),
            };
            pieces.push(piece);
            text = rest;
        }
    }

    /// The value, and then this format.
    pub(super) fn after_value(&self) -> Self {
        Self([&[Piece::Value], &self.0[..]].concat())
    }

    /// The whole record in JSON, and then this format.
    pub(super) fn after_envelope(&self) -> Self {
        Self([&[Piece::Envelope], &self.0[..]].concat())
    }
}

impl Printer {
    #[inline]
    pub(super) fn append(&self, record: RecordRef<'_>, out: &mut Vec<u8>) {
        for piece in &self.format.0 {
            match piece {
                Piece::Byte(byte) => out.push(*byte),
                Piece::Topic => self.append_bytes(record.topic().as_bytes(), out),
                Piece::Partition => append_number(record.partition(), out),
                Piece::Offset => append_number(record.offset(), out),
                Piece::Timestamp => append_number(record.timestamp(), out),
                Piece::Key => self.append_field(record.key(), out),
                Piece::KeyLength => append_number(length(record.key()), out),
                Piece::Value => self.append_field(record.value(), out),
                Piece::ValueLength => append_number(length(record.value()), out),
                Piece::BinaryValueLength => {
                    self.append_bytes(&length(record.value()).to_be_bytes(), out);
                }
                Piece::Headers => self.append_headers(record.headers(), out),
                Piece::Envelope => self.append_envelope(record, out),
            }
        }
    }

    #[inline]
    fn append_field(&self, field: Option<&[u8]>, out: &mut Vec<u8>) {
        match field {
            None | Some([]) => out.extend(self.nothing.as_bytes()),
            Some(bytes) => self.append_bytes(bytes, out),
        }
    }

    #[inline]
    fn append_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) {
        match self.is_for_terminal {
            true => out.extend(terminal::safe(bytes).as_bytes()),
            false => out.extend(bytes),
        }
    }

    fn append_headers(&self, headers: Headers<'_>, out: &mut Vec<u8>) {
        for (index, header) in headers.enumerate() {
            if index > 0 {
                out.push(b',');
            }
            self.append_bytes(header.name, out);
            out.push(b'=');
            self.append_bytes(header.value.unwrap_or(b"NULL"), out);
        }
    }

    fn append_envelope(&self, record: RecordRef<'_>, out: &mut Vec<u8>) {
        let start = out.len();
        Envelope::of(record).append(out);
        if self.is_for_terminal {
            let json = out.split_off(start);
            out.extend(terminal::safe_json(&String::from_utf8_lossy(&json)).as_bytes());
        }
    }
}

impl Piece {
    fn named(letter: u8) -> Result<Self> {
        Ok(match letter {
            b'%' => Self::Byte(b'%'),
            b't' => Self::Topic,
            b'p' => Self::Partition,
            b'o' => Self::Offset,
            b'T' => Self::Timestamp,
            b'k' => Self::Key,
            b'K' => Self::KeyLength,
            b's' => Self::Value,
            b'S' => Self::ValueLength,
            b'R' => Self::BinaryValueLength,
            b'h' => Self::Headers,
            _ => bail!(
                "%{} is none of %t %p %o %T %k %K %s %S %R %h %%",
                letter.escape_ascii()
            ),
        })
    }
}

/// Lengths are 32-bit numbers on the wire, where that of null is -1.
fn length(bytes: Option<&[u8]>) -> i32 {
    bytes.map_or(-1, |bytes| bytes.len() as i32)
}

fn append_number(number: impl Into<i64>, out: &mut Vec<u8>) {
    out.extend(number.into().format_into(&mut NumBuffer::new()).as_bytes());
}
