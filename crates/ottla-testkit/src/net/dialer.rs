use std::sync::Arc;
use std::{fmt, io};

use tokio::io::DuplexStream;

use super::Shared;
use crate::state::brokers::Address;

/// About a socket's buffer, so that a broker that stops reading soon blocks its client's writes.
const PIPE_CAPACITY: usize = 256 * 1024;

/// Opens in-memory connections to a cluster's brokers.
#[derive(Clone)]
pub struct Dialer(pub(crate) Arc<Shared>);

impl Dialer {
    /// Connects to the broker that has this address. It is refused if that broker is stopped, if
    /// there is none, or if the cluster has been dropped.
    pub async fn connect(&self, host: &str, port: u16) -> io::Result<DuplexStream> {
        let address = Address {
            host: host.to_owned(),
            port,
        };
        let Some(broker) = self.0.state().listener_at(&address) else {
            let message = format!("no embedded broker listens at {address}");
            return Err(io::Error::new(io::ErrorKind::ConnectionRefused, message));
        };
        let (client_end, broker_end) = tokio::io::duplex(PIPE_CAPACITY);
        self.0.network().serve(&self.0, broker, broker_end);
        Ok(client_end)
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialer").finish_non_exhaustive()
    }
}
