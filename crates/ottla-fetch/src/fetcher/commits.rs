//! The one lane that all commits go through: one request at a time, each with the latest offsets.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ottla_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ottla_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use ottla_protocol::{
    Code, Failure, Kind, Position, StrBytes, TopicName, TopicPartition, after, by_topic, earliest,
};

use super::{Fetcher, Output, Request, Slot, Ticket};

/// The least time between commits that nobody waits for, however often they are asked for.
const BACKGROUND_INTERVAL: Duration = Duration::from_millis(100);

/// Tells one awaited commit from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitId(u64);

/// The consumer's place in its group.
#[derive(Debug, Clone, Default)]
pub enum Standing {
    /// It chose its partitions itself, and commits as nobody in particular.
    #[default]
    Independent,
    /// It is a member.
    Member(Committer),
    /// It has not joined yet, or was removed for this reason.
    Outside(Option<Failure>),
}

/// A member as its commits name it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Committer {
    /// The member's id.
    pub member_id: StrBytes,
    /// Its `group.instance.id`.
    pub instance_id: Option<StrBytes>,
    /// The group's generation, or the member's epoch.
    pub generation: i32,
}

/// One partition's commits.
#[derive(Debug, Default)]
pub(super) struct Commits {
    /// The furthest position asked for. Only a seek or a reset lowers it.
    target: Option<Position>,
    /// What the coordinator is known to hold.
    stored: Option<Position>,
}

#[derive(Debug, Default)]
pub(super) struct Lane {
    pub(super) standing: Standing,
    /// Once offsets go through transactions, a plain commit could only overwrite them.
    pub(super) is_transactional: bool,
    round: Option<Round>,
    waiters: BTreeMap<CommitId, Waiter>,
    results: BTreeMap<CommitId, Result<(), Failure>>,
    /// Whether a commit that nobody waits for is to be sent.
    is_wanted: bool,
    last_sent: Option<Instant>,
    timer: Option<Instant>,
    retry_at: Option<Instant>,
    failures: u32,
    trouble: Option<Failure>,
    /// Why partitions were lost, until the application has been told.
    untold_loss: Option<Failure>,
}

#[derive(Debug)]
struct Round {
    ticket: Ticket,
    offsets: BTreeMap<TopicPartition, (Slot, Position)>,
    generation: i32,
    /// The waiters up to this one asked before it was sent.
    covers: CommitId,
}

#[derive(Debug, Clone, Copy)]
struct Waiter {
    deadline: Instant,
    /// Whether the member's next generation waits for this commit, which so cannot wait for that.
    holds_up_rebalance: bool,
}

impl Commits {
    /// Takes the position that needs no commit, because the next owner would start there anyway.
    pub(super) fn start_from(&mut self, position: Position) {
        self.target = Some(position.clone());
        self.stored = Some(position);
    }

    pub(super) fn allow_rewind(&mut self) {
        self.target = None;
    }

    fn raise(&mut self, position: Position) {
        let is_news = |target: &Position| match position.offset == target.offset {
            true => !position.metadata.is_empty(),
            false => position.offset > target.offset,
        };
        if self.target.as_ref().is_none_or(is_news) {
            self.target = Some(position);
        }
    }

    fn unsent(&self) -> Option<&Position> {
        let is_same = |a: &Position, b: &Position| a.offset == b.offset && a.metadata == b.metadata;
        self.target.as_ref().filter(|target| {
            !self
                .stored
                .as_ref()
                .is_some_and(|stored| is_same(stored, target))
        })
    }
}

impl Lane {
    pub(super) fn deadline(&self) -> Option<Instant> {
        let paced = self
            .last_sent
            .filter(|_| self.is_wanted && self.round.is_none() && self.retry_at.is_none());
        let own = [
            self.timer,
            self.retry_at,
            paced.map(|at| at + BACKGROUND_INTERVAL),
        ];
        earliest(
            own.into_iter()
                .chain(self.waiters.values().map(|waiter| Some(waiter.deadline))),
        )
    }

    pub(super) fn on_lost(&mut self, cause: &Failure) {
        self.untold_loss = Some(cause.clone());
        self.settle(|_, _| true, &Err(removed(cause)));
    }

