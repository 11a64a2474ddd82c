//! The loop that takes each item of a job to its broker, until it has an answer or time is up.
//!
//! Items travel in batches, and each batch goes at its own pace: one that waits for a frozen broker
//! holds up no other's retries.

use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ottla_connection::BoxFuture;
use ottla_protocol::{Api, Failure, Versioned};
use tokio::time::sleep_until;

use super::refusals::{leaves_doubt, may_pass};
use super::routes::Destination;
use super::{Answer, Job, Key, Route, Session, left_out};
use crate::Result;
use crate::admin::Results;

/// How many of a job's requests one broker is sent at once. More would only queue, and a request's
/// time-out runs while it does.
const LANES: usize = 4;

/// What one request was about, and whom it was sent to.
pub(in crate::admin) struct Asked<K, E> {
    pub(in crate::admin) items: Vec<(K, E)>,
    to: Destination,
}

/// Items that travel together.
struct Batch<K> {
    keys: Vec<K>,
    failures: u32,
}

enum Step<K, E, R: Api> {
    Located(Batch<K>, Answer<Vec<Answer<Destination>>>),
    Replied {
        asked: Asked<K, E>,
        reply: Answer<R::Response>,
        /// Those that wait for the same broker, and did not fit the request.
        rest: Batch<K>,
    },
}

type MakeRequest<'a, K, E, R> = dyn Fn(&[(K, E)]) -> Versioned<R> + Sync + 'a;

/// A job that is running.
struct Run<'a, K, E, R: Api, V> {
    job: Job<K, E>,
    session: &'a Session,
    request: &'a MakeRequest<'a, K, E, R>,
    steps: FuturesUnordered<BoxFuture<'a, Step<K, E, R>>>,
    results: BTreeMap<K, Result<V>>,
}

impl<K: Key, E: Clone + PartialEq + Send + Sync> Job<K, E> {
    /// Runs the job. `request` is given a batch in the order of its keys, and `read` finds the
    /// batch's answers in the reply, or one failure for them all.
    pub(in crate::admin) async fn run<R: Api, V: Send>(
        self,
        request: impl Fn(&[(K, E)]) -> Versioned<R> + Sync,
        read: impl Fn(R::Response, &Asked<K, E>) -> Answer<Vec<(K, Answer<V>)>> + Sync,
    ) -> Results<K, V> {
        let mut deadline = pin!(sleep_until(self.session.deadline.into()));
        let keys = self.pending.keys().cloned().collect();
        let session = self.session.clone();
        let mut run = Run {
            session: &session,
            job: self,
            request: &request,
            steps: FuturesUnordered::new(),
            results: BTreeMap::new(),
        };
        run.locate(Batch { keys, failures: 0 });
        while !run.steps.is_empty() {
            tokio::select! {
                biased;
                () = &mut deadline => break,
                Some(step) = run.steps.next() => match step {
                    Step::Located(batch, destinations) => run.dispatch(batch, destinations),
                    Step::Replied { asked, reply, rest } => {
                        let answers = reply.and_then(|reply| read(reply, &asked));
                        run.take_in(asked, answers, rest);
                    }
                },
            }
        }
        run.finish()
    }
}

