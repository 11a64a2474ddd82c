//! The settings of each part, drawn from tables. A later table overrides an earlier one.

use std::collections::BTreeMap;

use fastrand::Rng;
use ottla::Config;

use super::{GROUP, Plan, Weather, pick};

type Table = &'static [(&'static str, &'static [&'static str])];

const CLIENT: Table = &[("bootstrap.wait.ms", &["10000"])];

const PRODUCER: Table = &[
    ("batch.size", &["0", "400", "1000000"]),
    ("buffer.memory", &["6000", "1000000"]),
    (
        "compression.type",
        &["none", "none", "none", "lz4", "snappy", "zstd"],
    ),
    ("delivery.timeout.ms", &["120000"]),
    ("linger.ms", &["0", "5", "100"]),
    ("max.in.flight.requests.per.connection", &["1", "5", "20"]),
];

const CONSUMER: Table = &[
    ("auto.commit.interval.ms", &["300", "1000", "5000"]),
    ("client.rack", &["nowhere", "nowhere", "rack2"]),
    ("decompression.memory", &["2048", "16384", "1048576"]),
    ("enable.auto.commit", &["true", "true", "false"]),
    ("fetch.max.wait.ms", &["2000", "10000"]),
    ("fetch.memory", &["2048", "16384", "1048576"]),
    ("heartbeat.interval.ms", &["2000"]),
    ("max.partition.fetch.bytes", &["1", "700", "1048576"]),
    ("max.poll.bytes", &["150", "1048576"]),
    ("max.poll.records", &["1", "4", "500"]),
];

/// Each has range, so that any mix of members has an assignor in common.
pub(super) const ASSIGNORS: &[&str] = &[
    "cooperative-sticky,range",
    "cooperative-sticky,range",
    "roundrobin,range",
    "range",
];

/// Time-outs that a storm outlasts.
const IMPATIENT: Table = &[
    ("default.api.timeout.ms", &["10000", "60000"]),
    ("delivery.timeout.ms", &["4000", "4000", "120000"]),
    ("max.block.ms", &["3000", "60000"]),
    ("max.poll.interval.ms", &["20000", "60000"]),
    ("request.timeout.ms", &["500", "1500", "5000", "30000"]),
    ("retries", &["2", "1000", "1000"]),
    ("transaction.timeout.ms", &["5000", "60000"]),
];

/// Where times are checked, a full buffer must not be what a send waits for.
const ROOMY: Table = &[("buffer.memory", &["1000000"])];

#[derive(Debug)]
pub(crate) struct Settings(BTreeMap<&'static str, &'static str>);

impl Settings {
    pub(super) fn draw(plan: &Plan, rng: &mut Rng) -> Self {
        let tables = [
            (CLIENT, true),
            (PRODUCER, true),
            (CONSUMER, true),
            (IMPATIENT, !plan.is_mild()),
            (ROOMY, plan.weather == Weather::Calm),
        ];
        let mut settings = BTreeMap::new();
        for (table, _) in tables.into_iter().filter(|(_, applies)| *applies) {
            settings.extend(
                table
                    .iter()
                    .map(|(name, choices)| (*name, pick(rng, choices))),
            );
        }
        settings.insert("group.protocol", plan.group_protocol);
        settings.insert("session.timeout.ms", plan.session_timeout);
        settings.insert("group.id", GROUP);
        if plan.group_protocol == "classic" {
            // A group that turns eager takes partitions without waiting for their owners.
            let assignors = if plan.has_evictions {
                pick(rng, ASSIGNORS)
            } else {
                plan.assignors
            };
            settings.insert("partition.assignment.strategy", assignors);
        }
        if plan.has_retention || rng.bool() {
            settings.insert("auto.offset.reset", "earliest");
        }
        Self(settings)
    }

    pub(crate) fn apply(&self, config: Config) -> ottla::Result<Config> {
        self.0
            .iter()
            .try_fold(config, |config, (name, value)| config.set(name, value))
    }

    pub(crate) fn number(&self, name: &str) -> u64 {
        self.0[name].parse().expect("the setting is a number")
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.0[name] == "true"
    }
}
