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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_past_the_limit_is_refused_and_not_cut_short() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MAX_FILE_BYTES).unwrap();
        assert_eq!(read_file(file.path()).unwrap().len() as u64, MAX_FILE_BYTES);
        file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
        let error = read_file(file.path()).unwrap_err();
        assert_eq!(error.to_string(), "it is larger than 16 MiB");
    }
}
