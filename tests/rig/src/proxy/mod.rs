//! A TCP proxy that knows Kafka's framing, and harms the requests that its rules pick.

mod frame;
mod injection;
mod link;
mod rule;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;

pub use injection::Injection;
pub use rule::{Afterwards, ApiKey, Fault, Rule};

use crate::loopback;
use crate::sync::lock;
use injection::Rulebook;
use link::Link;

/// A proxy in front of one plaintext Kafka listener. Dropping it closes its connections.
///
/// It does not rewrite metadata: a client stays on it only if the broker advertises its address.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Shared {
    rules: Rulebook,
    latency: Mutex<Duration>,
    links: Mutex<Vec<Weak<Link>>>,
    closing: AtomicBool,
}

impl Proxy {
    /// Listens on a free loopback port, and passes each connection on to `upstream`, which must be
    /// on loopback too. While nothing listens there, connections are accepted and closed.
    pub fn start(upstream: SocketAddr) -> Result<Self> {
        loopback::check(upstream)?;
        let listener = TcpListener::bind(loopback::ANY_PORT)?;
        let shared = Arc::new(Shared::default());
        Ok(Self {
            address: listener.local_addr()?,
            shared: Arc::clone(&shared),
            acceptor: Some(thread::spawn(move || accept(&listener, upstream, &shared))),
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Applies a rule until the returned value is dropped. Of several rules that are due on one
    /// request, the oldest fires.
    pub fn inject(&self, rule: Rule) -> Injection {
        let injection = Injection::new(rule);
        self.apply(&injection);
        injection
    }

    pub(crate) fn apply(&self, injection: &Injection) {
        self.shared.rules.add(injection);
    }

    /// Holds every request and every reply for this long, as distance would: a round trip takes
    /// twice as much longer, and pipelined requests wait side by side.
    pub fn set_latency(&self, each_way: Duration) {
        *lock(&self.shared.latency) = each_way;
    }

    /// Closes the connections that are open now. New ones are still accepted.
    pub fn disconnect_all(&self) {
        for link in lock(&self.shared.links).iter().filter_map(Weak::upgrade) {
            link.hang_up();
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closing.store(true, Ordering::SeqCst);
        // Only a connection wakes a thread that is blocked in `accept`.
        if TcpStream::connect(self.address).is_ok()
            && let Some(acceptor) = self.acceptor.take()
        {
            acceptor.join().ok();
        }
        self.disconnect_all();
    }
}

fn accept(listener: &TcpListener, upstream: SocketAddr, shared: &Arc<Shared>) {
    for client in listener.incoming() {
        if shared.closing.load(Ordering::SeqCst) {
            return;
        }
        let Ok(link) = client.and_then(|client| Link::connect(client, upstream)) else {
            continue;
        };
        let link = Arc::new(link);
        let mut links = lock(&shared.links);
        links.retain(|link| link.strong_count() > 0);
        links.push(Arc::downgrade(&link));

        let shared = Arc::clone(shared);
        thread::spawn(move || link.run(&shared));
    }
}
