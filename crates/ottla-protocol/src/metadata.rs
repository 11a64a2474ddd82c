//! What the client knows of the cluster, and the rules for believing news.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::messages::metadata_response::{
    MetadataResponsePartition, MetadataResponseTopic,
};

use crate::{BrokerId, Code, Endpoint, Failure, TopicName, TopicPartition, Uuid};

/// A snapshot of the brokers, and of the topics in use.
#[derive(Debug, Clone, Default)]
pub struct Metadata {
    /// The cluster's id, once a broker has given one.
    pub cluster_id: Option<String>,
    /// The broker that takes requests for the controller.
    pub controller: Option<BrokerId>,
    /// The live brokers.
    pub brokers: BTreeMap<BrokerId, Broker>,
    /// The topics that a broker has answered for. A topic that has not changed keeps its `Arc`.
    pub topics: BTreeMap<TopicName, Arc<TopicMetadata>>,
    /// Whether `topics` comes from a list of every topic, and not only of those in use.
    pub lists_all_topics: bool,
    /// Why the last refresh failed, until one succeeds.
    pub failure: Option<Failure>,
}

/// A live broker.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Broker {
    /// Its advertised address.
    pub endpoint: Endpoint,
    /// Its `broker.rack`.
    pub rack: Option<String>,
}

/// One topic.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TopicMetadata {
    /// Nil on brokers before 2.8. Another id under the same name is another topic.
    pub id: Uuid,
    /// The id of the deleted topic that had this name before, which a lagging broker still serves.
    pub former_id: Option<Uuid>,
    /// Whether Kafka itself keeps the topic.
    pub internal: bool,
    /// Each partition's leader. Empty until the topic has been seen; a refusal does not clear it,
    /// because a restarting broker denies live topics.
    pub leaders: Vec<Leader>,
    /// The error of the latest answer, and since when every answer has had it.
    pub refusal: Option<(Code, Instant)>,
}

/// Who leads a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Leader {
    /// `None` during an election, or while no replica is live.
    pub broker: Option<BrokerId>,
    /// Rises with each election; -1 where the broker does not say.
    pub epoch: i32,
}

impl Broker {
    /// Reads a broker from a reply. A port out of range gives `None`.
    pub fn from_wire(host: &str, port: i32, rack: Option<&str>) -> Option<Self> {
        Some(Self {
            endpoint: Endpoint::from_wire(host, port)?,
            rack: rack.map(str::to_owned),
        })
    }
}

impl Leader {
    /// No leader, and no epoch.
    pub const NONE: Self = Self::from_wire(-1, -1);

    /// Reads a leader from a reply, where -1 stands for none.
    pub const fn from_wire(broker: BrokerId, epoch: i32) -> Self {
        let broker = if broker >= 0 { Some(broker) } else { None };
        Self { broker, epoch }
    }

    /// A lagging broker serves old leaders. Equal epochs pass, since some services move a leader
    /// without an election.
    fn updated(self, news: Self) -> Self {
        if news.epoch < 0 || news.epoch >= self.epoch {
            news
        } else {
            self
        }
    }
}

impl TopicMetadata {
    /// The leader of one partition, if the partition is known.
    pub fn leader(&self, partition: i32) -> Option<Leader> {
        self.leaders.get(usize::try_from(partition).ok()?).copied()
    }

    /// Whether this is another topic than the one that had `id`, under the same name.
    pub fn replaces(&self, id: Uuid) -> bool {
        !id.is_nil() && !self.id.is_nil() && id != self.id
    }

    /// The latest refusal, as an error that says what to do.
    pub fn failure(&self, name: &TopicName) -> Option<Failure> {
        let (code, _) = self.refusal?;
        let message = match code {
            Code::UnknownTopicOrPartition => format!("topic {name} does not exist; create it"),
            Code::TopicAuthorizationFailed => {
                format!("this client may not use topic {name}; check the topic's ACLs")
            }
            _ => format!("the cluster cannot serve topic {name}"),
        };
        Some(Failure::refused(code, message).in_topic(name))
    }

