//! All that the cluster knows, as plain data. Nothing here waits, or reads a clock.

pub(crate) mod brokers;
pub(crate) mod coordinators;
pub(crate) mod partition;
pub(crate) mod sessions;
pub(crate) mod topics;

use std::collections::{BTreeMap, BTreeSet};

use self::brokers::Broker;
use self::coordinators::Coordinated;
use self::partition::Partition;
use self::topics::{Topic, Topics};
use crate::fault::Rules;
use crate::group::Group;
use crate::ids::{Ids, Millis, TopicRef};
use crate::log::Batch;
use crate::settings::Settings;
use crate::transactions::{Participant, Protocol, Transactions};
use crate::{Api, ErrorCode, Release};

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) settings: Settings,
    pub(crate) ids: Ids,
    pub(crate) cluster_id: String,
    pub(crate) brokers: BTreeMap<i32, Broker>,
    pub(crate) topics: Topics,
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) transactions: Transactions,
    pub(crate) denied: BTreeSet<Resource>,
    pub(crate) rules: Rules,
    pub(crate) request_counts: BTreeMap<RequestKind, usize>,
    /// The brokers whose parked fetches may now have an answer.
    pub(crate) stirred: BTreeSet<i32>,
    coordinators: BTreeMap<Coordinated, i32>,
}

/// Something that clients can be denied.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Resource {
    Topic(String),
    Coordinated(Coordinated),
    Idempotence,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct RequestKind {
    pub(crate) api: Api,
    pub(crate) version: i16,
    pub(crate) broker: i32,
}

impl State {
    pub(crate) fn new(settings: Settings, brokers: BTreeMap<i32, Broker>, seed: u64) -> Self {
        let mut ids = Ids::new(seed);
        let is_v2 = settings.release >= Release::V4_4 && settings.transaction_version >= 2;
        let protocol = if is_v2 { Protocol::V2 } else { Protocol::V1 };
        Self {
            cluster_id: ids.uuid().simple().to_string(),
            transactions: Transactions::new(protocol, settings.first_producer_epoch),
            settings,
            ids,
            brokers,
            topics: Topics::default(),
            groups: BTreeMap::new(),
            denied: BTreeSet::new(),
            rules: Rules::default(),
            request_counts: BTreeMap::new(),
            stirred: BTreeSet::new(),
            coordinators: BTreeMap::new(),
        }
    }

    pub(crate) fn authorize(&self, resource: &Resource) -> Result<(), ErrorCode> {
        if !self.denied.contains(resource) {
            return Ok(());
        }
        Err(match resource {
            Resource::Topic(_) => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            Resource::Coordinated(Coordinated::Group(_)) => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            Resource::Coordinated(_) => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            Resource::Idempotence => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        })
    }

    pub(crate) fn authorize_topic(&self, name: &str) -> Result<(), ErrorCode> {
        self.authorize(&Resource::Topic(name.to_owned()))
    }

    /// The topic, if it exists and clients may use it.
    pub(crate) fn topic(&self, topic: &TopicRef) -> Result<&Topic, ErrorCode> {
        let name = self
            .topics
            .name_of(topic)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        self.authorize_topic(name)?;
        self.topics
            .get(name)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub(crate) fn partition(&self, topic: &TopicRef, index: i32) -> Result<&Partition, ErrorCode> {
        self.topic(topic)?
            .partition(index)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    /// The partition, for a change that its parked fetches must see.
    pub(crate) fn change_partition(
        &mut self,
        topic: &str,
        index: i32,
    ) -> Result<&mut Partition, ErrorCode> {
        let partition = self.topics.partition_mut(topic, index);
        let partition = partition.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        self.stirred.extend(&partition.replicas);
        Ok(partition)
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        let groups = self.groups.values().filter_map(Group::next_deadline);
        groups.chain(self.transactions.next_deadline()).min()
    }

    pub(crate) fn expire(&mut self, now: Millis) {
        self.groups.values_mut().for_each(|group| group.expire(now));
        self.transactions.abort_overdue(now, &mut self.ids);
        self.write_markers(now);
    }

    /// Tells the partitions and groups of every transaction that has ended.
    pub(crate) fn write_markers(&mut self, now: Millis) {
        for ending in self.transactions.take_endings() {
            for participant in ending.participants {
                match participant {
                    Participant::Partition((topic, index)) => {
                        if let Ok(partition) = self.change_partition(&topic, index) {
                            partition.log.append(Batch::marker(
                                ending.producer,
                                ending.verdict,
                                now,
                            ));
                        }
                    }
                    Participant::Group(name) => {
                        let _ = self.transactions.enter_group_log(&name, ending.producer);
                        if let Some(group) = self.groups.get_mut(&name) {
                            group
                                .offsets
                                .end_transaction(ending.producer.id, ending.verdict);
                        }
                    }
                }
            }
        }
    }
}
