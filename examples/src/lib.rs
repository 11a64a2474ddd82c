//! What the examples share: an order, a cluster, and a way to stop.

use std::{env, io, mem};

use anyhow::Result;
use ottla::admin::NewTopic;
use ottla::{Client, Json, Text, TypedRecord};
use ottla_testkit::Cluster;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

/// The topic of [`Order`]s, as JSON, keyed by customer.
pub const ORDERS: &str = "example.orders";
/// The topic that `invoicing` writes.
pub const INVOICES: &str = "example.invoices";
/// The topic for orders that cannot be handled.
pub const REJECTS: &str = "example.rejects";

/// What a customer has bought.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    /// The order's number.
    pub id: u32,
    /// Who pays.
    pub customer: String,
    /// How much.
    pub cents: u32,
}

/// Connects to the brokers in `OTTLA_BROKERS`, or else to an embedded cluster with ten orders.
///
/// A program of your own needs only `Client::connect`, and a subscriber to show ottla's warnings.
pub async fn connect() -> Result<Client> {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    match env::var("OTTLA_BROKERS") {
        Err(env::VarError::NotPresent) => connect_to_embedded().await,
        brokers => connect_to(&brokers?).await,
    }
}

/// Connects, and creates the examples' topics unless they exist.
pub async fn connect_to(brokers: &str) -> Result<Client> {
    let client = Client::connect(brokers).await?;
    let topics = [ORDERS, INVOICES, REJECTS].map(|name| NewTopic::new(name).partitions(3));
    client.admin().ensure_topics(topics).await.all()?;
    Ok(client)
}

/// Ends on Ctrl-C, or on the SIGTERM by which a container is stopped.
pub fn shutdown() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

async fn connect_to_embedded() -> Result<Client> {
    let cluster = Cluster::builder().loopback()?;
    let brokers = cluster.bootstrap_servers();
    // Dropping it would stop it.
    mem::forget(cluster);
    eprintln!("started an embedded cluster; to share it, set OTTLA_BROKERS={brokers}");

    let client = connect_to(&brokers).await?;
    let producer = client.producer().build()?;
    let orders = producer.topic(ORDERS).typed(Text, Json);
    for id in 1..=10 {
        let customer = format!("customer-{}", id % 4);
        let cents = 250 * id;
        let order = Order {
            id,
            customer,
            cents,
        };
        orders
            .send(TypedRecord::new(&order).key(&order.customer))
            .await?;
    }
    producer.close().await?;
    Ok(client)
}
