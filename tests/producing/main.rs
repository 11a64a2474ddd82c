//! The producer: order, outcomes, limits and faults.

mod bad_input;
mod batching;
mod cancelling;
mod closing;
mod common;
mod deadlines;
mod failover;
mod memory;
mod partitioning;
mod retries;
mod routing;
mod sending;
mod sequences;
mod sizes;
mod topics;
