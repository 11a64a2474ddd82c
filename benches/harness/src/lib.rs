//! Races ottla against other Kafka clients, and measures each from outside its process.

mod build;
mod chart;
mod cluster;
mod driver;
mod options;
mod payload;
mod race;
mod results;
mod steward;
mod table;
mod trial;
mod variant;
mod workload;

pub use build::Built;
pub use driver::Driver;
pub use options::Options;
pub use payload::Payload;
pub use race::race;
pub use variant::Client;
