//! Broker and topic settings, under Kafka's names.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::{Api, Release};

/// Before Kafka 4 its default is no limit (KIP-1030).
const MAX_FUTURE_MS: &str = "log.message.timestamp.after.max.ms";
const NO_LIMIT: &str = "9223372036854775807";

/// The broker settings that the cluster acts on. The defaults are Kafka's, but for the two marked.
const BROKER_DEFAULTS: [(&str, &str); 23] = [
    ("auto.create.topics.enable", "true"),
    ("connections.max.idle.ms", "600000"),
    // Kafka's is 1, which no cluster that can lose a broker keeps. Capped at the broker count.
    ("default.replication.factor", "3"),
    ("fetch.max.bytes", "57671680"),
    ("group.consumer.heartbeat.interval.ms", "5000"),
    ("group.consumer.max.size", "2147483647"),
    ("group.consumer.session.timeout.ms", "45000"),
    ("group.coordinator.rebalance.protocols", "classic,consumer"),
    // Kafka's is 3000, which every test on a real clock would wait out.
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.max.session.timeout.ms", "1800000"),
    ("group.max.size", "2147483647"),
    ("group.min.session.timeout.ms", "6000"),
    ("log.cleanup.policy", "delete"),
    (MAX_FUTURE_MS, "3600000"),
    ("log.message.timestamp.type", "CreateTime"),
    ("log.retention.bytes", "-1"),
    ("log.retention.ms", "604800000"),
    ("max.incremental.fetch.session.cache.slots", "1000"),
    ("message.max.bytes", "1048588"),
    ("min.insync.replicas", "1"),
    ("num.partitions", "1"),
    ("socket.request.max.bytes", "104857600"),
    ("transaction.max.timeout.ms", "900000"),
];

/// The topic settings that the cluster acts on, and the broker setting that each falls back to.
const TOPIC_FALLBACKS: [(&str, &str); 7] = [
    ("cleanup.policy", "log.cleanup.policy"),
    ("max.message.bytes", "message.max.bytes"),
    ("message.timestamp.after.max.ms", MAX_FUTURE_MS),
    ("message.timestamp.type", "log.message.timestamp.type"),
    ("min.insync.replicas", "min.insync.replicas"),
    ("retention.bytes", "log.retention.bytes"),
    ("retention.ms", "log.retention.ms"),
];

/// The other topic settings of Kafka 2.4 to 4.4, which are stored unchecked and only reported.
const REPORTED_ONLY: [&str; 34] = [
    "compression.gzip.level",
    "compression.lz4.level",
    "compression.type",
    "compression.zstd.level",
    "delete.retention.ms",
    "errors.deadletterqueue.group.enable",
    "file.delete.delay.ms",
    "flush.messages",
    "flush.ms",
    "follower.replication.throttled.replicas",
    "index.interval.bytes",
    "internal.segment.bytes",
    "leader.replication.throttled.replicas",
    "local.retention.bytes",
    "local.retention.ms",
    "max.compaction.lag.ms",
    "max.decompressed.message.bytes",
    "message.downconversion.enable",
    "message.format.version",
    "message.timestamp.before.max.ms",
    "message.timestamp.difference.max.ms",
    "min.cleanable.dirty.ratio",
    "min.compaction.lag.ms",
    "preallocate",
    "remote.copy.lag.bytes",
    "remote.copy.lag.ms",
    "remote.log.copy.disable",
    "remote.log.delete.on.disable",
    "remote.storage.enable",
    "segment.bytes",
    "segment.index.bytes",
    "segment.jitter.ms",
    "segment.ms",
    "unclean.leader.election.enable",
];

/// The words that a setting takes, by how its name ends.
const CHOICES: [(&str, [&str; 2]); 4] = [
    ("auto.create.topics.enable", ["true", "false"]),
    ("cleanup.policy", ["compact", "delete"]),
    ("message.timestamp.type", ["CreateTime", "LogAppendTime"]),
    ("rebalance.protocols", ["classic", "consumer"]),
];

