//! Group membership and commits, in both protocols.

#[macro_use]
mod support;

mod assignors;
mod closing;
mod commit_faults;
mod commits;
mod coordinator;
mod events;
mod killed;
mod mixed;
mod rebalances;
mod resuming;
mod subscriptions;
mod timers;
mod worker;
