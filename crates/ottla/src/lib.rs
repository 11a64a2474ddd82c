//! A Kafka client that loses no record under its default settings, and needs little CPU.
//!
//! Start with a [`Client`], and build producers and consumers from it. Its futures need a tokio
//! runtime with the time driver; the sockets live on a thread of the client's own.
//!
//! # Producing
//!
//! ```
//! use ottla::{Client, Record};
//!
//! # async fn produce() -> ottla::Result<()> {
//! let client = Client::connect("localhost:9092").await?;
//!
//! let producer = client.producer().build()?;
//! let orders = producer.topic("orders");
//! let delivery = orders.send(Record::new("paid").key("order-7")).await?; // queued, in order
//! let written = delivery.await?;                                    // partition, offset, timestamp
//! orders.write(Record::new("shipped").header("trace", "ab12")).await?;   // send and wait
//! orders.send_all(&[Record::new("a"), Record::new("b")]).await?.await?;  // all queued, or none
//! producer.close().await?;                             // flushes; fails if any record failed unseen
//! # Ok(()) }
//! ```
//!
//! # Consuming
//!
//! ```
//! # async fn handle(_: Option<&[u8]>, _: Option<&[u8]>) -> ottla::Result<()> { Ok(()) }
//! # async fn consume(client: ottla::Client) -> ottla::Result<()> {
//! let mut consumer = client.consumer().group("billing").subscribe(["orders"]).build()?;
//! loop {
//!     let records = consumer.poll().await?;
//!     for record in &records {                         // borrowed views: no allocation, no copy
//!         handle(record.key(), record.value()).await?;
//!     }
//!     records.done();                                  // only now may they be committed
//! }
//! # }
//! ```
//!
//! [`Consumer::next_event`] shows rebalances too, and [`TransactionalProducer`] ties what is written
//! to what was read. A [`Worker`] handles many records at once, a [`Table`] follows a compacted topic,
//! and [`blocking`] serves programs without an async runtime.
//!
//! # Features
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `gzip`, `lz4`, `snappy`, `zstd` | yes | The codecs. `zstd-rust` is zstd without a C compiler |
//! | `tls` | yes | TLS by rustls and ring. `aws-lc-rs` and `graviola` are other cryptography |
//! | `key-stores` | yes | JKS and PKCS12 stores, and encrypted keys |
//! | `sasl` | yes | PLAIN, SCRAM and OAUTHBEARER, and credential providers |
//! | `admin` | yes | The admin client |
//! | `oidc`, `msk-iam` | | Tokens from OpenID Connect; Amazon MSK's IAM |
//! | `json` | | JSON keys and values, through serde |
//! | `metrics` | | Metrics for the `metrics` crate's recorder |
//! | `opentelemetry-0-33` | | W3C trace context in headers |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "admin")]
pub mod admin;
pub mod blocking;
mod client;
mod clock;
mod config;
mod connector;
mod consumer;
#[cfg(feature = "sasl")]
mod credentials;
mod deferred;
mod encoding;
mod error;
mod insight;
mod io;
mod panics;
mod partition;
mod payload;
mod probe;
mod producer;
mod table;
mod timed;
#[cfg(feature = "opentelemetry-0-33")]
mod trace;
mod worker;

pub use client::Client;
pub use config::{
    Acks, Advice, Compression, Config, GroupProtocol, Ignored, Isolation, MetadataRecovery,
    OffsetReset, SaslMechanism, Secret, SecurityProtocol,
};
pub use connector::{Connecting, Connector, Socket};
pub use consumer::{
    Assigned, Assignor, Consumer, ConsumerBuilder, ConsumerHandle, CustomAssignor, Event, Header,
    Headers, Lost, Member, NextRecords, Offset, OwnedRecord, PartitionStatus, PartitionStream,
    PartitionStreams, Reader, Receipt, RecordIter, RecordRef, Records, Reset, ResetReason,
    Revoking, Start, Watermarks,
};
#[cfg(feature = "msk-iam")]
pub use credentials::AwsCredentials;
#[cfg(feature = "sasl")]
pub use credentials::{Login, Token};
#[cfg(feature = "json")]
pub use encoding::Json;
pub use encoding::{Decoder, Encoder, Raw, Text};
pub use error::{BoxError, Error, ErrorKind, Outcome, Result, Undelivered};
pub use insight::{ConsumerMetrics, Flow, Health, Problem, ProducerMetrics, Spread, Usage};
pub use partition::Partition;
pub use probe::{Probe, ProbedSettings, Step, Walk};
pub use producer::{
    Deliveries, Delivery, FailedRecords, Partitioner, Producer, ProducerBuilder, Record, Topic,
    Transaction, TransactionalProducer, TransactionalTopic, TypedRecord, TypedTopic, Written,
};
pub use table::Table;
pub use timed::Timed;
pub use worker::{Order, Reject, Stop, Worker};