/// What is fixed when a cluster starts.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) release: Release,
    pub(crate) version_caps: BTreeMap<Api, i16>,
    pub(crate) transaction_version: i16,
    pub(crate) first_producer_epoch: i16,
    pub(crate) broker: Configs,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            release: Release::default(),
            version_caps: BTreeMap::new(),
            transaction_version: 2,
            first_producer_epoch: 0,
            broker: Configs::with_defaults(BROKER_DEFAULTS),
        }
    }
}

impl Settings {
    pub(crate) fn served_versions(&self) -> impl Iterator<Item = (Api, RangeInclusive<i16>)> {
        let capped = self.release.versions().map(|(api, range)| {
            let cap = self.version_caps.get(&api).copied().unwrap_or(i16::MAX);
            (api, *range.start()..=cap.min(*range.end()))
        });
        capped.filter(|(_, range)| !range.is_empty())
    }

    pub(crate) fn serves(&self, api: Api, version: i16) -> bool {
        self.served_versions()
            .any(|(served, range)| served == api && range.contains(&version))
    }

    pub(crate) fn serves_consumer_protocol(&self) -> bool {
        let protocols = self.broker.text("group.coordinator.rebalance.protocols");
        self.release >= Release::V4_4 && protocols.contains("consumer")
    }

    pub(crate) fn topic_defaults(&self) -> Configs {
        let is_unlimited = self.release < Release::V4_4 && self.broker.0[MAX_FUTURE_MS].is_default;
        let defaults = TOPIC_FALLBACKS.map(|(name, fallback)| match fallback {
            MAX_FUTURE_MS if is_unlimited => (name, NO_LIMIT),
            _ => (name, self.broker.text(fallback)),
        });
        Configs::with_defaults(defaults)
    }
}

/// Named settings, each with a value that it can take.
#[derive(Clone, Debug)]
pub(crate) struct Configs(BTreeMap<String, Config>);

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) value: String,
    pub(crate) is_default: bool,
}

impl Configs {
    fn with_defaults<'a>(defaults: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let entries = defaults.into_iter().map(|(name, value)| {
            (
                name.to_owned(),
                Config {
                    value: value.to_owned(),
                    is_default: true,
                },
            )
        });
        Self(entries.collect())
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        if !REPORTED_ONLY.contains(&name) {
            self.check(name, value)?;
        }
        self.0.insert(
            name.to_owned(),
            Config {
                value: value.to_owned(),
                is_default: false,
            },
        );
        Ok(())
    }

    /// Gives a setting its value in `defaults` again.
    pub(crate) fn reset(&mut self, name: &str, defaults: &Self) {
        self.0.remove(name);
        let default = defaults.0.get_key_value(name);
        self.0
            .extend(default.map(|(name, config)| (name.clone(), config.clone())));
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        &self.0[name].value
    }

    pub(crate) fn number(&self, name: &str) -> i64 {
        self.text(name)
            .parse()
            .expect("`set` keeps a number a number")
    }

    /// A size or a count. A negative one reads as zero.
    pub(crate) fn size(&self, name: &str) -> usize {
        usize::try_from(self.number(name)).unwrap_or(0)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Config)> {
        self.0.iter()
    }

    fn check(&self, name: &str, value: &str) -> Result<(), String> {
        if !self.contains(name) {
            return Err(format!("there is no setting `{name}`"));
        }
        let Some((_, words)) = CHOICES.iter().find(|(end, _)| name.ends_with(end)) else {
            let number = value.parse::<i64>().map(drop);
            return number.map_err(|_| format!("`{name}` takes a number, not `{value}`"));
        };
        let mut items = value.split_terminator(',');
        if !items.all(|item| words.contains(&item.trim())) {
            let words = words.join(" or ");
            return Err(format!("`{name}` takes {words}, not `{value}`"));
        }
        Ok(())
    }
}