    fn updated(&self, news: &MetadataResponseTopic, now: Instant) -> Self {
        let refusal = match Code::try_from_code(news.error_code) {
            None if news.partitions.is_empty() => Some(Code::LeaderNotAvailable),
            refusal => refusal,
        };
        if let Some(code) = refusal {
            let unbroken = self.refusal.filter(|(earlier, _)| *earlier == code);
            return Self {
                refusal: unbroken.or(Some((code, now))),
                ..self.clone()
            };
        }

        if self.former_id == Some(news.topic_id) {
            return self.clone();
        }

        let mut updated = Self {
            internal: news.is_internal,
            refusal: None,
            ..self.clone()
        };
        if !news.topic_id.is_nil() {
            updated.id = news.topic_id;
        }
        if updated.replaces(self.id) {
            updated.former_id = Some(self.id);
            updated.leaders.clear();
        }
        // Without ids, lower epochs may be those of a new topic. Ignoring them would then be for
        // ever, while believing a lagging broker lasts only until the next refresh.
        let has_gone_back = |partition: &MetadataResponsePartition| {
            let known = self.leader(partition.partition_index);
            known.is_some_and(|known| (0..known.epoch).contains(&partition.leader_epoch))
        };
        if updated.id.is_nil()
            && (self.refusal.is_some() || news.partitions.iter().any(has_gone_back))
        {
            updated.leaders.clear();
        }
        // Partitions are never removed, so a shorter list is only an older one.
        let count = updated.leaders.len().max(news.partitions.len());
        updated.leaders.resize(count, Leader::NONE);
        for partition in &news.partitions {
            let index = usize::try_from(partition.partition_index).ok();
            if let Some(leader) = index.and_then(|index| updated.leaders.get_mut(index)) {
                let news = Leader::from_wire(partition.leader_id.0, partition.leader_epoch);
                *leader = leader.updated(news);
            }
        }
        updated
    }
}

impl Metadata {
    /// The leader of a partition, if the partition is known.
    pub fn leader(&self, place: &TopicPartition) -> Option<Leader> {
        self.topics.get(&place.topic)?.leader(place.partition)
    }

    /// Takes in a Metadata reply, and says whether anything changed. With `lists_all_topics`, a
    /// topic that the reply leaves out counts as refused.
    pub fn merge(
        &mut self,
        reply: &MetadataResponse,
        lists_all_topics: bool,
        now: Instant,
    ) -> bool {
        let brokers = reply.brokers.iter().filter_map(|broker| {
            let at = Broker::from_wire(&broker.host, broker.port, broker.rack.as_deref())?;
            Some((broker.node_id.0, at))
        });
        let brokers: BTreeMap<_, _> = brokers.collect();
        // A broker that has just started knows no brokers, and denies every topic.
        if brokers.is_empty() {
            return false;
        }
        let mut changed = self.failure.take().is_some() || brokers != self.brokers;
        self.brokers = brokers;
        self.lists_all_topics |= lists_all_topics;
        self.controller = Some(reply.controller_id.0).filter(|id| *id >= 0);
        if let Some(id) = &reply.cluster_id {
            self.cluster_id = Some(id.to_string());
        }

        let missing =
            MetadataResponseTopic::default().with_error_code(Code::UnknownTopicOrPartition.code());
        let mut news = BTreeMap::new();
        if lists_all_topics {
            news.extend(self.topics.keys().map(|name| (name.clone(), &missing)));
        }
        for topic in &reply.topics {
            news.extend(topic.name.iter().map(|name| (TopicName::new(name), topic)));
        }
        for (name, news) in news {
            let known = self.topics.entry(name).or_default();
            let updated = known.updated(news, now);
            if updated != **known {
                *known = Arc::new(updated);
                changed = true;
            }
        }
        changed
    }

