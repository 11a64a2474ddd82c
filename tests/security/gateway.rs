//! TLS and SASL in front of the embedded cluster, in memory.
//!
//! Like a broker, it reads one request at a time, and hangs up on any that it reads without a valid
//! session. It takes the mechanisms that have one message.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::{Buf, Bytes};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use ottla::{Config, Connecting, Connector, Socket};
use ottla_testkit::Cluster;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::support::PKI;

/// Gives the principal that a login's message proves, or the reason to refuse it.
type Judge = Box<dyn FnMut(&str) -> Result<String, String> + Send>;

#[derive(Clone)]
pub(crate) struct Gateway {
    pub(crate) cluster: Arc<Cluster>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    tls: Option<TlsAcceptor>,
    judge: Option<Judge>,
    pub(crate) session_lifetime: Option<Duration>,
    /// For each TLS handshake, the name that was asked for and the client's certificate.
    pub(crate) handshakes: Vec<(Option<String>, Option<Vec<u8>>)>,
    /// The message of each login, accepted or not.
    pub(crate) logins: Vec<String>,
    pub(crate) largest_request: usize,
    pub(crate) renewals: usize,
    pub(crate) requests_without_session: usize,
    links: Vec<tokio::task::AbortHandle>,
}

#[derive(Default)]
struct Session {
    principal: Option<String>,
    expires_at: Option<Instant>,
}

impl Gateway {
    pub(crate) fn new(brokers: u16) -> Self {
        Self {
            cluster: Arc::new(Cluster::builder().brokers(brokers).in_memory()),
            state: Arc::default(),
        }
    }

    /// Speaks TLS from now on, with this key and certificate of the [`PKI`].
    pub(crate) fn present(&self, name: &str) -> Result<()> {
        self.state().tls = Some(acceptor(name)?);
        Ok(())
    }

    /// Wants SASL from now on.
    pub(crate) fn judge(&self, judge: impl FnMut(&str) -> Result<String, String> + Send + 'static) {
        self.state().judge = Some(Box::new(judge));
    }

    /// Accepts the logins that contain `secret`.
    pub(crate) fn accept(&self, secret: &'static str) {
        self.judge(move |login| match login.contains(secret) {
            true => Ok("alice".to_owned()),
            false => Err("Invalid credentials".to_owned()),
        });
    }

    /// Drops every connection, with no `close_notify`.
    pub(crate) fn cut(&self) {
        self.state().links.drain(..).for_each(|link| link.abort());
    }

    pub(crate) fn config(&self) -> Config {
        self.cluster.config().connector(self.clone())
    }

