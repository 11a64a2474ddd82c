//! One assigned partition.

use std::collections::VecDeque;
use std::time::Instant;

use ottla_protocol::{BrokerId, Failure, Landmark, Leader, Position, TopicPartition, Uuid};

use super::commits::Commits;
use super::insight::Standstill;
use super::split::Appetite;
use super::{ResetReason, Ticket};
use crate::chunk::Chunk;
use crate::decompressor::Expansion;
use crate::progress::Progress;

#[derive(Debug)]
pub(super) struct Partition {
    pub(super) place: TopicPartition,
    pub(super) topic_id: Uuid,
    pub(super) leader: Leader,
    /// The follower that the leader recommended, and until when.
    pub(super) replica: Option<(BrokerId, Instant)>,
    pub(super) tenure: Tenure,
    pub(super) is_paused: bool,
    /// Whether its leader has said that it does not exist. Before Kafka 3.1 a fetch gives only the
    /// topic's name, so until the metadata confirms it, the next might read a new topic of that name
    /// from the old position.
    pub(super) is_denied: bool,
    /// Counts the times that the position was set, so that older claims can be told apart.
    pub(super) seeks: u32,
    pub(super) phase: Phase,
    /// Whether the position came from the group's offsets, and not from a seek or a reset.
    pub(super) follows_group: bool,
    /// Where a bounded partition ends, once that is known.
    pub(super) bound: Option<Bound>,
    /// The end that this consumer's isolation level could read to, at the last fetch.
    pub(super) readable_end: Option<i64>,
    /// The first offset of a transaction that keeps `read_committed` from the end.
    pub(super) open_transaction: Option<Standstill>,
    pub(super) oldest_lease: Option<Standstill>,
    pub(super) commits: Commits,
    /// The one request whose answer for this partition still counts. Whatever moves the position
    /// clears it, so that a late answer cannot undo a seek.
    pub(super) awaited: Option<Ticket>,
    pub(super) retry_at: Option<Instant>,
    pub(super) failures: u32,
    pub(super) trouble: Option<Failure>,
    /// How many of its fetches in a row had a reply that could not be read.
    pub(super) suspicion: u32,
    /// Whether its next fetch is worth interrupting a parked one for.
    pub(super) is_eager: bool,
    /// Always hungry, unless it is read through a stream of its own.
    pub(super) appetite: Appetite,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Bound {
    offset: i64,
    /// The leader epoch in which the log was last known to reach it.
    known_in: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tenure {
    /// The application has yet to accept it.
    Offered,
    Owned,
    Revoking,
}

#[derive(Debug)]
pub(super) enum Phase {
    Seeking(Search),
    Reading(Box<Feed>),
}

/// A position that a broker has yet to give.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Search {
    /// The group's commit, or else this offset, or else as the reset policy says.
    Committed {
        fallback: Option<i64>,
    },
    Landmark(Landmark, Option<Displacement>),
    /// The first record at or after this time, or else this end.
    TimeOrEnd {
        millis: i64,
        end: i64,
        displacement: Option<Displacement>,
    },
    BeforeEnd(u64),
    /// This offset, or the earliest if that is later.
    AtLeastEarliest(i64),
    /// Known already, and waiting only for the end of a bounded partition.
    Offset(i64),
}

/// What the application must be told of a search that it did not ask for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Displacement {
    /// The position before, if there was one.
    pub(super) from: Option<i64>,
    pub(super) reason: ResetReason,
}

/// What a partition has once it has a position: its progress, and what is fetched ahead of that.
#[derive(Debug)]
pub(super) struct Feed {
    pub(super) progress: Progress,
    /// Fetched and not yet delivered, less the one that a reading has borrowed.
    pub(super) chunks: VecDeque<Chunk>,
    pub(super) is_borrowed: bool,
    /// Counts the times that the chunks were dropped, so that a borrowed one is not put back.
    pub(super) rewinds: u32,
    /// Where the next fetch starts.
    pub(super) fetched: Position,
    /// The leader epoch in which the position was last known not to have been truncated away.
    pub(super) validated_in: i32,
    pub(super) obstacle: Option<Obstacle>,
    pub(super) expansion: Expansion,
}

/// Why a partition is not fetched although it has a position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// What is buffered must be delivered before the trouble behind it is dealt with.
    Undelivered,
    /// The leader said so, and is being asked where the log starts.
    OutOfRange,
}

impl Partition {
    pub(super) fn new(place: TopicPartition, tenure: Tenure, search: Search) -> Self {
        Self {
            place,
            topic_id: Uuid::nil(),
            leader: Leader::NONE,
            replica: None,
            tenure,
            is_paused: false,
            is_denied: false,
            seeks: 0,
            phase: Phase::Seeking(search),
            follows_group: matches!(search, Search::Committed { .. }),
            bound: None,
            readable_end: None,
            open_transaction: None,
            oldest_lease: None,
            commits: Commits::default(),
            awaited: None,
            retry_at: None,
            failures: 0,
            trouble: None,
            suspicion: 0,
            is_eager: true,
            appetite: Appetite::Hungry,
        }
    }

    pub(super) fn feed(&self) -> Option<&Feed> {
        match &self.phase {
            Phase::Reading(feed) => Some(feed),
            Phase::Seeking(_) => None,
        }
    }

    pub(super) fn feed_mut(&mut self) -> Option<&mut Feed> {
        match &mut self.phase {
            Phase::Reading(feed) => Some(feed),
            Phase::Seeking(_) => None,
        }
    }

    pub(super) fn progress(&self) -> Option<&Progress> {
        self.feed().map(|feed| &feed.progress)
    }

