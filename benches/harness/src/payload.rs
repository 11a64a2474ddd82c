//! The values that records carry.

use std::fs::{self, File};
use std::io::Read;
use std::iter::repeat_with;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

/// Every driver holds the whole payload, and it counts in the driver's peak memory.
const MOST_FILE_BYTES: usize = 64 << 20;
/// Below every client's default limit on a record.
const MOST_LINE_BYTES: usize = 900_000;
const SEED: u64 = 7;
const WORDS: [&str; 12] = [
    "order", "cart", "user", "item", "search", "checkout", "refund", "invoice", "stock", "price",
    "ship", "login",
];

/// Values that are sent in turn. None is empty or has a line feed.
#[derive(Debug, Clone)]
pub struct Payload {
    pub(crate) name: String,
    /// Never empty.
    values: Vec<Vec<u8>>,
}

impl Payload {
    /// Random capital letters.
    pub fn letters(size: usize) -> Self {
        let count = ((1 << 20) / size).clamp(1, 1024);
        Self::generate(&format!("{size} B values"), count, |rng, _| {
            letters(rng, size)
        })
    }

    /// Sizes from 10 B to 20 kB, with as many in each doubling.
    pub(crate) fn mixed() -> Self {
        Self::generate("values of 10 B to 20 kB", 512, |rng, _| {
            let size = 10.0 * 2000_f64.powf(rng.f64());
            letters(rng, size as usize)
        })
    }

    /// Lines of a service's log, of about 200 B.
    pub fn json() -> Self {
        Self::generate("JSON log lines", 10_000, log_line)
    }

    /// Twenty lines of that log in each value, which makes about 4 kB.
    pub(crate) fn pages() -> Self {
        Self::generate("4 kB of JSON log lines", 500, |rng, page| {
            let lines = (0..20).map(|line| log_line(rng, 20 * page + line));
            lines.flatten().collect()
        })
    }

    /// What serde_json makes of the services' driver's `Order`, byte for byte.
    pub(crate) fn orders() -> Self {
        Self::generate("orders as JSON", 10_000, |rng, id| {
            let (item, cents, paid) = (WORDS[id % WORDS.len()], rng.u32(..100_000), rng.bool());
            format!(r#"{{"id":{id},"item":"{item}","cents":{cents},"paid":{paid}}}"#).into_bytes()
        })
    }

    /// The lines of a user's file, without the empty ones.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let (shown, mut bytes) = (path.display(), Vec::new());
        File::open(path)
            .and_then(|file| {
                file.take(MOST_FILE_BYTES as u64 + 1)
                    .read_to_end(&mut bytes)
            })
            .with_context(|| format!("cannot read {shown}"))?;
        ensure!(
            bytes.len() <= MOST_FILE_BYTES,
            "{shown} is over 64 MiB; take a sample of it"
        );

        let lines = bytes.split(|byte| *byte == b'\n');
        let values: Vec<_> = lines.filter(|it| !it.is_empty()).map(Vec::from).collect();
        ensure!(!values.is_empty(), "{shown} has no lines to send");
        let fits = values.iter().all(|value| value.len() <= MOST_LINE_BYTES);
        ensure!(fits, "{shown} has a line of over {MOST_LINE_BYTES} bytes");
        let name = format!(
            "lines of {}",
            path.file_name().unwrap_or_default().display()
        );
        Ok(Self { name, values })
    }

    /// The values.
    pub fn values(&self) -> &[Vec<u8>] {
        &self.values
    }

    /// The total length of the first `records` values that are sent.
    pub fn bytes_of(&self, records: usize) -> usize {
        let total = |values: &[Vec<u8>]| values.iter().map(Vec::len).sum::<usize>();
        let (turns, rest) = (records / self.values.len(), records % self.values.len());
        turns * total(&self.values) + total(&self.values[..rest])
    }

    /// Writes the file that drivers read.
    pub fn write(&self, path: &Path) -> Result<()> {
        Ok(fs::write(path, self.values.join(&b'\n'))?)
    }

    pub(crate) fn mean_len(&self) -> usize {
        self.bytes_of(self.values.len()) / self.values.len()
    }

    fn generate(name: &str, count: usize, value: impl Fn(&mut Rng, usize) -> Vec<u8>) -> Self {
        let mut rng = Rng::with_seed(SEED);
        Self {
            name: name.to_owned(),
            values: (0..count).map(|index| value(&mut rng, index)).collect(),
        }
    }
}

fn letters(rng: &mut Rng, size: usize) -> Vec<u8> {
    repeat_with(|| rng.u8(b'A'..=b'Z')).take(size).collect()
}

fn log_line(rng: &mut Rng, index: usize) -> Vec<u8> {
    let word = |rng: &mut Rng| WORDS[rng.usize(..WORDS.len())];
    let time = 1_800_000_000_000 + 7 * index;
    let (trace, user) = (rng.u128(..), rng.u32(..1_000_000));
    let path = format!("/api/v1/{}/{}", word(rng), rng.u32(..100_000));
    let status = match rng.u8(..10) {
        0 => 404,
        1 => 500,
        _ => 200,
    };
    let millis = -20.0 * (1.0 - rng.f64()).ln();
    let message = Vec::from_iter((0..rng.usize(4..14)).map(|_| word(rng))).join(" ");
    let request = format!(r#""ts":{time},"trace":"{trace:032x}","user":{user},"path":"{path}""#);
    format!(r#"{{{request},"status":{status},"ms":{millis:.2},"msg":"{message}"}}"#).into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Payload> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, bytes)?;
        Payload::read(file.path())
    }

    #[test]
    fn a_files_lines_are_counted_in_turn() -> Result<()> {
        assert_eq!(read(b"a\n\n\xffb\nccc\n")?.bytes_of(5), 9);
        Ok(())
    }

    #[test]
    fn a_file_that_cannot_be_sent_is_refused_with_the_cause() {
        let cause = |read: Result<Payload>| read.unwrap_err().to_string();
        assert!(cause(read("\n\n")).contains("no lines"));
        assert!(cause(read("x".repeat(MOST_LINE_BYTES + 1))).contains("a line of over"));
        assert!(cause(Payload::read(Path::new("/dev/zero"))).contains("over 64 MiB"));
    }
}
