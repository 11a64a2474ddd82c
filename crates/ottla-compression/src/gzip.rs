//! gzip, in one member or several.

use std::io::{self, BufReader, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::{Error, read_within};

/// On JSON and on prose, 3% larger than zlib's default of 6, and much quicker.
const DEFAULT_LEVEL: u32 = 4;

pub(crate) fn compress(level: Option<i32>, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    let level = Compression::new(level.map_or(DEFAULT_LEVEL, i32::unsigned_abs));
    let mut encoder = GzEncoder::new(output, level);
    encoder.write_all(input)?;
    encoder.try_finish()
}

pub(crate) fn decompress(input: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
    let reader = BufReader::with_capacity(64 << 10, MultiGzDecoder::new(input));
    read_within(reader, output, limit)
}
