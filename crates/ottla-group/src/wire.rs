//! The subscriptions and assignments that classic members pass to each other through the broker.

use std::collections::BTreeSet;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use ottla_protocol::messages::consumer_protocol_assignment::TopicPartition as AssignedTopic;
use ottla_protocol::messages::consumer_protocol_subscription::TopicPartition as OwnedTopic;
use ottla_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use ottla_protocol::{
    Decodable, Encodable, Failure, Kind, StrBytes, TopicName, TopicPartition, by_topic, decode,
};

/// Version 1 added owned partitions, 2 the generation and 3 the rack. Versions only ever append
/// fields, so every client reads a newer one as the newest that it knows.
const VERSION: i16 = 3;

pub(crate) const NO_GENERATION: i32 = -1;

/// An assignment's user data, for a static member whose rejoin some partitions wait for. If it
/// restarts first, its successor is given the same assignment without a rebalance, and could not
/// know otherwise that they have no owner. Java's and librdkafka's assignors read no user data here.
const REJOIN: &[u8] = b"rejoin";

/// What an assignor keeps in a subscription's user data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum UserData {
    Unused,
    /// For "sticky", whose members own nothing when they join: the last assignment, and then its
    /// generation, which Java before 2.3 leaves out.
    LastAssignment,
    /// For "cooperative-sticky". Java writes the generation alone, and before 3.4 reads it only
    /// from here. librdkafka writes the layout of "sticky", and reads none.
    Generation,
}

/// What a member tells the leader when it joins.
#[derive(Debug)]
pub(crate) struct Offer<'a> {
    pub(crate) topics: &'a BTreeSet<TopicName>,
    pub(crate) rack: Option<StrBytes>,
    pub(crate) held: &'a BTreeSet<TopicPartition>,
    pub(crate) generation: i32,
    pub(crate) last_assignment: Option<&'a LastAssignment>,
}

/// What the last completed rebalance gave a member, whether or not it still holds it.
#[derive(Debug)]
pub(crate) struct LastAssignment {
    pub(crate) partitions: BTreeSet<TopicPartition>,
    pub(crate) generation: i32,
}

/// What the leader gave a member.
#[derive(Debug, Default)]
pub(crate) struct Assignment {
    pub(crate) partitions: BTreeSet<TopicPartition>,
    pub(crate) must_rejoin: bool,
}

impl Assignment {
    /// The broker sends no bytes at all to a member that the leader left out.
    pub(crate) fn read(bytes: Bytes) -> Result<Self, Failure> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let assignment: ConsumerProtocolAssignment = read_versioned(bytes)?;
        let mut partitions = BTreeSet::new();
        for topic in assignment.assigned_partitions {
            let name = TopicName::new(&topic.topic);
            let indexes = topic.partitions.into_iter().filter(|index| *index >= 0);
            partitions.extend(indexes.map(|index| TopicPartition::new(name.clone(), index)));
        }
        Ok(Self {
            partitions,
            must_rejoin: assignment.user_data.as_deref() == Some(REJOIN),
        })
    }
}

pub(crate) fn write_subscription(offer: &Offer<'_>, kind: UserData) -> Result<Bytes, Failure> {
    let user_data = match (kind, offer.last_assignment) {
        (UserData::Generation, _) => Bytes::copy_from_slice(&offer.generation.to_be_bytes()),
        (UserData::LastAssignment, Some(last)) => write_last_assignment(last)?,
        _ => Bytes::new(),
    };
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(offer.topics.iter().map(|name| name.to_wire().0).collect())
        .with_user_data(Some(user_data))
        .with_owned_partitions(owned_topics(offer.held))
        .with_generation_id(offer.generation)
        .with_rack_id(offer.rack.clone());
    write_versioned(&subscription)
}

