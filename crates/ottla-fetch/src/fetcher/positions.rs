//! Asking where to read: for a group's commits, and for the landmarks of a log.

use std::collections::BTreeMap;
use std::time::Instant;

use ottla_protocol::messages::{ListOffsetsResponse, OffsetFetchResponse};
use ottla_protocol::{
    BrokerId, Code, Failure, Landmark, Position, Positions, TopicPartition, list_offsets,
    offset_fetch,
};

use super::partition::{Obstacle, Partition, Phase, Search};
use super::{Fetcher, Request, Slot, Ticket};
use crate::Start;

/// What a partition must ask next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Question {
    /// The high watermark, even under `read_committed`: acknowledged records may wait behind an
    /// open transaction, and a bounded reader has not caught up until it has them.
    Bound,
    Committed,
    Landmark(Landmark),
}

/// The partitions of one request, in the order that it needs.
type Queries = BTreeMap<TopicPartition, (Slot, Landmark)>;

impl From<Start> for Search {
    fn from(start: Start) -> Self {
        match start {
            Start::Committed => Self::Committed { fallback: None },
            Start::Earliest => Self::Landmark(Landmark::Earliest, None),
            Start::Latest => Self::Landmark(Landmark::Latest, None),
            // The last offset of all would look like a bounded partition's end, and never be fetched.
            Start::Offset(offset) => Self::Offset(offset.min(i64::MAX - 1)),
            Start::BeforeEnd(distance) => Self::BeforeEnd(distance),
            Start::Time(millis) => Self::Landmark(Landmark::Time(millis), None),
        }
    }
}

impl Fetcher {
    pub(super) fn plan_searches(&mut self, now: Instant) {
        self.settle_known_positions(now);
        let mut committed = BTreeMap::new();
        let mut listed: BTreeMap<(BrokerId, bool), Queries> = BTreeMap::new();
        for (&slot, partition) in self.partitions.iter().filter(|(_, p)| p.is_free()) {
            let (landmark, read_committed) = match self.question(partition) {
                None => continue,
                Some(Question::Committed) => {
                    committed.insert(partition.place.clone(), slot);
                    continue;
                }
                Some(Question::Bound) => (Landmark::Latest, false),
                Some(Question::Landmark(landmark)) => (landmark, self.settings.read_committed),
            };
            // Only a leader lists offsets.
            if let Some(leader) = partition.leader.broker {
                let queries = listed.entry((leader, read_committed)).or_default();
                queries.insert(partition.place.clone(), (slot, landmark));
            }
        }
        self.ask_coordinator(committed);
        for ((leader, read_committed), queries) in listed {
            self.ask_leader(leader, queries, read_committed);
        }
    }

    pub(super) fn on_committed_offsets(
        &mut self,
        ticket: Ticket,
        reply: Result<OffsetFetchResponse, Failure>,
        now: Instant,
    ) {
        let positions = Positions::committed(reply);
        self.answer_each(ticket, now, |fetcher, slot, place| {
            fetcher.on_committed_offset(slot, positions.of(place)?)
        });
    }

    pub(super) fn on_listed(
        &mut self,
        ticket: Ticket,
        reply: Result<ListOffsetsResponse, Failure>,
        now: Instant,
    ) {
        let positions = Positions::listed(reply);
        self.answer_each(ticket, now, |fetcher, slot, place| {
            fetcher.on_landmark(slot, positions.of(place)?)
        });
    }

    fn question(&self, partition: &Partition) -> Option<Question> {
        if self.settings.stops_at_end && partition.needs_bound() {
            return Some(Question::Bound);
        }
        let landmark = match &partition.phase {
            Phase::Seeking(search) => match *search {
                Search::Committed { .. } => return Some(Question::Committed),
                Search::Offset(_) => return None,
                // The end comes first. If it were asked for only once no record is that recent,
                // those written between the two answers would be skipped.
                Search::Landmark(Landmark::Time(_), _) | Search::BeforeEnd(_) => Landmark::Latest,
                Search::Landmark(landmark, _) => landmark,
                Search::TimeOrEnd { millis, .. } => Landmark::Time(millis),
                Search::AtLeastEarliest(_) => Landmark::Earliest,
            },
            Phase::Reading(feed) => match feed.obstacle? {
                Obstacle::OutOfRange => Landmark::Earliest,
                Obstacle::Undelivered => return None,
            },
        };
        Some(Question::Landmark(landmark))
    }

