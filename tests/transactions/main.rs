//! Transactions, in both protocol versions.

/// Declares a scenario for Kafka 4.4 under each `transaction.version`, and for the other setups.
macro_rules! in_both_protocols {
    ($name:ident $(, $variant:ident = $setup:ident)*) => {
        ottla_tests::scenario!(
            $name,
            version_1 = crate::support::version_1(),
            version_2 = crate::support::version_2(),
            $($variant = crate::support::$setup(),)*
        );
    };
}

mod copier;
mod copying;
mod doubt;
mod dropping;
mod ending;
mod epochs;
mod failed_records;
mod fencing;
mod offsets;
mod rebalancing;
mod support;
