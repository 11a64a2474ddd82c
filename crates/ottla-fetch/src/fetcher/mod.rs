//! The consumer's state, and its turn of the clock.

mod commits;
mod delivery;
mod events;
mod fetch_errors;
mod fetch_replies;
mod fetches;
mod insight;
mod leases;
mod ownership;
mod partition;
mod positions;
mod resets;
mod revocation;
mod source;
mod split;
mod status;
mod topics;
mod transactions;
mod validation;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_memory::Budget;
use ottla_protocol::messages::*;
use ottla_protocol::{
    Broker, BrokerId, Code, Failure, Leader, Metadata, Nag, TopicName, TopicPartition, Versioned,
    after, earliest,
};

use self::commits::Lane;
pub use self::commits::{CommitId, Standing};
pub use self::delivery::{Halt, Reading, Want};
use self::events::Events;
pub use self::events::{Event, Handover, Reset, ResetReason};
pub use self::insight::{ConsumerMeters, Hindrance, Quantity};
use self::partition::Partition;
use self::revocation::Revocation;
use self::source::Source;
use self::split::Split;
pub use self::status::Status;
use self::topics::Topics;
pub use self::transactions::Enlistment;
use crate::decompressor::Decompressor;
use crate::{Limits, Settings};

/// A partition whose error was reported tries again this often, and reports again if it must. It
/// neither spins nor falls silent.
const RETRY_AFTER_REPORT: Duration = Duration::from_secs(5);
/// A leader's move costs a retry or two, and is no news.
const FAILURES_WORTH_A_WARNING: u32 = 5;

/// One period of ownership of one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub(crate) u64);

/// Tells one request from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// What the fetcher needs done.
#[derive(Debug)]
pub enum Output {
    /// Send this once, and answer with [`Fetcher::on_reply`].
    Send(Ticket, Request),
    /// Drop this request, and if it is a fetch, its connection to this broker. It needs no answer.
    Cancel(Ticket, Option<BrokerId>),
    /// Keep metadata for these topics from now on.
    Watch(BTreeSet<TopicName>),
    /// Pass on the new leader that a refusing broker named, and where that is.
    Hint(TopicPartition, Leader, Option<Broker>),
    /// Refresh the metadata.
    Refresh,
    /// Tell the group that the partitions of [`Fetcher::revoke`] are let go.
    Released,
    /// Tell the group that its coordinator refused a commit of this generation.
    CommitRefused(Code, i32),
    /// The last commit, that of [`Fetcher::close`], has ended like this. The member may leave.
    Closed(Result<(), Failure>),
}

/// A request, with the broker that it is for unless that is the group's coordinator.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Request {
    /// Parks, and so needs a connection of its own.
    Fetch(BrokerId, Versioned<FetchRequest>),
    ListOffsets(BrokerId, ListOffsetsRequest),
    Validate(BrokerId, OffsetForLeaderEpochRequest),
    OffsetFetch(OffsetFetchRequest),
    Commit(OffsetCommitRequest),
}

/// The answer to a [`Request`].
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Reply {
    Fetch(BrokerId, Result<FetchResponse, Failure>),
    ListOffsets(Result<ListOffsetsResponse, Failure>),
    Validate(Result<OffsetForLeaderEpochResponse, Failure>),
    OffsetFetch(Result<OffsetFetchResponse, Failure>),
    Commit(Result<OffsetCommitResponse, Failure>),
}

/// A consumer's partitions, from their assignment to their commits.
///
/// Call [`Fetcher::poll`] after each reply, at [`Fetcher::deadline`], and whenever
/// [`Fetcher::take_driver_cue`] says that something the application did needs it.
#[derive(Debug)]
pub struct Fetcher {
    settings: Settings,
    rng: Rng,
    fetched: Budget,
    decompressor: Arc<Decompressor>,
    metadata: Arc<Metadata>,
    topics: Topics,
    partitions: BTreeMap<Slot, Partition>,
    slots: BTreeMap<TopicPartition, Slot>,
    /// Numbers slots, tickets and handovers alike.
    last_id: u64,
    sources: BTreeMap<BrokerId, Source>,
    /// One entry for each chunk, in the order of their arrival. An entry may outlive its chunk.
    ready: VecDeque<Slot>,
    /// Set if each partition is read through a stream of its own.
    split: Option<Split>,
    is_suspended: bool,
    /// Whether a fetch is waiting for the application to work through earlier ones.
    is_ahead: bool,
    /// Whether a fetch is waiting for room in the budget.
    lacks_room: bool,
    /// Whether a group is expected to assign partitions, and has not yet.
    awaits_assignment: bool,
    events: Events,
    revocation: Option<Revocation>,
    lane: Lane,
    /// No partition's back-off ends before this.
    next_retry: Option<Instant>,
    /// Whether some partition may lack a position, or a check of it.
    has_searches: bool,
    needs_refresh: bool,
    fatal: Option<Failure>,
    meters: ConsumerMeters,
    next_review: Option<Instant>,
    warnings: Nag,
    driver_cue: bool,
    application_cue: bool,
    outputs: Vec<Output>,
}

