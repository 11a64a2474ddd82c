//! Replacing name look-up and TCP, for a tunnel or a test.

use std::io;
use std::pin::Pin;

use ottla_connection::{BoxFuture, Stream};
use tokio::io::{AsyncRead, AsyncWrite};

/// The future that a [`Connector`] returns.
pub type Connecting<'a, T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send + 'a>>;

/// A byte stream to a broker.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

/// Opens the client's connections; see [`Config::connector`](crate::Config::connector).
///
/// Its futures run beside the client's sockets, and must not block.
pub trait Connector: Send + Sync + 'static {
    /// The addresses of `host`, which are tried until one answers. By default, the name itself.
    fn resolve<'a>(&'a self, host: &'a str) -> Connecting<'a, Vec<String>> {
        Box::pin(async { Ok(vec![host.to_owned()]) })
    }

    /// Opens a stream to one of the addresses that `resolve` gave.
    fn connect<'a>(&'a self, address: &'a str, port: u16) -> Connecting<'a, Box<dyn Socket>>;
}

/// Keeps the internal trait, which may change, out of the API.
pub(crate) struct Adapter<C>(pub(crate) C);

impl<C: Connector> ottla_connection::Connector for Adapter<C> {
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        self.0.resolve(host)
    }

    fn connect<'a>(
        &'a self,
        address: &'a str,
        port: u16,
    ) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(
            async move { Ok(Box::new(self.0.connect(address, port).await?) as Box<dyn Stream>) },
        )
    }
}
