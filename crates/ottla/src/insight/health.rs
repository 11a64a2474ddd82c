//! Why something is not moving.

use std::fmt;
use std::time::Duration;

use ottla_cluster::{Cluster, Pool};
use ottla_fetch::Hindrance;
use ottla_protocol::{Code, Failure, Kind, TopicPartition};

use crate::{Error, Partition};

/// What holds up a client, a producer or a consumer, as far as it knows without waiting.
///
/// ```
/// # fn probe(producer: &ottla::Producer) -> (u16, String) {
/// let health = producer.health();
/// let status = if health.is_ready() { 200 } else { 503 };
/// (status, health.to_string())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Health {
    problems: Vec<Problem>,
}

/// One reason why records are not moving.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Problem {
    /// No broker answered the last request for metadata.
    NoBrokerReachable(Error),
    /// A broker does not accept the client's credentials, or the client does not accept its certificate.
    AuthenticationFailed(Error),
    /// The producer or consumer has been closed, or has failed for good.
    Stopped(Error),
    /// A partition that is in use has no leader.
    NoLeader(Partition),
    /// Requests for a topic, a partition or the group's offsets fail, and are being tried again.
    Failing(Error),
    /// A quota makes a broker ignore the client.
    #[non_exhaustive]
    Throttled {
        /// The broker's `node.id`.
        broker: i32,
        /// For how much longer.
        remaining: Duration,
    },
    /// Sends must wait for room. The error names the partition that holds the most.
    BufferFull(Error),
    /// The consumer is joining its group, or partitions are changing hands.
    Rebalancing,
    /// A transaction has been open for seconds, and `read_committed` can read no further.
    #[non_exhaustive]
    OpenTransaction {
        /// Where.
        partition: Partition,
        /// The transaction's first offset.
        offset: i64,
    },
    /// The application has held a record for 30 seconds, or holds so many that no more fit.
    #[non_exhaustive]
    RecordsHeld {
        /// Where.
        partition: Partition,
        /// The first record that is not done.
        offset: i64,
        /// For how long it is known to have been the first.
        duration: Duration,
    },
}

impl Health {
    /// Whether nothing is held up.
    pub fn is_healthy(&self) -> bool {
        self.problems.is_empty()
    }

    /// Whether the client can work at all: it reaches the cluster, is let in, and has not stopped.
    /// This suits a readiness probe, which a rebalance or one slow partition should not fail.
    pub fn is_ready(&self) -> bool {
        use Problem::{AuthenticationFailed, NoBrokerReachable, Stopped};
        let is_total = |problem: &Problem| {
            matches!(
                problem,
                NoBrokerReachable(_) | AuthenticationFailed(_) | Stopped(_)
            )
        };
        !self.problems.iter().any(is_total)
    }

    /// Everything that is held up.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    pub(crate) fn of_cluster(cluster: &Cluster) -> Self {
        let problem = cluster.probe().map(|failure| match failure.kind() {
            Kind::Authentication => Problem::AuthenticationFailed(Error::new(failure)),
            _ => Problem::NoBrokerReachable(Error::new(failure)),
        });
        let problems = Vec::from_iter(problem);
        Self { problems }
    }

    /// `pool` is gone once its owner has stopped.
    pub(crate) fn new(pool: Option<Pool>, own: impl IntoIterator<Item = Problem>) -> Self {
        let mut problems = Vec::new();
        if let Some(pool) = pool {
            problems = Self::of_cluster(pool.cluster()).problems;
            let throttles = pool.throttles().into_iter();
            problems.extend(
                throttles.map(|(broker, remaining)| Problem::Throttled { broker, remaining }),
            );
        }
        problems.extend(own);
        Self { problems }
    }
}

impl Problem {
    pub(crate) fn of_failure(failure: Failure) -> Self {
        let lacks_leader = failure.code() == Some(Code::LeaderNotAvailable);
        let problem = match (failure.kind(), failure.topic(), failure.partition()) {
            (Kind::Authentication, ..) => Self::AuthenticationFailed,
            (Kind::BufferFull, ..) => Self::BufferFull,
            _ if failure.is_fatal() => Self::Stopped,
            (_, Some(topic), Some(index)) if lacks_leader => {
                return Self::NoLeader(Partition(TopicPartition::new(topic.clone(), index)));
            }
            _ => Self::Failing,
        };
        problem(Error::new(failure))
    }

    pub(crate) fn of_hindrance(hindrance: Hindrance) -> Self {
        match hindrance {
            Hindrance::Trouble(failure) => Self::of_failure(failure),
            Hindrance::Handover => Self::Rebalancing,
            Hindrance::Transaction(place, offset) => Self::OpenTransaction {
                partition: Partition(place),
                offset,
            },
            Hindrance::Lease(place, offset, duration) => Self::RecordsHeld {
                partition: Partition(place),
                offset,
                duration,
            },
        }
    }
}

/// Writes `healthy`, or one line for each problem.
impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, others)) = self.problems.split_first() else {
            return f.write_str("healthy");
        };
        first.fmt(f)?;
        others.iter().try_for_each(|next| write!(f, "\n{next}"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoBrokerReachable(error) => write!(f, "no broker can be reached: {error}"),
            Self::AuthenticationFailed(error)
            | Self::Stopped(error)
            | Self::Failing(error)
            | Self::BufferFull(error) => error.fmt(f),
            Self::NoLeader(partition) => write!(f, "{partition} has no leader"),
            Self::Throttled { broker, remaining } => write!(
                f,
                "broker {broker} throttles this client for another {remaining:.0?}; check its quotas"
            ),
            Self::Rebalancing => f.write_str("the group is rebalancing"),
            Self::OpenTransaction { partition, offset } => write!(
                f,
                "{partition} waits for the transaction that is open at offset {offset}"
            ),
            Self::RecordsHeld {
                partition,
                offset,
                duration,
            } => write!(
                f,
                "the application has held offset {offset} of {partition} for {duration:.0?}"
            ),
        }
    }
}
