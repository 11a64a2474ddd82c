//! Keeping the metadata fresh.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use ottla_connection::{Alarm, now};
use ottla_protocol::messages::metadata_request::MetadataRequestTopic;
use ottla_protocol::messages::{MetadataRequest, MetadataResponse};
use ottla_protocol::{Code, Failure, Kind, TopicName, after};
use tokio::sync::Notify;

use crate::Cluster;
use crate::cluster::{Shared, Urgency};

/// Refreshes that bring no news slow down only this many times, because a client that waits for an
/// election learns of its end no sooner than the next refresh.
const MAX_QUIET_ROUNDS: u32 = 2;

impl Cluster {
    pub(crate) fn start_refreshing(&self) {
        tokio::spawn(keep_fresh(Arc::downgrade(&self.0), self.0.refresh.clone()));
    }

    /// Asks for the topics in use, and says whether anything changed.
    pub(crate) async fn load_metadata(&self) -> Result<bool, Failure> {
        let mut changed = false;
        for request in self.plan_requests() {
            changed |= self.load(request).await?;
        }
        Ok(changed)
    }

    /// Asks for these topics alone. The watchers hear only of a failure.
    pub(crate) async fn load_topics(&self, topics: &BTreeSet<TopicName>) {
        if let Err(failure) = self.load(request_for(topics, false)).await {
            self.publish(Some(&failure));
        }
    }

    async fn load(&self, request: MetadataRequest) -> Result<bool, Failure> {
        let lists_all_topics = request.topics.is_none();
        let mut response = self.ask_any(request.clone().into()).await?;
        if response.error_code == Code::RebootstrapRequired.code() && self.0.settings.rebootstraps {
            self.forget_brokers();
            response = self.ask_any(request.into()).await?;
        }
        self.check(&response)?;
        let mut state = self.state();
        Ok(Arc::make_mut(&mut state.metadata).merge(&response, lists_all_topics, now()))
    }

    /// One request cannot let the broker create some topics and not others, so there may be two.
    fn plan_requests(&self) -> Vec<MetadataRequest> {
        let mut state = self.state();
        let (mut creatable, mut others) = (BTreeSet::new(), BTreeSet::new());
        let mut all_topics = false;
        for interest in state.watchers.values().map(|watcher| &watcher.interest) {
            let set = if interest.create {
                &mut creatable
            } else {
                &mut others
            };
            set.extend(interest.topics.iter().cloned());
            all_topics |= interest.all_topics;
        }
        others.retain(|name| !creatable.contains(name));

        let is_in_use =
            |name: &TopicName| all_topics || creatable.contains(name) || others.contains(name);
        let metadata = Arc::make_mut(&mut state.metadata);
        metadata.topics.retain(|name, _| is_in_use(name));
        metadata.lists_all_topics &= all_topics;

        let mut requests = Vec::new();
        if all_topics {
            requests.push(
                MetadataRequest::default()
                    .with_topics(None)
                    .with_allow_auto_topic_creation(false),
            );
        }
        if !creatable.is_empty() {
            requests.push(request_for(&creatable, true));
        }
        // A list of all topics leaves out those that are missing or denied, without saying which.
        if !others.is_empty() || requests.is_empty() {
            requests.push(request_for(&others, false));
        }
        requests
    }

    /// Refuses a reply from a broker that knows nothing yet, or that belongs to another cluster.
    pub fn check(&self, response: &MetadataResponse) -> Result<(), Failure> {
        if let Some(code) = Code::try_from_code(response.error_code) {
            let failure = Failure::refused(code, "the cluster gave no metadata");
            return Err(failure.of_kind(Kind::Network));
        }
        if response.brokers.is_empty() {
            self.state().any = None;
            return Err(Failure::new(
                Kind::Network,
                "the cluster lists no live broker yet",
            ));
        }
        match (&self.metadata().cluster_id, &response.cluster_id) {
            // Offsets and producer ids mean nothing there, so its brokers are never learned, and
            // the known addresses are not used again.
            (Some(known), Some(found)) if known != found.as_str() => {
                self.forget_brokers();
                let message = format!(
                    "the brokers' addresses now lead to cluster {found}, and this client connected \
                     to cluster {known}; connect a new client to use the new cluster"
                );
                Err(Failure::new(Kind::Config, message))
            }
            _ => Ok(()),
        }
    }

    /// Makes the client start again from its seeds, on new sockets (KIP-1102).
    fn forget_brokers(&self) {
        let mut state = self.state();
        state.generation += 1;
        state.any = None;
        Arc::make_mut(&mut state.metadata).brokers.clear();
    }

    async fn refresh_and_publish(&self) -> Result<bool, Failure> {
        self.state().urgency = Urgency::WhenOld;
        let loaded = self.load_metadata().await;
        self.publish(loaded.as_ref().err());
        loaded
    }

    fn publish(&self, failure: Option<&Failure>) {
        if let Some(failure) = failure {
            self.warn(None, failure);
            Arc::make_mut(&mut self.state().metadata).failure = Some(failure.clone());
        }
        self.state().tell_watchers();
    }
}

fn request_for(topics: &BTreeSet<TopicName>, create: bool) -> MetadataRequest {
    let topics = topics
        .iter()
        .map(|name| MetadataRequestTopic::default().with_name(Some(name.to_wire())));
    MetadataRequest::default()
        .with_topics(Some(topics.collect()))
        .with_allow_auto_topic_creation(create)
}

/// Holds the cluster only while it works, so that it does not keep the cluster alive.
async fn keep_fresh(cluster: Weak<Shared>, asked: Arc<Notify>) {
    let mut alarm = Alarm::default();
    let (mut last_refresh, mut not_before) = (now(), now());
    let mut fruitless_rounds = 0;
    while let Some(cluster) = cluster.upgrade().map(Cluster) {
        let max_age = cluster.0.settings.metadata_max_age;
        let urgency = cluster.state().urgency;
        let due = match urgency {
            Urgency::Now => now(),
            Urgency::AfterBackoff => not_before,
            Urgency::WhenOld => after(last_refresh, max_age).max(not_before),
        };
        if now() < due {
            drop(cluster);
            tokio::select! {
                biased;
                () = alarm.until(Some(due)) => {}
                () = asked.notified() => {}
            }
            continue;
        }
        fruitless_rounds = match cluster.refresh_and_publish().await {
            Ok(true) => 1,
            Ok(false) => (fruitless_rounds + 1).min(MAX_QUIET_ROUNDS),
            Err(_) => fruitless_rounds.saturating_add(1),
        };
        last_refresh = now();
        not_before = after(last_refresh, cluster.retry_delay(fruitless_rounds));
    }
}
