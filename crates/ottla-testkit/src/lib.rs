//! An embedded Kafka cluster with fault rules, for tests.
//!
//! A [`Cluster`] speaks Kafka's wire protocol, over loopback TCP or in memory. In memory it runs on
//! tokio's paused clock, so a session time-out takes no real time, and a run repeats from its seed.
//!
//! ```
//! use ottla::{Client, Record};
//! use ottla_testkit::{Action, Api, Cluster, When};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> ottla::Result<()> {
//! let cluster = Cluster::builder().brokers(3).in_memory();
//! cluster.create_topic("orders", 6);
//! let lost_reply = cluster.inject(When::request(Api::Produce), Action::DropReply);
//!
//! let client = Client::connect(cluster.config()).await?;
//! client.producer().build()?.topic("orders").write(Record::new("paid")).await?;
//!
//! lost_reply.assert_fired();
//! assert_eq!(cluster.records("orders").len(), 1);
//! # Ok(()) }
//! ```
//!
//! Brokers are numbered from 1. The `wait_` methods wait without limit: wrap them in
//! `tokio::time::timeout`.
//!
//! # Panics
//!
//! A method of [`Cluster`] panics if it names a broker, topic or partition that does not exist. Only
//! [`committed`](Cluster::committed), the `deny_` methods and the `wait_` methods take any name.
//!
//! # Differences from Kafka
//!
//! - Everything is in memory, without TLS or SASL. It is for tests, not for data that matters.
//! - A partition's replicas share one log: followers never lag, and nothing is lost unless
//!   [`Cluster::truncate`] says so. Leaders and coordinators fail over at once when a broker stops,
//!   and not at all while it is frozen.
//! - A transaction's markers are written before `EndTxn` is answered, so `CONCURRENT_TRANSACTIONS`
//!   comes only from a takeover or a rule. One that times out is aborted on the millisecond.
//! - Retention and compaction run when a test asks. Offsets and producer state never expire by
//!   themselves. Batches keep their producer's codec, whatever `compression.type` says.
//! - A group changes between the classic and the KIP-848 protocol only while it is empty.
//! - A topic's settings can be altered, and a broker's cannot. The values of those that the cluster
//!   does not act on are not checked.
//! - There are no internal topics, no share groups, and no requests but those in [`Api`].
//! - Older [`Release`]s offer their own newest versions, but not those that Kafka 4 removed.

mod api;
mod cluster;
mod error_code;
mod fault;
mod group;
mod handlers;
mod ids;
mod log;
mod net;
mod record;
mod settings;
mod state;
mod transactions;

pub use api::{Api, Release};
pub use cluster::{Cluster, ClusterBuilder, Fault};
pub use error_code::ErrorCode;
pub use fault::{Action, When};
pub use group::GroupMember;
pub use group::offsets::Commit;
pub use record::{SeedRecord, StoredBatch, StoredRecord};
