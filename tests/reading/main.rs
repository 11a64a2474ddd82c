//! The consumer without a group: fetching, positions and leases.

mod batches;
mod brokers;
mod followers;
mod leases;
mod memory;
mod polls;
mod reader;
mod resets;
mod seeks;
mod streams;
mod support;
mod topics;
mod transactions;
mod truncation;