    pub(super) fn on_loss_told(&mut self) {
        self.untold_loss = None;
    }

    fn settle(
        &mut self,
        is_chosen: impl Fn(&CommitId, &Waiter) -> bool,
        result: &Result<(), Failure>,
    ) -> usize {
        let chosen = self
            .waiters
            .extract_if(.., |id, waiter| is_chosen(id, waiter));
        let before = self.results.len();
        self.results
            .extend(chosen.map(|(id, _)| (id, result.clone())));
        self.results.len() - before
    }
}

impl Fetcher {
    /// Takes in the member's standing, under which commits are sent from now on.
    pub fn set_standing(&mut self, standing: Standing) {
        self.lane.standing = standing;
        // A commit that was refused for its generation can go again at once.
        self.lane.retry_at = None;
        self.driver_cue = true;
    }

    /// Aims the next commit at the end of each partition's unbroken prefix of done records.
    pub fn aim_at_done(&mut self) -> Result<(), Failure> {
        self.check_may_commit()?;
        self.raise_to_done();
        Ok(())
    }

    /// Aims the next commit at these positions, all or none. One below an earlier aim is ignored.
    pub fn aim_at(&mut self, positions: Vec<(TopicPartition, Position)>) -> Result<(), Failure> {
        self.check_may_commit()?;
        for (place, _) in &positions {
            self.owned(place)?;
        }
        for (place, position) in positions {
            self.owned(&place)?.commits.raise(position);
        }
        Ok(())
    }

    /// Commits what was aimed at, soon. A failure is reported to the next poll.
    pub fn commit_in_background(&mut self) {
        self.driver_cue |= !std::mem::replace(&mut self.lane.is_wanted, true);
    }

    /// Commits what was aimed at, now. The result is for [`Fetcher::take_commit_result`].
    pub fn commit(&mut self, now: Instant) -> CommitId {
        self.add_waiter(now, false)
    }

    /// Commits what automatic commits would, and whatever else is waiting.
    pub fn commit_before_closing(&mut self, now: Instant) -> CommitId {
        self.aim_automatically();
        self.add_waiter(now, false)
    }

    pub(super) fn commit_before_rebalance(&mut self, now: Instant) -> CommitId {
        self.aim_automatically();
        self.add_waiter(now, true)
    }

    /// The result of a commit, once it has one.
    pub fn take_commit_result(&mut self, id: CommitId) -> Option<Result<(), Failure>> {
        self.lane.results.remove(&id)
    }

    /// Takes in that nobody waits for a commit any more. It still happens.
    pub fn forget_commit(&mut self, id: CommitId) {
        self.lane.results.remove(&id);
        self.lane.is_wanted |= self.lane.waiters.remove(&id).is_some();
    }

    /// Why the latest commit has not gone through.
    pub fn commit_trouble(&self) -> Option<&Failure> {
        self.lane.trouble.as_ref()
    }

    /// Takes in that the coordinator has gone silent. A commit sent there would wait out its whole
    /// time-out, and hold up a rebalance meanwhile.
    pub fn on_coordinator_silent(&mut self, now: Instant) {
        if let Some(round) = &self.lane.round {
            self.outputs.push(Output::Cancel(round.ticket, None));
            self.on_commit_reply(
                Err(Failure::new(
                    Kind::Timeout,
                    "the coordinator has gone silent",
                )),
                now,
            );
        }
    }

