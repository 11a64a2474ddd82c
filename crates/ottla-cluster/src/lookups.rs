//! Questions that are routed and tried again until a deadline.

use std::collections::BTreeMap;
use std::time::Duration;

use ottla_connection::Connection;
use ottla_protocol::messages::describe_configs_request::DescribeConfigsResource;
use ottla_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use ottla_protocol::{
    BrokerId, Code, Failure, Kind, Landmark, Position, Positions, StrBytes, TopicName,
    TopicPartition, list_offsets, offset_fetch,
};
use tokio::time::{sleep, timeout};

use crate::{Cluster, Coordinator, Pool};

const TOPIC_RESOURCE: i8 = 2;
const BROKER_RESOURCE: i8 = 4;

impl Cluster {
    /// Repeats `attempt` while it fails in a way that may pass. A time-out names the last failure.
    pub async fn retry<T, A>(
        &self,
        limit: Duration,
        mut attempt: impl FnMut() -> A,
    ) -> Result<T, Failure>
    where
        A: Future<Output = Result<T, Failure>>,
    {
        let mut last = None;
        let attempts = async {
            let mut failures = 0;
            loop {
                match attempt().await {
                    Err(failure) if failure.is_retriable() => last = Some(failure),
                    ended => return ended,
                }
                failures += 1;
                sleep(self.retry_delay(failures)).await;
            }
        };
        timeout(limit, attempts).await.unwrap_or_else(|_| {
            let message = format!("no answer within {limit:?} (default.api.timeout.ms)");
            let cause = last.or(self.metadata().failure.clone());
            Err(Failure::new(Kind::Timeout, message).after(cause.as_ref()))
        })
    }

    /// The wait before the next attempt, after this many failures in a row.
    pub fn retry_delay(&self, failures: u32) -> Duration {
        self.0.settings.retry.delay(failures, &mut self.state().rng)
    }

    /// Asks a partition's leader for a landmark. `None` means that no record is that recent.
    pub async fn find_offset(
        &self,
        pool: &Pool,
        place: &TopicPartition,
        landmark: Landmark,
        read_committed: bool,
        limit: Duration,
    ) -> Result<Option<Position>, Failure> {
        place.topic.check()?;
        let watch = self.watch();
        watch.change(|interest| interest.topics.insert(place.topic.clone()));
        self.retry(limit, || async {
            // The new interest has asked for a refresh, and so has each attempt that failed.
            if self.metadata().leader(place).is_none() {
                watch.next().await;
            }
            let (broker, epoch) = self.leader_of(place).inspect_err(|_| self.refresh())?;
            let request = list_offsets(&[(place.clone(), epoch, landmark)], read_committed);
            let positions = Positions::listed(pool.call(broker, request.into()).await);
            positions.of(place).inspect_err(|_| self.refresh())
        })
        .await
    }

    /// One setting of a topic, if this client may read it.
    pub async fn topic_setting(&self, topic: &TopicName, key: &'static str) -> Option<String> {
        let request = describe(TOPIC_RESOURCE, topic.to_string(), &[key]);
        settings_in(self.ask_any(request.into()).await.ok()?).remove(key)
    }

    /// A partition's leader and its epoch, or why there is none.
    fn leader_of(&self, place: &TopicPartition) -> Result<(BrokerId, i32), Failure> {
        let metadata = self.metadata();
        if let Some(leader) = metadata.leader(place)
            && let Some(broker) = leader.broker
        {
            return Ok((broker, leader.epoch));
        }
        let topic = metadata.topics.get(&place.topic);
        let refusal = topic.and_then(|topic| topic.failure(&place.topic));
        let message = format!("{place} has no leader");
        Err(refusal.unwrap_or_else(|| Failure::refused(Code::LeaderNotAvailable, message)))
    }
}

impl Coordinator {
    /// Asks once for a group's commits. The partitions are sorted.
    pub async fn committed(
        &self,
        group_id: &str,
        places: &[TopicPartition],
    ) -> Result<Vec<Option<Position>>, Failure> {
        let positions =
            Positions::committed(self.call(offset_fetch(group_id, places).into()).await);
        places.iter().map(|place| positions.of(place)).collect()
    }

    /// Settings of the coordinator's broker, as far as this client may read them.
    pub async fn broker_settings(&self, keys: &[&'static str]) -> BTreeMap<String, String> {
        let ask = async |connection: Connection| {
            let request = describe(BROKER_RESOURCE, connection.peer().broker?.to_string(), keys);
            connection.call(request.into()).await.ok()
        };
        match self.connect().await {
            Ok(connection) => ask(connection).await.map(settings_in).unwrap_or_default(),
            Err(_) => BTreeMap::new(),
        }
    }
}

fn describe(resource_type: i8, name: String, keys: &[&'static str]) -> DescribeConfigsRequest {
    let keys = keys.iter().map(|key| StrBytes::from_static_str(key));
    let resource = DescribeConfigsResource::default()
        .with_resource_type(resource_type)
        .with_resource_name(StrBytes::from_string(name))
        .with_configuration_keys(Some(keys.collect()));
    DescribeConfigsRequest::default().with_resources(vec![resource])
}

fn settings_in(response: DescribeConfigsResponse) -> BTreeMap<String, String> {
    let settings = response
        .results
        .into_iter()
        .flat_map(|result| result.configs);
    settings
        .filter_map(|setting| Some((setting.name.to_string(), setting.value?.to_string())))
        .collect()
}