impl Fetcher {
    /// A fetcher with no partitions.
    pub fn new(settings: Settings, rng: Rng) -> Self {
        Self {
            fetched: Budget::new(settings.fetched_memory),
            decompressor: Arc::new(Decompressor::new(
                settings.decompressed_memory,
                settings.max_decompressed_batch,
            )),
            settings,
            rng,
            metadata: Arc::default(),
            topics: Topics::default(),
            partitions: BTreeMap::new(),
            slots: BTreeMap::new(),
            last_id: 0,
            sources: BTreeMap::new(),
            ready: VecDeque::new(),
            split: None,
            is_suspended: false,
            is_ahead: false,
            lacks_room: false,
            awaits_assignment: false,
            events: Events::default(),
            revocation: None,
            lane: Lane::default(),
            next_retry: None,
            has_searches: false,
            needs_refresh: false,
            fatal: None,
            meters: ConsumerMeters::default(),
            next_review: None,
            warnings: Nag::default(),
            driver_cue: false,
            application_cue: false,
            outputs: Vec::new(),
        }
    }

    /// The budget that fetch replies must be read into.
    pub fn fetched_budget(&self) -> &Budget {
        &self.fetched
    }

    /// The budget for decompressed batches and indexes.
    pub fn decompressed_budget(&self) -> &Budget {
        self.decompressor.budget()
    }

    /// The limits, to change from the next poll and the next fetch on.
    pub fn limits_mut(&mut self) -> &mut Limits {
        &mut self.settings.limits
    }

    /// Takes in the time, and moves what needs doing into `outputs`.
    pub fn poll(&mut self, now: Instant, outputs: &mut Vec<Output>) {
        self.meters.advance(now);
        self.review_leases(now);
        self.end_backoffs(now);
        self.check_topics(now);
        self.advance_revocation(now);
        self.plan_commit(now);
        // The commit that a revocation waited for may have had nothing to send.
        self.advance_revocation(now);
        if std::mem::take(&mut self.has_searches) {
            self.plan_validations(now);
            self.plan_searches(now);
        }
        self.plan_fetches(now);
        self.take_turns(now);
        if std::mem::take(&mut self.needs_refresh) {
            self.outputs.push(Output::Refresh);
        }
        self.driver_cue = false;
        outputs.append(&mut self.outputs);
    }

