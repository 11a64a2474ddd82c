//! Groups in both protocols, their members and their offsets.

pub(super) mod describe;
pub(super) mod lag;
mod offsets;
pub(super) mod remove;