/// Reads a subscription, with what its user data says moved into the fields of the newest version.
/// User data only helps stickiness, so it is passed over if it cannot be read.
pub(crate) fn read_subscription(
    bytes: Bytes,
    kind: UserData,
) -> Result<ConsumerProtocolSubscription, Failure> {
    let mut subscription: ConsumerProtocolSubscription = read_versioned(bytes)?;
    let mut user_data = subscription.user_data.take().unwrap_or_default();
    match kind {
        UserData::LastAssignment => {
            if let Some((topics, generation)) = read_last_assignment(user_data) {
                subscription.owned_partitions = topics;
                subscription.generation_id = generation;
            }
        }
        UserData::Generation if subscription.generation_id < 0 => {
            subscription.generation_id = if user_data.len() == size_of::<i32>() {
                user_data.get_i32()
            } else {
                read_last_assignment(user_data).map_or(NO_GENERATION, |(_, generation)| generation)
            };
        }
        UserData::Generation | UserData::Unused => {}
    }
    Ok(subscription)
}

pub(crate) fn write_assignment(
    topics: Vec<(&TopicName, Vec<i32>)>,
    must_rejoin: bool,
) -> Result<Bytes, Failure> {
    let topics = topics.into_iter().map(|(name, partitions)| {
        AssignedTopic::default()
            .with_topic(name.to_wire())
            .with_partitions(partitions)
    });
    let user_data = if must_rejoin { REJOIN } else { &[] };
    let assignment = ConsumerProtocolAssignment::default()
        .with_assigned_partitions(topics.collect())
        .with_user_data(Some(Bytes::from_static(user_data)));
    write_versioned(&assignment)
}

/// Reads the partitions of a classic member's assignment.
pub fn read_assignment(bytes: Bytes) -> Result<BTreeSet<TopicPartition>, Failure> {
    Assignment::read(bytes).map(|assignment| assignment.partitions)
}

fn owned_topics(partitions: &BTreeSet<TopicPartition>) -> Vec<OwnedTopic> {
    let entries = partitions
        .iter()
        .map(|place| (&place.topic, place.partition));
    let topics = by_topic(entries).into_iter().map(|(name, partitions)| {
        OwnedTopic::default()
            .with_topic(name.to_wire())
            .with_partitions(partitions)
    });
    topics.collect()
}

fn write_last_assignment(last: &LastAssignment) -> Result<Bytes, Failure> {
    let topics = owned_topics(&last.partitions);
    let mut bytes = BytesMut::new();
    bytes.put_i32(i32::try_from(topics.len()).unwrap_or(i32::MAX));
    for topic in &topics {
        write(topic, &mut bytes)?;
    }
    bytes.put_i32(last.generation);
    Ok(bytes.freeze())
}

fn read_last_assignment(mut bytes: Bytes) -> Option<(Vec<OwnedTopic>, i32)> {
    let mut topics = Vec::new();
    for _ in 0..bytes.try_get_i32().ok()? {
        topics.push(decode(&mut bytes, VERSION).ok()?);
    }
    Some((topics, bytes.try_get_i32().unwrap_or(NO_GENERATION)))
}

fn write_versioned(message: &impl Encodable) -> Result<Bytes, Failure> {
    let mut bytes = BytesMut::new();
    bytes.put_i16(VERSION);
    write(message, &mut bytes)?;
    Ok(bytes.freeze())
}

fn write(message: &impl Encodable, bytes: &mut BytesMut) -> Result<(), Failure> {
    message.encode(bytes, VERSION).map_err(|error| {
        let message = format!("a topic's name or client.rack is too long; shorten it: {error}");
        Failure::new(Kind::Config, message)
    })
}

fn read_versioned<M: Decodable>(mut bytes: Bytes) -> Result<M, Failure> {
    match bytes.try_get_i16() {
        Ok(version) if version >= 0 => decode(&mut bytes, version.min(VERSION)),
        _ => Err(Failure::new(Kind::Protocol, "it has no valid version")),
    }
}
