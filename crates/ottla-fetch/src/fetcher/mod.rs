//! The consumer's state, and its turn of the clock.

mod absences;
mod commits;
mod delivery;
mod events;
mod fetch_errors;
mod fetch_replies;
mod fetches;
mod insight;
mod leases;
mod output;
mod ownership;
mod partition;
mod positions;
mod resets;
mod retries;
mod revocation;
mod source;
mod split;
mod status;
mod topics;
mod transactions;
mod validation;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use ottla_memory::Budget;
use ottla_protocol::{BrokerId, Failure, Metadata, Nag, TopicPartition, earliest};

use self::absences::Absences;
use self::commits::Lane;
pub use self::commits::{CommitId, Standing};
pub use self::delivery::{Halt, Reading, Want};
use self::events::Events;
pub use self::events::{Event, Handover, Reset, ResetReason};
pub use self::insight::{ConsumerMeters, Hindrance, Quantity};
pub use self::output::{Output, Reply, Request, Ticket};
use self::partition::Partition;
use self::revocation::Revocation;
use self::source::Source;
use self::split::Split;
pub use self::status::Status;
use self::topics::Topics;
pub use self::transactions::Enlistment;
use crate::decompressor::Decompressor;
use crate::{Limits, Settings};

/// One period of ownership of one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub(crate) u64);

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
    absences: Absences,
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
            absences: Absences::default(),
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
        self.recheck_absences(now);
        self.watch_topics();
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
            self.absences.next_check,
            self.lane.deadline(),
            self.revocation.as_ref().and_then(Revocation::deadline),
        ];
        let of_sources = self.sources.values().map(Source::deadline);
        earliest(own.into_iter().chain(of_sources))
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
            Reply::Commit(reply) => self.on_commit_reply(ticket, reply, now),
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

    /// Stops fetching and delivering for good. Every later poll gives `failure`; commits go on.
    pub fn stop(&mut self, failure: Failure) {
        self.fatal.get_or_insert(failure.fatal());
        self.partitions.values_mut().for_each(Partition::rewind);
        self.suspend(true);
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
}
