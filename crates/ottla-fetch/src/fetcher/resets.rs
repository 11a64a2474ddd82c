//! Positions that the application did not choose, which are taken only on a broker's definite answer.

use ottla_protocol::{Code, Failure, Kind, Landmark, Position, TopicPartition};

use super::partition::{Displacement, Search};
use super::{Event, Fetcher, Reset, ResetReason, Slot};
use crate::OffsetReset;

impl Fetcher {
    /// Starts reading at `position`, and tells the application if it did not ask for that.
    pub(super) fn arrive(
        &mut self,
        slot: Slot,
        position: Position,
        displacement: Option<Displacement>,
    ) {
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return;
        };
        let (place, to) = (partition.place.clone(), position.offset);
        partition.arrive_at(position);
        self.application_cue = true;
        let Some(Displacement { from, reason }) = displacement else {
            return;
        };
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
        !matches!(self.settings.offset_reset, None | Some(OffsetReset::Never))
    }

    /// Where to start a partition for which nothing is committed.
    pub(super) fn first_search(&self, place: &TopicPartition) -> Result<Search, Failure> {
        let landmark = match self.policy_landmark() {
            // It holds only records that are newer than the consumer, which must not be skipped.
            Some(Landmark::Latest) if self.topics.is_new(place) => Landmark::Earliest,
            Some(landmark) => landmark,
            None => {
                let message = format!(
                    "nothing is committed for {place}, and auto.offset.reset=none; \
                     seek to where it should start"
                );
                return Err(Failure::new(Kind::Position, message));
            }
        };
        let displacement = self.settings.group_id.is_some().then_some(Displacement {
            from: None,
            reason: ResetReason::NothingCommitted,
        });
        Ok(Search::Landmark(landmark, displacement))
    }

    /// Takes in where the log starts, after its leader has said that the position is outside it.
    pub(super) fn on_out_of_range(&mut self, slot: Slot, earliest: i64) -> Result<(), Failure> {
        let landmark = self.policy_landmark().filter(|_| self.may_reset());
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return Ok(());
        };
        partition.rewind();
        let position = partition.position().unwrap_or_default();
        let Some(landmark) = landmark else {
            return Err(out_of_range(&partition.place, position, earliest));
        };
        let displacement = Displacement {
            from: Some(position),
            reason: ResetReason::OutOfRange,
        };
        partition.seek(Search::Landmark(landmark, Some(displacement)));
        partition.commits.discard();
        Ok(())
    }

    fn policy_landmark(&self) -> Option<Landmark> {
        match self.settings.offset_reset {
            None | Some(OffsetReset::Earliest) => Some(Landmark::Earliest),
            Some(OffsetReset::Latest) => Some(Landmark::Latest),
            Some(OffsetReset::ByDuration(age)) => {
                let age = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
                let now = (self.settings.wall_clock)();
                Some(Landmark::Time(now.saturating_sub(age)))
            }
            Some(OffsetReset::Never) => None,
        }
    }
}

fn out_of_range(place: &TopicPartition, position: i64, earliest: i64) -> Failure {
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
    Failure::refused(Code::OffsetOutOfRange, message).at_offset(position)
}
