//! Asking for offsets: where a partition starts and ends, and what a group has committed.

use std::collections::BTreeMap;

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetFetchRequest, OffsetFetchResponse,
};

use crate::{Code, CoordinatorApi, Failure, Kind, StrBytes, TopicName, TopicPartition, by_topic};

/// A place in a partition that its leader can give the offset of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Landmark {
    /// The first record that is still kept.
    Earliest,
    /// The end, as the request's isolation level sees it.
    Latest,
    /// The first record at or after this time, in milliseconds since the Unix epoch.
    Time(i64),
}

/// An offset, with what is needed to tell later whether it still means the same.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    /// The next offset to read.
    pub offset: i64,
    /// The leader epoch of the record before it, or -1.
    pub leader_epoch: i32,
    /// What the application committed with it.
    pub metadata: String,
}

impl Position {
    /// An offset of which nothing else is known.
    pub fn at(offset: i64) -> Self {
        Self::in_epoch(offset, -1)
    }

    /// An offset without metadata.
    pub fn in_epoch(offset: i64, leader_epoch: i32) -> Self {
        Self {
            offset,
            leader_epoch,
            metadata: String::new(),
        }
    }
}

/// A group's member, as its commits name it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Committer {
    /// The member's id.
    pub member_id: StrBytes,
    /// Its `group.instance.id`.
    pub instance_id: Option<StrBytes>,
    /// The group's generation, or the member's epoch.
    pub generation: i32,
}

/// A reply's answers by partition.
#[derive(Debug)]
pub struct Positions {
    answers: Result<Answers, Failure>,
    sought: &'static str,
}

type Answers = BTreeMap<TopicPartition, Result<Position, Code>>;

/// Asks a leader for landmarks. Each partition comes once, in order, with its leader's epoch.
pub fn list_offsets(
    queries: &[(TopicPartition, i32, Landmark)],
    read_committed: bool,
) -> ListOffsetsRequest {
    let partitions = queries.iter().map(|(place, leader_epoch, landmark)| {
        let timestamp = match landmark {
            Landmark::Earliest => -2,
            Landmark::Latest => -1,
            // Negative times have other meanings.
            Landmark::Time(millis) => *millis.max(&0),
        };
        let partition = ListOffsetsPartition::default()
            .with_partition_index(place.partition)
            .with_current_leader_epoch(*leader_epoch)
            .with_timestamp(timestamp);
        (&place.topic, partition)
    });
    let topics = by_topic(partitions).into_iter().map(|(name, partitions)| {
        ListOffsetsTopic::default()
            .with_name(name.to_wire())
            .with_partitions(partitions)
    });
    ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_isolation_level(read_committed.into())
        .with_topics(topics.collect())
}

/// Asks a coordinator for a group's commits, once no open transaction could change them.
pub fn offset_fetch(group_id: &str, places: &[TopicPartition]) -> OffsetFetchRequest {
    let topics = by_topic(places.iter().map(|place| (&place.topic, place.partition)));
    let topics = topics.into_iter().map(|(name, partitions)| {
        OffsetFetchRequestTopics::default()
            .with_name(name.to_wire())
            .with_partition_indexes(partitions)
    });
    let group = OffsetFetchRequestGroup::default()
        .with_group_id(StrBytes::from_string(group_id.to_owned()).into())
        .with_member_id(None)
        .with_member_epoch(-1)
        .with_topics(Some(topics.collect()));
    OffsetFetchRequest::default()
        .with_groups(vec![group])
        .with_require_stable(true)
}

impl Positions {
    /// Reads the reply to [`list_offsets`].
    pub fn listed(reply: Result<ListOffsetsResponse, Failure>) -> Self {
        Self {
            answers: reply.map(listed_answers),
            sought: "offsets",
        }
    }

    /// Reads the reply to [`offset_fetch`].
    pub fn committed(reply: Result<OffsetFetchResponse, Failure>) -> Self {
        Self {
            answers: reply.and_then(committed_answers),
            sought: "committed offset",
        }
    }

    /// A partition's answer. `None` means that the broker said there is no such offset; a partition
    /// that it left out is a failure to try again.
    pub fn of(&self, place: &TopicPartition) -> Result<Option<Position>, Failure> {
        let answers = self.answers.as_ref().map_err(Failure::clone)?;
        let cannot_read = || format!("cannot read the {} of {place}", self.sought);
        let failure = match answers.get(place) {
            Some(Ok(position)) => return Ok((position.offset >= 0).then(|| position.clone())),
            Some(Err(code)) => Failure::refused(*code, cannot_read()),
            None => {
                Failure::new(Kind::Protocol, "the reply leaves it out").in_context(cannot_read())
            }
        };
        Err(failure.in_partition(place))
    }
}

fn listed_answers(response: ListOffsetsResponse) -> Answers {
    let mut answers = Answers::new();
    for topic in response.topics {
        let name = TopicName::from_wire(&topic.name);
        for found in topic.partitions {
            let place = TopicPartition::new(name.clone(), found.partition_index);
            let position = Position::in_epoch(found.offset, found.leader_epoch);
            answers.insert(place, unless_refused(found.error_code, position));
        }
    }
    answers
}

fn committed_answers(response: OffsetFetchResponse) -> Result<Answers, Failure> {
    if let Some(code) = OffsetFetchRequest::error(&response) {
        let message = "cannot read the group's committed offsets";
        return Err(Failure::refused(code, message));
    }
    let mut answers = Answers::new();
    for topic in response.groups.into_iter().flat_map(|group| group.topics) {
        let name = TopicName::from_wire(&topic.name);
        for found in topic.partitions {
            let place = TopicPartition::new(name.clone(), found.partition_index);
            let position = Position {
                offset: found.committed_offset,
                leader_epoch: found.committed_leader_epoch,
                metadata: found.metadata.unwrap_or_default().to_string(),
            };
            answers.insert(place, unless_refused(found.error_code, position));
        }
    }
    Ok(answers)
}

fn unless_refused(error_code: i16, position: Position) -> Result<Position, Code> {
    Code::try_from_code(error_code).map_or(Ok(position), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A broker would show a replica what is beyond the high watermark.
    #[test]
    fn offsets_are_listed_as_a_consumer() {
        assert_eq!(list_offsets(&[], false).replica_id.0, -1);
    }
}
