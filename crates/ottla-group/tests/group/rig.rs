//! A driver for one member, which keeps its outputs for a test to look at.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use ottla_group::*;
use ottla_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use ottla_protocol::messages::consumer_protocol_assignment::TopicPartition as AssignedTopic;
use ottla_protocol::messages::*;
use ottla_protocol::{Code, Failure, Kind, Metadata, TopicName, TopicPartition, Uuid, decode};

use crate::stage::*;

pub(crate) const COOPERATIVE: &str = "cooperative-sticky";
pub(crate) const NOTHING: [&str; 0] = [];

pub(crate) struct Rig {
    pub(crate) member: Member,
    pub(crate) now: Instant,
    pub(crate) requests: VecDeque<(Ticket, Request)>,
    pub(crate) jobs: Vec<AssignmentJob>,
    /// The failures that events have carried.
    pub(crate) failures: Vec<Failure>,
    pub(crate) interest: Option<Interest>,
    pub(crate) refreshes: usize,
    pub(crate) forgettings: usize,
    events: Vec<String>,
}

impl Rig {
    /// Knows topic "t", with id 1 and four partitions.
    pub(crate) fn new(settings: Settings, subscription: Subscription) -> Self {
        let mut rig = Self {
            member: new_member(settings, subscription),
            now: Instant::now(),
            requests: VecDeque::new(),
            jobs: Vec::new(),
            failures: Vec::new(),
            interest: None,
            refreshes: 0,
            forgettings: 0,
            events: Vec::new(),
        };
        rig.learn(metadata(&[("t", 4)]));
        rig
    }

    pub(crate) fn classic() -> Self {
        Self::new(classic_settings(), topics(&["t"]))
    }

    /// A follower in generation 1.
    pub(crate) fn following(settings: Settings, assignor: &str, held: &[i32]) -> Self {
        let mut rig = Self::new(settings, topics(&["t"]));
        rig.rebalance(1, assignor, held);
        rig.events();
        rig
    }

    pub(crate) fn holding(assignor: &str, held: &[i32]) -> Self {
        Self::following(classic_settings(), assignor, held)
    }

    /// A KIP-848 member at epoch 1, which has confirmed its partitions.
    pub(crate) fn consuming(settings: Settings, held: &[i32]) -> Self {
        let mut rig = Self::new(settings, topics(&["t"]));
        rig.answer_beat(target(1, &[(1, held)]));
        rig.answer_beat(unchanged(1));
        rig.events();
        rig
    }

    /// Polls until there is nothing more, and checks that the driver would then sleep.
    pub(crate) fn drain(&mut self) {
        while let Some(output) = self.member.poll(self.now) {
            match output {
                Output::Send(ticket, request) => self.requests.push_back((ticket, request)),
                Output::Assign(job) => self.jobs.push(job),
                Output::Watch(interest) => self.interest = Some(interest),
                Output::Refresh => self.refreshes += 1,
                Output::ForgetCoordinator => self.forgettings += 1,
                Output::Event(event) => self.record(event),
            }
        }
        let deadline = self.member.deadline();
        assert!(deadline.is_none_or(|time| time > self.now), "busy loop");
    }

    fn record(&mut self, event: Event) {
        let (line, failure) = match event {
            Event::Assigned { partitions, epoch } => {
                (format!("assigned {partitions:?} in {epoch}"), None)
            }
            Event::Revoke { partitions } => (format!("revoke {partitions:?}"), None),
            Event::Lost { partitions, cause } => (format!("lost {partitions:?}"), Some(cause)),
            Event::Error(failure) => ("error".to_owned(), Some(failure)),
            Event::Fatal(failure) => ("fatal".to_owned(), Some(failure)),
            plain => (format!("{plain:?}").to_lowercase(), None),
        };
        self.events.push(line);
        self.failures.extend(failure);
    }

    /// The events since the last call.
    pub(crate) fn events(&mut self) -> Vec<String> {
        take(&mut self.events)
    }

    #[track_caller]
    pub(crate) fn assert_told(&self, words: &str) {
        let message = self.failures.last().unwrap().to_string();
        assert!(message.contains(words), "{message}");
    }

