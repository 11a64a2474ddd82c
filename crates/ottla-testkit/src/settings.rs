//! Broker and topic settings, under Kafka's names.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::{Api, Release};

/// The broker settings that the cluster acts on. The defaults are Kafka's, but for the two marked.
const BROKER_DEFAULTS: [(&str, &str); 22] = [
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
const TOPIC_FALLBACKS: [(&str, &str); 6] = [
    ("cleanup.policy", "log.cleanup.policy"),
    ("max.message.bytes", "message.max.bytes"),
    ("message.timestamp.type", "log.message.timestamp.type"),
    ("min.insync.replicas", "min.insync.replicas"),
    ("retention.bytes", "log.retention.bytes"),
    ("retention.ms", "log.retention.ms"),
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
        let defaults = TOPIC_FALLBACKS.map(|(name, fallback)| (name, self.broker.text(fallback)));
        Configs::with_defaults(defaults)
    }
}

/// Named settings. One whose default is a number stays a number.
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
        let is_number = |text: &str| text.parse::<i64>().is_ok();
        if self.0.get(name).is_some_and(|old| is_number(&old.value)) && !is_number(value) {
            return Err(format!("`{name}` takes a number, not `{value}`"));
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
}
