//! The requests that ottla sends, and what a connection must know of each.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::time::from_millis;
use crate::{Code, shapes};

/// A request, paired with its reply.
///
/// Callers write and read the newest shape of each. Where older versions have another shape,
/// [`Api::downgrade`] and [`Api::upgrade`] convert.
pub trait Api: Encodable + Clone + Debug + Send + Sync + 'static {
    /// The request's key.
    const KEY: ApiKey;
    /// The versions whose meaning ottla knows, which may be fewer than it could encode.
    const SPOKEN: RangeInclusive<i16>;
    /// The reply.
    type Response: Decodable + Debug + Send + 'static;

    /// How long the broker asks the client to stay quiet, in milliseconds (KIP-219).
    fn throttle_ms(response: &Self::Response) -> i32;

    /// How long the broker may hold the request on purpose.
    fn parks_for(&self) -> Duration {
        Duration::ZERO
    }

    /// Rewrites the request in the shape of `version`.
    fn downgrade(&mut self, _version: i16) {}

    /// Rewrites a reply of `version` in the newest shape.
    fn upgrade(_response: &mut Self::Response, _version: i16) {}
}

/// A request that goes to the coordinator of a group or of a transactional id.
pub trait CoordinatorApi: Api {
    /// The error of the reply as a whole or, where it has none, of its first partition that failed.
    fn error(response: &Self::Response) -> Option<Code>;
}

macro_rules! apis {
    ($($key:ident: $request:ty => $response:ty, $spoken:expr $(, { $($extra:item)* })?;)*) => {$(
        impl Api for $request {
            const KEY: ApiKey = ApiKey::$key;
            const SPOKEN: RangeInclusive<i16> = $spoken;
            type Response = $response;

            fn throttle_ms(response: &$response) -> i32 {
                response.throttle_time_ms
            }

            $($($extra)*)?
        }
    )*};
}

apis! {
    ApiVersions: ApiVersionsRequest => ApiVersionsResponse, 0..=5;
    // Before version 4 a consumer could not keep the broker from creating topics.
    Metadata: MetadataRequest => MetadataResponse, 4..=13;
    Produce: ProduceRequest => ProduceResponse, 3..=13;
    Fetch: FetchRequest => FetchResponse, 4..=18, {
        fn parks_for(&self) -> Duration {
            from_millis(self.max_wait_ms)
        }
        fn downgrade(&mut self, version: i16) {
            shapes::downgrade_fetch(self, version);
        }
    };
    // Version 1 has no isolation level.
    ListOffsets: ListOffsetsRequest => ListOffsetsResponse, 2..=11;
    // Version 2 needs a broker's permissions.
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse, 3..=4;
    FindCoordinator: FindCoordinatorRequest => FindCoordinatorResponse, 1..=6, {
        fn downgrade(&mut self, version: i16) {
            shapes::downgrade_find_coordinator(self, version);
        }
        fn upgrade(response: &mut FindCoordinatorResponse, version: i16) {
            shapes::upgrade_find_coordinator(response, version);
        }
    };
    JoinGroup: JoinGroupRequest => JoinGroupResponse, 2..=9, {
        fn parks_for(&self) -> Duration {
            from_millis(self.rebalance_timeout_ms)
        }
    };
    SyncGroup: SyncGroupRequest => SyncGroupResponse, 1..=5, {
        // It waits for the leader. Heartbeats succeed even if its reply was lost, and meanwhile
        // nobody reads the member's partitions.
        fn parks_for(&self) -> Duration {
            Duration::from_secs(15)
        }
    };
    Heartbeat: HeartbeatRequest => HeartbeatResponse, 1..=4;
    LeaveGroup: LeaveGroupRequest => LeaveGroupResponse, 1..=5, {
        fn downgrade(&mut self, version: i16) {
            shapes::downgrade_leave_group(self, version);
        }
    };
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse, 0..=1;
    // The next version of these three names topics by id alone.
    OffsetCommit: OffsetCommitRequest => OffsetCommitResponse, 2..=9;
    TxnOffsetCommit: TxnOffsetCommitRequest => TxnOffsetCommitResponse, 0..=5;
    OffsetFetch: OffsetFetchRequest => OffsetFetchResponse, 2..=9, {
        fn downgrade(&mut self, version: i16) {
            shapes::downgrade_offset_fetch(self, version);
        }
        fn upgrade(response: &mut OffsetFetchResponse, version: i16) {
            shapes::upgrade_offset_fetch(response, version);
        }
    };
    InitProducerId: InitProducerIdRequest => InitProducerIdResponse, 0..=5;
    // Later versions are for brokers.
    AddPartitionsToTxn: AddPartitionsToTxnRequest => AddPartitionsToTxnResponse, 0..=3;
    AddOffsetsToTxn: AddOffsetsToTxnRequest => AddOffsetsToTxnResponse, 0..=4;
    EndTxn: EndTxnRequest => EndTxnResponse, 0..=5;
    DescribeConfigs: DescribeConfigsRequest => DescribeConfigsResponse, 1..=4;
}

