//! Compiles the samples of the README and the manual.

#[doc = include_str!("../../README.md")]
struct Readme;

#[doc = include_str!("../../docs/producing.md")]
struct Producing;

#[doc = include_str!("../../docs/consuming.md")]
struct Consuming;

#[doc = include_str!("../../docs/transactions.md")]
struct Transactions;

#[doc = include_str!("../../docs/testing.md")]
struct Testing;

#[doc = include_str!("../../docs/admin.md")]
struct Admin;

#[doc = include_str!("../../docs/worker.md")]
struct Worker;

#[doc = include_str!("../../docs/records.md")]
struct Records;

#[doc = include_str!("../../docs/monitoring.md")]
struct Monitoring;

#[doc = include_str!("../../docs/settings.md")]
struct Settings;
