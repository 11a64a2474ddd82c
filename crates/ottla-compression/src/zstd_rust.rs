//! zstd in Rust, for the build without a C compiler.

use std::cell::RefCell;
use std::io;

use structured_zstd::decoding::errors::FrameDecoderError;
use structured_zstd::decoding::{FrameContentSize, FrameDecoder, read_frame_content_size};
use structured_zstd::encoding::{CompressionLevel, FrameCompressor};

use crate::{Error, reserve_within};

/// The same as with the C library.
const DEFAULT_LEVEL: i32 = 1;

thread_local! {
    // Creating a context costs more than compressing a small batch.
    static COMPRESSOR: RefCell<FrameCompressor> =
        RefCell::new(FrameCompressor::new(CompressionLevel::from_level(DEFAULT_LEVEL)));
    static DECOMPRESSOR: RefCell<FrameDecoder> = RefCell::new(FrameDecoder::new());
}

pub(crate) fn compress(level: Option<i32>, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    COMPRESSOR.with_borrow_mut(|compressor| {
        let level = level.unwrap_or(DEFAULT_LEVEL);
        compressor.set_compression_level(CompressionLevel::from_level(level));
        compressor.compress_independent_frame_into(input, output);
    });
    Ok(())
}

/// Java's frames do not state their size, so a call that runs out of room is repeated with twice as
/// much.
pub(crate) fn decompress(input: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
    let mut room = match read_frame_content_size(input) {
        Ok(FrameContentSize::Known(stated)) => usize::try_from(stated).unwrap_or(usize::MAX),
        _ => input.len().saturating_mul(4).min(limit),
    };
    loop {
        reserve_within(output, room, limit)?;
        output.resize(room, 0);
        let decoded = DECOMPRESSOR.with_borrow_mut(|decoder| decoder.decode_all(input, output));
        output.truncate(*decoded.as_ref().unwrap_or(&0));
        match decoded {
            Ok(_) => return Ok(()),
            Err(FrameDecoderError::TargetTooSmall) if room < limit => {
                room = room.saturating_mul(2).clamp(1, limit);
            }
            Err(FrameDecoderError::TargetTooSmall) => return Err(Error::TooLarge(limit)),
            Err(error) => return Err(io::Error::other(error.to_string()).into()),
        }
    }
}
