//! What passes between a member and its driver.

use std::collections::{BTreeSet, VecDeque};

use ottla_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest,
    HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse,
    SyncGroupRequest, SyncGroupResponse,
};
use ottla_protocol::{Code, Failure, TopicName, TopicPartition, Versioned};

use crate::AssignmentJob;

/// Something for the driver to do. Outputs must be acted on in order.
#[derive(Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "a member has a few outputs a second"
)]
pub enum Output {
    /// Make one attempt at this request to the coordinator, and hand back the result.
    Send(Ticket, Request),
    /// Run this off the protocol task, and hand back the result.
    Assign(AssignmentJob),
    /// Keep this metadata fresh from now on, starting with a refresh.
    Watch(Interest),
    /// Refresh the metadata.
    Refresh,
    /// The coordinator has gone silent: find it again, and use new sockets. The member has given
    /// up on every request in flight.
    ForgetCoordinator,
    /// Something for the consumer.
    Event(Event),
}

/// The metadata that a member needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Interest {
    /// Its own topics and, if it leads the group, those of every member.
    Topics(BTreeSet<TopicName>),
    /// Every topic, for a pattern.
    AllTopics,
}

/// Pairs a result with what asked for it. No member uses a ticket twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// A request to the group's coordinator.
#[derive(Debug, Clone)]
pub enum Request {
    /// May be parked for the whole rebalance time-out.
    Join(JoinGroupRequest),
    /// Parked until the leader has assigned.
    Sync(SyncGroupRequest),
    /// Also sent while a join or a sync is parked, so it needs another socket.
    Heartbeat(HeartbeatRequest),
    /// Also sent while a join or a sync is parked.
    Leave(LeaveGroupRequest),
    /// The one request of KIP-848.
    ConsumerHeartbeat(Versioned<ConsumerGroupHeartbeatRequest>),
}

/// The coordinator's answer, with or without an error code.
#[derive(Debug, Clone)]
pub enum Reply {
    /// Answers [`Request::Join`].
    Join(JoinGroupResponse),
    /// Answers [`Request::Sync`].
    Sync(SyncGroupResponse),
    /// Answers [`Request::Heartbeat`].
    Heartbeat(HeartbeatResponse),
    /// Answers [`Request::Leave`].
    Leave(LeaveGroupResponse),
    /// Answers [`Request::ConsumerHeartbeat`].
    ConsumerHeartbeat(ConsumerGroupHeartbeatResponse),
}

impl Reply {
    pub(crate) fn error(&self) -> Option<Code> {
        Code::try_from_code(match self {
            Self::Join(response) => response.error_code,
            Self::Sync(response) => response.error_code,
            Self::Heartbeat(response) => response.error_code,
            Self::Leave(response) => response.error_code,
            Self::ConsumerHeartbeat(response) => response.error_code,
        })
    }
}

/// News for the consumer. Lists of partitions are sorted.
#[derive(Debug, Clone)]
pub enum Event {
    /// A rebalance has ended.
    Assigned {
        /// The partitions that are new, which may be none.
        partitions: Vec<TopicPartition>,
        /// The generation or member epoch.
        epoch: i32,
    },
    /// Stop delivering these, let the application finish, commit what is done on every partition,
    /// then call [`Member::on_released`](crate::Member::on_released). One is pending at a time.
    Revoke {
        /// Empty when only the commit before a cooperative rejoin is wanted.
        partitions: Vec<TopicPartition>,
    },
    /// These are gone: commit nothing for them. A pending `Revoke` is cancelled.
    Lost {
        /// Empty only when this cancels an empty `Revoke`.
        partitions: Vec<TopicPartition>,
        /// Why.
        cause: Failure,
    },
    /// Stop delivery of everything held: the group has turned eager, and may give it away.
    Suspend,
    /// Deliver what is still held. Follows every `Suspend`, unless the member is closed first.
    Resume,
    /// For the application's next poll. The member goes on, and repeats this if it fails again.
    Error(Failure),
    /// The member has stopped for good. It can still be closed.
    Fatal(Failure),
    /// The last output after [`Member::close`](crate::Member::close).
    Closed,
}

/// The outputs that the driver has not taken yet.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    queue: VecDeque<Output>,
    tickets: u64,
}

impl Outbox {
    pub(crate) fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket(self.tickets)
    }

    pub(crate) fn send(&mut self, request: Request) -> Ticket {
        let ticket = self.ticket();
        self.push(Output::Send(ticket, request));
        ticket
    }

    pub(crate) fn emit(&mut self, event: Event) {
        self.push(Output::Event(event));
    }

    pub(crate) fn push(&mut self, output: Output) {
        self.queue.push_back(output);
    }

    pub(crate) fn pop(&mut self) -> Option<Output> {
        self.queue.pop_front()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn discard_events(&mut self) {
        self.queue
            .retain(|output| !matches!(output, Output::Event(_)));
    }
}
