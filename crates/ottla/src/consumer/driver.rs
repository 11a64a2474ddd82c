//! The task that carries a consumer's requests to the cluster, and the replies back.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use ottla_cluster::{Cluster, Coordinator, Pool, Watch};
use ottla_connection::{Alarm, now};
use ottla_fetch::{Output, Reply, Request, Ticket};
use ottla_group::Member;
use ottla_memory::Budget;
use ottla_protocol::{Failure, Kind, Metadata, earliest};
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
    dials: JoinSet<bool>,
    /// Last, so that `close` returns only when all the rest is gone.
    ending: Ending,
}

/// Tells everyone who waits that the driver is gone, however that came about.
struct Ending {
    shared: Arc<Shared>,
    /// How the last commit went, once that is known.
    last_commit: Option<Result<(), Failure>>,
}

/// What the driver has woken for.
enum News {
    Metadata(Arc<Metadata>),
    Reply(Ticket, Reply),
    Membership(membership::Finished),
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
                last_commit: None,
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
            dials: JoinSet::new(),
        }
    }

    pub(super) async fn run(mut self) {
        let (mut alarm, mut outputs, mut news) = (Alarm::default(), Vec::new(), None);
        while let Some(rest) = self.turn(news, &mut outputs) {
            news = tokio::select! {
                biased;
                () = alarm.until(rest.deadline) => None,
                finished = next_of(&mut self.membership) => Some(News::Membership(finished)),
                metadata = self.watch.next() => Some(News::Metadata(metadata)),
                (ticket, reply) = next_result(&mut self.tasks) => Some(News::Reply(ticket, reply)),
                () = self.shared.driver.notified() => None,
                () = room_in(&rest.full_budget) => None,
            };
        }
        self.tasks.shutdown().await;
        self.dials.shutdown().await;
        self.close_sessions().await;
        // A handle that outlives the consumer shares these.
        self.lookups.disconnect_all();
        self.coordinator.iter().for_each(Coordinator::forget);
    }

    /// Lets the member and the fetcher act until both are at rest. `None` when the consumer has closed.
    fn turn(&mut self, news: Option<News>, outputs: &mut Vec<Output>) -> Option<Rest> {
        let shared = self.shared.clone();
        let (mut state, now) = (shared.lock(), now());
        // Under the same lock, or the application would wake only to find it taken.
        if let Some(news) = news {
            self.take_in(news, &mut state, now);
        }
        match state.lifecycle {
            Lifecycle::Running => {}
            Lifecycle::Closing => state.fetcher.close(now),
            Lifecycle::Abandoned | Lifecycle::Ended(_) => return None,
        }
        let lent = state.fetcher.fetched_budget().lent();
        let mut has_more = true;
        while std::mem::take(&mut has_more) {
            if let Some(membership) = &mut self.membership {
                membership.turn(&mut state, now);
            }
            state.fetcher.poll(now, outputs);
            for output in outputs.drain(..) {
                has_more |= self.carry_out(output);
            }
        }
        let membership = self.membership.as_ref();
        if self.ending.last_commit.is_some() && membership.is_none_or(|it| it.has_left) {
            return None;
        }
        let member_deadline = membership.and_then(|it| it.member.deadline());
        let budget = state.fetcher.fetched_budget();
        Some(Rest {
            deadline: earliest([state.fetcher.deadline(), member_deadline]),
            full_budget: state.fetcher.lacks_room().then(|| (budget.clone(), lent)),
        })
    }

    fn take_in(&mut self, news: News, state: &mut State, now: Instant) {
        match news {
            News::Metadata(metadata) => state.fetcher.on_metadata(metadata, now),
            News::Reply(ticket, reply) => {
                self.cancellable.remove(&ticket);
                state.fetcher.on_reply(ticket, reply, now);
            }
            News::Membership(finished) => {
                if let Some(membership) = &mut self.membership {
                    membership.take_in(finished, state);
                }
            }
        }
    }

    /// Says whether the member has something new to act on.
    fn carry_out(&mut self, output: Output) -> bool {
        match output {
            Output::Released => return self.tell_member(Member::on_released),
            Output::CommitRefused(code, generation) => {
                return self.tell_member(|member| member.on_commit_refused(code, generation));
            }
            Output::Closed(last_commit) => {
                if let Err(failure) = &last_commit {
                    tracing::warn!("a consumer's last commit failed: {failure}");
                }
                self.ending.last_commit = Some(last_commit);
                return self.tell_member(Member::close);
            }
            Output::Send(ticket, request) => self.send(ticket, request),
            Output::Cancel(ticket, broker) => {
                if let Some(task) = self.cancellable.remove(&ticket) {
                    task.abort();
                }
                if let Some(broker) = broker {
                    self.fetches.disconnect(broker);
                }
            }
            Output::Watch(topics) => self.watch.set_topics(topics),
            Output::Hint(place, leader, at) => self.cluster.hint(&place, leader, at),
            Output::Refresh => self.cluster.refresh(),
        }
        false
    }

    /// Says whether there is a member.
    fn tell_member(&mut self, tell: impl FnOnce(&mut Member)) -> bool {
        let Some(membership) = &mut self.membership else {
            return false;
        };
        tell(&mut membership.member);
        true
    }

    fn send(&mut self, ticket: Ticket, request: Request) {
        let pool = match request {
            Request::Fetch(..) => self.fetches.clone(),
            _ => self.lookups.clone(),
        };
        if let Request::ListOffsets(broker, _) = request {
            // The first fetch follows, and need not wait for its own handshakes.
            let fetches = self.fetches.clone();
            while self.dials.try_join_next().is_some() {}
            self.dials
                .spawn(async move { fetches.connect(broker).await.is_ok() });
        }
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
        let result = self.last_commit.take();
        let result = result.unwrap_or_else(|| Err(why_unconfirmed(&state)));
        state.fetcher.stop(stopped());
        state.end(result);
    }
}

fn why_unconfirmed(state: &State) -> Failure {
    let Lifecycle::Abandoned = state.lifecycle else {
        return stopped();
    };
    let message = "the last commit was not confirmed before the deadline of close()";
    Failure::new(Kind::Timeout, message).after(state.fetcher.commit_trouble())
}
