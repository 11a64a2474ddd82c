//! The task that carries a consumer's requests to the cluster, and the replies back.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use ottla_cluster::{Cluster, Coordinator, Pool, Watch};
use ottla_connection::{Alarm, now};
use ottla_fetch::{CommitId, Event, Fetcher, Output, Reply, Request, Ticket};
use ottla_memory::Budget;
use ottla_protocol::{Failure, Kind, earliest};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use super::membership::{self, Membership};
use super::shared::{Lifecycle, Shared, State};
use crate::io::{next_result, stopped};

/// A broker evicts a session that was not closed, so a close does not wait long for this courtesy.
const SESSION_CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) struct Driver {
    shared: Arc<Shared>,
    cluster: Cluster,
    watch: Watch,
    fetches: Pool,
    lookups: Pool,
    coordinator: Option<Coordinator>,
    membership: Option<Membership>,
    tasks: JoinSet<(Ticket, Reply)>,
    cancellable: BTreeMap<Ticket, AbortHandle>,
    closing: Closing,
    /// Last, so that `close` returns only when all the rest is gone.
    ending: Ending,
}

enum Closing {
    NotYet,
    Committing(CommitId),
    Leaving,
}

/// Tells everyone who waits that the driver is gone, however that came about.
struct Ending {
    shared: Arc<Shared>,
    result: Result<(), Failure>,
}

/// What the driver waits for between turns.
struct Rest {
    deadline: Option<Instant>,
    /// The budget that a fetch is waiting for, and how much of it was lent then.
    full_budget: Option<(Budget, usize)>,
}

impl Driver {
    pub(super) fn new(
        shared: Arc<Shared>,
        cluster: &Cluster,
        fetches: Pool,
        lookups: Pool,
        coordinator: Option<Coordinator>,
        membership: Option<Membership>,
    ) -> Self {
        Self {
            ending: Ending {
                shared: shared.clone(),
                result: Err(stopped()),
            },
            shared,
            cluster: cluster.clone(),
            watch: cluster.watch(),
            fetches,
            lookups,
            coordinator,
            membership,
            tasks: JoinSet::new(),
            cancellable: BTreeMap::new(),
            closing: Closing::NotYet,
        }
    }

    pub(super) async fn run(mut self) {
        let (mut alarm, mut outputs) = (Alarm::default(), Vec::new());
        while let Some(rest) = self.turn(&mut outputs) {
            tokio::select! {
                biased;
                () = alarm.until(rest.deadline) => {}
                finished = next_of(&mut self.membership) => {
                    if let Some(membership) = &mut self.membership {
                        membership.take_in(finished, &mut self.shared.lock());
                    }
                }
                metadata = self.watch.next() => self.shared.lock().fetcher.on_metadata(metadata, now()),
                (ticket, reply) = next_result(&mut self.tasks) => {
                    self.cancellable.remove(&ticket);
                    self.shared.lock().fetcher.on_reply(ticket, reply, now());
                }
                () = self.shared.driver.notified() => {}
                () = room_in(&rest.full_budget) => {}
            }
        }
        self.tasks.shutdown().await;
        self.close_sessions().await;
        // A handle that outlives the consumer shares these.
        self.lookups.disconnect_all();
        self.coordinator.iter().for_each(Coordinator::forget);
    }

    /// Lets the member and the fetcher act until both are at rest. `None` when the consumer has closed.
    fn turn(&mut self, outputs: &mut Vec<Output>) -> Option<Rest> {
        let shared = self.shared.clone();
        let (mut state, now) = (shared.lock(), now());
        let lent = state.fetcher.fetched_budget().lent();
        let mut has_more = true;
        while has_more {
            if let Some(membership) = &mut self.membership {
                membership.turn(&mut state, now);
            }
            state.fetcher.poll(now, outputs);
            has_more = self.advance_closing(&mut state, now)?;
            for output in outputs.drain(..) {
                has_more |= self.carry_out(output);
            }
        }
        let member_deadline = self
            .membership
            .as_ref()
            .and_then(|membership| membership.member.deadline());
        Some(Rest {
            deadline: earliest([state.fetcher.deadline(), member_deadline]),
            full_budget: state
                .fetcher
                .lacks_room()
                .then(|| (state.fetcher.fetched_budget().clone(), lent)),
        })
    }

