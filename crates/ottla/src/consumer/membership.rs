//! The part of the consumer's driver that serves a group member.

use std::sync::Arc;
use std::time::Instant;

use ottla_cluster::{Cluster, Coordinator, Watch};
use ottla_connection::now;
use ottla_fetch::{Committer, Fetcher};
use ottla_group::{
    AssignmentDone, Event, Interest, Member, Output, Reply, Request, Standing, Subscription, Ticket,
};
use ottla_protocol::{Code, Failure, Metadata};
use tokio::task::JoinSet;

use super::shared::State;
use crate::io::next_result;

const SESSION_LIMITS: [&str; 2] = [
    "group.min.session.timeout.ms",
    "group.max.session.timeout.ms",
];

/// A finished piece of work.
pub(super) enum Finished {
    Request(Ticket, Result<Reply, Failure>),
    Assignment(AssignmentDone),
    /// The reason why the member has stopped, with what the broker could add to it.
    Explanation(Failure),
    Metadata(Arc<Metadata>),
}

pub(super) struct Membership {
    pub(super) member: Member,
    cluster: Cluster,
    watch: Watch,
    /// Heartbeats, joins and commits each have a socket: a join parks, and a commit waits for replicas.
    heartbeats: Coordinator,
    joins: Coordinator,
    commits: Coordinator,
    requests: JoinSet<Finished>,
    other_work: JoinSet<Finished>,
    standing: Option<Standing>,
    pub(super) has_left: bool,
}

/// Tells the fetcher what a member subscribes to.
pub(super) fn announce(fetcher: &mut Fetcher, subscription: &Subscription) {
    fetcher.subscribe(match subscription {
        Subscription::Topics(topics) => topics.clone(),
        Subscription::Pattern(_) => Default::default(),
    });
}

impl Membership {
    pub(super) fn new(mut member: Member, cluster: &Cluster, coordinator: &Coordinator) -> Self {
        member.on_metadata(cluster.metadata());
        Self {
            member,
            cluster: cluster.clone(),
            watch: cluster.watch(),
            heartbeats: coordinator.separately(),
            joins: coordinator.separately(),
            commits: coordinator.clone(),
            requests: JoinSet::new(),
            other_work: JoinSet::new(),
            standing: None,
            has_left: false,
        }
    }

    /// Waits for work to finish. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Finished {
        tokio::select! {
            biased;
            metadata = self.watch.next() => Finished::Metadata(metadata),
            finished = next_result(&mut self.requests) => finished,
            finished = next_result(&mut self.other_work) => finished,
        }
    }

    pub(super) fn take_in(&mut self, finished: Finished, state: &mut State) {
        match finished {
            Finished::Request(ticket, reply) => self.member.on_reply(ticket, reply, now()),
            Finished::Assignment(done) => self.member.on_assignment(done),
            Finished::Metadata(metadata) => self.member.on_metadata(metadata),
            Finished::Explanation(failure) => state.fetcher.stop(failure),
        }
    }

    pub(super) fn turn(&mut self, state: &mut State, now: Instant) {
        if let Some(subscription) = state.new_subscription.take() {
            announce(&mut state.fetcher, &subscription);
            self.member.subscribe(subscription);
        }
        self.member.set_away_since(state.away_since());
        while let Some(output) = self.member.poll(now) {
            self.carry_out(output, &mut state.fetcher);
        }
        state.presence.is_missed = self.member.has_left_for_slowness();

        let standing = self.member.standing();
        if self.standing.replace(standing.clone()).as_ref() != Some(&standing) {
            state.fetcher.set_standing(match standing {
                Standing::Outside(cause) => ottla_fetch::Standing::Outside(cause),
                Standing::Member(member) => ottla_fetch::Standing::Member(Committer {
                    member_id: member.member_id,
                    instance_id: member.instance_id,
                    generation: member.generation,
                }),
            });
        }
    }

    fn carry_out(&mut self, output: Output, fetcher: &mut Fetcher) {
        match output {
            Output::Send(ticket, request) => self.send(ticket, request),
            Output::Assign(job) if job.is_custom() => drop(
                self.other_work
                    .spawn_blocking(|| Finished::Assignment(job.run())),
            ),
            // In a task, so that it runs without the consumer's lock.
            Output::Assign(job) => drop(
                self.other_work
                    .spawn(async { Finished::Assignment(job.run()) }),
            ),
            Output::Watch(wanted) => self.watch.change(|interest| {
                interest.all_topics = wanted == Interest::AllTopics;
                interest.topics = match wanted {
                    Interest::Topics(topics) => topics,
                    Interest::AllTopics => Default::default(),
                };
                true
            }),
            Output::RefreshMetadata => self.cluster.refresh(),
            Output::ForgetCoordinator => {
                self.requests.abort_all();
                [&self.heartbeats, &self.joins, &self.commits]
                    .into_iter()
                    .for_each(Coordinator::forget);
                fetcher.on_coordinator_silent(now());
            }
            Output::Event(event) => self.on_event(event, fetcher),
        }
    }

    fn on_event(&mut self, event: Event, fetcher: &mut Fetcher) {
        match event {
            Event::Assigned { partitions, epoch } => fetcher.offer(partitions, epoch),
            Event::Revoke { partitions } => fetcher.revoke(partitions),
            Event::Lost { partitions, cause } => fetcher.lose(partitions, cause),
            Event::Suspend => fetcher.suspend(true),
            Event::Resume => fetcher.suspend(false),
            Event::Error(failure) if fetcher.is_starved() => {
                let message = "the records that the application holds without done() fill the consumer's memory";
                fetcher.report(failure.in_context(message));
            }
            Event::Error(failure) => fetcher.report(failure),
            Event::Fatal(failure) if failure.code() == Some(Code::InvalidSessionTimeout) => {
                self.other_work
                    .spawn(explain_session_limits(self.heartbeats.clone(), failure));
            }
            Event::Fatal(failure) => fetcher.stop(failure),
            Event::Closed => self.has_left = true,
        }
    }

    fn send(&mut self, ticket: Ticket, request: Request) {
        let coordinator = match request {
            Request::Join(_) | Request::Sync(_) => self.joins.clone(),
            _ => self.heartbeats.clone(),
        };
        self.requests.spawn(async move {
            let reply = match request {
                Request::Join(request) => coordinator.call(request.into()).await.map(Reply::Join),
                Request::Sync(request) => coordinator.call(request.into()).await.map(Reply::Sync),
                Request::Heartbeat(request) => {
                    coordinator.call(request.into()).await.map(Reply::Heartbeat)
                }
                Request::Leave(request) => coordinator.call(request.into()).await.map(Reply::Leave),
                Request::ConsumerHeartbeat(request) => coordinator
                    .call(request)
                    .await
                    .map(Reply::ConsumerHeartbeat),
            };
            Finished::Request(ticket, reply)
        });
    }
}

async fn explain_session_limits(coordinator: Coordinator, failure: Failure) -> Finished {
    let limits = coordinator.broker_settings(&SESSION_LIMITS).await;
    Finished::Explanation(match SESSION_LIMITS.map(|limit| limits.get(limit)) {
        [Some(min), Some(max)] => {
            failure.in_context(format!("the broker allows sessions of {min} to {max} ms"))
        }
        _ => failure,
    })
}
