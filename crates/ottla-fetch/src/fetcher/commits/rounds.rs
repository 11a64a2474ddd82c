//! One request of the lane, and what follows from its reply.

use std::collections::BTreeMap;
use std::time::Instant;

use ottla_protocol::messages::OffsetCommitResponse;
use ottla_protocol::{Code, Failure, Kind, TopicPartition, after};

use super::wire::{self, Verdicts};
use super::{BACKGROUND_INTERVAL, CommitId, Lane, Standing};
use crate::fetcher::{Fetcher, Output, Quantity, Request, Slot, Ticket};

/// A coordinator may hear of a new topic late. But a deleted one never comes back, and must not
/// hold up a rebalance or a close for the whole time-out.
const RETRIES_FOR_UNKNOWN_TOPIC: u32 = 4;

#[derive(Debug)]
pub(super) struct Round {
    ticket: Ticket,
    slots: Vec<Slot>,
    generation: Option<i32>,
    /// The waiters up to this one asked before it was sent.
    covers: CommitId,
    sent_at: Instant,
}

impl Lane {
    fn may_retry(&self, failure: &Failure) -> bool {
        match failure.kind() {
            Kind::UnknownTopic => self.failures < RETRIES_FOR_UNKNOWN_TOPIC,
            // A member either gets a new generation or loses its partitions.
            Kind::Membership | Kind::Fenced => !matches!(self.standing, Standing::Independent),
            _ => failure.is_retriable(),
        }
    }
}

impl Fetcher {
    /// Whether a commit for this partition is waiting to be sent, or for its answer.
    pub(in crate::fetcher) fn is_committing(&self, place: &TopicPartition) -> bool {
        self.slots.get(place).is_some_and(|slot| {
            let round = self.lane.round.as_ref();
            round.is_some_and(|round| round.slots.contains(slot))
                || self.partitions[slot].commits.unconfirmed().is_some()
        })
    }

    /// Takes in that the coordinator has gone silent. A commit sent there would wait out its whole
    /// time-out, and hold up a rebalance meanwhile.
    pub fn on_coordinator_silent(&mut self, now: Instant) {
        if let Some(Round { ticket, .. }) = self.lane.round {
            self.outputs.push(Output::Cancel(ticket, None));
            let silence = Failure::new(Kind::Timeout, "the coordinator has gone silent");
            self.on_commit_reply(ticket, Err(silence.unanswered()), now);
        }
    }

    pub(super) fn start_round(&mut self, now: Instant) {
        self.lane.is_wanted = false;
        let (mut slots, mut offsets) = (Vec::new(), BTreeMap::new());
        for (slot, partition) in &mut self.partitions {
            if let Some(position) = partition.commits.send() {
                slots.push(*slot);
                offsets.insert(partition.place.clone(), position);
            }
        }
        let group_id = self.settings.group_id.as_ref();
        let Some(group_id) = group_id.filter(|_| !offsets.is_empty()) else {
            self.application_cue |= self.lane.waiters.settle_all(&Ok(())) > 0;
            return;
        };
        let request = wire::request(group_id, &self.lane.standing, &offsets);
        self.lane.paced_until = Some(now + BACKGROUND_INTERVAL);
        self.lane.round = Some(Round {
            ticket: self.send_for([], Request::Commit(request)),
            slots,
            generation: self.lane.standing.generation(),
            covers: self.lane.waiters.latest(),
            sent_at: now,
        });
    }

    pub(in crate::fetcher) fn on_commit_reply(
        &mut self,
        ticket: Ticket,
        reply: Result<OffsetCommitResponse, Failure>,
        now: Instant,
    ) {
        let Some(round) = self.lane.round.take_if(|round| round.ticket == ticket) else {
            return;
        };
        self.application_cue = true;
        if reply.is_ok() {
            let latency = now.saturating_duration_since(round.sent_at);
            self.meters.add_time(Quantity::CommitLatency, latency);
        }
        let verdicts = Verdicts::read(reply);
        let (mut refusal, mut setback) = (None, None);
        for slot in &round.slots {
            let Some(partition) = self.partitions.get_mut(slot) else {
                continue;
            };
            match verdicts.of(&partition.place) {
                Ok(()) => partition.commits.on_stored(),
                Err(failure) if self.lane.may_retry(&failure) => {
                    partition.commits.on_unsure(failure.is_unanswered());
                    setback.get_or_insert(failure);
                }
                Err(failure) => {
                    partition.commits.on_refused();
                    refusal.get_or_insert(failure);
                }
            }
        }
        if let Some(refusal) = refusal {
            self.on_refusal(&round, refusal);
        }
        if let Some(setback) = setback {
            return self.on_setback(&round, setback, now);
        }
        self.lane.failures = 0;
        self.lane.trouble = None;
        self.lane.waiters.settle_up_to(round.covers, &Ok(()));
    }

    /// Tells whoever waits, or else the next poll. That hears of a missing topic anyway.
    fn on_refusal(&mut self, round: &Round, refusal: Failure) {
        let result = Err(refusal.clone());
        let told = self.lane.waiters.settle_up_to(round.covers, &result);
        if told == 0 && refusal.kind() != Kind::UnknownTopic {
            self.report(refusal);
        }
    }

    fn on_setback(&mut self, round: &Round, setback: Failure, now: Instant) {
        let lane = &mut self.lane;
        lane.is_wanted = true;
        if setback.is_unanswered() {
            lane.strays_until = Some(after(now, self.settings.commit_timeout));
        }
        if let (Kind::Membership | Kind::Fenced, Some(code), Some(generation)) =
            (setback.kind(), setback.code(), round.generation)
        {
            self.outputs.push(Output::CommitRefused(code, generation));
            if lane.standing.generation() != Some(generation) {
                // The member has a newer one, which needs no back-off.
                return;
            }
            // Under KIP-848 a heartbeat brings the new epoch, even during a revocation.
            if code != Code::StaleMemberEpoch {
                lane.waiters.settle_rebalances(&Err(setback.clone()));
            }
        }
        lane.failures = lane.failures.saturating_add(1);
        let delay = self.settings.retry.delay(lane.failures, &mut self.rng);
        lane.retry_at = Some(after(now, delay));
        lane.trouble = Some(setback);
    }
}
