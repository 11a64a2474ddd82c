//! Putting a coordinator's refusals into words that say what to change.

use ottla_protocol::messages::*;
use ottla_protocol::{Code, CoordinatorApi, Failure, Kind};

use super::TransactionReply;
use super::requests::Signature;
use super::steps::Ask;

impl Signature {
    /// Fails if the reply has an error, or leaves out a partition that was asked about.
    pub(super) fn check(&self, ask: &Ask, reply: &TransactionReply) -> Result<(), Failure> {
        let could_not = || format!("transactional id {} could not {}", self.id, ask.purpose());
        match reply.error() {
            Some(code) => Err(self.explain(ask, code, could_not())),
            None if reply.partitions() < ask.partitions() => {
                let message = format!("{}: the reply leaves partitions out", could_not());
                Err(Failure::new(Kind::Protocol, message).unanswered())
            }
            None => Ok(()),
        }
    }

    fn explain(&self, ask: &Ask, code: Code, could_not: String) -> Failure {
        let timeout = format!("transaction.timeout.ms ({:?})", self.timeout);
        let because = |reason: &str| Failure::refused(code, format!("{could_not}: {reason}"));
        match (ask, code) {
            (_, Code::ProducerFenced | Code::InvalidProducerEpoch) => {
                let reason = format!(
                    "it is fenced, by a newer producer with this id or because a transaction \
                     outlasted {timeout}"
                );
                because(&reason).of_kind(Kind::Fenced)
            }
            (_, Code::InvalidProducerIdMapping) => {
                let reason = "it is fenced, by a newer producer with this id or because it was \
                              idle for the broker's transactional.id.expiration.ms";
                because(reason).of_kind(Kind::Fenced)
            }
            (Ask::Commit, Code::InvalidTxnState) => because(&format!(
                "the coordinator has aborted the transaction, as it does after {timeout}"
            )),
            (_, Code::InvalidTransactionTimeout) => {
                let reason = format!("{timeout} is above the broker's transaction.max.timeout.ms");
                because(&reason).of_kind(Kind::Config)
            }
            // Whoever gives these has lost track of the request, which may still be on its way.
            (_, Code::RequestTimedOut | Code::NetworkException | Code::UnknownServerError) => {
                Failure::refused(code, could_not).unanswered()
            }
            _ => Failure::refused(code, could_not),
        }
    }
}

impl Ask {
    /// Names the release that has the request version which the broker lacks.
    pub(super) fn explain_unsupported(&self, failure: Failure) -> Failure {
        let advice = match self {
            _ if failure.kind() != Kind::Unsupported => return failure,
            Self::Init => {
                "going on after a failed write needs Kafka 2.5 or later (KIP-360); \
                 build a new producer"
            }
            Self::CommitOffsets { .. } => {
                "committing a group member's offsets in a transaction needs Kafka 2.5 or later \
                 (KIP-447); on an older broker, assign the partitions instead of subscribing"
            }
            _ => return failure,
        };
        failure.in_context(advice)
    }

    fn purpose(&self) -> &'static str {
        match self {
            Self::Init => "start",
            Self::AddPartitions(_) => "add partitions",
            Self::CompareStarts { .. } => "read its group's offsets",
            Self::AddOffsets => "add a group",
            Self::CommitOffsets { .. } => "commit offsets",
            Self::Commit => "commit",
            Self::Abort => "abort",
        }
    }

    fn partitions(&self) -> usize {
        match self {
            Self::AddPartitions(places) => places.len(),
            Self::CommitOffsets { partitions, .. } => *partitions,
            _ => 0,
        }
    }
}

impl TransactionReply {
    fn error(&self) -> Option<Code> {
        match self {
            Self::Init(response, _) => InitProducerIdRequest::error(response),
            Self::AddPartitions(response) => AddPartitionsToTxnRequest::error(response),
            Self::ReadOffsets(response) => OffsetFetchRequest::error(response),
            Self::AddOffsets(response) => AddOffsetsToTxnRequest::error(response),
            Self::CommitOffsets(response) => TxnOffsetCommitRequest::error(response),
            Self::End(response) => EndTxnRequest::error(response),
        }
    }

    fn partitions(&self) -> usize {
        match self {
            Self::AddPartitions(response) => {
                let topics = response.results_by_topic_v3_and_below.iter();
                topics.map(|topic| topic.results_by_partition.len()).sum()
            }
            Self::CommitOffsets(response) => {
                let topics = response.topics.iter();
                topics.map(|topic| topic.partitions.len()).sum()
            }
            _ => 0,
        }
    }
}
