//! Snappy, in xerial's framing or raw.

use std::io;

use snap::raw::{Decoder, Encoder, decompress_len, max_compress_len};

use crate::{Error, reserve_within};

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\x00";
/// The format's version and the oldest that can read it. They are not checked on reading, because
/// Redpanda has written them little-endian.
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
/// Snappy finds no match across 64 KiB, so larger blocks would gain nothing.
const BLOCK_SIZE: usize = 64 << 10;
/// The densest element of the format copies 64 bytes with three.
const MAX_EXPANSION: usize = 22;

pub(crate) fn compress(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    output.extend_from_slice(XERIAL_MAGIC);
    output.extend_from_slice(&XERIAL_VERSIONS);
    let mut encoder = Encoder::new();
    for block in input.chunks(BLOCK_SIZE) {
        let start = output.len() + 4;
        output.resize(start + max_compress_len(block.len()), 0);
        let len = encoder.compress(block, &mut output[start..])?;
        output[start - 4..start].copy_from_slice(&(len as u32).to_be_bytes());
        output.truncate(start + len);
    }
    Ok(())
}

pub(crate) fn decompress(input: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
    let Some(framed) = input.strip_prefix(XERIAL_MAGIC) else {
        return append_block(input, output, limit);
    };
    let mut rest = framed.get(XERIAL_VERSIONS.len()..).ok_or_else(cut_off)?;
    while !rest.is_empty() {
        let (len, after) = rest.split_first_chunk().ok_or_else(cut_off)?;
        let len = u32::from_be_bytes(*len) as usize;
        let (block, after) = after.split_at_checked(len).ok_or_else(cut_off)?;
        append_block(block, output, limit)?;
        rest = after;
    }
    Ok(())
}

fn append_block(block: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
    let len = decompress_len(block).map_err(io::Error::from)?;
    // A few bytes can declare a size that would take long even to zero.
    if len <= limit && len / MAX_EXPANSION > block.len() {
        return Err(cut_off().into());
    }
    reserve_within(output, len, limit)?;
    let start = output.len();
    output.resize(start + len, 0);
    let decompressed = Decoder::new().decompress(block, &mut output[start..]);
    decompressed.map_err(io::Error::from)?;
    Ok(())
}

fn cut_off() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "a snappy block is cut off")
}
