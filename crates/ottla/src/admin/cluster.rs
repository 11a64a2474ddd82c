//! The brokers, what they can do, and their disks.

use std::ops::RangeInclusive;
use std::time::Duration;

use ottla_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;
use ottla_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use ottla_protocol::messages::{
    ApiVersionsRequest, DescribeLogDirsRequest, DescribeQuorumRequest, MetadataResponse,
};
use ottla_protocol::{Code, Endpoint, TopicName};

use super::engine::{Route, Session, accepted, metadata_request, partition, refusal};
use super::{Admin, Call, Results};
use crate::{Error, Partition, Result};

/// The feature that only clusters under KRaft have, and the log that their controllers share.
const KRAFT_FEATURE: &str = "metadata.version";
const KRAFT_LOG: &str = "__cluster_metadata";
/// Controllers without a quorum do not answer, and the brokers are worth knowing all the same.
const QUORUM_PATIENCE: Duration = Duration::from_secs(3);

/// A cluster, as one broker sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterDescription {
    /// Its id.
    pub id: Option<String>,
    /// The `node.id` of the active controller, which under KRaft need not be a broker. `None` while
    /// there is none, or if this client may not ask.
    pub controller: Option<i32>,
    /// The live brokers, by id.
    pub brokers: Vec<Broker>,
    /// The features that it knows, by name. Brokers with ZooKeeper have none.
    pub features: Vec<Feature>,
}

/// A live broker.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Broker {
    /// Its `node.id`.
    pub id: i32,
    /// The host that it advertises to this client.
    pub host: String,
    /// The port that it advertises to this client.
    pub port: u16,
    /// Its `broker.rack`.
    pub rack: Option<String>,
}

/// Something that a cluster turns on by levels, such as `transaction.version` (KIP-584).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Feature {
    /// Its name.
    pub name: String,
    /// The level in force. At 0 it is off.
    pub level: i16,
    /// The levels that the broker that answered could run.
    pub supported: RangeInclusive<i16>,
}

/// One of a broker's `log.dirs`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LogDir {
    /// Its path on the broker.
    pub path: String,
    /// Why it is offline, if it is.
    pub error: Option<Error>,
    /// The size of its volume. Brokers before 3.3 do not say.
    pub total_bytes: Option<u64>,
    /// How much of that is free.
    pub usable_bytes: Option<u64>,
    /// What it holds, by partition.
    pub replicas: Vec<StoredReplica>,
}

/// A partition's copy in a [`LogDir`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredReplica {
    /// The partition.
    pub partition: Partition,
    /// The size of its segments.
    pub bytes: u64,
    /// How many offsets it has yet to copy.
    pub lag: u64,
    /// Whether it is being filled to replace the copy in another directory.
    pub is_future: bool,
}

impl Admin {
    /// The cluster's id, controller, brokers and features.
    pub fn describe_cluster(&self) -> Call<Result<ClusterDescription>> {
        self.call(async |session| {
            let job = session.about("describe", vec!["the cluster"]);
            let mut cluster = job
                .once(metadata_request([]), |response| {
                    session
                        .check_cluster(&response)
                        .map(|()| description(&response))
                })
                .await?;
            cluster.features = session.features().await?;
            // There, Metadata calls a random broker the controller.
            if cluster.features.iter().any(|it| it.name == KRAFT_FEATURE) {
                cluster.controller = session
                    .at_most(QUORUM_PATIENCE)
                    .parking()
                    .quorum_leader()
                    .await;
            }
            Ok(cluster)
        })
    }

    /// The log directories of these brokers, with the size of every replica.
    pub fn describe_log_dirs(
        &self,
        brokers: impl IntoIterator<Item = i32>,
    ) -> Call<Results<i32, Vec<LogDir>>> {
        let brokers: Vec<_> = brokers.into_iter().collect();
        self.call(async move |session| {
            let job = session.about("describe the log directories of", brokers);
            let job = job.to(|id| Route::Broker(*id));
            job.singly(
                |_, ()| DescribeLogDirsRequest::default().with_topics(None),
                |response| {
                    accepted(response.error_code, &None)?;
                    // Before Kafka 3.2, this is how a broker refuses.
                    if response.results.is_empty() {
                        return Err(refusal(Code::ClusterAuthorizationFailed));
                    }
                    Ok(response.results.iter().map(log_dir).collect())
                },
            )
            .await
        })
    }
}

impl Session {
    async fn features(&self) -> Result<Vec<Feature>> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name("ottla".into())
            .with_client_software_version(env!("CARGO_PKG_VERSION").into());
        let job = self.about("list", vec!["the cluster's features"]);
        job.once(request, |response| {
            accepted(response.error_code, &None)?;
            let features = response.supported_features.iter().map(|feature| {
                let mut finalized = response.finalized_features.iter();
                let finalized = finalized.find(|it| it.name == feature.name);
                Feature {
                    name: feature.name.to_string(),
                    level: finalized.map_or(0, |it| it.max_version_level),
                    supported: feature.min_version..=feature.max_version,
                }
            });
            let mut features: Vec<_> = features.collect();
            features.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(features)
        })
        .await
    }

    async fn quorum_leader(&self) -> Option<i32> {
        let log = TopicData::default()
            .with_topic_name(TopicName::new(KRAFT_LOG).to_wire())
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![log]);
        let job = self.about("find", vec!["the controller"]);
        let leader = job.to(|_| Route::Controller).once(request, |response| {
            accepted(response.error_code, &response.error_message)?;
            let mut logs = response.topics.iter().flat_map(|topic| &topic.partitions);
            let log = logs
                .next()
                .ok_or_else(|| refusal(Code::LeaderNotAvailable))?;
            accepted(log.error_code, &log.error_message).map(|()| log.leader_id.0)
        });
        leader.await.ok()
    }
}

impl Broker {
    /// `host:port`, with brackets around an IPv6 address.
    pub fn address(&self) -> String {
        let (host, port) = (self.host.clone(), self.port);
        Endpoint { host, port }.to_string()
    }
}

fn description(response: &MetadataResponse) -> ClusterDescription {
    let brokers = response.brokers.iter().filter_map(|broker| {
        let Endpoint { host, port } = Endpoint::from_wire(&broker.host, broker.port)?;
        Some(Broker {
            id: broker.node_id.0,
            host,
            port,
            rack: broker.rack.as_ref().map(ToString::to_string),
        })
    });
    let mut brokers: Vec<_> = brokers.collect();
    brokers.sort_by_key(|broker| broker.id);
    ClusterDescription {
        id: response.cluster_id.as_ref().map(ToString::to_string),
        controller: Some(response.controller_id.0).filter(|id| *id >= 0),
        brokers,
        features: Vec::new(),
    }
}

fn log_dir(dir: &DescribeLogDirsResult) -> LogDir {
    let replicas = dir.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| StoredReplica {
            partition: partition(&topic.name, it.partition_index),
            bytes: it.partition_size.try_into().unwrap_or(0),
            lag: it.offset_lag.try_into().unwrap_or(0),
            is_future: it.is_future_key,
        })
    });
    let mut replicas: Vec<_> = replicas.collect();
    replicas.sort_by(|a, b| a.partition.cmp(&b.partition));
    LogDir {
        path: dir.log_dir.to_string(),
        error: accepted(dir.error_code, &None).map_err(Error::new).err(),
        total_bytes: dir.total_bytes.try_into().ok(),
        usable_bytes: dir.usable_bytes.try_into().ok(),
        replicas,
    }
}
