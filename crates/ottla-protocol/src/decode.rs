//! Decoding that a hostile length cannot turn into a huge allocation.

use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use crate::{Api, Code, Failure, Kind};

/// The most entries that one array of a message may have.
const MAX_ARRAY_LEN: usize = 250_000;

/// The most fields in one message: the metadata of half a million partitions has about 7 million.
/// An entry of two bytes can take a hundred in memory, so the frame's size alone is no bound.
const MAX_FIELDS: usize = 8_000_000;

/// Decodes a message from the front of `bytes`. Its byte fields share `bytes`.
pub fn decode<M: Decodable>(bytes: &mut Bytes, version: i16) -> Result<M, Failure> {
    let mut bounded = Bounded { bytes, fields: 0 };
    M::decode(&mut bounded, version).map_err(|error| {
        let message = if bounded.fields >= MAX_FIELDS {
            format!("it has more than the limit of {MAX_FIELDS} fields")
        } else if bounded.bytes.len() > MAX_ARRAY_LEN {
            format!("{error} (an array may have {MAX_ARRAY_LEN} entries at most)")
        } else {
            error.to_string().trim_end().to_owned()
        };
        Failure::new(Kind::Protocol, message)
    })
}

/// Decodes the reply to a request of `version`, from its correlation id on, into the newest shape.
pub fn decode_response<R: Api>(mut frame: Bytes, mut version: i16) -> Result<R::Response, Failure> {
    let malformed = |cause: Failure| {
        let message = format!("the broker's {:?} reply is malformed", R::KEY);
        Failure::new(Kind::Protocol, message).caused_by(cause)
    };
    let header_version = R::KEY.response_header_version(version);
    decode::<ResponseHeader>(&mut frame, header_version).map_err(malformed)?;

    // A broker that does not know this version of ApiVersions says so in version 0.
    let unsupported = Code::UnsupportedVersion.code().to_be_bytes();
    if R::KEY == ApiKey::ApiVersions && frame.starts_with(&unsupported) {
        version = 0;
    }
    let mut response = decode(&mut frame, version).map_err(malformed)?;
    R::upgrade(&mut response, version);
    Ok(response)
}

/// `kafka-protocol` reserves room for as many entries as `remaining` allows, so this understates it.
struct Bounded<'a> {
    bytes: &'a mut Bytes,
    fields: usize,
}

impl Buf for Bounded<'_> {
    fn remaining(&self) -> usize {
        if self.fields >= MAX_FIELDS {
            return 0;
        }
        self.bytes.len().min(MAX_ARRAY_LEN)
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.fields += 1;
        self.bytes.advance(count);
    }
}

impl ByteBuf for Bounded<'_> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.get_bytes(size)
    }

    /// Byte fields allocate nothing, so they may use all that truly remains.
    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.bytes.try_get_bytes(size)
    }
}

#[cfg(test)]
mod tests {
    use bytes::{BufMut, BytesMut};
    use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
    use kafka_protocol::messages::*;
    use kafka_protocol::protocol::Encodable;

    use super::*;

    #[test]
    fn an_array_past_the_limit_is_refused_by_name() {
        let mut frame = BytesMut::new();
        frame.put_slice(&[0; 8]);
        frame.put_i32(8 << 20);
        frame.put_bytes(0, 8 << 20);
        let error = decode_response::<FetchRequest>(frame.freeze(), 4).unwrap_err();
        assert!(error.to_string().contains("250000 entries"), "{error}");
    }

    #[test]
    fn a_message_with_too_many_fields_is_refused_by_name() {
        let topics = MAX_FIELDS / MAX_ARRAY_LEN + 1;
        let mut message = BytesMut::new();
        message.put_i32(topics as i32);
        for _ in 0..topics {
            message.put_i16(0);
            message.put_i32(MAX_ARRAY_LEN as i32);
            message.put_bytes(0, 4 * MAX_ARRAY_LEN);
        }
        let error = decode::<ConsumerProtocolAssignment>(&mut message.freeze(), 0).unwrap_err();
        assert!(error.to_string().contains("8000000 fields"), "{error}");
    }

    #[test]
    fn large_record_sets_and_unknown_tags_pass() {
        let records = Bytes::from(vec![7; 4 * MAX_ARRAY_LEN]);
        let tag = Bytes::from_static(b"vendor");
        let partition = PartitionData::default()
            .with_records(Some(records))
            .with_error_code(9999)
            .with_unknown_tagged_field(77, tag.clone());
        let topic = FetchableTopicResponse::default()
            .with_partitions(vec![partition, PartitionData::default().with_records(None)])
            .with_unknown_tagged_field(77, tag.clone());
        let response = FetchResponse::default()
            .with_responses(vec![topic])
            .with_unknown_tagged_field(77, tag.clone());
        let mut frame = BytesMut::new();
        let header = ResponseHeader::default().with_unknown_tagged_field(77, tag);
        header.encode(&mut frame, 1).unwrap();
        response.encode(&mut frame, 17).unwrap();
        let decoded = decode_response::<FetchRequest>(frame.freeze(), 17).unwrap();
        assert!(decoded == response);
    }

    #[test]
    fn a_refused_api_versions_request_is_read_as_version_0() {
        let frame = [
            0, 0, 0, 1, // correlation id, and no tagged fields although version 5 is flexible
            0, 35, // UNSUPPORTED_VERSION
            0, 0, 0, 1, 0, 18, 0, 0, 0, 3, // ApiVersions 0 to 3
        ];
        let response = decode_response::<ApiVersionsRequest>(frame.to_vec().into(), 5).unwrap();
        assert_eq!(response.api_keys[0].max_version, 3);
    }
}