    pub(crate) fn generation(&self) -> Option<i32> {
        match self.member.standing() {
            Standing::Member(committer) => Some(committer.generation),
            Standing::Outside(_) => None,
        }
    }

    pub(crate) fn act(&mut self, input: impl FnOnce(&mut Member)) {
        input(&mut self.member);
        self.drain();
    }

    pub(crate) fn learn(&mut self, metadata: Metadata) {
        self.act(|member| member.on_metadata(Arc::new(metadata)));
    }

    pub(crate) fn run_job(&mut self) {
        let done = self.jobs.pop().expect("no job").run();
        self.act(|member| member.on_assignment(done));
    }

    pub(crate) fn reply(&mut self, ticket: Ticket, reply: Result<Reply, Failure>) {
        self.member.on_reply(ticket, reply, self.now);
        self.drain();
    }

    /// Lets time pass, waking the member only at its deadlines.
    pub(crate) fn wait(&mut self, millis: u64) {
        self.wait_with(millis, |_| {});
    }

    /// Like [`Rig::wait`], with every classic heartbeat answered by `code`.
    pub(crate) fn wait_answering(&mut self, millis: u64, code: Option<Code>) {
        self.wait_with(millis, |rig| {
            let is_heartbeat =
                |(_, request): &(_, Request)| matches!(request, Request::Heartbeat(_));
            if rig.requests.iter().any(is_heartbeat) {
                let (ticket, _) = rig.heartbeat();
                rig.reply(ticket, Ok(heartbeat_reply(code)));
            }
        });
    }

    pub(crate) fn wait_with(&mut self, millis: u64, mut on_wake: impl FnMut(&mut Self)) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(deadline) = self.member.deadline().filter(|time| *time <= end) {
            self.now = deadline;
            self.drain();
            on_wake(self);
        }
        self.now = end;
    }

    #[track_caller]
    fn take<R>(&mut self, pick: impl Fn(Request) -> Option<R>) -> (Ticket, R) {
        for (index, (ticket, request)) in self.requests.iter().cloned().enumerate() {
            if let Some(picked) = pick(request) {
                self.requests.remove(index);
                return (ticket, picked);
            }
        }
        panic!("no such request among {:?}", self.requests);
    }

    #[track_caller]
    pub(crate) fn join(&mut self) -> (Ticket, JoinGroupRequest) {
        self.take(|request| match request {
            Request::Join(join) => Some(join),
            _ => None,
        })
    }

    #[track_caller]
    pub(crate) fn sync(&mut self) -> (Ticket, SyncGroupRequest) {
        self.take(|request| match request {
            Request::Sync(sync) => Some(sync),
            _ => None,
        })
    }

    #[track_caller]
    pub(crate) fn heartbeat(&mut self) -> (Ticket, HeartbeatRequest) {
        self.take(|request| match request {
            Request::Heartbeat(heartbeat) => Some(heartbeat),
            _ => None,
        })
    }

    #[track_caller]
    pub(crate) fn leave(&mut self) -> (Ticket, LeaveGroupRequest) {
        self.take(|request| match request {
            Request::Leave(leave) => Some(leave),
            _ => None,
        })
    }

    /// The next KIP-848 heartbeat.
    #[track_caller]
    pub(crate) fn beat(&mut self) -> (Ticket, ConsumerGroupHeartbeatRequest) {
        self.take(|request| match request {
            Request::ConsumerHeartbeat(versioned) => Some(versioned.request),
            _ => None,
        })
    }

    #[track_caller]
    pub(crate) fn answer_join(&mut self, response: JoinGroupResponse) -> JoinGroupRequest {
        let (ticket, request) = self.join();
        self.reply(ticket, Ok(Reply::Join(response)));
        request
    }

    #[track_caller]
    pub(crate) fn answer_sync(&mut self, response: SyncGroupResponse) -> SyncGroupRequest {
        let (ticket, request) = self.sync();
        self.reply(ticket, Ok(Reply::Sync(response)));
        request
    }

    #[track_caller]
    pub(crate) fn answer_beat(
        &mut self,
        response: ConsumerGroupHeartbeatResponse,
    ) -> ConsumerGroupHeartbeatRequest {
        let (ticket, request) = self.beat();
        self.reply(ticket, Ok(Reply::ConsumerHeartbeat(response)));
        request
    }

    /// Waits for the next classic heartbeat, and refuses it.
    #[track_caller]
    pub(crate) fn refuse_heartbeat(&mut self, code: Code) {
        self.wait(3000);
        let (ticket, _) = self.heartbeat();
        self.reply(ticket, Ok(heartbeat_reply(Some(code))));
    }

    /// Takes a stable member as far as its next join.
    pub(crate) fn start_rejoin(&mut self) {
        self.refuse_heartbeat(Code::RebalanceInProgress);
        self.act(Member::on_released);
        self.events();
    }

    #[track_caller]
    pub(crate) fn rebalance(&mut self, generation: i32, assignor: &str, partitions: &[i32]) {
        self.answer_join(joined(generation, assignor));
        self.answer_sync(synced(assignment("t", partitions)));
    }
}

