//! The records that each client writes as one batch, in every codec.

use ottla_rig::{Codec, Header, NewRecord};

/// Enough large records to span several of the 64 KiB blocks of LZ4 and Snappy.
const LARGE_RECORDS: usize = 100;
const VALUE_LEN: usize = 2000;
/// The records' times jump back and forth around this.
const BASE_TIME: i64 = 1_600_000_000_000;

/// One batch to write.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) codec: Codec,
    pub(crate) is_compressible: bool,
}

impl Sample {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Codec::ALL.into_iter().flat_map(|codec| {
            [true, false].map(|is_compressible| Self {
                codec,
                is_compressible,
            })
        })
    }

    /// Large values without the bytes that kcat splits its input at.
    pub(crate) fn values(self) -> Vec<Vec<u8>> {
        let mut rng = fastrand::Rng::with_seed(self.codec as u64);
        let mut value = |number: usize| {
            // ottla and librdkafka leave a batch uncompressed unless that saves something.
            if self.is_compressible || number < 5 {
                return format!("order {number:04}")
                    .repeat(VALUE_LEN / 10)
                    .into_bytes();
            }
            let noise = std::iter::repeat_with(|| rng.u8(..));
            noise
                .filter(|byte| !b"\n|".contains(byte))
                .take(VALUE_LEN)
                .collect()
        };
        (0..LARGE_RECORDS).map(&mut value).collect()
    }

    /// The large values, and then every pairing of a null, an empty and a short key and value.
    pub(crate) fn records(self) -> Vec<NewRecord> {
        let keyed = |value| NewRecord::new(value).key("large");
        let mut records: Vec<_> = self.values().into_iter().map(keyed).collect();
        let shapes = [None, Some(Vec::new()), Some(b"short".to_vec())];
        for key in &shapes {
            records.extend(shapes.iter().map(|value| NewRecord {
                key: key.clone(),
                value: value.clone(),
                headers: headers(),
                ..NewRecord::default()
            }));
        }
        for (number, record) in (0..).zip(&mut records) {
            record.timestamp = Some(BASE_TIME + number % 7 * 1000 - number);
        }
        records
    }
}

/// A repeated name, an empty value and a null one.
pub(crate) fn headers() -> Vec<Header> {
    let pairs = [
        ("trace", Some("1")),
        ("empty", Some("")),
        ("trace", Some("2")),
        ("null", None),
    ];
    let header = |(key, value): (&str, Option<&str>)| Header {
        key: key.to_owned(),
        value: value.map(Vec::from),
    };
    pairs.map(header).into()
}
