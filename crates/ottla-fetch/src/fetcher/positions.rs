//! Finding where to read, and resetting that only on a broker's definite answer.

use std::collections::BTreeMap;
use std::time::Instant;

use ottla_protocol::messages::{ListOffsetsResponse, OffsetFetchResponse};
use ottla_protocol::{
    BrokerId, Code, Failure, Kind, Landmark, Position, Positions, TopicPartition, list_offsets,
    offset_fetch,
};

use super::partition::{Obstacle, Partition, Phase, Search};
use super::{Event, Fetcher, Request, Reset, ResetReason, Slot, Ticket};
use crate::{OffsetReset, Start};

/// What a partition must ask next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Question {
    /// The high watermark, even under `read_committed`: acknowledged records may wait behind an
    /// open transaction, and a bounded reader has not caught up until it has them.
    End,
    Committed,
    Landmark(Landmark),
}

impl From<Start> for Search {
    fn from(start: Start) -> Self {
        match start {
            Start::Committed => Self::Committed { fallback: None },
            Start::Earliest => Self::Landmark(Landmark::Earliest, None),
            Start::Latest => Self::Landmark(Landmark::Latest, None),
            Start::Offset(offset) => Self::Offset(offset),
            Start::BeforeEnd(distance) => Self::BeforeEnd(distance),
            Start::Time(millis) => Self::Landmark(Landmark::Time(millis), None),
        }
    }
}

impl Fetcher {
    pub(super) fn plan_searches(&mut self) {
        self.settle_known_positions();
        let mut committed = BTreeMap::new();
        let mut listed: BTreeMap<(BrokerId, bool), BTreeMap<_, _>> = BTreeMap::new();
        for (&slot, partition) in self
            .partitions
            .iter()
            .filter(|(_, partition)| partition.is_free())
        {
            let place = partition.place.clone();
            let (landmark, read_committed) = match self.question(partition) {
                None => continue,
                Some(Question::Committed) => {
                    committed.insert(place, slot);
                    continue;
                }
                Some(Question::End) => (Landmark::Latest, false),
                Some(Question::Landmark(landmark)) => (landmark, self.settings.read_committed),
            };
            // Only a leader lists offsets.
            if let Some(leader) = partition.leader.broker {
                let queries = listed.entry((leader, read_committed)).or_default();
                queries.insert(place, (slot, partition.leader.epoch, landmark));
            }
        }

        if let Some(group_id) = self
            .settings
            .group_id
            .as_ref()
            .filter(|_| !committed.is_empty())
        {
            let request = offset_fetch(group_id, &committed.keys().cloned().collect::<Vec<_>>());
            self.send_for(committed.into_values(), Request::OffsetFetch(request));
        }
        for ((leader, read_committed), queries) in listed {
            let split = |(place, (slot, epoch, landmark))| (slot, (place, epoch, landmark));
            let (slots, queries): (Vec<_>, Vec<_>) = queries.into_iter().map(split).unzip();
            self.send_for(
                slots,
                Request::ListOffsets(leader, list_offsets(&queries, read_committed)),
            );
        }
    }

    pub(super) fn on_committed_offsets(
        &mut self,
        ticket: Ticket,
        reply: Result<OffsetFetchResponse, Failure>,
        now: Instant,
    ) {
        let positions = Positions::committed(reply);
        for (slot, place) in self.take_awaiting(ticket) {
            let found = positions
                .of(&place)
                .and_then(|position| self.on_committed_offset(slot, position));
            if let Err(failure) = found {
                self.on_failure(slot, failure, now);
            }
        }
    }

    pub(super) fn on_listed(
        &mut self,
        ticket: Ticket,
        reply: Result<ListOffsetsResponse, Failure>,
        now: Instant,
    ) {
        let positions = Positions::listed(reply);
        for (slot, place) in self.take_awaiting(ticket) {
            let found = positions
                .of(&place)
                .and_then(|position| self.on_landmark(slot, position));
            if let Err(failure) = found {
                self.on_failure(slot, failure, now);
            }
        }
    }

