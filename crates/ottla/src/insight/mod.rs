//! Seeing inside a client: why it is not moving, and what it has done.

#[cfg(feature = "metrics")]
mod facade;
mod health;
mod metrics;

#[cfg(feature = "metrics")]
pub(crate) use self::facade::publishing;
pub use self::health::{Health, Problem};
pub use self::metrics::{ConsumerMetrics, Flow, ProducerMetrics, Spread, Usage};
