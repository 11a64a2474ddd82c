//! A producer's two halves, driven through their public interface with scripted replies and a
//! made-up clock.

mod brokers;
mod endings;
mod identity;
mod log;
mod refusals;
mod rig;
mod room;
mod topics;
mod transactions;
mod walk;
