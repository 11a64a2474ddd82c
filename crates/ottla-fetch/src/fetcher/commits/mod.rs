//! The one lane that all commits go through: one request at a time, each with the latest offsets.
//!
//! A commit has two steps. Aiming moves partitions' targets, and the lane then sends each target
//! that the coordinator does not hold yet. That is how commits that overlap are merged.

mod rounds;
mod standing;
mod target;
mod waiters;
mod wire;

use std::time::{Duration, Instant};

use ottla_protocol::{Failure, Kind, Position, TopicPartition, after, earliest};

use self::rounds::Round;
pub use self::standing::Standing;
pub(super) use self::target::Commits;
pub use self::waiters::CommitId;
use self::waiters::{Purpose, Waiters};
use super::partition::Partition;
use super::{Fetcher, Output};
use crate::OffsetReset;
use crate::progress::Progress;

/// The least time between commits that nobody waits for, however often they are asked for.
const BACKGROUND_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Lane {
    pub(super) standing: Standing,
    /// Once offsets go through transactions, a plain commit could only overwrite them.
    is_transactional: bool,
    /// Whether the application has marked any record as done.
    pub(super) has_progress: bool,
    stage: Stage,
    round: Option<Round>,
    waiters: Waiters,
    /// Whether a commit that nobody waits for is to be sent.
    is_wanted: bool,
    /// When the next of those may go.
    paced_until: Option<Instant>,
    timer: Option<Instant>,
    retry_at: Option<Instant>,
    /// Until then a commit that was never answered may arrive late, and move the group back.
    strays_until: Option<Instant>,
    failures: u32,
    trouble: Option<Failure>,
    untold_loss: Option<Loss>,
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Open,
    Closing {
        last_commit: CommitId,
        /// Why records will be delivered again, even if the last commit succeeds.
        loss: Option<Failure>,
    },
    /// The member is leaving, and a commit could overwrite the next owner's.
    Closed,
}

/// A loss of partitions that the application has not heard of.
#[derive(Debug)]
struct Loss {
    cause: Failure,
    /// Whether they had delivered records that were not committed.
    repeats_records: bool,
}

impl Lane {
    pub(super) fn deadline(&self) -> Option<Instant> {
        let waits_for_pace = self.is_wanted && self.is_free();
        earliest([
            self.timer,
            self.retry_at,
            self.strays_until,
            self.paced_until.filter(|_| waits_for_pace),
            self.waiters.deadline(),
        ])
    }

    pub(super) fn is_closing(&self) -> bool {
        !matches!(self.stage, Stage::Open)
    }

    pub(super) fn on_lost(&mut self, cause: Failure, repeats_records: bool) {
        let earlier = self.untold_loss.take();
        self.untold_loss = Some(Loss {
            cause,
            repeats_records: repeats_records || earlier.is_some_and(|loss| loss.repeats_records),
        });
    }

    pub(super) fn on_loss_told(&mut self) {
        self.untold_loss = None;
    }

    /// Takes in that a partition is gone. With its target gone too, those who wait for that would
    /// otherwise hear of a success.
    pub(super) fn on_removed(&mut self, partition: &Partition, cause: Option<&Failure>) {
        if partition.commits.unconfirmed().is_none() {
            return;
        }
        let place = &partition.place;
        let message = format!("{place} left this consumer before its offset was committed");
        let failure = Failure::new(Kind::Membership, message)
            .in_partition(place)
            .after(cause.or(self.trouble.as_ref()));
        self.is_wanted |= self.waiters.settle_all(&Err(failure)) > 0;
    }

    fn is_free(&self) -> bool {
        self.round.is_none() && self.retry_at.is_none() && !matches!(self.stage, Stage::Closed)
    }

    fn is_due(&self, now: Instant) -> bool {
        let is_pace_over = self.paced_until.is_none_or(|until| until <= now);
        self.is_free() && (!self.waiters.is_empty() || (self.is_wanted && is_pace_over))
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
        self.driver_cue |= !self.lane.is_wanted;
        self.lane.is_wanted = true;
    }

    /// Commits what was aimed at, now. The result is for [`Fetcher::take_commit_result`].
    pub fn commit(&mut self, now: Instant) -> CommitId {
        self.add_waiter(Purpose::Application, now)
    }

    /// The result of a commit, once it has one.
    pub fn take_commit_result(&mut self, id: CommitId) -> Option<Result<(), Failure>> {
        self.lane.waiters.take_result(id)
    }

    /// Takes in that nobody waits for a commit any more. It still happens.
    pub fn forget_commit(&mut self, id: CommitId) {
        self.lane.is_wanted |= self.lane.waiters.forget(id);
    }

    /// Turns automatic commits off for good, since they could overwrite a transaction's.
    pub fn commit_only_in_transactions(&mut self) {
        if self.commits_automatically() && self.lane.waiters.is_empty() {
            // So could the retry of one that has not gone through yet.
            for partition in self.partitions.values_mut() {
                partition.commits.discard();
            }
        }
        self.lane.is_transactional = true;
    }

