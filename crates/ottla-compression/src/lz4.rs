//! LZ4's frame format.

use std::io::{self, Write};
use std::ops::Range;

use lz4_flex::block::{DecompressError, decompress_into, decompress_into_with_dict};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use crate::{Error, reserve_within};

const MAGIC: u32 = 0x184D_2204;
/// The version, a reserved bit, and the one for a dictionary, which is not allowed.
const FIXED_FLAGS: u8 = 0b1100_0011;
const VERSION_1: u8 = 0b0100_0000;
const INDEPENDENT_BLOCKS: u8 = 1 << 5;
const BLOCK_CHECKSUMS: u8 = 1 << 4;
const CONTENT_SIZE: u8 = 1 << 3;
const CONTENT_CHECKSUM: u8 = 1 << 2;
const STORED_BLOCK: u32 = 1 << 31;
/// How far back a match can reach, and the size of the blocks that Java and librdkafka write.
const WINDOW: usize = 64 << 10;
/// No byte of a block stands for more than this many.
const MAX_EXPANSION: usize = 255;

pub(crate) fn compress(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    // Java's reader refuses linked blocks.
    let frame = FrameInfo::new()
        .block_size(BlockSize::Max64KB)
        .block_mode(BlockMode::Independent);
    let mut encoder = FrameEncoder::with_frame_info(frame, output);
    encoder.write_all(input)?;
    Ok(encoder.try_finish()?)
}

/// Decompresses straight into `output`. The library's frame reader would zero a buffer of the frame's
/// block size, up to 4 MiB for every batch, and copy out of it. The frame's checksums are skipped,
/// because the batch's CRC covers the same bytes.
pub(crate) fn decompress(
    mut input: &[u8],
    output: &mut Vec<u8>,
    limit: usize,
) -> Result<(), Error> {
    let mut filled = 0;
    while !input.is_empty() {
        let flags = read_descriptor(&mut input)?;
        let frame_start = filled;
        loop {
            let size = read_u32(&mut input)?;
            if size == 0 {
                break;
            }
            let block = take(&mut input, (size & !STORED_BLOCK) as usize)?;
            let history = if flags & INDEPENDENT_BLOCKS == 0 {
                frame_start
            } else {
                filled
            };
            filled += match size & STORED_BLOCK {
                0 => expand(block, output, history..filled, limit)?,
                _ => store(block, output, filled, limit)?,
            };
            skip_if(flags & BLOCK_CHECKSUMS, &mut input, 4)?;
        }
        skip_if(flags & CONTENT_CHECKSUM, &mut input, 4)?;
    }
    output.truncate(filled);
    Ok(())
}

/// Gives the frame's flags.
fn read_descriptor(input: &mut &[u8]) -> io::Result<u8> {
    let magic = read_u32(input)?;
    let flags = take(input, 2)?[0];
    if magic != MAGIC || flags & FIXED_FLAGS != VERSION_1 {
        return Err(io::Error::other("it is not an LZ4 frame"));
    }
    skip_if(flags & CONTENT_SIZE, input, 8)?;
    let checksum_len = 1;
    take(input, checksum_len)?;
    Ok(flags)
}

/// Decompresses a block to the end of `history`, with more room each time that it runs out.
fn expand(
    block: &[u8],
    output: &mut Vec<u8>,
    history: Range<usize>,
    limit: usize,
) -> Result<usize, Error> {
    let filled = history.end;
    let most = block
        .len()
        .saturating_mul(MAX_EXPANSION)
        .min(limit - filled);
    // The caller's buffer is its guess at the size, and zeroing more than that would be wasted.
    let guess = (output.capacity() - filled).min(WINDOW.max(4 * block.len()));
    let mut room = guess.max(block.len()).min(most);
    loop {
        lengthen(output, filled + room, limit)?;
        let (earlier, free) = output.split_at_mut(filled);
        let expanded = match &earlier[history.clone()] {
            [] => decompress_into(block, &mut free[..room]),
            history => decompress_into_with_dict(block, &mut free[..room], history),
        };
        match expanded {
            Ok(len) => return Ok(len),
            Err(DecompressError::OutputTooSmall { .. }) if room < most => {
                room = (2 * room).min(most)
            }
            Err(DecompressError::OutputTooSmall { .. }) => return Err(Error::TooLarge(limit)),
            Err(error) => return Err(io::Error::other(error).into()),
        }
    }
}

fn store(block: &[u8], output: &mut Vec<u8>, filled: usize, limit: usize) -> Result<usize, Error> {
    lengthen(output, filled + block.len(), limit)?;
    output[filled..filled + block.len()].copy_from_slice(block);
    Ok(block.len())
}

fn lengthen(output: &mut Vec<u8>, len: usize, limit: usize) -> Result<(), Error> {
    if len > output.len() {
        reserve_within(output, len - output.len(), limit)?;
        output.resize(len, 0);
    }
    Ok(())
}

fn read_u32(input: &mut &[u8]) -> io::Result<u32> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(cut_off)?;
    *input = rest;
    Ok(u32::from_le_bytes(*bytes))
}

fn skip_if(flag: u8, input: &mut &[u8], len: usize) -> io::Result<()> {
    take(input, if flag == 0 { 0 } else { len }).map(drop)
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> io::Result<&'a [u8]> {
    input.split_off(..len).ok_or_else(cut_off)
}

fn cut_off() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "an LZ4 frame is cut off")
}
