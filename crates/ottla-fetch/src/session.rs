//! A fetch session (KIP-227): the broker remembers what was asked, so a request lists only changes.

use std::collections::{BTreeMap, BTreeSet};

use ottla_protocol::messages::FetchRequest;
use ottla_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use ottla_protocol::{TopicPartition, Uuid, Versioned, by_topic};

use crate::Slot;

const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
/// The epoch that starts a session, and closes the one named with it.
const OPENING: i32 = 0;
const CLOSING: i32 = -1;

/// What a request asks of one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ask {
    pub(crate) topic_id: Uuid,
    pub(crate) leader_epoch: i32,
    pub(crate) offset: i64,
    pub(crate) max_bytes: i32,
}

#[derive(Debug, Default)]
pub(crate) struct Session {
    /// 0 while the broker has granted none.
    id: i32,
    epoch: i32,
    asked: BTreeMap<Slot, (TopicPartition, Ask)>,
    /// Counts requests without a session, so that each starts with another partition and the byte
    /// limit starves none. Within a session the broker sees to that.
    rotation: usize,
}

impl Session {
    /// The request for these partitions, which come in the order of their slots.
    pub(crate) fn request(
        &mut self,
        wanted: &[(Slot, &TopicPartition, Ask)],
    ) -> Versioned<FetchRequest> {
        let is_wanted = |slot: &Slot| {
            wanted
                .binary_search_by_key(slot, |(slot, ..)| *slot)
                .is_ok()
        };
        let mut forgotten: Vec<_> = self
            .asked
            .extract_if(.., |slot, _| !is_wanted(slot))
            .map(|(_, old)| old)
            .collect();
        if self.needs_restart(wanted, &forgotten) {
            self.restart();
        }
        if self.epoch == OPENING {
            self.asked.clear();
            forgotten.clear();
        }

        let mut changed = Vec::new();
        for &(slot, place, ask) in wanted {
            match self.asked.get_mut(&slot) {
                Some((_, known)) if *known == ask => continue,
                Some((_, known)) => *known = ask,
                None => {
                    self.asked.insert(slot, (place.clone(), ask));
                }
            }
            changed.push((place, ask));
        }
        if self.epoch == OPENING && !changed.is_empty() {
            let first = self.rotation % changed.len();
            changed.rotate_left(first);
            self.rotation = self.rotation.wrapping_add(1);
        }

        let request = FetchRequest::default()
            .with_session_id(self.id)
            .with_session_epoch(self.epoch)
            .with_topics(fetch_topics(&changed))
            .with_forgotten_topics_data(forgotten_topics(&forgotten));
        match wanted.iter().any(|(.., ask)| ask.topic_id.is_nil()) {
            true => Versioned::from(request).at_most(FIRST_VERSION_WITH_TOPIC_IDS - 1),
            false => request.into(),
        }
    }

    /// Takes in a reply that has no error of its own.
    pub(crate) fn advance(&mut self, granted_id: i32) {
        self.id = granted_id;
        self.epoch = match granted_id {
            0 => OPENING,
            _ => self.epoch.checked_add(1).unwrap_or(1),
        };
    }

    /// Makes the next request a full one, for when the two sides may be out of step.
    pub(crate) fn restart(&mut self) {
        self.epoch = OPENING;
    }

    /// The request that frees the session on the broker, if there is one.
    pub(crate) fn closing_request(&self) -> Option<FetchRequest> {
        let request = FetchRequest::default()
            .with_session_id(self.id)
            .with_session_epoch(CLOSING);
        (self.id != 0).then_some(request)
    }

    /// A broker forgets after it adds, so a partition cannot leave and return in one request; and it
    /// knows a topic under a new id as another partition.
    fn needs_restart(
        &self,
        wanted: &[(Slot, &TopicPartition, Ask)],
        forgotten: &[(TopicPartition, Ask)],
    ) -> bool {
        let forgotten: BTreeSet<_> = forgotten.iter().map(|(place, _)| place).collect();
        wanted
            .iter()
            .any(|(slot, place, ask)| match self.asked.get(slot) {
                Some((_, known)) => known.topic_id != ask.topic_id,
                None => forgotten.contains(place),
            })
    }
}

