//! OffsetCommit's request and reply.

use std::collections::BTreeMap;

use ottla_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ottla_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use ottla_protocol::{
    Code, Failure, Kind, Position, StrBytes, TopicName, TopicPartition, by_topic,
};

use super::Standing;

pub(super) fn request(
    group_id: &str,
    standing: &Standing,
    offsets: &BTreeMap<TopicPartition, Position>,
) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|(place, position)| {
        let partition = OffsetCommitRequestPartition::default()
            .with_partition_index(place.partition)
            .with_committed_offset(position.offset)
            .with_committed_leader_epoch(position.leader_epoch)
            .with_committed_metadata(Some(StrBytes::from_string(position.metadata.clone())));
        (&place.topic, partition)
    });
    let topics = by_topic(partitions).into_iter().map(|(name, partitions)| {
        OffsetCommitRequestTopic::default()
            .with_name(name.to_wire())
            .with_partitions(partitions)
    });
    let request = OffsetCommitRequest::default()
        .with_group_id(StrBytes::from_string(group_id.to_owned()).into())
        .with_topics(topics.collect());
    match standing {
        Standing::Member(member) => request
            .with_member_id(member.member_id.clone())
            .with_group_instance_id(member.instance_id.clone())
            .with_generation_id_or_member_epoch(member.generation),
        Standing::Independent | Standing::Outside(_) => request,
    }
}

/// A reply's error codes by partition.
pub(super) struct Verdicts(Result<BTreeMap<TopicPartition, i16>, Failure>);

impl Verdicts {
    pub(super) fn read(reply: Result<OffsetCommitResponse, Failure>) -> Self {
        Self(reply.map(|response| {
            let mut codes = BTreeMap::new();
            for topic in &response.topics {
                let name = TopicName::from_wire(&topic.name);
                for partition in &topic.partitions {
                    let place = TopicPartition::new(name.clone(), partition.partition_index);
                    codes.insert(place, partition.error_code);
                }
            }
            codes
        }))
    }

    /// A partition that the reply leaves out is a failure to try again, never a success.
    pub(super) fn of(&self, place: &TopicPartition) -> Result<(), Failure> {
        let codes = self.0.as_ref().map_err(Failure::clone)?;
        let message = |reason| format!("cannot commit the offset of {place}{reason}");
        let failure = match codes.get(place).map(|code| Code::try_from_code(*code)) {
            Some(None) => return Ok(()),
            Some(Some(code)) => Failure::refused(code, message(reason_for(code))),
            None => Failure::new(Kind::Protocol, message(": the reply leaves it out")),
        };
        Err(failure.in_partition(place))
    }
}

fn reason_for(code: Code) -> &'static str {
    match code {
        Code::OffsetMetadataTooLarge => {
            ": its metadata is over the broker's offset.metadata.max.bytes"
        }
        Code::UnknownMemberId => ": the group has members, and this consumer is not one",
        _ => "",
    }
}
