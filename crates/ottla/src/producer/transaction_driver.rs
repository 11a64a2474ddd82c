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

type Answer = oneshot::Sender<Result<(), Failure>>;

/// A step of the application's.
#[derive(Debug)]
pub(super) enum Step {
    Begin,
    Commit {
        /// Or why the transaction must abort instead.
        offsets: Result<Vec<GroupOffsets>, Failure>,
        consumed: Vec<Consumed>,
        deadline: Instant,
    },
    Abort(Failure),
    /// It replaces any earlier question, whose future must have been dropped.
    Ask(Question, Answer),
}

/// What the application waits for.
#[derive(Debug, Clone, Copy)]
pub(super) enum Question {
    /// That a transaction may begin.
    Ready,
    /// How the last transaction ended, or that this is in doubt at the commit's deadline.
    VerdictOrDoubt,
    /// How the last transaction ended.
    Verdict,
    /// That the coordinator has nothing more to be told.
    AtRest,
    /// Why the coordinator has not done what was asked, if that is known.
    Trouble,
}

#[derive(Debug)]
enum Verdict {
    Pending,
    InDoubt(Failure),
    Decided(Result<(), Failure>),
}

pub(super) struct TransactionDriver {
    coordinator: Coordinator,
    groups: BTreeMap<String, Coordinator>,
    pool: Pool,
    verdict: Verdict,
    /// Kept here, so that they are settled even if the commit's future is dropped.
    consumed: Vec<Consumed>,
    asked: Option<(Question, Answer)>,
}

impl TransactionDriver {
    pub(super) fn new(pool: &Pool, transactional_id: &str) -> Self {
        let kind = CoordinatorKind::Transaction;
        Self {
            coordinator: Coordinator::new(pool.another(), kind, transactional_id),
            groups: BTreeMap::new(),
            pool: pool.another(),
            verdict: Verdict::Decided(Ok(())),
            consumed: Vec::new(),
            asked: None,
        }
    }

    pub(super) fn take(&mut self, step: Step, dispatcher: &mut Dispatcher) {
        match step {
            Step::Begin => dispatcher.begin(now()),
            Step::Commit {
                offsets,
                consumed,
                deadline,
            } => {
                self.verdict = Verdict::Pending;
                self.consumed = consumed;
                dispatcher.commit(offsets, deadline);
            }
            Step::Abort(reason) => {
                self.verdict = Verdict::Pending;
                dispatcher.abort(reason);
            }
            Step::Ask(question, answer) => self.asked = Some((question, answer)),
        }
    }

    /// Consumers are rewound here, before the application hears of an abort and polls again.
    pub(super) fn on_event(&mut self, event: TransactionEvent) {
        match event {
            TransactionEvent::Overtaken => self.consumed.iter().for_each(Consumed::catch_up),
            TransactionEvent::InDoubt(doubt) => self.verdict = Verdict::InDoubt(doubt),
            TransactionEvent::Decided(verdict) => {
                let outcome_of = |failure: Failure| failure.outcome().unwrap_or(Outcome::Unknown);
                let ending = verdict.clone().map_err(outcome_of);
                for consumed in self.consumed.drain(..) {
                    consumed.settle(ending);
                }
                self.verdict = Verdict::Decided(verdict);
            }
        }
    }

    pub(super) fn answer_waiters(&mut self, dispatcher: &Dispatcher) {
        let Some((question, answer)) = self.asked.take() else {
            return;
        };
        match self.answer_to(question, dispatcher) {
            // Nobody is listening if the caller dropped its future.
            Some(result) => drop(answer.send(result)),
            None => self.asked = Some((question, answer)),
        }
    }

    pub(super) fn send(
        &mut self,
        request: TransactionRequest,
    ) -> impl Future<Output = Result<TransactionReply, Failure>> + use<> {
        let coordinator = match request.group_id() {
            Some(group_id) => {
                let new = || Coordinator::new(self.pool.clone(), CoordinatorKind::Group, group_id);
                &*self.groups.entry(group_id.to_owned()).or_insert_with(new)
            }
            None => &self.coordinator,
        };
        call(coordinator.clone(), request)
    }

    fn answer_to(
        &self,
        question: Question,
        dispatcher: &Dispatcher,
    ) -> Option<Result<(), Failure>> {
        match (question, &self.verdict) {
            (Question::Ready, _) => match dispatcher.may_begin() {
                Ok(is_ready) => is_ready.then_some(Ok(())),
                Err(failure) => Some(Err(failure)),
            },
            (Question::VerdictOrDoubt, Verdict::InDoubt(doubt)) => Some(Err(doubt.clone())),
            (Question::VerdictOrDoubt | Question::Verdict, Verdict::Decided(verdict)) => {
                Some(verdict.clone())
            }
            (Question::VerdictOrDoubt | Question::Verdict, _) => None,
            (Question::AtRest, _) => dispatcher.is_idle().then_some(Ok(())),
            (Question::Trouble, _) => Some(dispatcher.coordinator_trouble().map_or(Ok(()), Err)),
        }
    }
}

async fn call(to: Coordinator, request: TransactionRequest) -> Result<TransactionReply, Failure> {
    use {TransactionReply as Reply, TransactionRequest as Request};
    match request {
        Request::Init(request) => {
            let is_v2 = to.connect().await?.versions().has_transactions_v2();
            Ok(Reply::Init(to.call(request).await?, is_v2))
        }
        Request::AddPartitions(request) => to.call(request).await.map(Reply::AddPartitions),
        Request::ReadOffsets(request) => to.call(request).await.map(Reply::ReadOffsets),
        Request::AddOffsets(request) => to.call(request).await.map(Reply::AddOffsets),
        Request::CommitOffsets(request) => to.call(request).await.map(Reply::CommitOffsets),
        Request::End(request) => to.call(request).await.map(Reply::End),
    }
}
