//! Connections without sockets.

use std::io;
use std::sync::Arc;

use ottla::{Connecting, Connector, Socket};

use super::Shared;
use crate::state::brokers::Address;

/// About a socket's buffer, so that a broker that stops reading soon blocks its client's writes.
const PIPE_CAPACITY: usize = 256 * 1024;

/// Opens in-memory connections to a cluster's brokers.
pub(crate) struct Dialer(pub(crate) Arc<Shared>);

impl Connector for Dialer {
    fn connect<'a>(&'a self, host: &'a str, port: u16) -> Connecting<'a, Box<dyn Socket>> {
        Box::pin(async move {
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
            Ok(Box::new(client_end) as Box<dyn Socket>)
        })
    }
}