// The admin client's.
apis! {
    CreateTopics: CreateTopicsRequest => CreateTopicsResponse, 4..=7;
    DeleteTopics: DeleteTopicsRequest => DeleteTopicsResponse, 1..=6, {
        fn downgrade(&mut self, version: i16) {
            shapes::downgrade_delete_topics(self, version);
        }
    };
    CreatePartitions: CreatePartitionsRequest => CreatePartitionsResponse, 0..=3;
    DeleteRecords: DeleteRecordsRequest => DeleteRecordsResponse, 0..=2;
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse, 0..=1;
    DescribeLogDirs: DescribeLogDirsRequest => DescribeLogDirsResponse, 1..=5;
    // Version 0 holds only preferred elections.
    ElectLeaders: ElectLeadersRequest => ElectLeadersResponse, 1..=2;
    AlterPartitionReassignments: AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse, 0..=1;
    ListPartitionReassignments: ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse, 0..=0;
    ListGroups: ListGroupsRequest => ListGroupsResponse, 0..=5;
    DescribeGroups: DescribeGroupsRequest => DescribeGroupsResponse, 0..=6;
    ConsumerGroupDescribe: ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse, 0..=1;
    DeleteGroups: DeleteGroupsRequest => DeleteGroupsResponse, 0..=3;
    OffsetDelete: OffsetDeleteRequest => OffsetDeleteResponse, 0..=0;
    DescribeAcls: DescribeAclsRequest => DescribeAclsResponse, 1..=3;
    CreateAcls: CreateAclsRequest => CreateAclsResponse, 1..=3;
    DeleteAcls: DeleteAclsRequest => DeleteAclsResponse, 1..=3;
    DescribeUserScramCredentials: DescribeUserScramCredentialsRequest => DescribeUserScramCredentialsResponse, 0..=0;
    AlterUserScramCredentials: AlterUserScramCredentialsRequest => AlterUserScramCredentialsResponse, 0..=0;
    DescribeClientQuotas: DescribeClientQuotasRequest => DescribeClientQuotasResponse, 0..=1;
    AlterClientQuotas: AlterClientQuotasRequest => AlterClientQuotasResponse, 0..=1;
    ListTransactions: ListTransactionsRequest => ListTransactionsResponse, 0..=2;
    DescribeTransactions: DescribeTransactionsRequest => DescribeTransactionsResponse, 0..=0;
    DescribeProducers: DescribeProducersRequest => DescribeProducersResponse, 0..=0;
}

impl Api for DescribeQuorumRequest {
    const KEY: ApiKey = ApiKey::DescribeQuorum;
    const SPOKEN: RangeInclusive<i16> = 0..=2;
    type Response = DescribeQuorumResponse;

    fn throttle_ms(_: &DescribeQuorumResponse) -> i32 {
        0
    }
}