    /// The brokers' host names, each with its port.
    pub(crate) fn brokers(&self) -> Vec<(String, u16)> {
        let servers = self.cluster.bootstrap_servers();
        let servers = servers
            .split(',')
            .filter_map(|server| server.split_once(':'));
        servers
            .map(|(host, port)| (host.to_owned(), port.parse().unwrap()))
            .collect()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn serve(self, mut client: Box<dyn Socket>, mut broker: Box<dyn Socket>) -> Result<()> {
        let tls = self.state().tls.clone();
        if let Some(tls) = tls {
            let stream = tls.accept(client).await?;
            let tls = stream.get_ref().1;
            let certificate = tls.peer_certificates().map(|chain| chain[0].to_vec());
            self.state()
                .handshakes
                .push((tls.server_name().map(str::to_owned), certificate));
            client = Box::new(stream);
        }
        let mut session = Session::default();
        loop {
            let request = read_frame(&mut client).await?;
            let largest = self.state().largest_request.max(request.len());
            self.state().largest_request = largest;
            if let Some(reply) = self.answer(request, &mut session, &mut broker).await? {
                write_frame(&mut client, &reply).await?;
            }
        }
    }

    async fn answer(
        &self,
        request: Bytes,
        session: &mut Session,
        broker: &mut Box<dyn Socket>,
    ) -> Result<Option<Bytes>> {
        let mut start = &request[..];
        let (key, version) = (ApiKey::try_from(start.get_i16()).unwrap(), start.get_i16());
        let mut body = request.clone();
        let header = RequestHeader::decode(&mut body, key.request_header_version(version))?;
        let mut reply = Vec::new();
        ResponseHeader::default()
            .with_correlation_id(header.correlation_id)
            .encode(&mut reply, key.response_header_version(version))?;
        match key {
            ApiKey::SaslHandshake => {
                SaslHandshakeResponse::default().encode(&mut reply, version)?
            }
            ApiKey::SaslAuthenticate => {
                let login = SaslAuthenticateRequest::decode(&mut body, version)?.auth_bytes;
                self.log_in(str::from_utf8(&login)?, session)
                    .encode(&mut reply, version)?;
            }
            ApiKey::ApiVersions => {
                write_frame(broker, &request).await?;
                let mut offer = read_frame(broker).await?.slice(reply.len()..);
                offer_sasl(ApiVersionsResponse::decode(&mut offer, version)?)
                    .encode(&mut reply, version)?;
            }
            _ => {
                self.check(session)?;
                write_frame(broker, &request).await?;
                if key == ApiKey::Produce && ProduceRequest::decode(&mut body, version)?.acks == 0 {
                    return Ok(None);
                }
                return Ok(Some(read_frame(broker).await?));
            }
        }
        Ok(Some(reply.into()))
    }

    fn log_in(&self, login: &str, session: &mut Session) -> SaslAuthenticateResponse {
        let mut state = self.state();
        state.logins.push(login.to_owned());
        let mut verdict = state.judge.as_mut().unwrap()(login);
        if let Some(before) = session.principal.take() {
            state.renewals += 1;
            if verdict.as_ref().is_ok_and(|principal| *principal != before) {
                verdict = Err("Cannot change principals during re-authentication".to_owned());
            }
        }
        session.principal = verdict.clone().ok();
        session.expires_at = state
            .session_lifetime
            .map(|lifetime| Instant::now() + lifetime);
        let response = SaslAuthenticateResponse::default();
        let confirmation = if login.starts_with('{') { "{}" } else { "" };
        match verdict {
            Ok(_) => response
                .with_auth_bytes(confirmation.into())
                .with_session_lifetime_ms(
                    state.session_lifetime.unwrap_or_default().as_millis() as i64
                ),
            Err(reason) => response
                .with_error_code(58)
                .with_error_message(Some(StrBytes::from_string(reason))),
        }
    }

    fn check(&self, session: &Session) -> Result<()> {
        let mut state = self.state();
        let has_expired = session.expires_at.is_some_and(|at| Instant::now() > at);
        if state.judge.is_some() && (session.principal.is_none() || has_expired) {
            state.requests_without_session += 1;
            bail!("no session");
        }
        Ok(())
    }
}

impl Connector for Gateway {
    /// Any name that is not a broker's leads to the first broker.
    fn connect<'a>(&'a self, host: &'a str, port: u16) -> Connecting<'a, Box<dyn Socket>> {
        Box::pin(async move {
            let brokers = self.brokers();
            let dialled = (host.to_owned(), port);
            let (host, port) = brokers
                .iter()
                .find(|broker| **broker == dialled)
                .unwrap_or(&brokers[0]);
            let broker = self.cluster.connector().connect(host, *port).await?;
            let (near, far) = duplex(1 << 16);
            let link = tokio::spawn(self.clone().serve(Box::new(far), broker));
            self.state().links.push(link.abort_handle());
            Ok(Box::new(near) as Box<dyn Socket>)
        })
    }
}

/// Presents the named certificate, and takes client certificates from `ca`.
pub(crate) fn acceptor(name: &str) -> Result<TlsAcceptor> {
    let provider = Arc::new(ottla_security::tls::cryptography()?);
    let key = PrivateKeyDer::from_pem_file(PKI.path(&format!("{name}.key")))?;
    let key = provider.key_provider.load_private_key(key)?;
    let certified = CertifiedKey::new(vec![certificate(name)?], key);
    let mut roots = RootCertStore::empty();
    roots.add(certificate("ca")?)?;
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients.allow_unauthenticated().build()?)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
    Ok(Arc::new(config).into())
}

pub(crate) fn certificate(name: &str) -> Result<CertificateDer<'static>> {
    Ok(CertificateDer::from_pem_file(
        PKI.path(&format!("{name}.pem")),
    )?)
}

fn offer_sasl(mut offer: ApiVersionsResponse) -> ApiVersionsResponse {
    for (key, newest) in [(ApiKey::SaslHandshake, 1), (ApiKey::SaslAuthenticate, 2)] {
        let api = ApiVersion::default().with_api_key(key as i16);
        offer.api_keys.push(api.with_max_version(newest));
    }
    offer
}

async fn read_frame(socket: &mut Box<dyn Socket>) -> Result<Bytes> {
    let mut frame = vec![0; socket.read_u32().await? as usize];
    socket.read_exact(&mut frame).await?;
    Ok(frame.into())
}

async fn write_frame(socket: &mut Box<dyn Socket>, frame: &[u8]) -> Result<()> {
    socket.write_u32(frame.len() as u32).await?;
    socket.write_all(frame).await?;
    Ok(socket.flush().await?)
}
