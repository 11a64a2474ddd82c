//! What TLS and SASL need besides a socket: key stores, certificate checks and each mechanism's
//! messages.
//!
//! Nothing here is async. Functions that read files, derive keys or ask a token server block, and
//! say so. This crate is internal to ottla, and its API changes freely.

mod file;
mod hidden;
#[cfg(feature = "sasl")]
pub mod sasl;
#[cfg(feature = "tls")]
pub mod tls;

pub use file::read_file;
pub use hidden::Hidden;
