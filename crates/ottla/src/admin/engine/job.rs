//! A call's items, and how they are to be sent.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ottla_protocol::{Api, Failure, Kind, Outcome};

use super::routes::Destination;
use super::{Answer, Asked, Key, Route, Session, invalid};
use crate::admin::Results;
use crate::{Error, Result};

/// Items with keys `K`, each of which takes an entry `E` in a request.
pub(in crate::admin) struct Job<K, E> {
    pub(super) session: Session,
    verb: String,
    pub(super) since: Option<&'static str>,
    is_change: bool,
    pub(super) per_request: usize,
    pub(super) pending: BTreeMap<K, Pending<E>>,
    pub(super) refused: BTreeMap<K, Failure>,
}

/// An item that has no answer yet.
pub(super) struct Pending<E> {
    pub(super) entry: E,
    pub(super) route: Route,
    pub(super) last_failure: Option<Failure>,
    /// Who has been sent it, and has not replied.
    pub(super) awaited: Option<Destination>,
    /// Whether an attempt that failed may have taken effect.
    pub(super) is_in_doubt: bool,
}

/// The entries of a batch, for a request that lists them flat.
pub(in crate::admin) fn entries<K, E: Clone>(batch: &[(K, E)]) -> Vec<E> {
    batch.iter().map(|(_, entry)| entry.clone()).collect()
}

impl<K: Key, E: Clone + PartialEq + Send + Sync> Job<K, E> {
    pub(super) fn new(
        session: Session,
        verb: String,
        items: impl IntoIterator<Item = (K, Answer<E>)>,
    ) -> Self {
        let (mut pending, mut refused) = (BTreeMap::new(), BTreeMap::new());
        for (key, entry) in items {
            match (key.check().and(entry), pending.entry(key.clone())) {
                (Err(failure), _) => _ = refused.insert(key, failure),
                (Ok(entry), Entry::Vacant(vacant)) => _ = vacant.insert(Pending::new(entry)),
                (Ok(entry), Entry::Occupied(first)) if first.get().entry == entry => {}
                (Ok(_), Entry::Occupied(_)) => {
                    refused.insert(key, invalid("the call names it twice, in different ways"));
                }
            }
        }
        pending.retain(|key, _| !refused.contains_key(key));
        Self {
            session,
            verb,
            since: None,
            is_change: false,
            per_request: usize::MAX,
            pending,
            refused,
        }
    }

    /// Who can answer for each item, if not any broker.
    pub(in crate::admin) fn to(mut self, route: impl Fn(&K) -> Route) -> Self {
        for (key, item) in &mut self.pending {
            item.route = route(key);
        }
        self
    }

    /// The same for a request that changes something, so that a lost reply leaves a doubt.
    pub(in crate::admin) fn changing(mut self, route: impl Fn(&K) -> Route) -> Self {
        self.is_change = true;
        self.session = self.session.parking();
        self.to(route)
    }

    /// The release of Kafka that added the request, for the error that an older one gets.
    pub(in crate::admin) fn since(mut self, release: &'static str) -> Self {
        self.since = Some(release);
        self
    }

    pub(in crate::admin) fn per_request(mut self, items: usize) -> Self {
        self.per_request = items;
        self
    }

    /// Runs a job of one item.
    pub(in crate::admin) async fn once<R: Api, V: Send>(
        self,
        request: R,
        read: impl Fn(R::Response) -> Answer<V> + Sync,
    ) -> Result<V> {
        self.singly(|_, _| request.clone(), read).await.one()
    }

    /// Runs the job with a request for each item.
    pub(in crate::admin) async fn singly<R: Api, V: Send>(
        self,
        request: impl Fn(&K, &E) -> R + Sync,
        read: impl Fn(R::Response) -> Answer<V> + Sync,
    ) -> Results<K, V> {
        let request = |batch: &[(K, E)]| request(&batch[0].0, &batch[0].1).into();
        let read = |reply, asked: &Asked<K, E>| asked.in_order([read(reply)]);
        self.per_request(1).run(request, read).await
    }

    pub(super) fn error(&self, key: &K, mut failure: Failure, is_in_doubt: bool) -> Error {
        if let (Kind::Unsupported, None, Some(release)) =
            (failure.kind(), failure.code(), self.since)
        {
            failure = failure.in_context(format!("it takes Kafka {release} or newer"));
        }
        let mut context = format!("cannot {} {}", self.verb, key.label());
        if is_in_doubt && self.is_change {
            context += ", unless an attempt that went unanswered did";
            failure = failure.with_outcome(Outcome::Unknown);
        }
        Error::new(key.place(failure).in_context(context))
    }
}

impl<E> Pending<E> {
    fn new(entry: E) -> Self {
        Self {
            entry,
            route: Route::Any,
            last_failure: None,
            awaited: None,
            is_in_doubt: false,
        }
    }

    pub(super) fn time_out(&self, session: &Session) -> Failure {
        let broker = self.awaited.flatten();
        let mut message = session.time_out();
        if let (Some(broker), None) = (broker, &self.last_failure) {
            message += &format!(", with no answer from broker {broker}");
        }
        let timeout = Failure::new(Kind::Timeout, message).at_broker(broker);
        timeout.after(self.last_failure.as_ref())
    }
}
