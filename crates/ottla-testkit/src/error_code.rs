/// A Kafka error code, under the name that Kafka gives it. Any other number works too.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct ErrorCode(pub i16);

impl ErrorCode {
    /// The broker failed in a way that it has no code for.
    pub const UNKNOWN_SERVER_ERROR: Self = Self(-1);
    /// The log does not hold the offset.
    pub const OFFSET_OUT_OF_RANGE: Self = Self(1);
    /// A batch failed its checksum or is malformed.
    pub const CORRUPT_MESSAGE: Self = Self(2);
    /// The broker does not know the topic or the partition.
    pub const UNKNOWN_TOPIC_OR_PARTITION: Self = Self(3);
    /// The partition has no leader.
    pub const LEADER_NOT_AVAILABLE: Self = Self(5);
    /// Another broker serves the partition.
    pub const NOT_LEADER_OR_FOLLOWER: Self = Self(6);
    /// The broker gave up waiting; the request may have taken effect.
    pub const REQUEST_TIMED_OUT: Self = Self(7);
    /// The follower cannot serve the partition.
    pub const REPLICA_NOT_AVAILABLE: Self = Self(9);
    /// A batch exceeds `max.message.bytes`.
    pub const MESSAGE_TOO_LARGE: Self = Self(10);
    /// A commit's metadata exceeds `offset.metadata.max.bytes`.
    pub const OFFSET_METADATA_TOO_LARGE: Self = Self(12);
    /// The broker lost a connection of its own.
    pub const NETWORK_EXCEPTION: Self = Self(13);
    /// The coordinator is still reading its state.
    pub const COORDINATOR_LOAD_IN_PROGRESS: Self = Self(14);
    /// No broker coordinates the group or the transactional id.
    pub const COORDINATOR_NOT_AVAILABLE: Self = Self(15);
    /// Another broker is the coordinator.
    pub const NOT_COORDINATOR: Self = Self(16);
    /// The topic's name is not allowed.
    pub const INVALID_TOPIC_EXCEPTION: Self = Self(17);
    /// A batch exceeds the size of a log segment.
    pub const RECORD_LIST_TOO_LARGE: Self = Self(18);
    /// Too few replicas are in sync; nothing was written.
    pub const NOT_ENOUGH_REPLICAS: Self = Self(19);
    /// Too few replicas are in sync, but the batch was written.
    pub const NOT_ENOUGH_REPLICAS_AFTER_APPEND: Self = Self(20);
    /// `acks` is none of 0, 1 and -1.
    pub const INVALID_REQUIRED_ACKS: Self = Self(21);
    /// The group is in another generation.
    pub const ILLEGAL_GENERATION: Self = Self(22);
    /// The member shares no protocol with the group.
    pub const INCONSISTENT_GROUP_PROTOCOL: Self = Self(23);
    /// The group id is empty.
    pub const INVALID_GROUP_ID: Self = Self(24);
    /// The group has no such member.
    pub const UNKNOWN_MEMBER_ID: Self = Self(25);
    /// The session time-out is outside the broker's range.
    pub const INVALID_SESSION_TIMEOUT: Self = Self(26);
    /// The group is rebalancing.
    pub const REBALANCE_IN_PROGRESS: Self = Self(27);
    /// The client may not use the topic.
    pub const TOPIC_AUTHORIZATION_FAILED: Self = Self(29);
    /// The client may not use the group.
    pub const GROUP_AUTHORIZATION_FAILED: Self = Self(30);
    /// The client lacks a permission on the cluster.
    pub const CLUSTER_AUTHORIZATION_FAILED: Self = Self(31);
    /// A record's timestamp is outside the topic's range.
    pub const INVALID_TIMESTAMP: Self = Self(32);
    /// The broker does not serve this version of the request.
    pub const UNSUPPORTED_VERSION: Self = Self(35);
    /// A topic of that name exists.
    pub const TOPIC_ALREADY_EXISTS: Self = Self(36);
    /// The partition count is not allowed.
    pub const INVALID_PARTITIONS: Self = Self(37);
    /// The replication factor is not allowed.
    pub const INVALID_REPLICATION_FACTOR: Self = Self(38);
    /// The list of replicas is not allowed.
    pub const INVALID_REPLICA_ASSIGNMENT: Self = Self(39);
    /// A setting has a value that is not allowed.
    pub const INVALID_CONFIG: Self = Self(40);
    /// Another broker is the controller.
    pub const NOT_CONTROLLER: Self = Self(41);
    /// The request breaks a rule of the protocol.
    pub const INVALID_REQUEST: Self = Self(42);
    /// The topic's message format cannot carry the request.
    pub const UNSUPPORTED_FOR_MESSAGE_FORMAT: Self = Self(43);
    /// A batch does not follow the producer's last one.
    pub const OUT_OF_ORDER_SEQUENCE_NUMBER: Self = Self(45);
    /// The batch was written before, at an offset no longer known.
    pub const DUPLICATE_SEQUENCE_NUMBER: Self = Self(46);
    /// The producer's epoch is old.
    pub const INVALID_PRODUCER_EPOCH: Self = Self(47);
    /// The transaction is in no state for the request.
    pub const INVALID_TXN_STATE: Self = Self(48);
    /// The producer id is not that of the transactional id.
    pub const INVALID_PRODUCER_ID_MAPPING: Self = Self(49);
    /// The time-out exceeds `transaction.max.timeout.ms`.
    pub const INVALID_TRANSACTION_TIMEOUT: Self = Self(50);
    /// The previous transaction is still ending.
    pub const CONCURRENT_TRANSACTIONS: Self = Self(51);
    /// The client may not use the transactional id.
    pub const TRANSACTIONAL_ID_AUTHORIZATION_FAILED: Self = Self(53);
    /// Another part of the request failed.
    pub const OPERATION_NOT_ATTEMPTED: Self = Self(55);
    /// The broker's disk failed.
    pub const KAFKA_STORAGE_ERROR: Self = Self(56);
    /// The partition has no state for the producer.
    pub const UNKNOWN_PRODUCER_ID: Self = Self(59);
    /// The group has members.
    pub const NON_EMPTY_GROUP: Self = Self(68);
    /// There is no such group, or it uses the other protocol.
    pub const GROUP_ID_NOT_FOUND: Self = Self(69);
    /// The broker has no such fetch session.
    pub const FETCH_SESSION_ID_NOT_FOUND: Self = Self(70);
    /// The fetch session expects another epoch.
    pub const INVALID_FETCH_SESSION_EPOCH: Self = Self(71);
    /// The client's leader epoch is older than the broker's.
    pub const FENCED_LEADER_EPOCH: Self = Self(74);
    /// The client's leader epoch is newer than the broker's.
    pub const UNKNOWN_LEADER_EPOCH: Self = Self(75);
    /// This version of the request cannot carry the codec.
    pub const UNSUPPORTED_COMPRESSION_TYPE: Self = Self(76);
    /// A new leader does not know its high watermark yet.
    pub const OFFSET_NOT_AVAILABLE: Self = Self(78);
    /// The member must join again with the id in the reply.
    pub const MEMBER_ID_REQUIRED: Self = Self(79);
    /// The group is full.
    pub const GROUP_MAX_SIZE_REACHED: Self = Self(81);
    /// Another member has taken the `group.instance.id`.
    pub const FENCED_INSTANCE_ID: Self = Self(82);
    /// A member of the group reads the topic.
    pub const GROUP_SUBSCRIBED_TO_TOPIC: Self = Self(86);
    /// A record or its batch failed validation.
    pub const INVALID_RECORD: Self = Self(87);
    /// An open transaction holds a commit for the partition.
    pub const UNSTABLE_OFFSET_COMMIT: Self = Self(88);
    /// A newer producer has the transactional id.
    pub const PRODUCER_FENCED: Self = Self(90);
    /// The broker does not know the topic id.
    pub const UNKNOWN_TOPIC_ID: Self = Self(100);
    /// A fetch session mixed topic names and ids.
    pub const FETCH_SESSION_TOPIC_ID_ERROR: Self = Self(106);
    /// The member must give up its partitions and join again.
    pub const FENCED_MEMBER_EPOCH: Self = Self(110);
    /// Another member still holds the `group.instance.id`.
    pub const UNRELEASED_INSTANCE_ID: Self = Self(111);
    /// The broker has no such assignor.
    pub const UNSUPPORTED_ASSIGNOR: Self = Self(112);
    /// The member has a newer epoch than the request.
    pub const STALE_MEMBER_EPOCH: Self = Self(113);
    /// The transaction must be aborted; the producer may go on.
    pub const TRANSACTION_ABORTABLE: Self = Self(120);
    /// The subscription's pattern does not compile.
    pub const INVALID_REGULAR_EXPRESSION: Self = Self(128);
    /// The client must start again from its bootstrap servers.
    pub const REBOOTSTRAP_REQUIRED: Self = Self(129);
}

/// The number that a reply carries for `result`.
pub(crate) fn wire_code<T>(result: &Result<T, ErrorCode>) -> i16 {
    match result {
        Ok(_) => 0,
        Err(error) => error.0,
    }
}

/// An error code with the text that some replies carry beside it.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) code: ErrorCode,
    pub(crate) message: Option<String>,
    /// The index in its batch of each record at fault, and what is wrong with it.
    pub(crate) records: Vec<(i32, &'static str)>,
}

impl Refusal {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            message: Some(message.into()),
            ..code.into()
        }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self {
            code,
            message: None,
            records: Vec::new(),
        }
    }
}