    /// Commits, and then leaves. Says whether it took a step, or gives `None` after the last.
    fn advance_closing(&mut self, state: &mut State, now: Instant) -> Option<bool> {
        match (&state.lifecycle, &self.closing) {
            (Lifecycle::Running, _) => Some(false),
            (Lifecycle::Closing, Closing::NotYet) => {
                self.closing = Closing::Committing(state.fetcher.commit_before_closing(now));
                Some(true)
            }
            (Lifecycle::Closing, &Closing::Committing(commit)) => {
                let Some(result) = state.fetcher.take_commit_result(commit) else {
                    return Some(stand_in_for_application(&mut state.fetcher));
                };
                self.ending.result = result.inspect_err(|failure| {
                    tracing::warn!("a consumer's last commit failed: {failure}")
                });
                self.closing = Closing::Leaving;
                self.membership.as_mut()?.member.close();
                Some(true)
            }
            (Lifecycle::Closing, Closing::Leaving) => self
                .membership
                .as_ref()
                .filter(|member| !member.has_left)
                .map(|_| false),
            (Lifecycle::Abandoned | Lifecycle::Ended(_), Closing::Leaving) => None,
            (Lifecycle::Abandoned | Lifecycle::Ended(_), _) => {
                let message = "the last commit was not confirmed before the deadline of close()";
                self.ending.result =
                    Err(Failure::new(Kind::Timeout, message).after(state.fetcher.commit_trouble()));
                None
            }
        }
    }

    /// Says whether the member has something new to act on.
    fn carry_out(&mut self, output: Output) -> bool {
        let member = self
            .membership
            .as_mut()
            .map(|membership| &mut membership.member);
        match output {
            Output::Released => return member.map(|member| member.on_released()).is_some(),
            Output::CommitRefused(code, generation) => {
                return member
                    .map(|member| member.on_commit_refused(code, generation))
                    .is_some();
            }
            Output::Send(ticket, request) => self.send(ticket, request),
            Output::Cancel(ticket, broker) => {
                self.cancellable
                    .remove(&ticket)
                    .inspect(|task| task.abort());
                broker.inspect(|broker| self.fetches.disconnect(*broker));
            }
            Output::Watch(topics) => self.watch.set_topics(topics),
            Output::Hint(place, leader, at) => self.cluster.hint(&place, leader, at),
            Output::Refresh => self.cluster.refresh(),
        }
        false
    }

    fn send(&mut self, ticket: Ticket, request: Request) {
        let pool = match request {
            Request::Fetch(..) => self.fetches.clone(),
            _ => self.lookups.clone(),
        };
        let coordinator = self.coordinator.clone();
        let task = self.tasks.spawn(async move {
            let coordinator =
                || coordinator.expect("only a consumer with a group asks its coordinator");
            let reply = match request {
                Request::Fetch(broker, request) => {
                    Reply::Fetch(broker, pool.call(broker, request).await)
                }
                Request::ListOffsets(broker, request) => {
                    Reply::ListOffsets(pool.call(broker, request.into()).await)
                }
                Request::Validate(broker, request) => {
                    Reply::Validate(pool.call(broker, request.into()).await)
                }
                Request::OffsetFetch(request) => {
                    Reply::OffsetFetch(coordinator().call(request.into()).await)
                }
                Request::Commit(request) => Reply::Commit(coordinator().call(request.into()).await),
            };
            (ticket, reply)
        });
        self.cancellable.insert(ticket, task);
    }

    /// Not on the fetches' own sockets, where they would wait behind a parked one.
    async fn close_sessions(&self) {
        let mut closings = JoinSet::new();
        for (broker, request) in self.shared.lock().fetcher.closing_fetches() {
            let pool = self.lookups.clone();
            closings.spawn(async move { pool.call(broker, request.into()).await });
        }
        let _ = timeout(SESSION_CLOSE_TIMEOUT, closings.join_all()).await;
    }
}

/// Answers the revocations that a closed application no longer can, and says whether there were any.
fn stand_in_for_application(fetcher: &mut Fetcher) -> bool {
    let mut has_answered = false;
    while let Some(event) = fetcher.next_queued_event() {
        if let Event::Revoking { handover, .. } = event {
            fetcher.let_go(handover);
            has_answered = true;
        }
    }
    has_answered
}

async fn next_of(membership: &mut Option<Membership>) -> membership::Finished {
    match membership {
        Some(membership) => membership.next().await,
        None => pending().await,
    }
}

async fn room_in(full_budget: &Option<(Budget, usize)>) {
    let Some((budget, lent)) = full_budget else {
        return pending().await;
    };
    poll_fn(|cx| {
        budget.wake_on_return(cx.waker());
        if budget.lent() < *lent {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}

impl Drop for Ending {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.fetcher.stop(stopped());
        state.end(self.result.clone());
    }
}
