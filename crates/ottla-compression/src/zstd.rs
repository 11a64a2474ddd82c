//! zstd through its C library.

use std::cell::RefCell;
use std::io;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, CCtx, DCtx};

use crate::{Error, reserve_within};

/// On JSON logs level 1 is both faster and smaller than zstd's own default of 3.
const DEFAULT_LEVEL: i32 = 1;
const OUTPUT_TOO_SMALL: usize =
    (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();

thread_local! {
    // Creating a context costs more than compressing a small batch.
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub(crate) fn compress(level: Option<i32>, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    output.reserve(zstd_safe::compress_bound(input.len()));
    let level = level.unwrap_or(DEFAULT_LEVEL);
    let written = COMPRESSOR.with_borrow_mut(|context| context.compress(output, input, level));
    written.map(drop).map_err(describe)
}

/// Decompresses in one call, which needs no window buffer whatever the frame asks for. Java's frames
/// do not state their size, so a call that runs out of room is repeated with twice as much.
pub(crate) fn decompress(input: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
    let mut room = match zstd_safe::get_frame_content_size(input) {
        Ok(Some(stated)) => usize::try_from(stated).unwrap_or(usize::MAX),
        _ => input.len().saturating_mul(4).min(limit),
    };
    loop {
        reserve_within(output, room, limit)?;
        match DECOMPRESSOR.with_borrow_mut(|context| context.decompress(output, input)) {
            Ok(len) if len <= limit => return Ok(()),
            Err(OUTPUT_TOO_SMALL) if output.capacity() < limit => room = output.capacity() + 1,
            Ok(_) | Err(OUTPUT_TOO_SMALL) => return Err(Error::TooLarge(limit)),
            Err(code) => return Err(describe(code).into()),
        }
    }
}

fn describe(code: zstd_safe::ErrorCode) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
