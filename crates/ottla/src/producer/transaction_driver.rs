//! The part of the producer's driver that serves a transactional application.

use std::collections::BTreeMap;
use std::time::Instant;

use ottla_accumulator::{
    Dispatcher, GroupOffsets, TransactionEvent, TransactionReply, TransactionRequest,
};
use ottla_cluster::{Coordinator, CoordinatorKind, Pool};
use ottla_connection::now;
use ottla_protocol::{Failure, Outcome};
use tokio::sync::oneshot;

use crate::consumer::Consumed;

pub(super) type Answer = oneshot::Sender<Result<(), Failure>>;

/// A step of the application's.
#[derive(Debug)]
pub(super) enum Step {
    /// Answer once a transaction may begin.
    AwaitReady(Answer),
    Begin,
    Commit {
        offsets: Vec<GroupOffsets>,
        consumed: Vec<Consumed>,
        deadline: Instant,
        answer: Answer,
    },
    Abort(Failure),
    /// Answer with how the last transaction ended, once it has.
    AwaitVerdict(Answer),
    /// Answer with why the coordinator has not done what was asked, if that is known.
    Explain(Answer),
}

pub(super) struct TransactionDriver {
    coordinator: Coordinator,
    groups: BTreeMap<String, Coordinator>,
    pool: Pool,
    /// `None` from a commit or abort until its verdict.
    verdict: Option<Result<(), Failure>>,
    /// Kept here, so that they are settled even if the commit's future is dropped.
    consumed: Vec<Consumed>,
    committer: Option<Answer>,
    awaiting_ready: Option<Answer>,
    awaiting_verdict: Option<Answer>,
}

impl TransactionDriver {
    pub(super) fn new(pool: &Pool, transactional_id: &str) -> Self {
        Self {
            coordinator: Coordinator::new(
                pool.another(),
                CoordinatorKind::Transaction,
                transactional_id,
            ),
            groups: BTreeMap::new(),
            pool: pool.another(),
            verdict: Some(Ok(())),
            consumed: Vec::new(),
            committer: None,
            awaiting_ready: None,
            awaiting_verdict: None,
        }
    }

    pub(super) fn take(&mut self, step: Step, dispatcher: &mut Dispatcher) {
        match step {
            Step::AwaitReady(answer) => self.awaiting_ready = Some(answer),
            Step::AwaitVerdict(answer) => self.awaiting_verdict = Some(answer),
            Step::Explain(answer) => reply(
                Some(answer),
                dispatcher.coordinator_trouble().map_or(Ok(()), Err),
            ),
            Step::Begin => dispatcher.begin(now()),
            Step::Abort(reason) => {
                self.verdict = None;
                dispatcher.abort(reason);
            }
            Step::Commit {
                offsets,
                consumed,
                deadline,
                answer,
            } => {
                (self.verdict, self.consumed, self.committer) = (None, consumed, Some(answer));
                dispatcher.commit(offsets, deadline);
            }
        }
    }

    pub(super) fn on_event(&mut self, event: TransactionEvent) {
        let result = match event {
            TransactionEvent::InDoubt(doubt) => Err(doubt),
            TransactionEvent::Decided(verdict) => {
                // The consumer is rewound before the application hears of the abort and polls again.
                let ending = verdict
                    .clone()
                    .map_err(|failure| failure.outcome().unwrap_or(Outcome::Unknown));
                self.consumed
                    .drain(..)
                    .for_each(|consumed| consumed.settle(ending));
                self.verdict.insert(verdict).clone()
            }
        };
        reply(self.committer.take(), result);
    }

    pub(super) fn answer_waiters(&mut self, dispatcher: &Dispatcher) {
        match dispatcher.may_begin() {
            Ok(false) => {}
            readiness => reply(self.awaiting_ready.take(), readiness.map(drop)),
        }
        if let Some(verdict) = &self.verdict {
            reply(self.awaiting_verdict.take(), verdict.clone());
        }
    }

    pub(super) fn send(
        &mut self,
        request: TransactionRequest,
    ) -> impl Future<Output = Result<TransactionReply, Failure>> + use<> {
        let coordinator = match &request {
            TransactionRequest::CommitOffsets(commit) => {
                let group_id = commit.request.group_id.as_str();
                let new = || Coordinator::new(self.pool.clone(), CoordinatorKind::Group, group_id);
                self.groups
                    .entry(group_id.to_owned())
                    .or_insert_with(new)
                    .clone()
            }
            _ => self.coordinator.clone(),
        };
        async move {
            Ok(match request {
                TransactionRequest::Init(request) => {
                    let is_v2 = coordinator
                        .connect()
                        .await?
                        .versions()
                        .has_transactions_v2();
                    TransactionReply::Init(coordinator.call(request).await?, is_v2)
                }
                TransactionRequest::AddPartitions(request) => {
                    TransactionReply::AddPartitions(coordinator.call(request).await?)
                }
                TransactionRequest::AddOffsets(request) => {
                    TransactionReply::AddOffsets(coordinator.call(request).await?)
                }
                TransactionRequest::CommitOffsets(request) => {
                    TransactionReply::CommitOffsets(coordinator.call(request).await?)
                }
                TransactionRequest::End(request) => {
                    TransactionReply::End(coordinator.call(request).await?)
                }
            })
        }
    }
}

fn reply(answer: Option<Answer>, result: Result<(), Failure>) {
    if let Some(answer) = answer {
        // Nobody is listening if the caller dropped its future.
        let _ = answer.send(result);
    }
}
