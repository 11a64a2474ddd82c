//! A group as the assignors see it: members and topics by index, and each partition's claimant.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use ottla_protocol::messages::ConsumerProtocolSubscription;
use ottla_protocol::messages::join_group_response::JoinGroupResponseMember;
use ottla_protocol::{Failure, Kind, Metadata, StrBytes, TopicName};

use crate::catalog::partition_count;
use crate::wire::{self, UserData};

/// For each topic of a roster and each of its partitions, the index of the member that gets it.
pub(super) type Plan = Vec<Vec<Option<usize>>>;

#[derive(Debug)]
pub(super) struct Roster {
    /// In Java's order: static members by instance id, so that a restart does not move their
    /// partitions, then the others by member id.
    pub(super) members: Vec<Participant>,
    /// Every topic that has a subscriber, by name.
    pub(super) topics: Vec<Topic>,
    /// About a member whose subscription could not be read.
    pub(super) complaint: Option<Failure>,
}

#[derive(Debug)]
pub(super) struct Participant {
    pub(super) id: StrBytes,
    pub(super) instance_id: Option<StrBytes>,
    pub(super) rack: Option<StrBytes>,
}

#[derive(Debug)]
pub(super) struct Topic {
    pub(super) name: TopicName,
    /// Ascending, and never empty.
    pub(super) subscribers: Vec<usize>,
    /// One for each partition.
    pub(super) claims: Vec<Claim>,
}

/// Who says that a partition is theirs. The highest generation wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    Free,
    Held {
        member: usize,
        generation: i32,
    },
    /// Several members of one generation, of whom none can be believed.
    Contested {
        generation: i32,
    },
}

impl Claim {
    pub(super) fn owner(self) -> Option<usize> {
        match self {
            Self::Held { member, .. } => Some(member),
            _ => None,
        }
    }

    fn challenge(&mut self, member: usize, generation: i32) {
        let standing = match *self {
            Self::Free => None,
            Self::Held { generation, .. } | Self::Contested { generation } => Some(generation),
        };
        match Some(generation).cmp(&standing) {
            Ordering::Greater => *self = Self::Held { member, generation },
            Ordering::Equal if self.owner() != Some(member) => {
                *self = Self::Contested { generation };
            }
            _ => {}
        }
    }
}

impl Roster {
    pub(super) fn read(
        joined: &[JoinGroupResponseMember],
        user_data: UserData,
        metadata: &Metadata,
    ) -> Self {
        let mut joined: Vec<_> = joined.iter().collect();
        joined.sort_by_key(|member| &member.member_id);
        joined.dedup_by_key(|member| &member.member_id);
        joined.sort_by_key(|member| {
            let instance_id = member.group_instance_id.as_ref();
            (instance_id.is_none(), instance_id)
        });

        let mut members = Vec::new();
        let mut subscribers: HashMap<StrBytes, Vec<usize>> = HashMap::new();
        let mut claims = Vec::new();
        let mut complaint = None;
        for (index, member) in joined.into_iter().enumerate() {
            // One broken member gets nothing, rather than keep the whole group from forming.
            let subscription = wire::read_subscription(member.metadata.clone(), user_data)
                .unwrap_or_else(|cause| {
                    complaint = Some(unreadable(&member.member_id, cause));
                    ConsumerProtocolSubscription::default()
                });
            for topic in subscription.topics {
                let subscribers = subscribers.entry(topic).or_default();
                if subscribers.last() != Some(&index) {
                    subscribers.push(index);
                }
            }
            claims.push((subscription.generation_id, subscription.owned_partitions));
            members.push(Participant {
                id: member.member_id.clone(),
                instance_id: member.group_instance_id.clone(),
                rack: subscription.rack_id,
            });
        }

        let mut roster = Self {
            members,
            topics: sorted_topics(subscribers, metadata),
            complaint,
        };
        for (member, (generation, owned)) in claims.into_iter().enumerate() {
            for topic in owned {
                roster.claim(member, generation, &topic.topic, &topic.partitions);
            }
        }
        roster
    }

    pub(super) fn find_topic(&self, name: &str) -> Option<usize> {
        let compare = |topic: &Topic| topic.name.as_str().cmp(name);
        self.topics.binary_search_by(compare).ok()
    }

    pub(super) fn counts(&self) -> BTreeMap<TopicName, usize> {
        let count = |topic: &Topic| (topic.name.clone(), topic.claims.len());
        self.topics.iter().map(count).collect()
    }

    pub(super) fn empty_plan(&self) -> Plan {
        let topics = self.topics.iter();
        topics.map(|topic| vec![None; topic.claims.len()]).collect()
    }

    fn claim(&mut self, member: usize, generation: i32, topic: &str, partitions: &[i32]) {
        let Some(topic) = self.find_topic(topic) else {
            return;
        };
        let claims = &mut self.topics[topic].claims;
        for &partition in partitions {
            let index = usize::try_from(partition).ok();
            if let Some(claim) = index.and_then(|index| claims.get_mut(index)) {
                claim.challenge(member, generation);
            }
        }
    }
}

fn sorted_topics(subscribers: HashMap<StrBytes, Vec<usize>>, metadata: &Metadata) -> Vec<Topic> {
    let topics = subscribers.into_iter().map(|(name, subscribers)| {
        let name = TopicName::new(&name);
        let count = partition_count(metadata, &name);
        Topic {
            name,
            subscribers,
            claims: vec![Claim::Free; count],
        }
    });
    let mut topics: Vec<_> = topics.collect();
    topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    topics
}

fn unreadable(member_id: &str, cause: Failure) -> Failure {
    let message = format!(
        "member {member_id} of this group was given no partitions, because its subscription is \
         malformed; check that member's client"
    );
    Failure::new(Kind::Protocol, message).caused_by(cause)
}
