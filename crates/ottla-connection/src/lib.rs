//! One socket to one broker: framing, version negotiation, the in-flight limit and deadlines.
//!
//! A task owns the socket and writes whole frames, so a caller may drop any future at any time.
//! This crate is internal to ottla, and its API changes freely.

mod alarm;
mod connection;
mod connector;
mod open;
mod race;
mod reader;
mod task;

pub use alarm::{Alarm, now};
pub use connection::{Connection, Options, Peer};
pub use connector::{BoxFuture, Connector, Stream, Tcp};
pub use race::first_success;
