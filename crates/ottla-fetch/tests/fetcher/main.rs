//! A fetcher, driven through its public interface with scripted replies and a made-up clock.

mod commits;
mod fetches;
mod handovers;
mod memory;
mod polls;
mod positions;
mod replies;
mod rig;
mod streams;
mod topics;
