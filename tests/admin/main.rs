//! The admin client.

#[macro_use]
mod support;

mod access;
mod cluster;
mod configs;
mod faults;
mod groups;
mod lost_replies;
mod offsets;
mod topics;
mod transactions;
