//! From a name to a connection that knows what its broker speaks, and is secured.

use std::time::Duration;

use ottla_protocol::messages::{ApiKey, ApiVersionsRequest};
use ottla_protocol::{Api, BrokerVersions, Code, Failure, Kind, StrBytes};
use tokio::time::{sleep, timeout};

use crate::{Connection, Options, Peer, Stage, Stream, Trail, first_success};

/// How long one address of a name has before the next is tried as well, as in RFC 8305.
const ADDRESS_PATIENCE: Duration = Duration::from_millis(250);

/// What to ask in, on new sockets, when a service answers a newer ApiVersions by hanging up.
/// Version 3 is the oldest that lists the cluster's features.
const OLDER_VERSIONS: [i16; 2] = [3, 0];

/// What AWS advises a client to wait when a broker limits the rate of logins.
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(1);

impl Connection {
    /// Connects to the first address of the peer that answers.
    pub async fn open(peer: &Peer, options: &Options) -> Result<Self, Failure> {
        Self::open_along(peer, options, &Trail::default()).await
    }

    /// The same, noting in `trail` how far it comes.
    pub async fn open_along(
        peer: &Peer,
        options: &Options,
        trail: &Trail,
    ) -> Result<Self, Failure> {
        let mut turned_away = None;
        let attempts = async {
            loop {
                match open_any_address(peer, options, trail).await {
                    Err(failure) if is_rate_limit(&failure) => turned_away = Some(failure),
                    opened => return opened,
                }
                sleep(RATE_LIMIT_PAUSE).await;
            }
        };
        let opened = timeout(options.setup_timeout, attempts).await;
        let opened = opened.unwrap_or_else(|_| {
            let message = format!(
                "cannot connect to {peer}: no answer within {:?} \
                 (socket.connection.setup.timeout.ms)",
                options.setup_timeout
            );
            Err(turned_away.unwrap_or(Failure::new(Kind::Network, message)))
        });
        let opened = options.security.weigh(peer, opened);
        opened.map_err(|failure| failure.at_broker(peer.broker).before_sending())
    }
}

fn is_rate_limit(failure: &Failure) -> bool {
    failure.code() == Some(Code::SaslAuthenticationFailed) && failure.is_retriable()
}

async fn open_any_address(
    peer: &Peer,
    options: &Options,
    trail: &Trail,
) -> Result<Connection, Failure> {
    let host = &peer.endpoint.host;
    let addresses = options.connector.resolve(host).await.map_err(|error| {
        let message = format!("cannot connect to {peer}: cannot resolve {host}");
        Failure::new(Kind::Network, message).caused_by(error)
    })?;
    let attempts = addresses
        .into_iter()
        .map(|address| open_address(address, peer.clone(), options.clone(), trail.clone()));
    first_success(attempts.collect(), ADDRESS_PATIENCE).await
}

async fn open_address(
    address: String,
    peer: Peer,
    options: Options,
    trail: Trail,
) -> Result<Connection, Failure> {
    let mut version = *ApiVersionsRequest::SPOKEN.end();
    let mut older = OLDER_VERSIONS.into_iter();
    loop {
        let stream = open_stream(&address, &peer, &options, &trail).await?;
        trail.begin(Stage::Versions);
        let connection = Connection::start(stream, peer.clone(), options.clone());
        match negotiate(&connection, version).await {
            Ok(()) => return log_in(connection, &trail).await,
            // An older version would skip the very check that a refusal came from.
            Err(hung_up) if hung_up.kind() == Kind::Network && hung_up.code().is_none() => {
                version = older.next().ok_or(hung_up)?
            }
            Err(failure) => return Err(failure),
        }
    }
}

async fn open_stream(
    address: &str,
    peer: &Peer,
    options: &Options,
    trail: &Trail,
) -> Result<Box<dyn Stream>, Failure> {
    let bare = async {
        trail.begin(Stage::Tcp);
        let stream = options.connector.connect(address, peer.endpoint.port).await;
        stream
            .inspect(|_| trail.begin(Stage::Tls))
            .map_err(|error| {
                let message = match peer.broker {
                    Some(_) => format!("cannot connect to {peer}"),
                    None => format!("cannot connect to {peer}, which bootstrap.servers names"),
                };
                Failure::new(Kind::Network, message).caused_by(error)
            })
    };
    match &options.security.tls {
        Some(tls) => tls.secure(peer, Box::pin(bare)).await,
        None => bare.await,
    }
}

async fn log_in(connection: Connection, trail: &Trail) -> Result<Connection, Failure> {
    trail.begin(Stage::Sasl);
    if let Some(sasl) = &connection.options().security.sasl
        && let Some(lifetime) = sasl.authenticate(&connection).await?
    {
        connection.begin_session(lifetime);
    }
    Ok(connection)
}

async fn negotiate(connection: &Connection, mut version: i16) -> Result<(), Failure> {
    let peer = connection.peer();
    loop {
        let response = connection.call_in(introduction(peer), Ok(version)).await?;
        let versions = BrokerVersions::new(&response);
        match Code::try_from_code(response.error_code) {
            None => {
                connection.learn(versions);
                return Ok(());
            }
            Some(Code::UnsupportedVersion) if version > 0 => {
                version = versions
                    .choose(ApiKey::ApiVersions, &(0..=version - 1))
                    .unwrap_or(0);
            }
            // The metadata that led here is out of date, and a refresh will mend it.
            Some(code @ Code::RebootstrapRequired) => {
                let message = format!("{} now leads to another broker or cluster", peer.endpoint);
                return Err(Failure::refused(code, message).of_kind(Kind::Network));
            }
            Some(code) => {
                return Err(Failure::refused(
                    code,
                    format!("{peer} refused this client"),
                ));
            }
        }
    }
}

fn introduction(peer: &Peer) -> ApiVersionsRequest {
    let request = ApiVersionsRequest::default()
        .with_client_software_name("ottla".into())
        .with_client_software_version(env!("CARGO_PKG_VERSION").into());
    match (&peer.cluster_id, peer.broker) {
        (Some(cluster_id), Some(broker)) => request
            .with_cluster_id(Some(StrBytes::from_string(cluster_id.clone())))
            .with_node_id(broker),
        _ => request,
    }
}
