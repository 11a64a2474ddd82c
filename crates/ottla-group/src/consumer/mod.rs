//! KIP-848: one heartbeat joins, carries the subscription, fetches the assignment and confirms it.

mod target;

use std::mem::take;
use std::time::{Duration, Instant};

use ottla_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use ottla_protocol::{Code, Failure, StrBytes, Uuid, Versioned, millis};

use self::target::Target;
use crate::context::{Context, Exit, Machine};
use crate::leaving::Leaving;
use crate::settings::text;
use crate::{Interest, Reply, Request, Subscription, Ticket, refusals};

const JOIN_EPOCH: i32 = 0;
/// The first version of the heartbeat that can carry a pattern.
const PATTERN_VERSION: i16 = 1;

#[derive(Debug)]
pub(crate) struct Consumer {
    member_id: StrBytes,
    epoch: i32,
    target: Target,
    news: News,
    /// Whether the coordinator may have this member on its books.
    may_be_known: bool,
    /// A pattern stays in force until an empty one replaces it.
    has_sent_pattern: bool,
    /// Whether the last heartbeat to end was accepted, so that both sides agree on the target.
    is_in_step: bool,
    /// Whether a heartbeat has gone unanswered. The coordinator may act on it at any later time, and
    /// tell only its lost reply of a new assignment. So every heartbeat from then on asks for all.
    has_stray: bool,
}

/// What the next heartbeat must tell. One with news does not wait for the interval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    #[default]
    Nothing,
    Holdings,
    Everything,
}

impl Consumer {
    pub(crate) fn new(member_uuid: Uuid) -> Self {
        Self {
            member_id: StrBytes::from_string(member_uuid.to_string()),
            epoch: JOIN_EPOCH,
            target: Target::default(),
            news: News::Everything,
            may_be_known: false,
            has_sent_pattern: false,
            is_in_step: false,
            has_stray: false,
        }
    }

    fn heartbeat(&mut self, cx: &Context) -> Versioned<ConsumerGroupHeartbeatRequest> {
        let mut request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(cx.settings.wire_group_id())
            .with_member_id(self.member_id.clone())
            .with_member_epoch(self.epoch)
            .with_instance_id(cx.settings.wire_instance_id());
        let mut news = take(&mut self.news);
        if self.has_stray {
            news = News::Everything;
        }
        if news >= News::Holdings {
            request.topic_partitions = Some(self.target.held_by_id(&cx.holdings));
        }
        if news == News::Everything {
            let (names, pattern) = match &cx.subscription {
                Subscription::Topics(topics) => (
                    topics.iter().map(|name| name.to_wire()).collect(),
                    self.has_sent_pattern.then(StrBytes::default),
                ),
                Subscription::Pattern(pattern) => (Vec::new(), Some(text(pattern.as_str()))),
            };
            self.has_sent_pattern = pattern.is_some();
            request.subscribed_topic_names = Some(names);
            request.subscribed_topic_regex = pattern;
            request.rack_id = cx.settings.wire_rack();
            request.rebalance_timeout_ms = millis(cx.settings.max_poll_interval);
            request.server_assignor = cx.settings.remote_assignor.as_deref().map(text);
        }
        match request.subscribed_topic_regex {
            Some(_) => Versioned::from(request).at_least(PATTERN_VERSION),
            None => request.into(),
        }
    }

    fn on_accepted(&mut self, cx: &mut Context, response: ConsumerGroupHeartbeatResponse) {
        // Under version 0 the coordinator may choose the id.
        if let Some(id) = response.member_id.filter(|id| !id.is_empty()) {
            self.member_id = text(&id);
        }
        self.epoch = response.member_epoch;
        self.may_be_known = true;
        self.is_in_step = true;
        cx.admit(&self.member_id, self.epoch);
        if let Some(assignment) = response.assignment {
            self.target.set(cx, assignment);
        }
    }

