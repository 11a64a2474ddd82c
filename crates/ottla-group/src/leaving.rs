//! Telling the coordinator that a member is gone, in both protocols.

use std::time::{Duration, Instant};

use ottla_protocol::messages::leave_group_request::MemberIdentity;
use ottla_protocol::messages::{ConsumerGroupHeartbeatRequest, LeaveGroupRequest};
use ottla_protocol::{Code, Failure, StrBytes, after};

use crate::context::Context;
use crate::pacer::Pacer;
use crate::settings::text;
use crate::{Protocol, Reply, Request, Settings, Ticket};

const MAX_ATTEMPTS: u32 = 3;
/// A first request is never parked, so its reply is either near or not worth waiting for.
const ADMISSION_WAIT: Duration = Duration::from_secs(1);
/// Leaving only spares the group a session time-out, so it must not hold up a close for long.
const REPLY_WAIT: Duration = Duration::from_secs(5);

/// The member epochs by which KIP-848 members leave.
const LEAVE_EPOCH: i32 = -1;
const STATIC_LEAVE_EPOCH: i32 = -2;

/// One departure.
#[derive(Debug)]
pub(crate) struct Leaving {
    member_id: StrBytes,
    step: Step,
    pacer: Pacer,
}

#[derive(Debug, Clone, Copy)]
enum Step {
    /// The request that makes the member known is in flight. A leave that overtook it, or lacked
    /// the id in its reply, would leave a ghost that stalls the group for a whole session.
    AwaitingAdmission {
        ticket: Ticket,
        until: Option<Instant>,
    },
    Ready,
    Sent {
        ticket: Ticket,
        until: Instant,
    },
    Done,
}

impl Leaving {
    pub(crate) fn new(member_id: StrBytes, admission: Option<Ticket>) -> Self {
        let step = admission.map_or(Step::Ready, |ticket| Step::AwaitingAdmission {
            ticket,
            until: None,
        });
        Self {
            member_id,
            step,
            pacer: Pacer::default(),
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.step, Step::Done)
    }

    pub(crate) fn advance(&mut self, cx: &mut Context, now: Instant) {
        if let Step::AwaitingAdmission { until, .. } = &mut self.step
            && *until.get_or_insert(after(now, ADMISSION_WAIT)) <= now
        {
            self.step = Step::Ready;
        }
        match self.step {
            Step::Ready if self.member_id.is_empty() => self.step = Step::Done,
            Step::Ready if self.pacer.is_ready(now) => {
                self.step = Step::Sent {
                    ticket: cx.out.send(self.request(&cx.settings)),
                    until: after(now, REPLY_WAIT),
                };
            }
            Step::Sent { until, .. } if until <= now => self.step = Step::Done,
            _ => {}
        }
    }

    pub(crate) fn on_reply(
        &mut self,
        cx: &mut Context,
        replied: Ticket,
        reply: Result<Reply, Failure>,
        now: Instant,
    ) {
        match self.step {
            Step::AwaitingAdmission { ticket, .. } if ticket == replied => {
                if let Ok(Reply::Join(response)) = reply {
                    self.member_id = text(&response.member_id);
                }
                self.step = Step::Ready;
            }
            Step::Sent { ticket, .. } if ticket == replied => {
                let code = reply.map_or_else(|failure| failure.code(), |reply| reply.error());
                let has_moved = matches!(
                    code,
                    Some(
                        Code::NotCoordinator
                            | Code::CoordinatorNotAvailable
                            | Code::CoordinatorLoadInProgress
                    )
                );
                self.pacer.on_failure(cx.settings.retry, &mut cx.rng, now);
                self.step = if has_moved && self.pacer.failures() < MAX_ATTEMPTS {
                    Step::Ready
                } else {
                    Step::Done
                };
            }
            _ => {}
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        match self.step {
            Step::AwaitingAdmission { until, .. } => until,
            Step::Ready => self.pacer.not_before(),
            Step::Sent { until, .. } => Some(until),
            Step::Done => None,
        }
    }

    fn request(&self, settings: &Settings) -> Request {
        let member_id = self.member_id.clone();
        if settings.protocol == Protocol::Classic {
            let request = LeaveGroupRequest::default()
                .with_group_id(settings.wire_group_id())
                .with_members(vec![MemberIdentity::default().with_member_id(member_id)]);
            return Request::Leave(request);
        }
        let epoch = match settings.instance_id {
            Some(_) => STATIC_LEAVE_EPOCH,
            None => LEAVE_EPOCH,
        };
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(settings.wire_group_id())
            .with_member_id(member_id)
            .with_member_epoch(epoch)
            .with_instance_id(settings.wire_instance_id());
        Request::ConsumerHeartbeat(request.into())
    }
}
