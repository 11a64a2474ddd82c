//! Fetches, starts and disturbs real Apache Kafka on loopback.
//!
//! - [`Kafka`] is a throwaway cluster, whose [`Broker`]s can be killed, frozen and restarted.
//! - A [`Proxy`] harms the requests and replies that a [`Rule`] picks.
//! - A [`Pki`] holds the keys and certificates of a secure cluster and of its clients.
//! - The [`Witness`] is Kafka's own Java client, and a [`Tool`] is one of Kafka's commands or
//!   `kcat`. Both work against any cluster on loopback.
//!
//! Every call blocks. All but the proxy need a JDK 25 and Maven, which fetches Kafka's jars into
//! `ottla-rig` in the user's cache folder. No child process or temporary folder outlives the test
//! process, however that ends, so a cluster may be shared through a `static`.
//!
//! ```no_run
//! use ottla_rig::{Afterwards, ApiKey, Fault, Rule};
//! use ottla_rig::{Isolation, Kafka, NewRecord, NewTopic, Witness};
//!
//! # fn main() -> ottla_rig::Result<()> {
//! let kafka = Kafka::builder().brokers(3).proxied().start()?;
//! kafka.witness().create_topic(&NewTopic::new("orders").replication(3))?;
//!
//! let lost_reply = Fault::DropReply(Afterwards::Close);
//! let injection = kafka.inject(Rule::nth(1, ApiKey::PRODUCE, lost_reply));
//! Witness::new(&kafka.bootstrap())?.writer("orders").write(&[NewRecord::new("paid")])?;
//! assert_eq!(injection.fired(), 1);
//!
//! kafka.broker(2).kill()?;
//! assert_eq!(kafka.witness().read("orders", Isolation::ReadCommitted)?.len(), 1);
//! # Ok(())
//! # }
//! ```

mod cache;
mod java;
mod kafka;
mod logs;
mod loopback;
mod pki;
mod process;
mod proxy;
mod sync;
mod tool;
mod version;
mod witness;

pub use anyhow::{Error, Result};
pub use java::class_path;

pub use kafka::{Broker, Kafka, KafkaBuilder, PASSWORD, Secured, TransactionVersion, USERNAME};
pub use logs::Logs;
pub use pki::Pki;
pub use proxy::{Afterwards, ApiKey, Fault, Injection, Proxy, Rule};
pub use sync::{unique, wait_for};
pub use tool::{RunningTool, Tool};
pub use version::Version;
pub use witness::{
    Codec, CommittedOffset, Group, GroupProtocol, Header, Isolation, Member, NewRecord, NewTopic,
    Partition, Position, Record, TopicPartition, Transaction, Witness, Writer,
};
