//! What the scenarios of groups share.

mod group;
mod ledger;
mod steps;
mod traffic;
mod worker;

pub(crate) use group::{Group, Mode, PARTITIONS};
pub(crate) use ledger::Ledger;
pub(crate) use ottla_tests::{assert_says, eventually, millis, seconds};
pub(crate) use steps::{
    next_assigned, next_error, next_lost, next_revoking, process, settle, take,
};
pub(crate) use traffic::Traffic;
pub(crate) use worker::{Committing, Worker};

/// Runs an async function of a [`Group`] in each named [`Mode`], embedded and on real Kafka.
macro_rules! everywhere {
    ($name:ident) => {
        everywhere!($name: classic, kip_848);
    };
    ($name:ident: $($mode:ident),+) => {
        mod $name {$(
            ottla_tests::scenario!($mode);
            async fn $mode(stage: &ottla_tests::Stage) -> ottla_tests::Result<()> {
                super::$name(&$crate::support::Group::new(stage, mode!($mode))?).await
            }
        )+}
    };
}

/// The same on three embedded brokers alone, for what needs their faults or their clock.
macro_rules! embedded {
    ($name:ident) => {
        embedded!($name: classic, kip_848);
    };
    ($name:ident: $($mode:ident),+) => {
        mod $name {$(
            #[test]
            fn $mode() -> ottla_tests::Result<()> {
                ottla_tests::Setup::new().brokers(3).run_embedded(async |stage| {
                    super::$name(&$crate::support::Group::new(stage, mode!($mode))?).await
                })
            }
        )+}
    };
}

/// The same on real Kafka alone, for what needs other processes or threads.
macro_rules! real {
    ($name:ident: $($mode:ident),+) => {
        mod $name {$(
            #[test]
            #[ignore = "needs real Kafka"]
            fn $mode() -> ottla_tests::Result<()> {
                ottla_tests::Setup::new().run_real(async |stage| {
                    super::$name(&$crate::support::Group::new(stage, mode!($mode))?).await
                })
            }
        )+}
    };
}

macro_rules! mode {
    (classic) => {
        $crate::support::Mode::Classic
    };
    (eager) => {
        $crate::support::Mode::Eager
    };
    (kip_848) => {
        $crate::support::Mode::Kip848
    };
}