    /// When to poll again if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        let own = [
            self.next_retry,
            self.next_review,
            self.split.as_ref().and_then(|split| split.turn_ends_at),
            self.topics.next_check,
            self.lane.deadline(),
            self.revocation.as_ref().and_then(Revocation::deadline),
        ];
        earliest(
            own.into_iter()
                .chain(self.sources.values().map(Source::deadline)),
        )
    }

    /// Whether the fetcher should also be polled when a buffer returns to the fetched budget.
    pub fn lacks_room(&self) -> bool {
        self.lacks_room
    }

    /// Takes in the answer to [`Output::Send`].
    pub fn on_reply(&mut self, ticket: Ticket, reply: Reply, now: Instant) {
        match reply {
            Reply::Fetch(broker, reply) => self.on_fetched(ticket, broker, reply, now),
            Reply::ListOffsets(reply) => self.on_listed(ticket, reply, now),
            Reply::Validate(reply) => self.on_validated(ticket, reply, now),
            Reply::OffsetFetch(reply) => self.on_committed_offsets(ticket, reply, now),
            Reply::Commit(reply) if self.is_commit_in_flight(ticket) => {
                self.on_commit_reply(reply, now)
            }
            Reply::Commit(_) => {}
        }
    }

    /// Whether the application has done something that needs a poll, since this was last asked.
    pub fn take_driver_cue(&mut self) -> bool {
        std::mem::take(&mut self.driver_cue)
    }

    /// Whether something that the application may wait for has happened, since this was last asked.
    pub fn take_application_cue(&mut self) -> bool {
        std::mem::take(&mut self.application_cue)
    }

    /// Gives the application an error on its next poll.
    pub fn report(&mut self, failure: Failure) {
        self.tell(Event::Error(failure));
    }

    /// Stops fetching and delivering for good. Every later poll gives `failure`; commits go on.
    pub fn stop(&mut self, failure: Failure) {
        self.fatal.get_or_insert(failure.fatal());
        self.partitions.values_mut().for_each(Partition::rewind);
        self.suspend(true);
        self.application_cue = true;
    }

    fn tell(&mut self, event: Event) {
        self.events.push(event);
        self.application_cue = true;
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Asks for a poll that looks at every partition's position.
    fn stir(&mut self) {
        self.has_searches = true;
        self.driver_cue = true;
    }

    /// Sends a request that these partitions then wait for.
    fn send_for(&mut self, slots: impl IntoIterator<Item = Slot>, request: Request) -> Ticket {
        let ticket = Ticket(self.next_id());
        for slot in slots {
            if let Some(partition) = self.partitions.get_mut(&slot) {
                partition.awaited = Some(ticket);
            }
        }
        self.outputs.push(Output::Send(ticket, request));
        ticket
    }

    /// The partitions for which the answer to `ticket` still counts.
    fn take_awaiting(&mut self, ticket: Ticket) -> Vec<(Slot, TopicPartition)> {
        self.has_searches = true;
        let awaiting = self.partitions.iter_mut().filter_map(|(slot, partition)| {
            partition.awaited.take_if(|awaited| *awaited == ticket)?;
            Some((*slot, partition.place.clone()))
        });
        awaiting.collect()
    }

    /// Has `answer` deal with each partition that waits for `ticket`. One that fails tries again.
    fn answer_each(
        &mut self,
        ticket: Ticket,
        now: Instant,
        answer: impl Fn(&mut Self, Slot, &TopicPartition) -> Result<(), Failure>,
    ) {
        for (slot, place) in self.take_awaiting(ticket) {
            if let Err(failure) = answer(self, slot, &place) {
                self.on_failure(slot, failure, now);
            }
        }
    }

    /// Makes a partition try again later. Only a failure that will not pass by itself is reported,
    /// and none ever resets the position.
    fn on_failure(&mut self, slot: Slot, failure: Failure, now: Instant) {
        let is_passing = may_pass(&failure);
        self.hold_back(slot, failure, is_passing, now);
    }

    fn hold_back(&mut self, slot: Slot, failure: Failure, is_passing: bool, now: Instant) {
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return;
        };
        partition.failures = partition.failures.saturating_add(1);
        let mut delay = self.settings.retry.delay(partition.failures, &mut self.rng);
        if !is_passing {
            delay = RETRY_AFTER_REPORT;
        }
        partition.retry_at = Some(after(now, delay));
        self.next_retry = earliest([self.next_retry, partition.retry_at]);
        self.driver_cue = true;

        let failure = failure.in_partition(&partition.place);
        partition.trouble = Some(failure.clone());
        self.meters.add(Quantity::Retries, 1);
        if !is_passing {
            return self.report(failure);
        }
        self.needs_refresh = true;
        if partition.failures != FAILURES_WORTH_A_WARNING {
            tracing::debug!(%failure, "a partition will try again");
        } else if let Some(others) = self.warnings.permit(now) {
            let place = &partition.place;
            tracing::warn!("{place} keeps failing, and will try again: {failure}{others}");
        }
    }

    fn end_backoffs(&mut self, now: Instant) {
        if self.next_retry.take_if(|at| *at <= now).is_none() {
            return;
        }
        for partition in self.partitions.values_mut() {
            partition.retry_at.take_if(|at| *at <= now);
            self.next_retry = earliest([self.next_retry, partition.retry_at]);
        }
        self.has_searches = true;
    }
}

/// Whether a failure is worth trying again without a word to the application.
fn may_pass(failure: &Failure) -> bool {
    failure.is_retriable() || failure.code() == Some(Code::UnknownServerError)
}
