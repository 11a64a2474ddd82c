//! What the scenarios of the admin client share.

use std::fmt::Debug;

use ottla::admin::Admin;
use ottla::{Error, ErrorKind, Partition};
use ottla_tests::{Result, Stage, assert_says};

/// Runs a scenario on Kafka 2.8 and 4.4, embedded and real.
macro_rules! old_and_new {
    ($name:ident) => {
        ottla_tests::scenario!(
            $name,
            v2_8 = ottla_tests::Setup::new().version(ottla_tests::Version::V2_8),
            v4_4 = ottla_tests::Setup::new(),
        );
    };
}

/// The same on real Kafka alone, for what the embedded cluster does not simulate.
macro_rules! real {
    ($name:ident) => {
        real!($name, ottla_tests::Setup::new());
    };
    ($name:ident, $setup:expr) => {
        mod $name {
            #[test]
            #[ignore = "needs real Kafka"]
            fn v2_8() -> ottla_tests::Result<()> {
                $setup
                    .version(ottla_tests::Version::V2_8)
                    .run_real(super::$name)
            }

            #[test]
            #[ignore = "needs real Kafka"]
            fn v4_4() -> ottla_tests::Result<()> {
                $setup.run_real(super::$name)
            }
        }
    };
}

pub(crate) async fn admin(stage: &Stage) -> Result<Admin> {
    Ok(stage.client().await?.admin())
}

pub(crate) fn partitions(topic: &str, count: i32) -> Vec<Partition> {
    (0..count)
        .map(|index| Partition::new(topic, index))
        .collect()
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(
    result: &ottla::Result<T>,
    kind: ErrorKind,
    says: &str,
) -> Error {
    let error = result.as_ref().expect_err("the call should have failed");
    assert_says(error, kind, &[says]);
    error.clone()
}
