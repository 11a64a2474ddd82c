//! Finding the broker that can answer for an item.
//!
//! The cluster is asked afresh for every attempt. The client's cache holds only the topics that it
//! produces to and consumes, and keeps them through a refusal.

use std::collections::{BTreeMap, BTreeSet};

use ottla_cluster::CoordinatorKind;
use ottla_protocol::messages::metadata_request::MetadataRequestTopic;
use ottla_protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse};
use ottla_protocol::{BrokerId, Code, Failure, Kind, StrBytes, TopicName};

use super::{Answer, Session, accepted, partition, refusal, text};
use crate::Partition;

/// Who can answer for an item.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::admin) enum Route {
    /// Several brokers may be asked at once, so it is not for changes.
    Any,
    /// Under KRaft this is some broker, which passes the request on.
    Controller,
    Broker(BrokerId),
    Leader(Partition),
    GroupCoordinator(String),
    TransactionCoordinator(String),
}

/// Where a route leads now. `None` is any broker.
pub(super) type Destination = Option<BrokerId>;

impl Route {
    pub(in crate::admin) fn leader(partition: &Partition) -> Self {
        Self::Leader(partition.clone())
    }

    pub(in crate::admin) fn group(id: &impl ToString) -> Self {
        Self::GroupCoordinator(id.to_string())
    }
}

/// Asks for these topics, and keeps the broker from creating them.
pub(in crate::admin) fn metadata_request<'a>(
    topics: impl IntoIterator<Item = &'a TopicName>,
) -> MetadataRequest {
    let topics = topics
        .into_iter()
        .map(|name| MetadataRequestTopic::default().with_name(Some(name.to_wire())));
    MetadataRequest::default()
        .with_topics(Some(topics.collect()))
        .with_allow_auto_topic_creation(false)
}

impl Session {
    /// Where each route leads, in their order.
    pub(super) async fn locate(&self, routes: &[Route]) -> Answer<Vec<Answer<Destination>>> {
        let (mut topics, mut groups, mut transactions) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for route in routes {
            match route {
                Route::Any | Route::Controller | Route::Broker(_) => {}
                Route::Leader(partition) => _ = topics.insert(&partition.0.topic),
                Route::GroupCoordinator(id) => _ = groups.insert(id.as_str()),
                Route::TransactionCoordinator(id) => _ = transactions.insert(id.as_str()),
            }
        }

        // Even where only coordinators are sought, this keeps a change from another cluster.
        let mut layout = Layout::default();
        if routes.iter().any(|route| *route != Route::Any) {
            let response = self.send(None, metadata_request(topics).into()).await?;
            self.check_cluster(&response)?;
            layout = Layout::new(response);
        }
        let groups = self.coordinators(CoordinatorKind::Group, groups).await?;
        let transactions = self
            .coordinators(CoordinatorKind::Transaction, transactions)
            .await?;

        let destinations = routes.iter().map(|route| match route {
            Route::Any => Ok(None),
            Route::Controller => layout.controller().map(Some),
            Route::Broker(id) => layout.broker(*id).map(Some),
            Route::Leader(partition) => layout.leader(partition).map(Some),
            Route::GroupCoordinator(id) => coordinator_among(&groups, id).map(Some),
            Route::TransactionCoordinator(id) => coordinator_among(&transactions, id).map(Some),
        });
        Ok(destinations.collect())
    }

    async fn coordinators(
        &self,
        kind: CoordinatorKind,
        ids: BTreeSet<&str>,
    ) -> Answer<BTreeMap<StrBytes, Answer<BrokerId>>> {
        let mut sought: Vec<_> = ids.into_iter().flat_map(text).collect();
        let mut found = BTreeMap::new();
        let mut per_request = sought.len();
        while let Some(last) = sought.last().cloned() {
            let request = FindCoordinatorRequest::default()
                .with_key_type(kind as i8)
                .with_coordinator_keys(sought[sought.len() - per_request..].to_vec());
            let mut coordinators = self.send(None, request.into()).await?.coordinators;
            // Before Kafka 3.0 only the last key is sent, and the reply does not repeat it.
            if let [only] = &mut coordinators[..]
                && only.key.is_empty()
            {
                only.key = last;
                per_request = 1;
            }
            sought.truncate(sought.len() - per_request);
            found.extend(coordinators.into_iter().map(|found| {
                let broker = accepted(found.error_code, &found.error_message);
                (found.key, broker.map(|()| found.node_id.0))
            }));
        }
        Ok(found)
    }
}

fn coordinator_among(found: &BTreeMap<StrBytes, Answer<BrokerId>>, id: &str) -> Answer<BrokerId> {
    let unnamed = || Err(Failure::new(Kind::Protocol, "no coordinator was named"));
    found.get(&text(id)?).cloned().unwrap_or_else(unnamed)
}

/// A Metadata reply, indexed.
#[derive(Default)]
struct Layout {
    controller: Option<BrokerId>,
    brokers: BTreeSet<BrokerId>,
    refusals: BTreeMap<TopicName, Failure>,
    leaders: BTreeMap<Partition, BrokerId>,
}

impl Layout {
    fn new(response: MetadataResponse) -> Self {
        let mut layout = Self {
            controller: Some(response.controller_id.0).filter(|id| *id >= 0),
            brokers: response.brokers.iter().map(|it| it.node_id.0).collect(),
            ..Self::default()
        };
        for topic in response.topics {
            let name = topic.name.unwrap_or_default();
            if let Err(refusal) = accepted(topic.error_code, &None) {
                layout.refusals.insert(TopicName::from_wire(&name), refusal);
            }
            let leaders = topic.partitions.iter();
            let leaders = leaders.map(|it| (partition(&name, it.partition_index), it.leader_id.0));
            layout.leaders.extend(leaders);
        }
        layout
    }

    fn controller(&self) -> Answer<BrokerId> {
        let vacant = || Failure::refused(Code::NotController, "the cluster has no controller");
        self.controller.ok_or_else(vacant)
    }

    fn broker(&self, id: BrokerId) -> Answer<BrokerId> {
        let unlisted = || Failure::new(Kind::NotFound, "it is not among the live brokers");
        self.brokers.get(&id).copied().ok_or_else(unlisted)
    }

    fn leader(&self, partition: &Partition) -> Answer<BrokerId> {
        if let Some(refusal) = self.refusals.get(&partition.0.topic) {
            return Err(refusal.clone());
        }
        let code = match self.leaders.get(partition) {
            Some(leader @ 0..) => return Ok(*leader),
            Some(_) => Code::LeaderNotAvailable,
            None => Code::UnknownTopicOrPartition,
        };
        Err(refusal(code))
    }
}