    /// Deals with the searches that need no broker.
    fn settle_known_positions(&mut self, now: Instant) {
        let mut searches = Vec::new();
        for (&slot, partition) in self.partitions.iter().filter(|(_, p)| p.is_free()) {
            if let Phase::Seeking(search) = partition.phase
                && self.question(partition) != Some(Question::Bound)
            {
                searches.push((slot, search));
            }
        }
        for (slot, search) in searches {
            match search {
                Search::Offset(offset) => self.arrive(slot, Position::at(offset), None),
                Search::Committed { .. } if self.settings.group_id.is_none() => {
                    if let Err(failure) = self.on_committed_offset(slot, None) {
                        self.on_failure(slot, failure, now);
                    }
                }
                _ => {}
            }
        }
    }

    fn ask_coordinator(&mut self, slots: BTreeMap<TopicPartition, Slot>) {
        if let Some(group_id) = &self.settings.group_id
            && !slots.is_empty()
        {
            let places: Vec<_> = slots.keys().cloned().collect();
            let request = Request::OffsetFetch(offset_fetch(group_id, &places));
            self.send_for(slots.into_values(), request);
        }
    }

    fn ask_leader(&mut self, leader: BrokerId, queries: Queries, read_committed: bool) {
        let (mut slots, mut listed) = (Vec::new(), Vec::new());
        for (place, (slot, landmark)) in queries {
            slots.push(slot);
            listed.push((place, self.partitions[&slot].leader.epoch, landmark));
        }
        let request = list_offsets(&listed, read_committed);
        self.send_for(slots, Request::ListOffsets(leader, request));
    }

    fn on_committed_offset(
        &mut self,
        slot: Slot,
        committed: Option<Position>,
    ) -> Result<(), Failure> {
        let first_search = self.first_search(&self.partitions[&slot].place);
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return Ok(());
        };
        if let Some(committed) = committed {
            partition.commits.start_from(committed.clone());
            self.arrive(slot, committed, None);
        } else if let Phase::Seeking(Search::Committed { fallback }) = partition.phase
            && let Some(offset) = fallback
        {
            self.arrive(slot, Position::at(offset), None);
        } else {
            partition.phase = Phase::Seeking(first_search?);
        }
        Ok(())
    }

    fn on_landmark(&mut self, slot: Slot, found: Option<Position>) -> Result<(), Failure> {
        let is_bound = self.question(&self.partitions[&slot]) == Some(Question::Bound);
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return Ok(());
        };
        let no_offset = || Failure::refused(Code::OffsetNotAvailable, "the leader gave no offset");
        let found = match partition.phase {
            Phase::Seeking(Search::TimeOrEnd { end, .. }) if !is_bound => {
                found.unwrap_or(Position::at(end))
            }
            _ => found.ok_or_else(no_offset)?,
        };
        if is_bound {
            partition.end_at(found.offset);
            self.application_cue = true;
            return Ok(());
        }
        let Phase::Seeking(search) = &mut partition.phase else {
            return self.on_out_of_range(slot, found.offset);
        };
        match *search {
            Search::Landmark(Landmark::Time(millis), displacement) => {
                *search = Search::TimeOrEnd {
                    millis,
                    end: found.offset,
                    displacement,
                };
            }
            Search::Landmark(_, displacement) | Search::TimeOrEnd { displacement, .. } => {
                self.arrive(slot, found, displacement);
            }
            Search::BeforeEnd(distance) => {
                *search = Search::AtLeastEarliest(found.offset.saturating_sub_unsigned(distance));
            }
            Search::AtLeastEarliest(offset) => {
                self.arrive(slot, Position::at(offset.max(found.offset)), None);
            }
            Search::Committed { .. } | Search::Offset(_) => {}
        }
        Ok(())
    }
}
