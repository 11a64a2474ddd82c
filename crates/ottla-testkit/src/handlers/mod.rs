//! From a request's bytes to its effect on the state, and its reply.

mod admin;
mod api_versions;
mod commits;
mod configs;
mod coordinator;
pub(crate) mod fetch;
mod group_admin;
pub(crate) mod groups;
mod list_offsets;
pub(crate) mod metadata;
mod offset_fetch;
mod produce;
mod transactions;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::{self as wire, ApiKey, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use self::api_versions::TooNew;
use self::fetch::ParkedFetch;
use crate::Api;
use crate::fault::{Arrival, Injection};
use crate::group::classic::Awaited;
use crate::ids::{Millis, TopicPartition};
use crate::settings::Settings;
use crate::state::{RequestKind, State};

pub(crate) trait Handler: Send + Sync {
    /// The partitions that the request concerns, for the rules that name one.
    fn partitions(&self, _state: &State, _broker: i32) -> Vec<TopicPartition> {
        Vec::new()
    }

    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome;
}

pub(crate) enum Outcome {
    /// A reply's body.
    Reply(Bytes),
    NoReply,
    Close,
    Fetching(ParkedFetch),
    Joining(Awaited<wire::JoinGroupResponse>),
    Syncing(Awaited<wire::SyncGroupResponse>),
}

/// What a handler knows of a request besides its body.
#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) broker: i32,
    pub(crate) version: i16,
    pub(crate) client_id: StrBytes,
    pub(crate) fault: Injection,
    correlation_id: i32,
    has_flexible_header: bool,
}

impl Call {
    /// Decodes and counts a request, and tries the rules on it. An error closes the connection, as
    /// it does on a real broker.
    pub(crate) fn receive(
        mut frame: Bytes,
        broker: i32,
        state: &mut State,
    ) -> Result<(Self, Box<dyn Handler>), String> {
        let mut start = &frame[..];
        let (Ok(key), Ok(version)) = (start.try_get_i16(), start.try_get_i16()) else {
            return Err("the frame is too short for a header".to_owned());
        };
        let (Some(api), Ok(wire_key)) = (Api::from_key(key), ApiKey::try_from(key)) else {
            return Err(format!("requests of kind {key} are not served"));
        };
        let header = RequestHeader::decode(&mut frame, wire_key.request_header_version(version));
        let header =
            header.map_err(|error| format!("the header of {api:?} is malformed: {error}"))?;
        *state
            .request_counts
            .entry(RequestKind {
                api,
                version,
                broker,
            })
            .or_default() += 1;
        let handler = decode_body(api, version, frame, &state.settings)?;

        let client_id = header.client_id.unwrap_or_default();
        let mut partitions = Vec::new();
        if state.rules.look_at_partitions() {
            partitions = handler.partitions(state, broker);
        }
        let arrival = Arrival {
            api,
            broker,
            client_id: &client_id,
            partitions: &partitions,
        };
        let fault = state.rules.fire(&arrival);
        tracing::trace!(broker, ?api, version, %client_id, fault = ?fault.action(), "request");
        let call = Self {
            broker,
            version,
            client_id,
            fault,
            correlation_id: header.correlation_id,
            has_flexible_header: wire_key.response_header_version(version) > 0,
        };
        Ok((call, handler))
    }

    /// Puts the length and the header in front of a reply's body.
    pub(crate) fn frame(&self, body: &[u8]) -> Vec<u8> {
        let no_tagged_fields: &[u8] = if self.has_flexible_header { &[0] } else { &[] };
        let len = size_of::<i32>() + no_tagged_fields.len() + body.len();
        let mut frame = Vec::with_capacity(size_of::<u32>() + len);
        frame.put_u32(len as u32);
        frame.put_i32(self.correlation_id);
        frame.put_slice(no_tagged_fields);
        frame.put_slice(body);
        frame
    }

    fn reply(&self, response: &impl Encodable) -> Outcome {
        Outcome::Reply(encode(response, self.version))
    }

