//! A throwaway cluster of real Kafka brokers.

mod broker;
mod builder;
mod node;
mod probe;
mod secure;
mod settings;

use std::net::SocketAddr;
use std::time::Duration;

pub use broker::Broker;
pub use builder::{KafkaBuilder, TransactionVersion};
pub use secure::{PASSWORD, Secured, USERNAME};

use crate::loopback::Port;
use crate::process::Scratch;
use crate::{Injection, Rule, Version, Witness};
use node::Node;

/// A running cluster. Dropping it kills its processes and deletes its data.
#[derive(Debug)]
pub struct Kafka {
    version: Version,
    brokers: Vec<Broker>,
    _controller: Option<Node>,
    _controller_port: Port,
    // Last, so that no process is still writing to the folder when it is deleted.
    _scratch: Scratch,
}

impl Kafka {
    /// Describes one broker of the newest version, to be changed and then started.
    pub fn builder() -> KafkaBuilder {
        KafkaBuilder::default()
    }

    /// The release that it runs.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The bootstrap servers for the client under test: the proxies, if there are any.
    pub fn bootstrap(&self) -> String {
        self.list(Broker::address)
    }

    /// Bootstrap servers through which a client meets no proxy.
    pub fn direct_bootstrap(&self) -> String {
        self.list(Broker::direct_address)
    }

    /// Kafka's Java client, connected past any proxies.
    pub fn witness(&self) -> Witness {
        Witness::on_loopback(self.direct_bootstrap())
    }

    /// All brokers, running or not, in the order of their ids.
    pub fn brokers(&self) -> &[Broker] {
        &self.brokers
    }

    /// The broker with this id. Ids count from 1.
    ///
    /// # Panics
    /// If there is no such broker.
    pub fn broker(&self, id: i32) -> &Broker {
        let broker = self.brokers.iter().find(|broker| broker.id() == id);
        broker.unwrap_or_else(|| panic!("the cluster has no broker {id}"))
    }

    /// Applies a rule at every broker's proxy, counting requests across all of them.
    ///
    /// # Panics
    /// If the cluster is not [`proxied`](KafkaBuilder::proxied).
    pub fn inject(&self, rule: Rule) -> Injection {
        let injection = Injection::new(rule);
        for broker in &self.brokers {
            broker.proxy().apply(&injection);
        }
        injection
    }

    /// Calls [`Proxy::set_latency`](crate::Proxy::set_latency) on every broker's proxy.
    ///
    /// # Panics
    /// If the cluster is not [`proxied`](KafkaBuilder::proxied).
    pub fn set_latency(&self, each_way: Duration) {
        for broker in &self.brokers {
            broker.proxy().set_latency(each_way);
        }
    }

    fn list(&self, address_of: fn(&Broker) -> SocketAddr) -> String {
        let addresses = self.brokers.iter().map(address_of);
        let addresses: Vec<_> = addresses.map(|address| address.to_string()).collect();
        addresses.join(",")
    }
}
