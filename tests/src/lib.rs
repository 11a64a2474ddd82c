//! Scenarios that are written once, and run on the embedded cluster and on real Kafka.
//!
//! A scenario is an async function of a [`Stage`]. [`scenario!`] makes two tests of it for each
//! [`Setup`]: one in memory on a paused clock, and an ignored one on real brokers.

mod buffered;
mod checks;
mod lost_replies;
#[cfg(doctest)]
mod manual;
mod runtime;
mod seeds;
mod setup;
mod stage;
mod stored;

pub use anyhow::Result;
pub use buffered::Buffered;
pub use checks::{assert_mentions, assert_says, eventually, millis, seconds, settles_on};
pub use lost_replies::LostReplies;
pub use ottla_rig::{Logs, Version};
pub use runtime::{drop_at, paused_runtime};
pub use seeds::seeds;
pub use setup::Setup;
pub use stage::Stage;
pub use stored::Stored;

/// Declares the tests of a scenario, in a module of its name.
///
/// ```text
/// scenario!(name);                         // one broker of Kafka 4.4
/// scenario!(name, on every version);       // 2.4, 2.8, 3.9 and 4.4
/// scenario!(name, three = Setup::new().brokers(3), old = Setup::new().version(Version::V2_8));
/// ```
#[macro_export]
macro_rules! scenario {
    ($name:ident) => {
        $crate::scenario!($name, v4_4 = $crate::Setup::new());
    };
    ($name:ident, on every version) => {
        $crate::scenario!(
            $name,
            v2_4 = $crate::Setup::new().version($crate::Version::V2_4),
            v2_8 = $crate::Setup::new().version($crate::Version::V2_8),
            v3_9 = $crate::Setup::new().version($crate::Version::V3_9),
            v4_4 = $crate::Setup::new(),
        );
    };
    ($name:ident, $($variant:ident = $setup:expr),+ $(,)?) => {
        mod $name {$(
            mod $variant {
                use super::super::*;

                #[test]
                fn embedded() -> $crate::Result<()> {
                    $setup.run_embedded($name)
                }

                #[test]
                #[ignore = "needs real Kafka"]
                fn real() -> $crate::Result<()> {
                    $setup.run_real($name)
                }
            }
        )+}
    };
}