    /// Starts reading at `position`, and tells the application if it did not ask for that.
    pub(super) fn arrive(
        &mut self,
        slot: Slot,
        position: Position,
        reset: Option<(Option<i64>, ResetReason)>,
    ) {
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return;
        };
        let (place, to) = (partition.place.clone(), position.offset);
        partition.arrive_at(position);
        self.application_cue = true;
        let Some((from, reason)) = reset else { return };
        match from {
            Some(from) => {
                tracing::warn!("{place} goes on from offset {to} instead of {from}: {reason:?}")
            }
            None => tracing::debug!("{place} starts at offset {to}: {reason:?}"),
        }
        self.tell(Event::Reset(Reset {
            place,
            from,
            to,
            reason,
        }));
    }

    /// Whether the application has asked for lost positions to be replaced without an error.
    pub(super) fn may_reset(&self) -> bool {
        self.settings
            .offset_reset
            .is_some_and(|policy| policy != OffsetReset::Never)
    }

    fn question(&self, partition: &Partition) -> Option<Question> {
        let landmark = match &partition.phase {
            Phase::Seeking(_) if self.settings.stops_at_end && partition.end.is_none() => {
                return Some(Question::End);
            }
            Phase::Seeking(Search::Committed { .. }) => return Some(Question::Committed),
            Phase::Seeking(Search::Offset(_)) => return None,
            Phase::Seeking(Search::Landmark(landmark, _)) => *landmark,
            Phase::Seeking(Search::BeforeEnd(_)) => Landmark::Latest,
            Phase::Seeking(Search::AtLeastEarliest(_)) => Landmark::Earliest,
            Phase::Reading(stream) if stream.obstacle == Some(Obstacle::OutOfRange) => {
                Landmark::Earliest
            }
            Phase::Reading(_) => return None,
        };
        Some(Question::Landmark(landmark))
    }

    /// Deals with the searches that need no broker.
    fn settle_known_positions(&mut self) {
        let free = self
            .partitions
            .iter()
            .filter(|(_, partition)| partition.is_free());
        let searches = free.filter_map(|(slot, partition)| match partition.phase {
            Phase::Seeking(search) if self.question(partition) != Some(Question::End) => {
                Some((*slot, search))
            }
            _ => None,
        });
        for (slot, search) in searches.collect::<Vec<_>>() {
            match search {
                Search::Offset(offset) => self.arrive(slot, Position::at(offset), None),
                Search::Committed { .. } if self.settings.group_id.is_none() => {
                    if let Err(failure) = self.on_committed_offset(slot, None) {
                        self.report(failure);
                    }
                }
                _ => {}
            }
        }
    }

    fn on_committed_offset(
        &mut self,
        slot: Slot,
        committed: Option<Position>,
    ) -> Result<(), Failure> {
        let policy = self.reset_landmark(&self.partitions[&slot].place);
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return Ok(());
        };
        match (committed, &partition.phase) {
            (Some(committed), _) => {
                partition.commits.start_from(committed.clone());
                self.arrive(slot, committed, None);
            }
            (
                None,
                &Phase::Seeking(Search::Committed {
                    fallback: Some(offset),
                }),
            ) => {
                self.arrive(slot, Position::at(offset), None);
            }
            (None, _) => {
                let landmark = policy.ok_or_else(|| {
                    let message = format!(
                        "nothing is committed for {}, and auto.offset.reset=none; seek to where it should start",
                        partition.place
                    );
                    Failure::new(Kind::Position, message).in_partition(&partition.place)
                })?;
                let reset = self
                    .settings
                    .group_id
                    .as_ref()
                    .map(|_| (None, ResetReason::NothingCommitted));
                partition.phase = Phase::Seeking(Search::Landmark(landmark, reset));
            }
        }
        Ok(())
    }

    fn on_landmark(&mut self, slot: Slot, found: Option<Position>) -> Result<(), Failure> {
        let question = self.question(&self.partitions[&slot]);
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return Ok(());
        };
        let Some(found) = found else {
            let Phase::Seeking(Search::Landmark(landmark @ Landmark::Time(_), _)) =
                &mut partition.phase
            else {
                return Err(Failure::refused(
                    Code::OffsetNotAvailable,
                    "the leader gave no offset",
                ));
            };
            // No record is that recent.
            *landmark = Landmark::Latest;
            return Ok(());
        };
        match partition.phase {
            _ if question == Some(Question::End) => partition.end = Some(found.offset),
            Phase::Seeking(Search::Landmark(_, reset)) => {
                self.arrive(slot, found, reset);
            }
            Phase::Seeking(Search::BeforeEnd(distance)) => {
                let offset = found.offset.saturating_sub_unsigned(distance);
                partition.phase = Phase::Seeking(Search::AtLeastEarliest(offset));
            }
            Phase::Seeking(Search::AtLeastEarliest(offset)) => {
                self.arrive(slot, Position::at(offset.max(found.offset)), None)
            }
            Phase::Seeking(Search::Committed { .. } | Search::Offset(_)) => {}
            Phase::Reading(_) => return self.on_out_of_range(slot, found.offset),
        }
        Ok(())
    }

    fn on_out_of_range(&mut self, slot: Slot, earliest: i64) -> Result<(), Failure> {
        let landmark = self.policy_landmark().filter(|_| self.may_reset());
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return Ok(());
        };
        partition.rewind();
        let position = partition.stream().map_or(0, |stream| stream.fetched.offset);
        if let Some(landmark) = landmark {
            partition.seek(Search::Landmark(
                landmark,
                Some((Some(position), ResetReason::OutOfRange)),
            ));
            partition.commits.allow_rewind();
            return Ok(());
        }
        let place = &partition.place;
        let what = match earliest.saturating_sub(position) {
            gone @ 1.. => format!(
                "{gone} offsets were deleted before they were read, and the log now starts at {earliest}"
            ),
            _ => "it is beyond the end of the log".to_owned(),
        };
        let message = format!(
            "offset {position} of {place} is out of range: {what}; \
             seek elsewhere, or set auto.offset.reset to earliest or latest to go on"
        );
        Err(Failure::refused(Code::OffsetOutOfRange, message).at_offset(position))
    }

    /// Where a partition with nothing committed starts. One that was added while the consumer ran
    /// holds only records that are newer than the consumer, which "latest" must not skip.
    fn reset_landmark(&self, place: &TopicPartition) -> Option<Landmark> {
        match self.policy_landmark()? {
            Landmark::Latest if self.topics.is_new(place) => Some(Landmark::Earliest),
            landmark => Some(landmark),
        }
    }

    fn policy_landmark(&self) -> Option<Landmark> {
        match self.settings.offset_reset {
            None | Some(OffsetReset::Earliest) => Some(Landmark::Earliest),
            Some(OffsetReset::Latest) => Some(Landmark::Latest),
            Some(OffsetReset::ByDuration(age)) => {
                let age = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
                Some(Landmark::Time(
                    (self.settings.wall_clock)().saturating_sub(age),
                ))
            }
            Some(OffsetReset::Never) => None,
        }
    }
}