    /// Starts the last commit, which ends in [`Output::Closed`]. Later calls do nothing.
    pub fn close(&mut self, now: Instant) {
        if self.lane.is_closing() {
            return;
        }
        let loss = self.lane.untold_loss.take();
        let loss = loss.filter(|loss| loss.repeats_records && self.commits_automatically());
        self.aim_automatically();
        self.lane.stage = Stage::Closing {
            last_commit: self.commit(now),
            loss: loss.map(|loss| removed(&loss.cause)),
        };
    }

    /// Why the latest commit has not gone through.
    pub fn commit_trouble(&self) -> Option<&Failure> {
        self.lane.trouble.as_ref()
    }

    /// Commits what is done this often from now on, whatever `enable.auto.commit` says.
    pub fn commit_every(&mut self, interval: Duration) {
        self.settings.auto_commit = Some(interval);
        self.driver_cue = true;
    }

    pub(super) fn commit_before_rebalance(&mut self, now: Instant) -> CommitId {
        self.aim_automatically();
        self.add_waiter(Purpose::Rebalance, now)
    }

    /// Whether done records are committed only when the application asks for it.
    pub(super) fn commits_on_request(&self) -> bool {
        self.settings.auto_commit.is_none() && !self.lane.is_transactional
    }

    pub(super) fn plan_commit(&mut self, now: Instant) {
        self.run_commit_timer(now);
        self.fail_overdue_commits(now);
        self.repair_after_strays(now);
        self.lane.retry_at.take_if(|at| *at <= now);
        if self.lane.is_due(now) {
            self.start_round(now);
        }
        self.finish_closing();
    }

    fn run_commit_timer(&mut self, now: Instant) {
        let is_running = self.commits_automatically() && !self.lane.is_closing();
        let Some(interval) = self.settings.auto_commit.filter(|_| is_running) else {
            self.lane.timer = None;
            return;
        };
        if self.lane.timer.take_if(|at| *at <= now).is_some() {
            self.aim_automatically();
            self.lane.is_wanted = true;
        }
        let next = after(now, interval.max(BACKGROUND_INTERVAL));
        self.lane.timer.get_or_insert(next);
    }

    fn fail_overdue_commits(&mut self, now: Instant) {
        let lane = &mut self.lane;
        if lane.waiters.deadline().is_none_or(|first| now < first) {
            return;
        }
        let timeout = self.settings.commit_timeout;
        let message =
            format!("the commit was not confirmed within {timeout:?} (default.api.timeout.ms)");
        let failure = Failure::new(Kind::Timeout, message).after(lane.trouble.as_ref());
        lane.waiters.settle_overdue(now, &Err(failure));
        self.application_cue = true;
    }

    /// Without this, a group that was moved back would stay there for as long as nothing changes.
    fn repair_after_strays(&mut self, now: Instant) {
        if self.lane.strays_until.take_if(|at| *at <= now).is_some() {
            for partition in self.partitions.values_mut() {
                partition.commits.on_strays_past();
            }
            self.lane.is_wanted = true;
        }
    }

    fn finish_closing(&mut self) {
        let lane = &mut self.lane;
        if let Stage::Closing { last_commit, loss } = &mut lane.stage
            && let Some(committed) = lane.waiters.take_result(*last_commit)
        {
            let result = loss.take().map_or(committed, Err);
            self.outputs.push(Output::Closed(result));
            lane.stage = Stage::Closed;
        }
    }

    fn commits_automatically(&self) -> bool {
        self.settings.auto_commit.is_some()
            && self.settings.group_id.is_some()
            && !self.lane.is_transactional
    }

    fn aim_automatically(&mut self) {
        if self.commits_automatically() && !self.has_only_unfenced_starts() {
            self.raise_to_done();
        }
    }

    /// Such a start would be found again anyway. Committing it could undo the transactions of an
    /// earlier instance, which goes on until this one's producer has fenced it.
    fn has_only_unfenced_starts(&self) -> bool {
        let policy = self.settings.offset_reset;
        let mut partitions = self.partitions.values();
        matches!(self.lane.standing, Standing::Independent)
            && !self.lane.has_progress
            && matches!(policy, None | Some(OffsetReset::Earliest))
            && partitions.all(|partition| partition.follows_group)
    }

    fn raise_to_done(&mut self) {
        for partition in self.partitions.values_mut() {
            if let Some(done) = partition.progress().map(Progress::committable) {
                partition.commits.raise(done);
            }
        }
    }

    fn check_may_commit(&mut self) -> Result<(), Failure> {
        if self.settings.group_id.is_none() {
            let message = "a consumer without group.id has nowhere to commit";
            return Err(Failure::new(Kind::Config, message));
        }
        match (self.lane.untold_loss.take(), &self.lane.standing) {
            (Some(loss), _) => Err(removed(&loss.cause)),
            (None, Standing::Outside(Some(cause))) => Err(removed(cause)),
            (None, _) => Ok(()),
        }
    }

    fn add_waiter(&mut self, purpose: Purpose, now: Instant) -> CommitId {
        self.driver_cue = true;
        let deadline = after(now, self.settings.commit_timeout);
        self.lane.waiters.add(purpose, deadline)
    }
}

fn removed(cause: &Failure) -> Failure {
    let message = "the offsets were not committed, because this member was removed from its group";
    Failure::new(Kind::Membership, message).after(Some(cause))
}
