//! One admin call under way: its deadline, and the ways in which it can ask.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ottla_connection::now;
use ottla_protocol::messages::MetadataResponse;
use ottla_protocol::{Api, Failure, Versioned, after, millis};
use tokio::time::sleep;

use super::routes::Destination;
use super::{Answer, Job, Key, Route, metadata_request};
use crate::admin::{Admin, Listing};
use crate::{ErrorKind, Result};

#[derive(Debug, Clone)]
pub(in crate::admin) struct Session {
    admin: Admin,
    limit: Duration,
    pub(super) deadline: Instant,
}

impl Session {
    pub(in crate::admin) fn new(admin: Admin, limit: Duration) -> Self {
        Self {
            admin,
            limit,
            deadline: after(now(), limit),
        }
    }

    /// For a step that others follow. An item that is stuck in it must leave the rest time for those.
    pub(in crate::admin) fn sparing(&self) -> Self {
        self.at_most(self.remaining().mul_f64(0.9))
    }

    pub(in crate::admin) fn at_most(&self, wait: Duration) -> Self {
        Self {
            deadline: self.deadline.min(after(now(), wait)),
            ..self.clone()
        }
    }

    /// For requests that a broker may hold for long, with the replies to all behind them.
    pub(in crate::admin) fn parking(&self) -> Self {
        let mut parking = self.clone();
        parking.admin.pool = self.admin.parking_pool.clone();
        parking
    }

    /// How long a broker may work on a request. It must give up first, so that it can say why.
    pub(in crate::admin) fn patience_ms(&self) -> i32 {
        let request_timeout = self.admin.client.config.values.request_timeout();
        millis(self.remaining().min(request_timeout).mul_f64(0.8)).max(1)
    }

    /// A job about items that the request names by their key alone.
    pub(in crate::admin) fn about<K: Key>(
        &self,
        verb: impl Into<String>,
        keys: Vec<K>,
    ) -> Job<K, ()> {
        self.job(verb, keys.into_iter().map(|key| (key, Ok(()))))
    }

    /// A job about items that each have an entry for the request, or a reason why they have none.
    /// Errors read "cannot", `verb`, and the item's label.
    pub(in crate::admin) fn job<K: Key, E: Clone + PartialEq + Send + Sync + 'static>(
        &self,
        verb: impl Into<String>,
        items: impl IntoIterator<Item = (K, Answer<E>)>,
    ) -> Job<K, E> {
        Job::new(self.clone(), verb.into(), items)
    }

    /// Puts one question to every broker, and merges the entries that `read` finds by their id.
    pub(in crate::admin) async fn ask_every_broker<R: Api, T: Send>(
        &self,
        verb: &'static str,
        since: Option<&'static str>,
        request: R,
        read: impl Fn(R::Response) -> Answer<Vec<(String, T)>> + Sync,
    ) -> Listing<T> {
        let mut rounds = 0;
        loop {
            let brokers = match self.live_brokers().await {
                Ok(brokers) => brokers,
                Err(error) => {
                    let (items, failures) = (Vec::new(), vec![error]);
                    return Listing { items, failures };
                }
            };
            let mut job = self.about(verb, brokers).to(|id| Route::Broker(*id));
            job.since = since;
            let parts = job.singly(|_, ()| request.clone(), &read).await;

            // What a dead broker had has moved to others, perhaps after they answered.
            if !parts.failed_with(ErrorKind::NotFound).is_empty() {
                rounds += 1;
                self.back_off(rounds).await;
                continue;
            }
            // While it moves, two brokers list it.
            let (mut merged, mut failures) = (BTreeMap::new(), Vec::new());
            for (_, part) in parts {
                match part {
                    Ok(entries) => merged.extend(entries),
                    Err(error) => failures.push(error),
                }
            }
            let items = merged.into_values().collect();
            return Listing { items, failures };
        }
    }

    async fn live_brokers(&self) -> Result<Vec<i32>> {
        let job = self.about("list", vec!["the brokers"]);
        job.once(metadata_request([]), |response| {
            self.check_cluster(&response)?;
            Ok(response.brokers.iter().map(|it| it.node_id.0).collect())
        })
        .await
    }

    pub(in crate::admin) fn check_cluster(&self, response: &MetadataResponse) -> Answer<()> {
        let cluster = &self.admin.client.cluster;
        cluster.check(response).inspect_err(|_| cluster.refresh())
    }

    /// Sends a request, once.
    pub(super) async fn send<R: Api>(
        &self,
        to: Destination,
        request: Versioned<R>,
    ) -> Result<R::Response, Failure> {
        let Admin { client, pool, .. } = &self.admin;
        let (cluster, pool) = (client.cluster.clone(), pool.clone());
        let exchange = async move {
            match to {
                Some(broker) => pool.call(broker, request).await,
                None => cluster.ask_any(request).await,
            }
        };
        client.io.run(exchange).await
    }

    pub(in crate::admin) async fn back_off(&self, failures: u32) {
        if failures > 0 {
            let delay = self.admin.client.cluster.retry_delay(failures);
            sleep(delay.min(self.remaining())).await;
        }
    }

    /// What an item that has no answer by the deadline is told.
    pub(super) fn time_out(&self) -> String {
        let is_default = self.limit == self.admin.client.config.values.api_timeout();
        let setting = if is_default {
            " (default.api.timeout.ms)"
        } else {
            ""
        };
        format!("time ran out after {:?}{setting}", self.limit)
    }

    fn remaining(&self) -> Duration {
        self.deadline.saturating_duration_since(now())
    }
}