    pub(super) fn plan_commit(&mut self, now: Instant) {
        self.run_commit_timer(now);
        let lane = &mut self.lane;
        lane.retry_at.take_if(|at| *at <= now);
        if lane.waiters.values().any(|waiter| waiter.deadline <= now) {
            let timeout = self.settings.commit_timeout;
            let message =
                format!("the commit was not confirmed within {timeout:?} (default.api.timeout.ms)");
            let late = Err(Failure::new(Kind::Timeout, message).after(lane.trouble.as_ref()));
            lane.settle(|_, waiter| waiter.deadline <= now, &late);
            self.application_cue = true;
        }

        let is_due = lane.is_wanted
            && lane
                .last_sent
                .is_none_or(|at| at + BACKGROUND_INTERVAL <= now);
        if lane.round.is_some() || lane.retry_at.is_some() || (lane.waiters.is_empty() && !is_due) {
            return;
        }
        lane.is_wanted = false;
        let unsent = self.partitions.iter().filter_map(|(slot, partition)| {
            Some((
                partition.place.clone(),
                (*slot, partition.commits.unsent()?.clone()),
            ))
        });
        let offsets: BTreeMap<_, _> = unsent.collect();
        let (Some(group_id), false) = (&self.settings.group_id, offsets.is_empty()) else {
            self.application_cue |= lane.settle(|_, _| true, &Ok(())) > 0;
            return;
        };
        let request = commit_request(group_id, &lane.standing, &offsets);
        lane.last_sent = Some(now);
        self.lane.round = Some(Round {
            offsets,
            generation: request.generation_id_or_member_epoch,
            covers: CommitId(self.last_id),
            ticket: self.send_for([], Request::Commit(request)),
        });
    }

    pub(super) fn is_commit_in_flight(&self, ticket: Ticket) -> bool {
        self.lane
            .round
            .as_ref()
            .is_some_and(|round| round.ticket == ticket)
    }

    pub(super) fn on_commit_reply(
        &mut self,
        reply: Result<OffsetCommitResponse, Failure>,
        now: Instant,
    ) {
        let Some(round) = self.lane.round.take() else {
            return;
        };
        self.application_cue = true;
        let codes = reply.map(|response| error_codes(&response));
        let mut failure: Option<Failure> = None;
        for (place, (slot, position)) in round.offsets {
            let result = codes
                .as_ref()
                .map_err(Failure::clone)
                .and_then(|codes| check(&place, codes.get(&place)));
            let Some(partition) = self.partitions.get_mut(&slot) else {
                continue;
            };
            match result {
                Ok(()) => partition.commits.stored = Some(position),
                Err(refusal) if self.lane.may_retry(&refusal) => {
                    // The coordinator may hold either offset now.
                    partition.commits.stored = None;
                    failure.get_or_insert(refusal);
                }
                Err(refusal) => {
                    partition
                        .commits
                        .target
                        .clone_from(&partition.commits.stored);
                    failure = Some(refusal);
                }
            }
        }
        match failure {
            None => {
                (self.lane.failures, self.lane.trouble) = (0, None);
                self.lane.settle(|id, _| *id <= round.covers, &Ok(()));
            }
            Some(failure) => self.on_commit_failure(failure, round.generation, round.covers, now),
        }
    }

    fn on_commit_failure(
        &mut self,
        failure: Failure,
        generation: i32,
        covers: CommitId,
        now: Instant,
    ) {
        let lane = &mut self.lane;
        if !lane.may_retry(&failure) {
            if lane.settle(|id, _| *id <= covers, &Err(failure.clone())) == 0 {
                self.report(failure);
            }
            return;
        }
        if let Some(code) = failure
            .code()
            .filter(|_| matches!(failure.kind(), Kind::Membership | Kind::Fenced))
        {
            self.outputs.push(Output::CommitRefused(code, generation));
            let is_current = matches!(&lane.standing, Standing::Member(member) if member.generation == generation);
            if !is_current {
                lane.is_wanted = true;
                return;
            }
            // Under KIP-848 a heartbeat brings the new epoch, even during a revocation.
            if code != Code::StaleMemberEpoch {
                lane.settle(|_, waiter| waiter.holds_up_rebalance, &Err(failure.clone()));
            }
        }
        lane.failures = lane.failures.saturating_add(1);
        lane.retry_at = Some(after(
            now,
            self.settings.retry.delay(lane.failures, &mut self.rng),
        ));
        lane.is_wanted = true;
        lane.trouble = Some(failure);
    }

    fn run_commit_timer(&mut self, now: Instant) {
        let Some(interval) = self
            .settings
            .auto_commit
            .filter(|_| self.commits_automatically())
        else {
            self.lane.timer = None;
            return;
        };
        if self.lane.timer.take_if(|at| *at <= now).is_some() {
            self.raise_to_done();
            self.lane.is_wanted = true;
        }
        self.lane
            .timer
            .get_or_insert(after(now, interval.max(BACKGROUND_INTERVAL)));
    }

