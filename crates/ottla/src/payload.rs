//! Values that are compressed one by one, with their codec named in a header.

use std::borrow::Cow;

use ottla_protocol::{Failure, Kind};
use ottla_records::Codec;

/// Its value is the format's version, a colon and the codec. Stored records outlive releases, so
/// whatever has been written under a version must stay readable.
pub(crate) const HEADER: &str = "ottla.compression";

const LABELS: [(Codec, &str); 4] = [
    (Codec::Gzip, "1:gzip"),
    (Codec::Snappy, "1:snappy"),
    (Codec::Lz4, "1:lz4"),
    (Codec::Zstd, "1:zstd"),
];

/// The compressed value and its header's value, unless those would save nothing.
pub(crate) fn compress(codec: Codec, value: &[u8]) -> Option<(Vec<u8>, &'static str)> {
    let (_, label) = LABELS.into_iter().find(|(known, _)| *known == codec)?;
    let mut compressed = Vec::new();
    codec.compress(None, value, &mut compressed).ok()?;
    let header_len = HEADER.len() + label.len() + 2;
    (compressed.len() + header_len < value.len()).then_some((compressed, label))
}

/// Undoes what `label` names. A value without one is passed through.
pub(crate) fn decompress<'a>(
    label: Option<&[u8]>,
    value: &'a [u8],
    limit: usize,
) -> Result<Cow<'a, [u8]>, Failure> {
    let Some(label) = label else {
        return Ok(Cow::Borrowed(value));
    };
    let Some((codec, _)) = LABELS.iter().find(|(_, known)| known.as_bytes() == label) else {
        let message = format!("its {HEADER} header names a format that this release does not know");
        return Err(Failure::new(Kind::Unsupported, message));
    };
    let mut plain = Vec::new();
    let decompressed = codec.decompress(value, &mut plain, limit);
    decompressed.map(|()| plain.into()).map_err(|error| {
        let (kind, message) = match error {
            ottla_compression::Error::Disabled(_) => (Kind::Unsupported, "it is compressed"),
            ottla_compression::Error::Invalid(_) => (Kind::Corrupt, "it is damaged"),
            ottla_compression::Error::TooLarge(_) => (
                Kind::RecordTooLarge,
                "it is over max.decompressed.batch.bytes",
            ),
        };
        Failure::new(kind, message).caused_by(error)
    })
}
