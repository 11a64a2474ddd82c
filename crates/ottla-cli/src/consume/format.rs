//! kcat's format strings.

use anyhow::{Result, bail};
use ottla::{Headers, RecordRef};

use crate::escapes;

#[derive(Debug, Clone)]
pub(super) struct Format(Vec<Piece>);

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

    /// A null key or value prints as nothing, with a length of -1.
    #[inline]
    pub(super) fn append(&self, record: RecordRef<'_>, out: &mut Vec<u8>) {
        for piece in &self.0 {
            match piece {
                Piece::Byte(byte) => out.push(*byte),
                Piece::Topic => out.extend(record.topic().as_bytes()),
                Piece::Partition => append_number(record.partition(), out),
                Piece::Offset => append_number(record.offset(), out),
                Piece::Timestamp => append_number(record.timestamp(), out),
                Piece::Key => out.extend(record.key().unwrap_or_default()),
                Piece::KeyLength => append_number(length(record.key()), out),
                Piece::Value => out.extend(record.value().unwrap_or_default()),
                Piece::ValueLength => append_number(length(record.value()), out),
                Piece::BinaryValueLength => out.extend(length(record.value()).to_be_bytes()),
                Piece::Headers => append_headers(record.headers(), out),
            }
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

/// Lengths are 32-bit numbers on the wire.
fn length(bytes: Option<&[u8]>) -> i32 {
    bytes.map_or(-1, |bytes| bytes.len() as i32)
}

fn append_number(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend(itoa::Buffer::new().format(number).as_bytes());
}

fn append_headers(headers: Headers<'_>, out: &mut Vec<u8>) {
    for (index, header) in headers.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        out.extend(header.name);
        out.push(b'=');
        out.extend(header.value.unwrap_or(b"NULL"));
    }
}
