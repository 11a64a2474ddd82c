//! Kafka's wire protocol as ottla uses it, over the `kafka-protocol` crate.
//!
//! The other crates of the client share these types: ids, the [`Failure`] they all report, the
//! [`Metadata`] they route by, and requests that take one shape whatever the broker's version.
//! This crate is internal to ottla, and its API changes freely.

mod api;
mod backoff;
mod decode;
mod failure;
mod frame;
mod ids;
mod metadata;
mod meters;
mod nag;
mod offsets;
mod produce;
mod shapes;
mod time;
mod versions;
mod wording;

pub use api::{Api, CoordinatorApi};
pub use backoff::Backoff;
pub use decode::{decode, decode_response};
pub use failure::{Failure, Kind, Outcome};
pub use frame::Frame;
pub use ids::{BrokerId, Endpoint, TopicName, TopicPartition, by_topic};
pub use kafka_protocol::ResponseError as Code;
pub use kafka_protocol::messages;
pub use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
pub use metadata::{Broker, Leader, Metadata, TopicMetadata};
pub use meters::{Meters, Reading, Tally};
pub use nag::{Nag, Others};
pub use offsets::{Committer, Landmark, Position, Positions, list_offsets, offset_fetch};
pub use produce::{Produce, ProduceBatch};
pub use time::{after, earliest, millis};
pub use uuid::Uuid;
pub use versions::{BrokerVersions, Versioned};
pub use wording::counted;