    fn on_failure(&mut self, cx: &mut Context, failure: Failure, now: Instant) -> Result<(), Exit> {
        self.fall_out_of_step();
        self.may_be_known |= failure.is_unanswered();
        self.has_stray |= failure.is_unanswered();
        let is_joining = self.epoch == JOIN_EPOCH;
        match failure.code() {
            // Older coordinators fence a join under an id that they still know, until its session
            // ends. Leaving ends it now.
            Some(Code::FencedMemberEpoch) if is_joining => {
                self.may_be_known = true;
                Err(Exit::Stranded(failure))
            }
            Some(Code::FencedMemberEpoch | Code::UnknownMemberId) => Err(Exit::Removed(failure)),
            Some(Code::GroupIdNotFound) if !is_joining => Err(Exit::Removed(failure)),
            _ => cx.retry_heartbeat(failure, now),
        }
    }

    /// Heartbeats and their replies carry only changes, so after a lost one neither side knows
    /// what the other has. A heartbeat with every field is answered with the whole assignment.
    fn fall_out_of_step(&mut self) {
        self.news = News::Everything;
        self.is_in_step = false;
    }
}

impl Machine for Consumer {
    fn advance(&mut self, cx: &mut Context, now: Instant) -> Result<(), Exit> {
        // A heartbeat that left out a partition may already have let the coordinator give it to
        // another member, so nothing is taken up until its reply is in.
        let may_add = self.is_in_step && cx.heartbeats.in_flight().is_none();
        if self
            .target
            .reconcile(cx, may_add.then_some(self.epoch), now)
        {
            self.news = self.news.max(News::Holdings);
        }
        if self.news != News::Nothing {
            cx.heartbeats.send_by(now);
        }
        if cx.heartbeats.is_due(now) {
            let request = self.heartbeat(cx);
            let ticket = cx.out.send(Request::ConsumerHeartbeat(request));
            cx.heartbeats.on_sent(ticket, now);
        }
        Ok(())
    }

    fn on_reply(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        reply: Result<Reply, Failure>,
        now: Instant,
    ) -> Result<(), Exit> {
        if cx.heartbeats.in_flight() != Some(ticket) {
            return Ok(());
        }
        let response = cx.check(reply).and_then(|reply| match reply {
            Reply::ConsumerHeartbeat(response) if response.member_epoch > JOIN_EPOCH => {
                Ok(response)
            }
            _ => Err(refusals::malformed("a reply without a member epoch")),
        });
        if let Ok(response) = &response
            && let Ok(interval @ 1..) = u64::try_from(response.heartbeat_interval_ms)
        {
            cx.heartbeats.set_interval(Duration::from_millis(interval));
        }
        let sent = cx.heartbeats.settle(ticket).unwrap_or(now);
        match response {
            Ok(response) => {
                cx.heartbeats.renew(sent);
                self.on_accepted(cx, response);
                Ok(())
            }
            Err(failure) => self.on_failure(cx, failure, now),
        }
    }

    fn on_subscription(&mut self, cx: &mut Context) {
        cx.catalog.watch(match &cx.subscription {
            Subscription::Topics(topics) => Interest::Topics(topics.clone()),
            Subscription::Pattern(_) => Interest::AllTopics,
        });
        self.news = News::Everything;
        self.target.review();
    }

    fn on_metadata(&mut self, cx: &mut Context) {
        self.target.on_metadata(cx.catalog.metadata());
    }

    fn on_commit_refused(&mut self, cx: &mut Context, code: Code) -> Result<(), Exit> {
        match code {
            Code::FencedMemberEpoch | Code::UnknownMemberId => {
                return Err(Exit::Removed(refusals::refused(code, None, &cx.settings)));
            }
            // The coordinator has a newer epoch, which a heartbeat fetches. TxnOffsetCommit calls
            // that an illegal generation.
            Code::StaleMemberEpoch | Code::IllegalGeneration => self.news = News::Everything,
            _ => {}
        }
        Ok(())
    }

    fn on_silence(&mut self, _cx: &mut Context) {
        self.may_be_known = true;
        self.has_stray = true;
        self.fall_out_of_step();
    }

    fn start_over(&mut self, cx: &mut Context) {
        self.epoch = JOIN_EPOCH;
        self.target = Target::default();
        self.fall_out_of_step();
        cx.catalog.set_searching(false);
    }

    fn depart(&mut self, cx: &Context) -> Option<Leaving> {
        let in_flight = cx.heartbeats.in_flight();
        let admission = in_flight.filter(|_| self.epoch == JOIN_EPOCH);
        let must_tell = take(&mut self.may_be_known) || admission.is_some();
        must_tell.then(|| Leaving::new(self.member_id.clone(), admission))
    }
}
