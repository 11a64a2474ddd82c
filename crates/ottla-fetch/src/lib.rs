//! The consumer's logic: what to fetch, what to hand out, and what may be committed.
//!
//! The [`Fetcher`] is a state machine with no socket, clock or lock. It keeps three positions apart
//! for each partition: what is fetched, what is delivered and what is done. Checking and
//! decompressing happen outside it, in a [`Reading`]. This crate is internal to ottla, and its API
//! changes freely.

mod allowance;
mod chunk;
mod decompressor;
mod fetcher;
mod offset_set;
mod progress;
mod selection;
mod session;
mod settings;

pub use allowance::Allowance;
pub use fetcher::{
    CommitId, ConsumerMeters, Enlistment, Event, Fetcher, Halt, Handover, Hindrance, Output,
    Quantity, Reading, Reply, Request, Reset, ResetReason, Slot, Standing, Status, Ticket, Want,
};
pub use selection::{Claim, Run, Selection};
pub use settings::{Limits, OffsetReset, Settings, Start};
