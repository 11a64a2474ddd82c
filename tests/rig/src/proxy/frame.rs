//! The little of Kafka's wire format that the proxy reads.

use std::io::Read;

use super::ApiKey;

const LENGTH_BYTES: usize = 4;

/// Far above any broker's limit, and below what the first bytes of TLS or HTTP would announce.
const MAX_BODY_BYTES: u32 = 256 << 20;

/// A request or a reply, with its length prefix.
#[derive(Debug)]
pub(super) struct Frame(pub(super) Vec<u8>);

#[derive(Debug)]
pub(super) struct RequestHeader<'frame> {
    pub(super) api: ApiKey,
    pub(super) correlation_id: i32,
    pub(super) client_id: &'frame [u8],
}

impl Frame {
    /// The next whole frame, or `None` once the stream has ended, failed or stopped making sense.
    pub(super) fn read(mut source: impl Read) -> Option<Self> {
        let mut prefix = [0; LENGTH_BYTES];
        source.read_exact(&mut prefix).ok()?;
        let length = u32::from_be_bytes(prefix);
        if length > MAX_BODY_BYTES {
            return None;
        }
        let mut bytes = vec![0; LENGTH_BYTES + length as usize];
        let (head, body) = bytes.split_at_mut(LENGTH_BYTES);
        head.copy_from_slice(&prefix);
        source.read_exact(body).ok()?;
        Some(Self(bytes))
    }

    pub(super) fn request_header(&self) -> Option<RequestHeader<'_>> {
        let (api, rest) = self.body().split_first_chunk()?;
        let (_version, rest) = rest.split_first_chunk::<2>()?;
        let (correlation_id, rest) = rest.split_first_chunk()?;
        let (client_id_length, rest) = rest.split_first_chunk()?;
        // A null client id has the length -1.
        let client_id_length = usize::try_from(i16::from_be_bytes(*client_id_length)).unwrap_or(0);
        Some(RequestHeader {
            api: ApiKey(i16::from_be_bytes(*api)),
            correlation_id: i32::from_be_bytes(*correlation_id),
            client_id: rest.get(..client_id_length)?,
        })
    }

    pub(super) fn reply_correlation_id(&self) -> Option<i32> {
        self.body().first_chunk().copied().map(i32::from_be_bytes)
    }

    /// The length prefix and half of what it announces.
    pub(super) fn first_half(&self) -> &[u8] {
        &self.0[..LENGTH_BYTES + self.body().len() / 2]
    }

    fn body(&self) -> &[u8] {
        &self.0[LENGTH_BYTES..]
    }
}
