//! Finding out at which step the way to each broker fails.

use std::fmt;
use std::time::Duration;

use ottla_connection::{Connection, Options, Peer, Stage, Trail, now};
use ottla_protocol::messages::{FetchRequest, MetadataRequest, ProduceRequest};
use ottla_protocol::{Api, Failure, Kind, Metadata};
use tokio::task::JoinSet;

use crate::io::next_result;
use crate::{Client, Config, Error, GroupProtocol, Result, SecurityProtocol};

/// What [`Client::probe`] has found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Probe {
    /// The way to each address in `bootstrap.servers`, in their order.
    pub bootstrap: Vec<Walk>,
    /// The way to each broker that the first of those to answer advertises, by id.
    pub brokers: Vec<Walk>,
    /// Why a producer or a member of a group could not be built from these settings.
    pub conflicts: Vec<Error>,
    /// The settings that brokers have a say in, with the defaults filled in.
    pub settings: ProbedSettings,
}

/// The way to one address.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Walk {
    /// `host:port`.
    pub address: String,
    /// The `node.id` of the broker that advertises it. A bootstrap address has none.
    pub broker: Option<i32>,
    /// The steps that succeeded. Those that `security.protocol` leaves out are not taken.
    pub passed: Vec<Step>,
    /// The step that failed, and why.
    pub failure: Option<(Step, Error)>,
    /// The version of Produce that would be used, which tells how recent the broker is.
    pub produce_version: Option<i16>,
}

/// A step of a [`Walk`], in the order in which they are taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Step {
    /// The host's name is looked up.
    NameLookup,
    /// A connection is opened.
    Tcp,
    /// Certificates are loaded and checked.
    Tls,
    /// The broker lists the versions of its requests, and has some that this client speaks.
    Versions,
    /// The client logs in.
    Sasl,
    /// The broker lists its cluster. This is the first request that needs a login.
    Metadata,
}

/// The values in force of some of a [`Config`]'s settings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ProbedSettings {
    /// `max.request.size`.
    pub max_request_size: usize,
    /// `transaction.timeout.ms`.
    pub transaction_timeout: Duration,
    /// `group.id`.
    pub group: Option<String>,
    /// `group.protocol`.
    pub group_protocol: GroupProtocol,
    /// `session.timeout.ms`.
    pub session_timeout: Duration,
}

#[derive(Clone)]
struct Walker {
    options: Options,
    steps: Vec<Step>,
}

impl Client {
    /// Connects once to every bootstrap server and every advertised broker, just as a client would,
    /// and says how far each connection came. It changes nothing in the cluster.
    ///
    /// ```
    /// # async fn diagnose() -> ottla::Result<()> {
    /// let probe = ottla::Client::probe("localhost:9092").await?;
    /// for walk in probe.bootstrap.iter().chain(&probe.brokers) {
    ///     if let Some((step, error)) = &walk.failure {
    ///         eprintln!("{} fails at {step}: {error}", walk.address);
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// It fails only for settings with which no connection can be tried.
    pub async fn probe(config: impl Into<Config>) -> Result<Probe> {
        let mut config = config.into();
        let (cluster, io) = Self::prepare(&mut config)?;
        let walker = Walker {
            options: cluster.connection,
            steps: Step::all_for(config.values.security_protocol()),
        };
        let seeds = cluster.seeds.into_iter().map(|endpoint| Peer {
            endpoint,
            broker: None,
            cluster_id: None,
        });
        let walked = io.run(async move { Ok(walker.walk_cluster(seeds.collect()).await) });
        let (bootstrap, brokers) = walked.await.map_err(Error::new)?;
        Ok(Probe {
            bootstrap,
            brokers,
            conflicts: conflicts(&config),
            settings: ProbedSettings::of(&config),
        })
    }
}

impl Walker {
    async fn walk_cluster(&self, seeds: Vec<Peer>) -> (Vec<Walk>, Vec<Walk>) {
        let (bootstrap, told) = self.walk_all(seeds).await;
        let Some(cluster) = told.into_iter().flatten().next() else {
            return (bootstrap, Vec::new());
        };
        let advertised = cluster.brokers.into_iter().map(|(id, broker)| Peer {
            endpoint: broker.endpoint,
            broker: Some(id),
            cluster_id: cluster.cluster_id.clone(),
        });
        (bootstrap, self.walk_all(advertised.collect()).await.0)
    }

    /// All at once, so that silent addresses cost one time-out between them.
    async fn walk_all(&self, peers: Vec<Peer>) -> (Vec<Walk>, Vec<Option<Metadata>>) {
        let mut walking = JoinSet::new();
        for (index, peer) in peers.into_iter().enumerate() {
            let walker = self.clone();
            walking.spawn(async move { (index, walker.walk(&peer).await) });
        }
        let mut walked = Vec::new();
        while !walking.is_empty() {
            walked.push(next_result(&mut walking).await);
        }
        walked.sort_by_key(|(index, _)| *index);
        walked.into_iter().map(|(_, walk)| walk).unzip()
    }

