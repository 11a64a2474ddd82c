//! One socket to one broker: framing, version negotiation, the in-flight limit, deadlines, TLS
//! and SASL.
//!
//! A task owns the socket and writes whole frames, so a caller may drop any future at any time.
//! This crate is internal to ottla, and its API changes freely.

mod alarm;
#[cfg(any(feature = "sasl", feature = "tls"))]
mod blocking;
mod connection;
mod connector;
mod ending;
mod low_water;
mod open;
mod race;
mod reader;
#[cfg(feature = "sasl")]
mod sasl;
mod security;
mod session;
mod task;
#[cfg(feature = "tls")]
mod tls;
mod trail;

pub use alarm::{Alarm, now};
pub use connection::{Connection, Options, Peer};
pub use connector::{BoxFuture, Connector, Stream, Tcp};
pub use race::first_success;
#[cfg(feature = "sasl")]
pub use sasl::{Mechanism, Provider, Sasl, Supply};
pub use security::{Authentication, Encryption, Opening, Security};
#[cfg(feature = "tls")]
pub use tls::Tls;
pub use trail::{Stage, Trail};
