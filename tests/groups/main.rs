//! Group membership and commits, in both protocols.

mod resuming;
