//! The client's view of a cluster: metadata, pools of connections, and coordinators.
//!
//! Replies on a socket come in order, so a request that parks holds up all behind it. Each owner
//! therefore keeps one [`Pool`] for each kind of request, and only requests that never park share
//! the cluster's own connection. This crate is internal to ottla, and its API changes freely.

mod any_broker;
mod bootstrap;
mod cluster;
mod coordinator;
mod dialler;
mod lookups;
mod pool;
mod refresh;
mod watch;

pub use cluster::{Cluster, Settings};
pub use coordinator::{Coordinator, CoordinatorKind};
pub use pool::{Pool, WeakPool};
pub use watch::{Interest, Watch};
