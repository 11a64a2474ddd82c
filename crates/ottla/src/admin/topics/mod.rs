//! Topics and their partitions.

pub(super) mod create;
mod delete;
pub(super) mod describe;
pub(super) mod grow;
pub(super) mod offsets;
mod usable;