    async fn walk(&self, peer: &Peer) -> (Walk, Option<Metadata>) {
        let mut walk = Walk {
            address: peer.endpoint.to_string(),
            broker: peer.broker,
            passed: self.steps.clone(),
            failure: None,
            produce_version: None,
        };
        match self.meet(peer).await {
            Ok((produce_version, cluster)) => {
                walk.produce_version = Some(produce_version);
                (walk, Some(cluster))
            }
            Err((step, failure)) => {
                walk.passed.retain(|passed| *passed < step);
                // Certificates are loaded before a connection is opened.
                if step == Step::Tls && failure.kind() == Kind::Config {
                    walk.passed.retain(|passed| *passed < Step::Tcp);
                }
                walk.failure = Some((step, Error::new(failure)));
                (walk, None)
            }
        }
    }

    async fn meet(&self, peer: &Peer) -> Result<(i16, Metadata), (Step, Failure)> {
        let trail = Trail::default();
        let connection = Connection::open_along(peer, &self.options, &trail).await;
        let connection = connection.map_err(|it| (self.blame(trail.furthest(), &it), it))?;
        let produce_version = shared_version::<FetchRequest>(&connection)
            .and(shared_version::<ProduceRequest>(&connection))
            .map_err(|failure| (Step::Versions, failure))?;
        let cluster = cluster_of(&connection).await;
        Ok((produce_version, cluster.map_err(|it| (Step::Metadata, it))?))
    }

    fn blame(&self, stage: Stage, failure: &Failure) -> Step {
        let uses_tls = self.steps.contains(&Step::Tls);
        match (stage, failure.kind()) {
            // A certificate that cannot be loaded fails before TCP. In TLS 1.3, one that the broker
            // refuses fails only at the first read.
            (Stage::NameLookup, Kind::Config) if uses_tls => Step::Tls,
            (Stage::Versions, Kind::Authentication) if uses_tls => Step::Tls,
            (Stage::NameLookup, _) => Step::NameLookup,
            (Stage::Tcp, _) => Step::Tcp,
            (Stage::Tls, _) => Step::Tls,
            (Stage::Versions, _) => Step::Versions,
            (Stage::Sasl, _) => Step::Sasl,
        }
    }
}

fn shared_version<R: Api>(connection: &Connection) -> Result<i16, Failure> {
    connection.versions().choose(R::KEY, &R::SPOKEN)
}

async fn cluster_of(connection: &Connection) -> Result<Metadata, Failure> {
    let no_topics = MetadataRequest::default().with_topics(Some(Vec::new()));
    let response = connection.call(no_topics.into()).await?;
    let (peer, mut cluster) = (connection.peer(), Metadata::default());
    cluster.merge(&response, false, now());
    let problem = match (&peer.cluster_id, &cluster.cluster_id) {
        _ if cluster.brokers.is_empty() => "lists no live broker yet".to_owned(),
        (Some(expected), Some(found)) if expected != found => {
            format!("leads to cluster {found}, and not to {expected}")
        }
        _ => return Ok(cluster),
    };
    Err(Failure::new(Kind::Network, format!("{peer} {problem}")))
}

fn conflicts(config: &Config) -> Vec<Error> {
    let transactional_id = config.values.transactional_id.clone();
    let mut member = config.clone();
    member.values.group.get_or_insert_default();
    let refusals = [
        config.for_producer(transactional_id, &<_>::default()).err(),
        config.for_fetcher(false).err(),
        member.for_member().err(),
    ];
    refusals.into_iter().flatten().collect()
}

impl ProbedSettings {
    fn of(config: &Config) -> Self {
        let values = &config.values;
        Self {
            max_request_size: values.max_request_size(),
            transaction_timeout: values.transaction_timeout(),
            group: values.group.clone(),
            group_protocol: values.group_protocol(),
            session_timeout: values.session_timeout(),
        }
    }
}

impl Step {
    fn all_for(protocol: SecurityProtocol) -> Vec<Self> {
        let mut steps = vec![Self::NameLookup, Self::Tcp];
        steps.extend(protocol.uses_tls().then_some(Self::Tls));
        steps.push(Self::Versions);
        steps.extend(protocol.uses_sasl().then_some(Self::Sasl));
        steps.push(Self::Metadata);
        steps
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NameLookup => "name look-up",
            Self::Tcp => "TCP",
            Self::Tls => "TLS",
            Self::Versions => "versions",
            Self::Sasl => "SASL",
            Self::Metadata => "metadata",
        })
    }
}
