use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::node::Node;
use super::probe;
use super::secure::{SecurePorts, Secured};
use super::settings::{self, DIRECT_LISTENER, Listener};
use crate::loopback::Port;
use crate::process::Process;
use crate::{Proxy, wait_for};

const METADATA_TIMEOUT: Duration = Duration::from_secs(60);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(120);

/// One broker of a [`Kafka`](crate::Kafka) cluster. It keeps its addresses and data over restarts.
///
/// The cluster notices within about six seconds that a broker is dead or frozen.
#[derive(Debug)]
pub struct Broker {
    id: i32,
    node: Node,
    listeners: Listeners,
}

impl Broker {
    pub(super) fn new(id: i32, node: Node, listeners: Listeners) -> Self {
        Self {
            id,
            node,
            listeners,
        }
    }

    pub(super) fn node(&self) -> &Node {
        &self.node
    }

    /// Its id in the cluster's metadata.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// Its `broker.rack`, which no other broker shares.
    pub fn rack(&self) -> String {
        settings::rack(self.id)
    }

    /// Where the client under test reaches it: at its proxy, if it has one.
    pub fn address(&self) -> SocketAddr {
        match &self.listeners.proxied {
            Some((_, proxy)) => proxy.address(),
            None => self.direct_address(),
        }
    }

    /// Where it is reached without a proxy.
    pub fn direct_address(&self) -> SocketAddr {
        self.listeners.direct.address
    }

    /// Where one of its listeners with TLS or SASL is reached, as `localhost:port`.
    ///
    /// # Panics
    /// If the cluster is not [`secure`](crate::KafkaBuilder::secure).
    pub fn secure_address(&self, listener: Secured) -> String {
        let ports = self.listeners.secure.as_ref();
        ports
            .expect("the cluster was started without `secure()`")
            .address(listener)
    }

    /// The proxy in front of it.
    ///
    /// # Panics
    /// If the cluster is not [`proxied`](crate::KafkaBuilder::proxied).
    pub fn proxy(&self) -> &Proxy {
        let proxied = self.listeners.proxied.as_ref();
        let (_, proxy) = proxied.expect("the cluster was started without `proxied()`");
        proxy
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        self.node.log().text()
    }

    /// Whether its process is alive, frozen or not.
    pub fn is_running(&self) -> bool {
        self.node.is_running()
    }

    /// Ends it with SIGKILL, and waits until it is gone.
    pub fn kill(&self) -> Result<()> {
        ensure!(self.is_running(), "broker {} is not running", self.id);
        self.node.kill();
        Ok(())
    }

    /// Sends SIGTERM, on which it hands over its partitions, and waits until it is gone.
    pub fn terminate(&self) -> Result<()> {
        self.node
            .with_process(|process| process.terminate(SHUTDOWN_TIMEOUT))?;
        Ok(())
    }

    /// Stops it with SIGSTOP. Its sockets stay open and accept connections, but nothing answers.
    pub fn freeze(&self) -> Result<()> {
        self.node.with_process(Process::freeze)
    }

    /// Lets it go on after [`freeze`](Self::freeze).
    pub fn thaw(&self) -> Result<()> {
        self.node.with_process(Process::thaw)
    }

    /// Starts it again after it was killed or terminated, and waits until it serves.
    pub fn start(&self) -> Result<()> {
        ensure!(!self.is_running(), "broker {} is already running", self.id);
        self.node.launch()?;
        self.node.wait_until_ready()?;
        self.wait_until_it_lists(1)
    }

    /// A broker logs that it has started before it has heard of the others, or even of itself.
    pub(super) fn wait_until_it_lists(&self, brokers: u8) -> Result<()> {
        let what = format!("broker {} to list {brokers} brokers", self.id);
        wait_for(&what, METADATA_TIMEOUT, || {
            let listed = probe::listed_brokers(self.direct_address(), METADATA_TIMEOUT);
            Ok(listed.ok().filter(|&count| count >= i32::from(brokers)))
        })?;
        Ok(())
    }
}

/// The ports that a broker listens on, and the proxy that one of them advertises.
#[derive(Debug)]
pub(super) struct Listeners {
    direct: Port,
    proxied: Option<(Port, Proxy)>,
    secure: Option<SecurePorts>,
}

impl Listeners {
    pub(super) fn reserve(proxied: bool, secure: bool) -> Result<Self> {
        let mut listeners = Self {
            direct: Port::reserve()?,
            proxied: None,
            secure: secure.then(SecurePorts::reserve).transpose()?,
        };
        if proxied {
            let port = Port::reserve()?;
            let proxy = Proxy::start(port.address)?;
            listeners.proxied = Some((port, proxy));
        }
        Ok(listeners)
    }

    pub(super) fn describe(&self) -> Vec<Listener> {
        let mut listeners = vec![Listener {
            name: DIRECT_LISTENER,
            security_protocol: "PLAINTEXT",
            bound: self.direct.address,
            advertised: self.direct.address.to_string(),
        }];
        if let Some((port, proxy)) = &self.proxied {
            listeners.push(Listener {
                name: "PROXIED",
                security_protocol: "PLAINTEXT",
                bound: port.address,
                advertised: proxy.address().to_string(),
            });
        }
        listeners.extend(self.secure.iter().flat_map(SecurePorts::describe));
        listeners
    }
}
