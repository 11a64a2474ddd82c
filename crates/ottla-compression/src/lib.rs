//! Kafka's four codecs, in the framings that its brokers and clients accept, with output limits.
//!
//! Each codec is a feature, and `zstd-rust` is zstd without a C compiler.
//! This crate is internal to ottla, and its API changes freely.

#[cfg(feature = "gzip")]
mod gzip;
#[cfg(feature = "lz4")]
mod lz4;
#[cfg(feature = "snappy")]
mod snappy;
#[cfg(feature = "zstd")]
mod zstd;
#[cfg(all(feature = "zstd-rust", not(feature = "zstd")))]
#[path = "zstd_rust.rs"]
mod zstd;

use std::ops::RangeInclusive;
use std::{fmt, io};

/// A codec, numbered as in a batch's attributes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Codec {
    /// The bytes as they are.
    #[default]
    None = 0,
    /// gzip.
    Gzip = 1,
    /// Snappy: written in xerial's framing, read in that or raw.
    Snappy = 2,
    /// LZ4 frames of independent blocks.
    Lz4 = 3,
    /// Zstandard.
    Zstd = 4,
}

/// Why bytes could not be compressed or decompressed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The codec's feature is off.
    #[error("{0} is not compiled in; turn on ottla's \"{0}\" feature")]
    Disabled(Codec),
    /// The output would pass the caller's limit, in bytes.
    #[error("it decompresses to more than {0} bytes")]
    TooLarge(usize),
    /// The codec refused the input.
    #[error("{0}")]
    Invalid(#[from] io::Error),
}

impl Codec {
    /// The codec with this number.
    pub fn from_id(id: u8) -> Option<Self> {
        let all = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];
        all.get(usize::from(id)).copied()
    }

    /// The levels that Kafka's settings allow, for the codecs that have levels.
    pub fn levels(self) -> Option<RangeInclusive<i32>> {
        match self {
            Self::None | Self::Snappy => None,
            Self::Gzip => Some(0..=9),
            Self::Lz4 => Some(0..=17),
            Self::Zstd => Some(-131_072..=22),
        }
    }

    /// Fails if the codec's feature is off.
    pub fn check_enabled(self) -> Result<(), Error> {
        let is_enabled = match self {
            Self::None => true,
            Self::Gzip => cfg!(feature = "gzip"),
            Self::Snappy => cfg!(feature = "snappy"),
            Self::Lz4 => cfg!(feature = "lz4"),
            Self::Zstd => cfg!(any(feature = "zstd", feature = "zstd-rust")),
        };
        is_enabled.then_some(()).ok_or(Error::Disabled(self))
    }

    /// Replaces `output` with the compressed `input`. LZ4 has one speed here, whatever the level.
    #[allow(unused_variables, reason = "only some codecs have levels")]
    pub fn compress(
        self,
        level: Option<i32>,
        input: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<(), Error> {
        output.clear();
        match self {
            Self::None => output.extend_from_slice(input),
            #[cfg(feature = "gzip")]
            Self::Gzip => gzip::compress(level, input, output)?,
            #[cfg(feature = "snappy")]
            Self::Snappy => snappy::compress(input, output)?,
            #[cfg(feature = "lz4")]
            Self::Lz4 => lz4::compress(input, output)?,
            #[cfg(any(feature = "zstd", feature = "zstd-rust"))]
            Self::Zstd => zstd::compress(level, input, output)?,
            #[allow(unreachable_patterns, reason = "reached when a feature is off")]
            disabled => return Err(Error::Disabled(disabled)),
        }
        Ok(())
    }

    /// Replaces `output` with the decompressed `input`, and stops as soon as that passes `limit`.
    pub fn decompress(self, input: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
        output.clear();
        match self {
            Self::None => read_within(input, output, limit),
            #[cfg(feature = "gzip")]
            Self::Gzip => gzip::decompress(input, output, limit),
            #[cfg(feature = "snappy")]
            Self::Snappy => snappy::decompress(input, output, limit),
            #[cfg(feature = "lz4")]
            Self::Lz4 => lz4::decompress(input, output, limit),
            #[cfg(any(feature = "zstd", feature = "zstd-rust"))]
            Self::Zstd => zstd::decompress(input, output, limit),
            #[allow(unreachable_patterns, reason = "reached when a feature is off")]
            disabled => Err(Error::Disabled(disabled)),
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["none", "gzip", "snappy", "lz4", "zstd"][*self as usize])
    }
}

/// Appends all of `reader` to `output`, unless `output` would pass `limit`.
fn read_within(
    mut reader: impl io::BufRead,
    output: &mut Vec<u8>,
    limit: usize,
) -> Result<(), Error> {
    loop {
        let piece = reader.fill_buf()?;
        let len = piece.len();
        if len == 0 {
            return Ok(());
        }
        reserve_within(output, len, limit)?;
        output.extend_from_slice(piece);
        reader.consume(len);
    }
}

/// Makes room for `more` bytes, doubling as `Vec` does but never past `limit`.
fn reserve_within(output: &mut Vec<u8>, more: usize, limit: usize) -> Result<(), Error> {
    let needed = output.len().saturating_add(more);
    if needed > limit {
        return Err(Error::TooLarge(limit));
    }
    if needed > output.capacity() {
        let capacity = needed.max(2 * output.capacity()).min(limit);
        output.reserve_exact(capacity - output.len());
    }
    Ok(())
}
