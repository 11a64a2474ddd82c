use std::ops::RangeInclusive;

/// A kind of request that the cluster serves. As an `i16` it is the protocol's API key.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Api {
    /// Writes batches.
    Produce = 0,
    /// Reads batches.
    Fetch = 1,
    /// Finds the start or end of a log, or an offset by time.
    ListOffsets = 2,
    /// Lists brokers, topics and leaders.
    Metadata = 3,
    /// Stores a group's offsets.
    OffsetCommit = 8,
    /// Reads a group's offsets.
    OffsetFetch = 9,
    /// Finds the broker of a group or a transactional id.
    FindCoordinator = 10,
    /// Joins a classic group.
    JoinGroup = 11,
    /// Keeps a member of a classic group alive.
    Heartbeat = 12,
    /// Leaves a classic group.
    LeaveGroup = 13,
    /// Hands out the assignment of a classic group.
    SyncGroup = 14,
    /// Describes classic groups.
    DescribeGroups = 15,
    /// Lists the groups that a broker coordinates.
    ListGroups = 16,
    /// Lists the requests and versions that a broker serves.
    ApiVersions = 18,
    /// Creates topics.
    CreateTopics = 19,
    /// Deletes topics.
    DeleteTopics = 20,
    /// Moves the start of a log.
    DeleteRecords = 21,
    /// Gets a producer id and epoch.
    InitProducerId = 22,
    /// Finds where a leader epoch ends, to detect truncation.
    OffsetForLeaderEpoch = 23,
    /// Adds partitions to a transaction.
    AddPartitionsToTxn = 24,
    /// Adds a group to a transaction.
    AddOffsetsToTxn = 25,
    /// Commits or aborts a transaction.
    EndTxn = 26,
    /// Stores a group's offsets inside a transaction.
    TxnOffsetCommit = 28,
    /// Reads the settings of a topic or a broker.
    DescribeConfigs = 32,
    /// Adds partitions to a topic.
    CreatePartitions = 37,
    /// Deletes empty groups.
    DeleteGroups = 42,
    /// Changes the settings of a topic.
    IncrementalAlterConfigs = 44,
    /// Deletes some of a group's offsets.
    OffsetDelete = 47,
    /// Lists the brokers.
    DescribeCluster = 60,
    /// Joins, stays in and leaves a KIP-848 group.
    ConsumerGroupHeartbeat = 68,
    /// Describes KIP-848 groups.
    ConsumerGroupDescribe = 69,
}

/// The release of Apache Kafka whose request versions and features the cluster offers.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Release {
    /// Kafka 2.4: no topic ids, and no epoch bumps through `InitProducerId`.
    V2_4,
    /// Kafka 2.8: topic ids in `Metadata` only.
    V2_8,
    /// Kafka 3.9: it lists `ConsumerGroupHeartbeat`, but has the protocol switched off.
    V3_9,
    /// Kafka 4.4: both group protocols, and `transaction.version` 2.
    #[default]
    V4_4,
}

/// Each request's oldest version in Kafka 4, and its newest in 2.4.1, 2.8.2, 3.9.2 and 4.4.0, as
/// those brokers list them.
const VERSIONS: [(Api, i16, [i16; 4]); 31] = [
    (Api::Produce, 3, [8, 9, 11, 13]),
    (Api::Fetch, 4, [11, 12, 17, 18]),
    (Api::ListOffsets, 1, [5, 6, 9, 11]),
    (Api::Metadata, 0, [9, 11, 12, 13]),
    (Api::OffsetCommit, 2, [8, 8, 9, 10]),
    (Api::OffsetFetch, 1, [6, 7, 9, 10]),
    (Api::FindCoordinator, 0, [3, 3, 6, 6]),
    (Api::JoinGroup, 0, [6, 7, 9, 9]),
    (Api::Heartbeat, 0, [4, 4, 4, 4]),
    (Api::LeaveGroup, 0, [4, 4, 5, 5]),
    (Api::SyncGroup, 0, [4, 5, 5, 5]),
    (Api::DescribeGroups, 0, [5, 5, 5, 6]),
    (Api::ListGroups, 0, [3, 4, 5, 5]),
    (Api::ApiVersions, 0, [3, 3, 4, 5]),
    (Api::CreateTopics, 2, [5, 7, 7, 7]),
    (Api::DeleteTopics, 1, [4, 6, 6, 6]),
    (Api::DeleteRecords, 0, [1, 2, 2, 2]),
    (Api::InitProducerId, 0, [2, 4, 5, 5]),
    (Api::OffsetForLeaderEpoch, 2, [3, 4, 4, 4]),
    (Api::AddPartitionsToTxn, 0, [1, 3, 5, 5]),
    (Api::AddOffsetsToTxn, 0, [1, 3, 4, 4]),
    (Api::EndTxn, 0, [1, 3, 4, 5]),
    (Api::TxnOffsetCommit, 0, [2, 3, 4, 6]),
    (Api::DescribeConfigs, 1, [2, 4, 4, 4]),
    (Api::CreatePartitions, 0, [1, 3, 3, 3]),
    (Api::DeleteGroups, 0, [2, 2, 2, 3]),
    (Api::IncrementalAlterConfigs, 0, [1, 1, 1, 1]),
    (Api::OffsetDelete, 0, [0, 0, 0, 0]),
    (Api::DescribeCluster, 0, [-1, 0, 1, 2]),
    (Api::ConsumerGroupHeartbeat, 0, [-1, -1, 0, 1]),
    (Api::ConsumerGroupDescribe, 0, [-1, -1, 0, 1]),
];

impl Api {
    pub(crate) fn from_key(key: i16) -> Option<Self> {
        VERSIONS
            .iter()
            .map(|(api, ..)| *api)
            .find(|api| *api as i16 == key)
    }
}

impl Release {
    /// Every request with the versions served. The range is empty if the release lacks it.
    pub(crate) fn versions(self) -> impl Iterator<Item = (Api, RangeInclusive<i16>)> {
        VERSIONS
            .into_iter()
            .map(move |(api, oldest, newest)| (api, oldest..=newest[self as usize]))
    }
}
