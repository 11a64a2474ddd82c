//! A request's bytes.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::Encodable;

use crate::{Api, Failure, Kind, StrBytes};

const SIZE_LEN: usize = 4;
const CORRELATION_ID_AT: usize = 8;

/// An encoded request that lacks only its correlation id.
#[derive(Debug)]
pub struct Frame {
    /// The request's key.
    pub key: ApiKey,
    /// The version that it is encoded in.
    pub version: i16,
    /// How long the broker may hold it on purpose.
    pub parks_for: Duration,
    /// False for a Produce request with `acks=0`.
    pub expects_reply: bool,
    pub(crate) envelope: Vec<u8>,
    /// Bytes that are sent without a copy, each with its place in the envelope.
    pub(crate) inserts: Vec<(usize, Bytes)>,
}

impl Frame {
    /// Encodes a request in `version`.
    pub fn new<R: Api>(
        mut request: R,
        version: i16,
        client_id: &StrBytes,
    ) -> Result<Self, Failure> {
        let mut frame = Self::with_header(R::KEY, version, client_id)?;
        frame.parks_for = request.parks_for();
        request.downgrade(version);
        frame.put(&request, version)?;
        Ok(frame)
    }

    pub(crate) fn with_header(
        key: ApiKey,
        version: i16,
        client_id: &StrBytes,
    ) -> Result<Self, Failure> {
        let mut frame = Self {
            key,
            version,
            parks_for: Duration::ZERO,
            expects_reply: true,
            envelope: Vec::with_capacity(256),
            inserts: Vec::new(),
        };
        frame.envelope.put_bytes(0, SIZE_LEN);
        let header = RequestHeader::default()
            .with_request_api_key(key as i16)
            .with_request_api_version(version)
            .with_client_id(Some(client_id.clone()));
        frame.put(&header, key.request_header_version(version))?;
        Ok(frame)
    }

    /// The pieces to write to the socket, in order.
    pub fn into_pieces(mut self, correlation_id: i32) -> Vec<Bytes> {
        let inserted: usize = self.inserts.iter().map(|(_, bytes)| bytes.len()).sum();
        let size = self.envelope.len() - SIZE_LEN + inserted;
        (&mut self.envelope[..]).put_u32(size as u32);
        (&mut self.envelope[CORRELATION_ID_AT..]).put_i32(correlation_id);

        let mut rest = Bytes::from(self.envelope);
        let mut pieces = Vec::with_capacity(2 * self.inserts.len() + 1);
        let mut taken = 0;
        for (place, bytes) in self.inserts {
            pieces.push(rest.split_to(place - taken));
            pieces.push(bytes);
            taken = place;
        }
        pieces.push(rest);
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }

    fn put(&mut self, message: &impl Encodable, version: i16) -> Result<(), Failure> {
        message
            .encode(&mut self.envelope, version)
            .map_err(|error| {
                let message = format!(
                    "{:?} version {}, the broker's newest, cannot carry this request: {error}",
                    self.key, self.version
                );
                Failure::new(Kind::Unsupported, message)
            })
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::{ApiVersionsRequest, HeartbeatRequest};

    use super::*;

    #[test]
    fn the_client_id_keeps_its_two_byte_length_in_flexible_versions() {
        let request = ApiVersionsRequest::default()
            .with_client_software_name("o".into())
            .with_client_software_version("1".into());
        let frame = Frame::new(request, 3, &"a=b,c".into()).unwrap();
        let expected = [
            &[0, 0, 0, 21, 0, 18, 0, 3, 0, 0, 0, 9][..],
            b"\x00\x05a=b,c\x00",
            b"\x02o\x021\x00",
        ];
        assert_eq!(frame.into_pieces(9).concat(), expected.concat());
    }

    #[test]
    fn a_field_that_the_version_would_drop_fails_the_request() {
        let request = HeartbeatRequest::default().with_group_instance_id(Some("a".into()));
        let error = Frame::new(request, 2, &"".into()).unwrap_err();
        assert_eq!(error.kind(), Kind::Unsupported);
    }
}