// Version 0 goes on without Kafka's framing, and so without error codes.
impl Api for SaslHandshakeRequest {
    const KEY: ApiKey = ApiKey::SaslHandshake;
    const SPOKEN: RangeInclusive<i16> = 1..=1;
    type Response = SaslHandshakeResponse;

    fn throttle_ms(_: &SaslHandshakeResponse) -> i32 {
        0
    }
}

impl Api for SaslAuthenticateRequest {
    const KEY: ApiKey = ApiKey::SaslAuthenticate;
    const SPOKEN: RangeInclusive<i16> = 0..=2;
    type Response = SaslAuthenticateResponse;

    fn throttle_ms(_: &SaslAuthenticateResponse) -> i32 {
        0
    }
}

macro_rules! with_one_error_code {
    ($($request:ty),*) => {$(
        impl CoordinatorApi for $request {
            fn error(response: &Self::Response) -> Option<Code> {
                Code::try_from_code(response.error_code)
            }
        }
    )*};
}

with_one_error_code!(
    JoinGroupRequest,
    SyncGroupRequest,
    HeartbeatRequest,
    LeaveGroupRequest,
    ConsumerGroupHeartbeatRequest,
    InitProducerIdRequest,
    AddOffsetsToTxnRequest,
    EndTxnRequest
);

impl CoordinatorApi for OffsetCommitRequest {
    fn error(response: &OffsetCommitResponse) -> Option<Code> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        first_error(partitions.map(|partition| partition.error_code))
    }
}

impl CoordinatorApi for TxnOffsetCommitRequest {
    fn error(response: &TxnOffsetCommitResponse) -> Option<Code> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        first_error(partitions.map(|partition| partition.error_code))
    }
}

impl CoordinatorApi for OffsetFetchRequest {
    fn error(response: &OffsetFetchResponse) -> Option<Code> {
        first_error(response.groups.iter().map(|group| group.error_code))
    }
}

impl CoordinatorApi for AddPartitionsToTxnRequest {
    fn error(response: &AddPartitionsToTxnResponse) -> Option<Code> {
        let codes = response
            .results_by_topic_v3_and_below
            .iter()
            .flat_map(|topic| &topic.results_by_partition)
            .map(|partition| partition.partition_error_code);
        // One bad partition makes the broker skip the rest, which says nothing about them.
        let skipped = Code::OperationNotAttempted.code();
        first_error(codes.clone().filter(|code| *code != skipped)).or(first_error(codes))
    }
}

fn first_error(mut codes: impl Iterator<Item = i16>) -> Option<Code> {
    codes.find_map(Code::try_from_code)
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::add_partitions_to_txn_response::*;
    use kafka_protocol::messages::offset_commit_response::*;
    use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;

    use super::*;

    #[test]
    fn a_coordinators_move_is_found_inside_the_reply() {
        let moved = Code::NotCoordinator;
        let partition = OffsetCommitResponsePartition::default().with_error_code(moved.code());
        let topic = OffsetCommitResponseTopic::default().with_partitions(vec![partition]);
        let committed = OffsetCommitResponse::default().with_topics(vec![topic]);
        assert_eq!(OffsetCommitRequest::error(&committed), Some(moved));

        let group = OffsetFetchResponseGroup::default().with_error_code(moved.code());
        let fetched = OffsetFetchResponse::default().with_groups(vec![group]);
        assert_eq!(OffsetFetchRequest::error(&fetched), Some(moved));
    }

    #[test]
    fn a_skipped_partition_does_not_hide_the_one_that_was_refused() {
        let codes = [Code::OperationNotAttempted, Code::TopicAuthorizationFailed];
        let results = codes.map(|code| {
            AddPartitionsToTxnPartitionResult::default().with_partition_error_code(code.code())
        });
        let topic =
            AddPartitionsToTxnTopicResult::default().with_results_by_partition(results.into());
        let reply =
            AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(vec![topic]);
        assert_eq!(AddPartitionsToTxnRequest::error(&reply), Some(codes[1]));
    }
}