    /// Takes in the new leader that a refusing broker named (KIP-951), and says whether it was news.
    pub fn hint(&mut self, place: &TopicPartition, leader: Leader, at: Option<Broker>) -> bool {
        let (Some(id), Some(topic)) = (leader.broker, self.topics.get_mut(&place.topic)) else {
            return false;
        };
        let known = topic.leader(place.partition);
        if known.is_none_or(|known| leader.epoch <= known.epoch) {
            return false;
        }
        Arc::make_mut(topic).leaders[place.partition as usize] = leader;
        self.brokers.extend(at.map(|broker| (id, broker)));
        true
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kafka_protocol::messages::metadata_response::MetadataResponseBroker;

    use super::*;

    fn reply(id: u128, leaders: &[(i32, i32)]) -> MetadataResponse {
        let partitions = leaders.iter().zip(0..).map(|(&(leader, epoch), index)| {
            MetadataResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(leader.into())
                .with_leader_epoch(epoch)
        });
        let topic = MetadataResponseTopic::default()
            .with_name(Some(TopicName::new("t").to_wire()))
            .with_topic_id(Uuid::from_u128(id))
            .with_partitions(partitions.collect());
        let broker = MetadataResponseBroker::default().with_host("b".into());
        MetadataResponse::default()
            .with_brokers(vec![broker])
            .with_topics(vec![topic])
    }

    fn leaders_after(replies: &[MetadataResponse]) -> Vec<(i32, i32)> {
        let mut metadata = Metadata::default();
        for reply in replies {
            metadata.merge(reply, false, Instant::now());
        }
        let leaders = metadata.topics[&TopicName::new("t")].leaders.iter();
        leaders.map(|l| (l.broker.unwrap_or(-1), l.epoch)).collect()
    }

    #[test]
    fn a_lagging_broker_cannot_bring_back_old_leaders_or_remove_partitions() {
        let replies = [reply(1, &[(2, 5), (1, 0)]), reply(1, &[(1, 4)])];
        assert_eq!(leaders_after(&replies), [(2, 5), (1, 0)]);
    }

    #[test]
    fn a_leader_may_move_with_an_equal_or_absent_epoch() {
        let replies = [reply(1, &[(1, 5), (1, 5)]), reply(1, &[(2, 5), (3, -1)])];
        assert_eq!(leaders_after(&replies), [(2, 5), (3, -1)]);
    }

    #[test]
    fn a_recreated_topic_starts_afresh() {
        let old = reply(1, &[(2, 5), (2, 5)]);
        let replies = [old.clone(), reply(2, &[(1, 0)]), old];
        assert_eq!(leaders_after(&replies), [(1, 0)]);
        let without_ids = [reply(0, &[(2, 5), (2, 5)]), reply(0, &[(1, 0)])];
        assert_eq!(leaders_after(&without_ids), [(1, 0)]);
    }

    #[test]
    fn a_denial_or_an_empty_broker_list_keeps_what_is_known() {
        let mut denial = reply(0, &[]);
        denial.topics[0].error_code = 3;
        let no_brokers = reply(1, &[(3, 9)]).with_brokers(Vec::new());
        let replies = [reply(1, &[(2, 5)]), denial, no_brokers];
        assert_eq!(leaders_after(&replies), [(2, 5)]);
    }

    #[test]
    fn only_a_newer_hint_is_believed() {
        let mut metadata = Metadata::default();
        metadata.merge(&reply(1, &[(2, 5)]), false, Instant::now());
        let place = TopicPartition::new(TopicName::new("t"), 0);
        assert!(!metadata.hint(&place, Leader::from_wire(3, 5), None));
        assert!(metadata.hint(&place, Leader::from_wire(3, 6), None));
        assert_eq!(metadata.leader(&place).unwrap().broker, Some(3));
    }

    #[test]
    fn a_refusal_dates_from_the_first_of_its_kind_in_a_row() {
        let (mut metadata, start) = (Metadata::default(), Instant::now());
        let mut refusal_at = |second, error_code| {
            let mut denial = reply(1, &[]);
            denial.topics[0].error_code = error_code;
            metadata.merge(&denial, false, start + Duration::from_secs(second));
            let (code, since) = metadata.topics[&TopicName::new("t")].refusal.unwrap();
            (code, (since - start).as_secs())
        };
        assert_eq!(refusal_at(0, 0), (Code::LeaderNotAvailable, 0));
        assert_eq!(refusal_at(1, 3), (Code::UnknownTopicOrPartition, 1));
        assert_eq!(refusal_at(2, 3), (Code::UnknownTopicOrPartition, 1));
    }

    #[test]
    fn a_moved_broker_is_news_and_a_repeated_reply_is_not() {
        let (mut metadata, now) = (Metadata::default(), Instant::now());
        let mut reply = reply(1, &[(0, 0)]).with_controller_id(0.into());
        assert!(metadata.merge(&reply, true, now));
        assert!(!metadata.merge(&reply, false, now));
        reply.brokers[0].port += 1;
        assert!(metadata.merge(&reply, false, now));
        assert_eq!(
            (metadata.controller, metadata.lists_all_topics),
            (Some(0), true)
        );
    }
}
