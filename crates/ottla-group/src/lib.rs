//! Membership of a Kafka consumer group, in the classic protocol and in KIP-848's, and the
//! assignors of the classic one.
//!
//! A [`Member`] has no socket, clock or lock. Its driver feeds it replies, metadata and the time,
//! calls [`Member::poll`] until that gives `None`, and sleeps until [`Member::deadline`].
//! This crate is internal to ottla, and its API changes freely.

mod assign;
mod catalog;
mod classic;
mod consumer;
mod context;
mod heartbeats;
mod holdings;
mod leaving;
mod limits;
mod member;
mod output;
mod pacer;
mod refusals;
mod settings;
mod standing;
mod subscription;
mod wire;

pub use assign::{AssignmentDone, AssignmentJob, Assignor, CustomAssignor, Subscriber};
pub use limits::BrokenLimit;
pub use member::Member;
pub use output::{Event, Interest, Output, Reply, Request, Ticket};
pub use settings::{Protocol, Settings};
pub use standing::Standing;
pub use subscription::{Pattern, Subscription};
pub use wire::read_assignment;
