//! The cluster's addresses, listeners and tasks.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use super::Shared;
use super::connection::Connection;
use crate::state::brokers::Address;

const IN_MEMORY_PORT: u16 = 9092;
const BACKLOG: u32 = 1024;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Transport {
    InMemory,
    Loopback,
}

#[derive(Debug)]
pub(crate) struct Network {
    transport: Transport,
    runtime: Handle,
    /// Owned here and not by their tasks, so that a port closes before `stop_broker` returns.
    ports: BTreeMap<Address, Port>,
    addresses_given: usize,
    connections: Vec<(i32, AbortHandle)>,
    connections_accepted: usize,
    timer: Option<AbortHandle>,
}

#[derive(Debug)]
enum Port {
    Listening {
        listener: TcpListener,
        acceptor: AbortHandle,
    },
    /// Bound but not listening: it refuses clients, and no other process is given the port.
    Reserved(TcpSocket),
}

impl Network {
    pub(crate) fn new(transport: Transport) -> Self {
        Self {
            transport,
            runtime: Handle::current(),
            ports: BTreeMap::new(),
            addresses_given: 0,
            connections: Vec::new(),
            connections_accepted: 0,
            timer: None,
        }
    }

    /// An address that no broker has had. On loopback, port 0 stands for any free one.
    pub(crate) fn new_address(&mut self, port: u16) -> io::Result<Address> {
        self.addresses_given += 1;
        if self.transport == Transport::InMemory {
            let host = format!("broker-{}.invalid", self.addresses_given);
            return Ok(Address {
                host,
                port: IN_MEMORY_PORT,
            });
        }
        let socket = bind(port)?;
        let address = Address {
            host: Ipv4Addr::LOCALHOST.to_string(),
            port: socket.local_addr()?.port(),
        };
        self.ports.insert(address.clone(), Port::Reserved(socket));
        Ok(address)
    }

    pub(crate) fn listen(&mut self, shared: &Arc<Shared>, address: &Address) -> io::Result<()> {
        let port = match self.ports.remove(address) {
            Some(Port::Reserved(socket)) => {
                let _in_runtime = self.runtime.enter();
                let listener = socket.listen(BACKLOG).map_err(naming(address.port))?;
                let acceptor = self
                    .runtime
                    .spawn(accept(Arc::clone(shared), address.clone()));
                Port::Listening {
                    listener,
                    acceptor: acceptor.abort_handle(),
                }
            }
            Some(listening) => listening,
            None => return Ok(()),
        };
        self.ports.insert(address.clone(), port);
        Ok(())
    }

    pub(crate) fn stop_listening(&mut self, address: &Address) -> io::Result<()> {
        if let Some(port) = self.ports.remove(address) {
            port.close();
            self.ports
                .insert(address.clone(), Port::Reserved(bind(address.port)?));
        }
        Ok(())
    }

    pub(super) fn spawn_timer(&mut self, timer: impl Future<Output = ()> + Send + 'static) {
        self.timer = Some(self.runtime.spawn(timer).abort_handle());
    }

    pub(super) fn serve<S>(&mut self, shared: &Arc<Shared>, broker: i32, stream: S)
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        if self.connections.len() == self.connections.capacity() {
            self.connections.retain(|(_, task)| !task.is_finished());
        }
        let connection = Connection::new(Arc::clone(shared), broker, stream);
        self.connections
            .push((broker, self.runtime.spawn(connection.run()).abort_handle()));
        self.connections_accepted += 1;
    }

    pub(crate) fn disconnect(&mut self, broker: i32) {
        for (_, task) in self.connections.extract_if(.., |(id, _)| *id == broker) {
            task.abort();
        }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.transport == Transport::InMemory
    }

    pub(crate) fn connection_count(&self) -> usize {
        self.connections
            .iter()
            .filter(|(_, task)| !task.is_finished())
            .count()
    }

    pub(crate) fn connections_accepted(&self) -> usize {
        self.connections_accepted
    }

    pub(crate) fn shut_down(&mut self) {
        std::mem::take(&mut self.ports)
            .into_values()
            .for_each(Port::close);
        let connections = self.connections.drain(..).map(|(_, task)| task);
        connections
            .chain(self.timer.take())
            .for_each(|task| task.abort());
    }

    fn poll_accept(
        &self,
        address: &Address,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<TcpStream>> {
        match self.ports.get(address) {
            Some(Port::Listening { listener, .. }) => {
                listener.poll_accept(context).map_ok(|(stream, _)| stream)
            }
            _ => Poll::Pending,
        }
    }
}

impl Port {
    fn close(self) {
        if let Self::Listening { acceptor, .. } = self {
            acceptor.abort();
        }
    }
}

fn bind(port: u16) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    // Without this the connections that a stopped broker closed would keep it from its own port.
    socket.set_reuseaddr(true)?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    socket.bind(address).map_err(naming(port))?;
    Ok(socket)
}

/// The system's message does not say which of the brokers' ports is taken.
fn naming(port: u16) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("port {port}: {error}"))
}

async fn accept(shared: Arc<Shared>, address: Address) {
    loop {
        let accepted = poll_fn(|context| shared.network().poll_accept(&address, context)).await;
        match accepted.and_then(|stream| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => {
                let broker = shared.state().listener_at(&address);
                if let Some(broker) = broker {
                    shared.network().serve(&shared, broker, stream);
                }
            }
            Err(error) => {
                tracing::warn!(%address, %error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}