    fn throttle_ms(&self) -> i32 {
        self.fault.throttle_ms()
    }
}

fn encode(response: &impl Encodable, version: i16) -> Bytes {
    let mut body = Vec::new();
    let outcome = response.encode(&mut body, version);
    outcome.expect("handlers set only the fields that the version has");
    body.into()
}

fn decode_body(
    api: Api,
    version: i16,
    body: Bytes,
    settings: &Settings,
) -> Result<Box<dyn Handler>, String> {
    if !settings.serves(api, version) {
        return match api {
            Api::ApiVersions => Ok(Box::new(TooNew)),
            _ => Err(format!("version {version} of {api:?} is not served")),
        };
    }
    let decoder = match api {
        Api::Produce => decode::<wire::ProduceRequest>,
        Api::Fetch => decode::<wire::FetchRequest>,
        Api::ListOffsets => decode::<wire::ListOffsetsRequest>,
        Api::Metadata => decode::<wire::MetadataRequest>,
        Api::OffsetCommit => decode::<wire::OffsetCommitRequest>,
        Api::OffsetFetch => decode::<wire::OffsetFetchRequest>,
        Api::FindCoordinator => decode::<wire::FindCoordinatorRequest>,
        Api::JoinGroup => decode::<wire::JoinGroupRequest>,
        Api::Heartbeat => decode::<wire::HeartbeatRequest>,
        Api::LeaveGroup => decode::<wire::LeaveGroupRequest>,
        Api::SyncGroup => decode::<wire::SyncGroupRequest>,
        Api::ApiVersions => decode::<wire::ApiVersionsRequest>,
        Api::CreateTopics => decode::<wire::CreateTopicsRequest>,
        Api::DeleteTopics => decode::<wire::DeleteTopicsRequest>,
        Api::DeleteRecords => decode::<wire::DeleteRecordsRequest>,
        Api::InitProducerId => decode::<wire::InitProducerIdRequest>,
        Api::OffsetForLeaderEpoch => decode::<wire::OffsetForLeaderEpochRequest>,
        Api::AddPartitionsToTxn => decode::<wire::AddPartitionsToTxnRequest>,
        Api::AddOffsetsToTxn => decode::<wire::AddOffsetsToTxnRequest>,
        Api::EndTxn => decode::<wire::EndTxnRequest>,
        Api::TxnOffsetCommit => decode::<wire::TxnOffsetCommitRequest>,
        Api::DescribeConfigs => decode::<wire::DescribeConfigsRequest>,
        Api::CreatePartitions => decode::<wire::CreatePartitionsRequest>,
        Api::ConsumerGroupHeartbeat => decode::<wire::ConsumerGroupHeartbeatRequest>,
        Api::ConsumerGroupDescribe => decode::<wire::ConsumerGroupDescribeRequest>,
        Api::DescribeGroups => decode::<wire::DescribeGroupsRequest>,
        Api::ListGroups => decode::<wire::ListGroupsRequest>,
        Api::DeleteGroups => decode::<wire::DeleteGroupsRequest>,
        Api::OffsetDelete => decode::<wire::OffsetDeleteRequest>,
        Api::IncrementalAlterConfigs => decode::<wire::IncrementalAlterConfigsRequest>,
        Api::DescribeCluster => decode::<wire::DescribeClusterRequest>,
    };
    decoder(body, version).map_err(|error| format!("{api:?} v{version} is malformed: {error}"))
}

fn decode<R: Decodable + Handler + 'static>(
    mut body: Bytes,
    version: i16,
) -> Result<Box<dyn Handler>, String> {
    let request = R::decode(&mut body, version).map_err(|error| error.to_string())?;
    Ok(Box::new(request))
}

/// Pairs a topic with each of some partition indexes.
fn each_of(
    topic: impl Into<String>,
    indexes: impl IntoIterator<Item = i32>,
) -> Vec<TopicPartition> {
    let topic = topic.into();
    indexes
        .into_iter()
        .map(|index| (topic.clone(), index))
        .collect()
}