pub(crate) fn classic_settings() -> Settings {
    settings(&[
        Assignor::CooperativeSticky,
        Assignor::Range,
        Assignor::RoundRobin,
    ])
}

pub(crate) fn consumer_settings() -> Settings {
    Settings {
        protocol: Protocol::Consumer,
        ..classic_settings()
    }
}

pub(crate) fn as_static(settings: Settings) -> Settings {
    Settings {
        instance_id: Some("pod-1".to_owned()),
        ..settings
    }
}

pub(crate) fn share(topic: &str, partitions: &[i32]) -> Share {
    let place = |index: &i32| TopicPartition::new(TopicName::new(topic), *index);
    partitions.iter().map(place).collect()
}

pub(crate) fn assignment(topic: &str, partitions: &[i32]) -> Bytes {
    let topic = AssignedTopic::default()
        .with_topic(TopicName::new(topic).to_wire())
        .with_partitions(partitions.to_vec());
    let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(vec![topic]);
    versioned(&assignment, 0)
}

pub(crate) fn synced(assignment: Bytes) -> SyncGroupResponse {
    SyncGroupResponse::default().with_assignment(assignment)
}

pub(crate) fn join_refusal(code: Code) -> JoinGroupResponse {
    JoinGroupResponse::default().with_error_code(code.code())
}

pub(crate) fn heartbeat_reply(code: Option<Code>) -> Reply {
    let code = code.map_or(0, |code| code.code());
    Reply::Heartbeat(HeartbeatResponse::default().with_error_code(code))
}

pub(crate) fn broken_socket() -> Result<Reply, Failure> {
    Err(Failure::new(Kind::Network, "connection reset").unanswered())
}

/// The subscription under the join's first assignor.
pub(crate) fn offered(join: &JoinGroupRequest) -> ConsumerProtocolSubscription {
    let mut bytes = join.protocols[0].metadata.clone();
    let version = bytes.get_i16();
    decode(&mut bytes, version).unwrap()
}

pub(crate) fn unchanged(epoch: i32) -> ConsumerGroupHeartbeatResponse {
    ConsumerGroupHeartbeatResponse::default()
        .with_member_epoch(epoch)
        .with_heartbeat_interval_ms(5000)
}

/// A KIP-848 assignment, by topic id.
pub(crate) fn target(epoch: i32, topics: &[(u128, &[i32])]) -> ConsumerGroupHeartbeatResponse {
    let topics = topics.iter().map(|(id, partitions)| {
        TopicPartitions::default()
            .with_topic_id(Uuid::from_u128(*id))
            .with_partitions(partitions.to_vec())
    });
    let assignment = Assignment::default().with_topic_partitions(topics.collect());
    unchanged(epoch).with_assignment(Some(assignment))
}

pub(crate) fn beat_refusal(code: Code) -> ConsumerGroupHeartbeatResponse {
    ConsumerGroupHeartbeatResponse::default().with_error_code(code.code())
}
