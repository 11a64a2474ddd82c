//! Loopback addresses: reserving them, and refusing all others.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use socket2::{Domain, Socket, Type};

/// Binding this makes the system choose a free port.
pub(crate) const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// A free port for a child process to listen on.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) address: SocketAddr,
    /// Bound but not listening. Linux lets the child bind the port too, yet hands it to nobody
    /// else while the child is starting or dead. Other systems would refuse the child.
    _reservation: Option<Socket>,
}

impl Port {
    pub(crate) fn reserve() -> Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::from(ANY_PORT).into())?;
        let address = socket.local_addr()?.as_socket();
        Ok(Self {
            address: address.context("the reserved port has no IP address")?,
            _reservation: cfg!(target_os = "linux").then_some(socket),
        })
    }
}

pub(crate) fn check(address: SocketAddr) -> Result<()> {
    ensure!(address.ip().is_loopback(), "{address} is not on loopback");
    Ok(())
}

/// Checks a comma-separated list of `host:port` without looking any name up.
pub(crate) fn check_bootstrap(bootstrap: &str) -> Result<()> {
    for server in bootstrap.split(',') {
        let numeric = server.trim().replacen("localhost:", "127.0.0.1:", 1);
        let address = numeric.parse();
        check(address.with_context(|| format!("{server:?} is not a loopback host and port"))?)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bootstrap_list_must_be_on_loopback_throughout() {
        assert!(check_bootstrap("localhost:1,127.0.0.1:2, [::1]:3").is_ok());
        for refused in [
            "",
            "localhost",
            "broker.invalid:1",
            "127.0.0.1:1,192.0.2.1:1",
        ] {
            assert!(check_bootstrap(refused).is_err(), "{refused}");
        }
    }
}
