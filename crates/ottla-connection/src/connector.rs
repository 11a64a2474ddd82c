//! How sockets come to be: over TCP, unless a test or a proxy says otherwise.

use std::any::Any;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, lookup_host};

/// Well under the four minutes after which Azure's load balancers forget a quiet flow.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);

/// A future that a trait object can return.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A byte stream to a broker.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + Any {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Looks names up and opens streams.
pub trait Connector: Send + Sync + 'static {
    /// The addresses of `host`. It is asked for every new connection, because addresses change.
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>>;

    /// Opens a stream to one of the addresses that `resolve` gave.
    fn connect<'a>(
        &'a self,
        address: &'a str,
        port: u16,
    ) -> BoxFuture<'a, io::Result<Box<dyn Stream>>>;
}

/// The system's resolver and TCP.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tcp {
    /// `SO_SNDBUF`. Unset, the system tunes it.
    pub send_buffer: Option<u32>,
    /// `SO_RCVBUF`. Unset, the system tunes it.
    pub receive_buffer: Option<u32>,
}

impl Tcp {
    fn socket_for(&self, ip: IpAddr) -> io::Result<TcpSocket> {
        let socket = match ip {
            IpAddr::V4(_) => TcpSocket::new_v4()?,
            IpAddr::V6(_) => TcpSocket::new_v6()?,
        };
        if let Some(size) = self.send_buffer {
            socket.set_send_buffer_size(size)?;
        }
        if let Some(size) = self.receive_buffer {
            socket.set_recv_buffer_size(size)?;
        }
        socket.set_nodelay(true)?;
        SockRef::from(&socket)
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
        Ok(socket)
    }
}

impl Connector for Tcp {
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        Box::pin(async move {
            let addresses = lookup_host((host, 0)).await?;
            Ok(addresses.map(|address| address.ip().to_string()).collect())
        })
    }

    fn connect<'a>(
        &'a self,
        address: &'a str,
        port: u16,
    ) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let ip: IpAddr = address.parse().map_err(io::Error::other)?;
            let stream = self
                .socket_for(ip)?
                .connect(SocketAddr::new(ip, port))
                .await?;
            Ok(Box::new(stream) as Box<dyn Stream>)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sockets_are_kept_alive() {
        let socket = Tcp::default().socket_for([127, 0, 0, 1].into()).unwrap();
        assert!(SockRef::from(&socket).keepalive().unwrap());
    }
}