    fn commits_automatically(&self) -> bool {
        self.settings.auto_commit.is_some()
            && self.settings.group_id.is_some()
            && !self.lane.is_transactional
    }

    fn aim_automatically(&mut self) {
        if self.commits_automatically() {
            self.raise_to_done();
        }
    }

    fn raise_to_done(&mut self) {
        for partition in self.partitions.values_mut() {
            if let Some(done) = partition
                .stream()
                .map(|stream| stream.progress.committable())
            {
                partition.commits.raise(done);
            }
        }
    }

    fn check_may_commit(&mut self) -> Result<(), Failure> {
        if self.settings.group_id.is_none() {
            return Err(Failure::new(
                Kind::Config,
                "a consumer without group.id has nowhere to commit",
            ));
        }
        match (self.lane.untold_loss.take(), &self.lane.standing) {
            (Some(cause), _) => Err(removed(&cause)),
            (None, Standing::Outside(Some(cause))) => Err(removed(cause)),
            (None, _) => Ok(()),
        }
    }

    fn add_waiter(&mut self, now: Instant, holds_up_rebalance: bool) -> CommitId {
        let id = CommitId(self.next_id());
        let waiter = Waiter {
            deadline: after(now, self.settings.commit_timeout),
            holds_up_rebalance,
        };
        self.lane.waiters.insert(id, waiter);
        self.driver_cue = true;
        id
    }
}

impl Lane {
    /// A member that is refused for its generation either gets a new one or loses its partitions.
    fn may_retry(&self, failure: &Failure) -> bool {
        let is_member = !matches!(self.standing, Standing::Independent);
        failure.is_retriable()
            || (is_member && matches!(failure.kind(), Kind::Membership | Kind::Fenced))
    }
}

fn removed(cause: &Failure) -> Failure {
    let message = "nothing was committed, because this member was removed from its group";
    Failure::new(Kind::Membership, message).after(Some(cause))
}

fn commit_request(
    group_id: &str,
    standing: &Standing,
    offsets: &BTreeMap<TopicPartition, (Slot, Position)>,
) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|(place, (_, position))| {
        let partition = OffsetCommitRequestPartition::default()
            .with_partition_index(place.partition)
            .with_committed_offset(position.offset)
            .with_committed_leader_epoch(position.leader_epoch)
            .with_committed_metadata(Some(StrBytes::from_string(position.metadata.clone())));
        (&place.topic, partition)
    });
    let topics = by_topic(partitions).into_iter().map(|(name, partitions)| {
        OffsetCommitRequestTopic::default()
            .with_name(name.to_wire())
            .with_partitions(partitions)
    });
    let request = OffsetCommitRequest::default()
        .with_group_id(StrBytes::from_string(group_id.to_owned()).into())
        .with_topics(topics.collect());
    match standing {
        Standing::Member(member) => request
            .with_member_id(member.member_id.clone())
            .with_group_instance_id(member.instance_id.clone())
            .with_generation_id_or_member_epoch(member.generation),
        Standing::Independent | Standing::Outside(_) => request,
    }
}

fn error_codes(response: &OffsetCommitResponse) -> BTreeMap<TopicPartition, i16> {
    let mut codes = BTreeMap::new();
    for topic in &response.topics {
        for partition in &topic.partitions {
            let place =
                TopicPartition::new(TopicName::from_wire(&topic.name), partition.partition_index);
            codes.insert(place, partition.error_code);
        }
    }
    codes
}

fn check(place: &TopicPartition, code: Option<&i16>) -> Result<(), Failure> {
    let message = format!("cannot commit the offset of {place}");
    let failure = match code.map(|code| Code::try_from_code(*code)) {
        Some(None) => return Ok(()),
        None => Failure::new(
            Kind::Protocol,
            format!("{message}: the reply leaves it out"),
        ),
        Some(Some(code @ Code::OffsetMetadataTooLarge)) => Failure::refused(
            code,
            format!("{message}: its metadata is over the broker's offset.metadata.max.bytes"),
        ),
        Some(Some(code @ Code::UnknownMemberId)) => Failure::refused(
            code,
            format!("{message}: the group has members, and this consumer is not one"),
        ),
        Some(Some(code)) => Failure::refused(code, message),
    };
    Err(failure.in_partition(place))
}
