//! The part of the consumer's driver that serves a group member.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use ottla_cluster::{Cluster, Coordinator, Watch};
use ottla_connection::now;
use ottla_fetch::Fetcher;
use ottla_group::{
    AssignmentDone, AssignmentJob, BrokenLimit, Event, Interest, Member, Output, Reply, Request,
    Standing, Subscription, Ticket,
};
use ottla_protocol::{Failure, Metadata, TopicPartition};
use tokio::task::{AbortHandle, JoinSet};

use super::shared::State;
use crate::io::next_result;

/// A finished piece of work.
pub(super) enum Finished {
    Request(Ticket, Result<Reply, Failure>),
    Assignment(AssignmentDone),
    /// Why the member has stopped, with what the broker could add to that.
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
    /// The last request on the joins' socket.
    parked: Option<AbortHandle>,
    other_work: JoinSet<Finished>,
    standing: Option<Standing>,
    pub(super) has_left: bool,
}

impl Membership {
    pub(super) fn new(
        mut member: Member,
        cluster: &Cluster,
        coordinator: &Coordinator,
        fetcher: &mut Fetcher,
    ) -> Self {
        announce(fetcher, member.subscription());
        member.on_metadata(cluster.metadata());
        Self {
            member,
            cluster: cluster.clone(),
            watch: cluster.watch(),
            heartbeats: coordinator.separately(),
            joins: coordinator.separately(),
            commits: coordinator.clone(),
            requests: JoinSet::new(),
            parked: None,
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
        if let Some(subscription) = state.new_subscription.take()
            && subscription != *self.member.subscription()
        {
            announce(&mut state.fetcher, &subscription);
            self.member.subscribe(subscription);
        }
        self.member.set_away_since(state.away_since());
        self.member.set_starved(state.is_waiting_in_vain());
        while let Some(output) = self.member.poll(now) {
            self.carry_out(output, &mut state.fetcher);
        }
        state.presence.is_missed = self.member.has_left_for_slowness();
        state.is_joining = self.member.is_joining();
        self.pass_on_standing(&mut state.fetcher);
    }

    fn pass_on_standing(&mut self, fetcher: &mut Fetcher) {
        let standing = self.member.standing();
        if self.standing.as_ref() == Some(&standing) {
            return;
        }
        self.standing = Some(standing.clone());
        fetcher.set_standing(match standing {
            Standing::Outside(cause) => ottla_fetch::Standing::Outside(cause),
            Standing::Member(member) => ottla_fetch::Standing::Member(member),
        });
    }

    fn carry_out(&mut self, output: Output, fetcher: &mut Fetcher) {
        match output {
            Output::Send(ticket, request) => self.send(ticket, request),
            Output::Assign(job) => self.assign(job),
            Output::Watch(interest) => self.watch(interest),
            Output::Refresh => self.cluster.refresh(),
            Output::ForgetCoordinator => {
                self.requests.abort_all();
                for coordinator in [&self.heartbeats, &self.joins, &self.commits] {
                    coordinator.forget();
                }
                fetcher.on_coordinator_silent(now());
            }
            Output::Event(event) => self.on_event(event, fetcher),
        }
    }

    fn on_event(&mut self, event: Event, fetcher: &mut Fetcher) {
        match event {
            Event::Assigned { partitions, epoch } => {
                self.pass_on_first_counts(&partitions, fetcher);
                fetcher.offer(partitions, epoch);
            }
            Event::Revoke { partitions } => fetcher.revoke(partitions),
            Event::Lost { partitions, cause } => fetcher.lose(partitions, cause),
            Event::Suspend => fetcher.suspend(true),
            Event::Resume => fetcher.suspend(false),
            Event::Error(failure) => fetcher.report(failure),
            Event::Fatal(failure) => match BrokenLimit::behind(failure) {
                Ok(limit) => self.explain(limit),
                Err(failure) => fetcher.stop(failure),
            },
            Event::Closed => self.has_left = true,
        }
    }

    /// The fetcher sees a pattern's topics only while it holds their partitions, which is too late
    /// to tell the added ones from the rest.
    fn pass_on_first_counts(&self, partitions: &[TopicPartition], fetcher: &mut Fetcher) {
        for place in partitions {
            if let Some(count) = self.member.first_count(&place.topic) {
                fetcher.set_first_count(place.topic.clone(), count);
            }
        }
    }

    fn send(&mut self, ticket: Ticket, request: Request) {
        let parks = matches!(request, Request::Join(_) | Request::Sync(_));
        let coordinator = if parks {
            self.free_joins()
        } else {
            self.heartbeats.clone()
        };
        let reply = async move { Finished::Request(ticket, call(&coordinator, request).await) };
        let task = self.requests.spawn(reply);
        if parks {
            self.parked = Some(task);
        }
    }

    /// A member awaits one join or sync at a time. Replies come in order, so the next must not
    /// queue behind one that it has given up on.
    fn free_joins(&mut self) -> Coordinator {
        if let Some(abandoned) = self.parked.take().filter(|task| !task.is_finished()) {
            abandoned.abort();
            self.joins = self.joins.separately();
        }
        self.joins.clone()
    }

    /// No assignor runs under the consumer's lock, and the user's own not on the I/O thread.
    fn assign(&mut self, job: AssignmentJob) {
        let is_custom = job.is_custom();
        let run = || Finished::Assignment(job.run());
        if is_custom {
            self.other_work.spawn_blocking(run);
        } else {
            self.other_work.spawn(async { run() });
        }
    }

    fn watch(&self, wanted: Interest) {
        self.watch.change(|interest| {
            (interest.all_topics, interest.topics) = match wanted {
                Interest::Topics(topics) => (false, topics),
                Interest::AllTopics => (true, BTreeSet::new()),
            };
            true
        });
    }

    fn explain(&mut self, limit: BrokenLimit) {
        let coordinator = self.heartbeats.clone();
        self.other_work.spawn(async move {
            let settings = coordinator.broker_settings(&BrokenLimit::SETTINGS).await;
            Finished::Explanation(limit.explain(&settings))
        });
    }
}

/// Tells the fetcher what a member subscribes to.
fn announce(fetcher: &mut Fetcher, subscription: &Subscription) {
    fetcher.subscribe(match subscription {
        Subscription::Topics(topics) => topics.clone(),
        Subscription::Pattern(_) => BTreeSet::new(),
    });
}

async fn call(at: &Coordinator, request: Request) -> Result<Reply, Failure> {
    Ok(match request {
        Request::Join(request) => Reply::Join(at.call(request.into()).await?),
        Request::Sync(request) => Reply::Sync(at.call(request.into()).await?),
        Request::Heartbeat(request) => Reply::Heartbeat(at.call(request.into()).await?),
        Request::Leave(request) => Reply::Leave(at.call(request.into()).await?),
        Request::ConsumerHeartbeat(request) => Reply::ConsumerHeartbeat(at.call(request).await?),
    })
}
