//! TLS over a connector's stream.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use ottla_protocol::{Failure, Kind};
use ottla_security::tls::{Loader, Settings, explain, server_name};
use tokio::io::BufReader;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::{self, ClientConfig};

use crate::blocking::off_thread;
use crate::{Encryption, Opening, Peer, Stream};

/// rustls reads 4 KiB at a time, which without a buffer is a system call each.
const READ_BUFFER: usize = 64 << 10;

/// Encrypts with the certificates as they are when a connection is opened.
#[derive(Debug)]
pub struct Tls(Arc<Mutex<Certificates>>);

#[derive(Debug)]
struct Certificates {
    loader: Loader,
    /// With the moment at which the files were about to be read.
    latest: Option<(Arc<ClientConfig>, Instant)>,
}

impl Tls {
    /// Reads no file yet.
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Mutex::new(Certificates {
            loader: Loader::new(settings),
            latest: None,
        })))
    }

    async fn config(&self) -> Result<Arc<ClientConfig>, Failure> {
        // Files change in real time, even while a test has paused tokio's clock.
        let asked = Instant::now();
        let mut certificates = self.0.clone().lock_owned().await;
        match &certificates.latest {
            // Connections that queued behind one look at the files share the next.
            Some((config, read_at)) if *read_at > asked => Ok(config.clone()),
            _ => off_thread(move || certificates.load()).await?,
        }
    }

    fn failed(&self, peer: &Peer, error: io::Error) -> Failure {
        self.refusal(peer, &error).unwrap_or_else(|| {
            let message = format!(
                "cannot connect to {peer}: it does not answer in TLS; if the listener is \
                 plaintext, set security.protocol to PLAINTEXT or SASL_PLAINTEXT"
            );
            Failure::new(Kind::Network, message)
                .caused_by(error)
                .unanswered()
        })
    }
}

impl Certificates {
    fn load(&mut self) -> Result<Arc<ClientConfig>, Failure> {
        let read_at = Instant::now();
        let config = self.loader.load()?;
        self.latest = Some((config.clone(), read_at));
        Ok(config)
    }
}

impl Encryption for Tls {
    fn secure<'a>(&'a self, peer: &'a Peer, stream: Opening<'a>) -> Opening<'a> {
        Box::pin(async move {
            let connector = TlsConnector::from(self.config().await?);
            let name = server_name(&peer.endpoint.host)?;
            let stream = BufReader::with_capacity(READ_BUFFER, stream.await?);
            match connector.connect(name, stream).await {
                Ok(stream) => Ok(Box::new(stream) as Box<dyn Stream>),
                Err(error) => Err(self.failed(peer, error)),
            }
        })
    }

    fn refusal(&self, peer: &Peer, error: &io::Error) -> Option<Failure> {
        let why = explain(error.get_ref()?.downcast_ref::<rustls::Error>()?)?;
        let message = format!("TLS with {peer} failed: {why}");
        Some(Failure::new(Kind::Authentication, message))
    }
}