fn fetch_topics(asks: &[(&TopicPartition, Ask)]) -> Vec<FetchTopic> {
    let partitions = asks.iter().map(|(place, ask)| {
        let partition = FetchPartition::default()
            .with_partition(place.partition)
            .with_current_leader_epoch(ask.leader_epoch)
            .with_fetch_offset(ask.offset)
            .with_partition_max_bytes(ask.max_bytes);
        ((&place.topic, ask.topic_id), partition)
    });
    let topics = by_topic(partitions)
        .into_iter()
        .map(|((name, id), partitions)| {
            FetchTopic::default()
                .with_topic(name.to_wire())
                .with_topic_id(id)
                .with_partitions(partitions)
        });
    topics.collect()
}

fn forgotten_topics(forgotten: &[(TopicPartition, Ask)]) -> Vec<ForgottenTopic> {
    let partitions = forgotten
        .iter()
        .map(|(place, ask)| ((&place.topic, ask.topic_id), place.partition));
    let topics = by_topic(partitions)
        .into_iter()
        .map(|((name, id), partitions)| {
            ForgottenTopic::default()
                .with_topic(name.to_wire())
                .with_topic_id(id)
                .with_partitions(partitions)
        });
    topics.collect()
}

#[cfg(test)]
mod tests {
    use ottla_protocol::TopicName;

    use super::*;

    /// Takes slots, partitions and offsets. Gives the epoch, and the listed and forgotten partitions.
    fn ask(session: &mut Session, wanted: &[(u64, i32, i64)]) -> (i32, Vec<i32>, Vec<i32>) {
        let place = |&(_, partition, _): &(u64, i32, i64)| {
            TopicPartition::new(TopicName::new("t"), partition)
        };
        let places: Vec<_> = wanted.iter().map(place).collect();
        let wanted = wanted
            .iter()
            .zip(&places)
            .map(|(&(slot, _, offset), place)| {
                let ask = Ask {
                    topic_id: Uuid::max(),
                    leader_epoch: 0,
                    offset,
                    max_bytes: 1,
                };
                (Slot(slot), place, ask)
            });
        let request = session.request(&wanted.collect::<Vec<_>>()).request;
        let listed = request.topics.iter().flat_map(|topic| &topic.partitions);
        let forgotten = request
            .forgotten_topics_data
            .into_iter()
            .flat_map(|topic| topic.partitions);
        (
            request.session_epoch,
            listed.map(|p| p.partition).collect(),
            forgotten.collect(),
        )
    }

    #[test]
    fn a_session_lists_only_what_changed_and_what_left() {
        let mut session = Session::default();
        assert_eq!(
            ask(&mut session, &[(1, 0, 0), (2, 1, 0), (3, 2, 0)]),
            (0, vec![0, 1, 2], vec![])
        );
        session.advance(77);
        assert_eq!(
            ask(&mut session, &[(1, 0, 0), (2, 1, 5)]),
            (1, vec![1], vec![2])
        );
    }

    #[test]
    fn without_a_session_every_partition_comes_first_in_turn() {
        let mut session = Session::default();
        let firsts = [(); 3].map(|()| {
            session.advance(0);
            ask(&mut session, &[(1, 0, 0), (2, 1, 0), (3, 2, 0)]).1[0]
        });
        assert_eq!(firsts, [0, 1, 2]);
    }

    #[test]
    fn a_partition_that_is_lost_and_assigned_again_is_not_forgotten() {
        let mut session = Session::default();
        ask(&mut session, &[(1, 0, 0)]);
        session.advance(77);
        assert_eq!(ask(&mut session, &[(2, 0, 0)]), (0, vec![0], vec![]));
    }
}
