use std::io::{self, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use crate::{Error, read_within};

pub(crate) fn compress(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    // Java's reader refuses linked blocks.
    let frame = FrameInfo::new()
        .block_size(BlockSize::Max64KB)
        .block_mode(BlockMode::Independent);
    let mut encoder = FrameEncoder::with_frame_info(frame, output);
    encoder.write_all(input)?;
    Ok(encoder.try_finish()?)
}

pub(crate) fn decompress(
    mut input: &[u8],
    output: &mut Vec<u8>,
    limit: usize,
) -> Result<(), Error> {
    // The decoder stops at the end of a frame, and more may follow.
    while !input.is_empty() {
        read_within(FrameDecoder::new(&mut input), output, limit)?;
    }
    Ok(())
}
