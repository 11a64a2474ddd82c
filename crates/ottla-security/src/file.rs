//! Reading a file that a setting names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Some fifty times a bundle of every public CA.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Reads a file of keys, certificates or a token. It blocks, and refuses one too large to be that.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let message = format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(io::Error::other(message));
    }
    Ok(bytes)
}