impl<'a, K: Key, E: Clone + PartialEq + Send + Sync + 'a, R: Api, V> Run<'a, K, E, R, V> {
    fn locate(&mut self, batch: Batch<K>) {
        if batch.keys.is_empty() {
            return;
        }
        let (session, pending) = (self.session, &self.job.pending);
        let routes = batch.keys.iter().map(|key| pending[key].route.clone());
        let routes: Vec<_> = routes.collect();
        self.steps.push(Box::pin(async move {
            session.back_off(batch.failures).await;
            Step::Located(batch, session.locate(&routes).await)
        }));
    }

    fn dispatch(&mut self, batch: Batch<K>, destinations: Answer<Vec<Answer<Destination>>>) {
        let Batch { keys, failures } = batch;
        let destinations = destinations.unwrap_or_else(|failure| vec![Err(failure); keys.len()]);
        let mut bound: BTreeMap<_, Vec<K>> = BTreeMap::new();
        let mut again = Vec::new();
        for (key, destination) in keys.into_iter().zip(destinations) {
            match destination {
                Ok(destination) => bound.entry(destination).or_default().push(key),
                // It was any broker that said so.
                Err(failure) => again.extend(self.fail(key, failure, &Route::Any)),
            }
        }
        for (destination, keys) in bound {
            for lane in keys.chunks(keys.len().div_ceil(LANES).max(self.job.per_request)) {
                let keys = lane.to_vec();
                self.send(destination, Batch { keys, failures });
            }
        }
        self.retry(again, failures);
    }

    fn send(&mut self, to: Destination, mut rest: Batch<K>) {
        let staying = rest.keys.len().saturating_sub(self.job.per_request);
        let asked = rest.keys.split_off(staying).into_iter().filter_map(|key| {
            let item = self.job.pending.get_mut(&key)?;
            item.awaited = Some(to);
            Some((key, item.entry.clone()))
        });
        let items: Vec<_> = asked.collect();
        let (session, request) = (self.session, (self.request)(&items));
        self.steps.push(Box::pin(async move {
            Step::Replied {
                asked: Asked { items, to },
                reply: session.send(to, request).await,
                rest,
            }
        }));
    }

    fn take_in(
        &mut self,
        asked: Asked<K, E>,
        answers: Answer<Vec<(K, Answer<V>)>>,
        rest: Batch<K>,
    ) {
        let (mut answers, unanswered) = match answers {
            Ok(answers) => (BTreeMap::from_iter(answers), None),
            Err(failure) => (BTreeMap::new(), Some(failure)),
        };
        let mut again = Vec::new();
        for (key, _) in asked.items {
            let missing = || Err(unanswered.clone().unwrap_or_else(left_out));
            match answers.remove(&key).unwrap_or_else(missing) {
                Ok(value) => {
                    self.job.pending.remove(&key);
                    self.results.insert(key, Ok(value));
                }
                Err(failure) => {
                    let Some(item) = self.job.pending.get_mut(&key) else {
                        continue;
                    };
                    item.awaited = None;
                    item.is_in_doubt |= leaves_doubt(&failure);
                    let (route, broker) = (item.route.clone(), failure.broker().or(asked.to));
                    again.extend(self.fail(key, failure.at_broker(broker), &route));
                }
            }
        }

        let failures = rest.failures;
        match unanswered.filter(Failure::is_retriable) {
            // The rest would each wait for the same broker in turn.
            Some(failure) => {
                for key in rest.keys {
                    again.extend(self.fail(key, failure.clone(), &Route::Any));
                }
                again.sort();
            }
            None if rest.keys.is_empty() => {}
            None => self.send(asked.to, rest),
        }
        self.retry(again, failures);
    }

    fn retry(&mut self, keys: Vec<K>, failures: u32) {
        let failures = failures.saturating_add(1);
        self.locate(Batch { keys, failures });
    }

    /// Gives the key back if the item is worth another attempt, and otherwise ends it.
    fn fail(&mut self, key: K, failure: Failure, route: &Route) -> Option<K> {
        if may_pass(&failure, route) {
            self.job.pending.get_mut(&key)?.last_failure = Some(failure);
            return Some(key);
        }
        let item = self.job.pending.remove(&key)?;
        let error = self.job.error(&key, failure, item.is_in_doubt);
        self.results.insert(key, Err(error));
        None
    }

    fn finish(self) -> Results<K, V> {
        let Self {
            job, mut results, ..
        } = self;
        for (key, failure) in &job.refused {
            results.insert(key.clone(), Err(job.error(key, failure.clone(), false)));
        }
        for (key, item) in &job.pending {
            let is_in_doubt = item.is_in_doubt || item.awaited.is_some();
            let error = job.error(key, item.time_out(&job.session), is_in_doubt);
            results.insert(key.clone(), Err(error));
        }
        Results(results)
    }
}

impl<K: Clone, E> Asked<K, E> {
    /// The broker that replied, for a job that is routed to one.
    pub(in crate::admin) fn broker(&self) -> i32 {
        self.to.unwrap_or(-1)
    }

    /// Reads a reply that does not name the items, and has an answer for each in their order.
    pub(in crate::admin) fn in_order<V>(
        &self,
        answers: impl IntoIterator<Item = Answer<V>, IntoIter: ExactSizeIterator>,
    ) -> Answer<Vec<(K, Answer<V>)>> {
        let (keys, answers) = (self.items.iter().map(|(key, _)| key), answers.into_iter());
        match answers.len() == keys.len() {
            true => Ok(keys.cloned().zip(answers).collect()),
            false => Err(left_out()),
        }
    }
}
