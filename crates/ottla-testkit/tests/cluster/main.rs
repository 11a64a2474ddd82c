//! The cluster, as a client that sends raw requests sees it.

mod admin;
mod brokers;
mod classic_groups;
mod client;
mod consumer_groups;
mod faults;
mod fetch;
mod produce;
mod requests;
mod transactions;