    /// Whether its records may be fetched and delivered.
    pub(super) fn is_flowing(&self) -> bool {
        self.tenure == Tenure::Owned && !self.is_paused
    }

    /// Whether a request may be sent for it now.
    pub(super) fn is_free(&self) -> bool {
        self.tenure == Tenure::Owned && self.awaited.is_none() && self.retry_at.is_none()
    }

    /// The offset of the next record to deliver.
    pub(super) fn position(&self) -> Option<i64> {
        Some(self.progress()?.position().offset)
    }

    /// Whether it has a chunk that may be read now.
    pub(super) fn is_ready(&self) -> bool {
        let has_chunk = |feed: &Feed| !feed.is_borrowed && !feed.chunks.is_empty();
        self.is_flowing() && self.feed().is_some_and(has_chunk) && !self.has_reached_end()
    }

    /// Whether it is bounded, and has delivered everything.
    pub(super) fn has_reached_end(&self) -> bool {
        self.progress().is_some_and(|it| it.window().is_none())
    }

    /// The first offset that the application holds and has not marked done.
    pub(super) fn first_leased(&self) -> Option<i64> {
        self.progress()?.first_leased()
    }

    /// What its partly read batch takes of the decompressed budget.
    pub(super) fn decompressed_size(&self) -> usize {
        let chunk = self.feed().and_then(|feed| feed.chunks.front());
        chunk.map_or(0, Chunk::decompressed_size)
    }

    /// Gives the broker to fetch from, if a fetch is due.
    pub(super) fn prepare_fetch(&mut self, now: Instant) -> Option<BrokerId> {
        if !self.is_free() || !self.is_flowing() || self.is_denied || self.needs_validation() {
            return None;
        }
        let end = self.bound.map_or(i64::MAX, |bound| bound.offset);
        let feed = self.feed_mut()?;
        let window = feed.progress.window()?;
        if !feed.has_undelivered() {
            feed.obstacle.take_if(|it| *it == Obstacle::Undelivered);
            // After records that were delivered again, those that are done need not be fetched.
            if window.start > feed.fetched.offset {
                feed.fetched = feed.progress.position();
            }
        }
        if feed.obstacle.is_some() || feed.fetched.offset >= end {
            return None;
        }
        self.replica.take_if(|(_, until)| *until <= now);
        let replica = self.replica.map(|(replica, _)| replica);
        replica.or(self.leader.broker)
    }

    /// Ends the wait for a fetch, and says whether its answer still counts.
    pub(super) fn take_answer(&mut self, ticket: Ticket) -> bool {
        let counts = self.awaited.take_if(|awaited| *awaited == ticket).is_some();
        self.is_eager &= !counts;
        counts
    }

    /// Whether a bounded partition must ask where its log ends. It asks each new leader, since a log
    /// that was truncated may never reach the old end. The position is checked first, so that the
    /// application hears of the truncation before the partition ends.
    pub(super) fn needs_bound(&self) -> bool {
        self.bound
            .is_none_or(|bound| bound.known_in != self.leader.epoch && !self.needs_validation())
    }

    /// Takes in where a bounded partition's log ends. The bound never moves out.
    pub(super) fn end_at(&mut self, end: i64) {
        let offset = self.bound.map_or(end, |bound| bound.offset.min(end));
        let known_in = self.leader.epoch;
        self.bound = Some(Bound { offset, known_in });
        if let Some(feed) = self.feed_mut() {
            feed.progress.end_at(offset);
        }
        if self.has_reached_end() {
            self.rewind();
        }
    }

    /// Gives up the position, and everything fetched or claimed under it.
    pub(super) fn seek(&mut self, search: Search) {
        self.phase = Phase::Seeking(search);
        self.follows_group = matches!(search, Search::Committed { .. });
        self.seeks = self.seeks.wrapping_add(1);
        self.start_afresh();
    }

    pub(super) fn arrive_at(&mut self, position: Position) {
        self.phase = Phase::Reading(Box::new(Feed {
            progress: Progress::new(&position, self.bound.map(|bound| bound.offset)),
            chunks: VecDeque::new(),
            is_borrowed: false,
            rewinds: 0,
            validated_in: position.leader_epoch,
            fetched: position,
            obstacle: None,
            expansion: Expansion::UNKNOWN,
        }));
        self.start_afresh();
    }

    /// Drops what is fetched and not delivered, to fetch it again later.
    pub(super) fn rewind(&mut self) {
        if let Phase::Reading(feed) = &mut self.phase {
            feed.chunks.clear();
            feed.is_borrowed = false;
            feed.rewinds = feed.rewinds.wrapping_add(1);
            feed.fetched = feed.progress.position();
            feed.obstacle = None;
            self.awaited = None;
        }
    }

    /// Forgets the request that it waits for, and how earlier ones went.
    pub(super) fn start_afresh(&mut self) {
        self.awaited = None;
        self.retry_at = None;
        self.failures = 0;
        self.trouble = None;
        self.is_eager = true;
    }

    /// Whether the log may have been truncated below the position since that was last checked.
    pub(super) fn needs_validation(&self) -> bool {
        self.feed().is_some_and(|feed| {
            feed.furthest().leader_epoch >= 0
                && self.leader.epoch >= 0
                && feed.validated_in != self.leader.epoch
        })
    }
}

impl Feed {
    pub(super) fn has_undelivered(&self) -> bool {
        self.is_borrowed || !self.chunks.is_empty()
    }

    /// The furthest position that anything fetched or delivered depends on.
    pub(super) fn furthest(&self) -> Position {
        let frontier = self.progress.frontier();
        if frontier.offset > self.fetched.offset {
            frontier
        } else {
            self.fetched.clone()
        }
    }
}
