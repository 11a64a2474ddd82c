//! Reading a property's text.

use std::time::Duration;

use crate::{
    Acks, Assignor, Compression, GroupProtocol, Isolation, MetadataRecovery, OffsetReset,
    Partitioner,
};

/// The type of a setting.
pub(super) trait Value: Sized {
    /// Whether the text holds a secret, so that no error may quote it.
    const SECRET: bool = false;

    /// The error finishes the sentence "this is not …".
    fn parse(text: &str) -> Result<Self, String>;
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        let librdkafkas = [("t", true), ("1", true), ("f", false), ("0", false)];
        one_of(text, &librdkafkas).or_else(|_| one_of(text, &[("true", true), ("false", false)]))
    }
}

impl Value for usize {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
            .map_err(|_| "a whole number from 0 up".to_owned())
    }
}

impl Value for i32 {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| "a whole number".to_owned())
    }
}

impl Value for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        let whole = text.parse().ok().map(Self::from_millis);
        let fractional = || Self::try_from_secs_f64(text.parse::<f64>().ok()? / 1000.0).ok();
        whole
            .or_else(fractional)
            .ok_or("a number of milliseconds from 0 up".to_owned())
    }
}

/// A time after which something closes. Java writes "never" as -1, and librdkafka as 0.
#[derive(Debug, Clone, Copy)]
pub(crate) struct IdleLimit(pub(super) Duration);

impl From<Duration> for IdleLimit {
    fn from(limit: Duration) -> Self {
        Self(if limit.is_zero() {
            Duration::MAX
        } else {
            limit
        })
    }
}

impl Value for IdleLimit {
    fn parse(text: &str) -> Result<Self, String> {
        match text {
            "-1" => Ok(Self(Duration::MAX)),
            _ => Duration::parse(text).map(Self::from),
        }
    }
}

impl Value for Acks {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(
            text,
            &[
                ("all", Self::All),
                ("-1", Self::All),
                ("1", Self::Leader),
                ("0", Self::None),
            ],
        )
    }
}

impl Value for Compression {
    fn parse(text: &str) -> Result<Self, String> {
        let codecs = [
            ("none", Self::None),
            ("gzip", Self::Gzip),
            ("snappy", Self::Snappy),
            ("lz4", Self::Lz4),
            ("zstd", Self::Zstd),
        ];
        one_of(text, &codecs)
    }
}

impl Value for Isolation {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(
            text,
            &[
                ("read_committed", Self::ReadCommitted),
                ("read_uncommitted", Self::ReadUncommitted),
            ],
        )
    }
}

impl Value for GroupProtocol {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(
            text,
            &[("classic", Self::Classic), ("consumer", Self::Consumer)],
        )
    }
}

impl Value for MetadataRecovery {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(
            text,
            &[("rebootstrap", Self::Rebootstrap), ("none", Self::None)],
        )
    }
}

impl Value for OffsetReset {
    fn parse(text: &str) -> Result<Self, String> {
        if let Some(age) = text.to_uppercase().strip_prefix("BY_DURATION:") {
            let age =
                iso_8601(age).ok_or("by_duration with an ISO 8601 duration such as P1DT12H")?;
            return Ok(Self::ByDuration(age));
        }
        let policies = [
            ("earliest", Self::Earliest),
            ("smallest", Self::Earliest),
            ("beginning", Self::Earliest),
            ("latest", Self::Latest),
            ("largest", Self::Latest),
            ("end", Self::Latest),
            ("none", Self::None),
            ("error", Self::None),
        ];
        one_of(text, &policies).map_err(|names| format!("{names}, by_duration:PT1H"))
    }
}

impl Value for Partitioner {
    fn parse(text: &str) -> Result<Self, String> {
        let partitioners = [
            ("murmur2_random", Self::Murmur2Random),
            ("murmur2", Self::Murmur2),
            ("consistent_random", Self::ConsistentRandom),
            ("consistent", Self::Consistent),
            ("fnv1a_random", Self::Fnv1aRandom),
            ("fnv1a", Self::Fnv1a),
            ("random", Self::Random),
            ("round_robin", Self::round_robin()),
        ];
        let classes = [
            ("DefaultPartitioner", Self::Murmur2Random),
            ("UniformStickyPartitioner", Self::Random),
            ("RoundRobinPartitioner", Self::round_robin()),
        ];
        one_of(java_class(text, "producer"), &classes).or_else(|_| {
            one_of(text, &partitioners).map_err(|names| {
                format!("{names}, or a class of Kafka's own (for another, use Partitioner::custom)")
            })
        })
    }
}

impl Value for Vec<Assignor> {
    fn parse(text: &str) -> Result<Self, String> {
        let names = [
            ("cooperative-sticky", Assignor::CooperativeSticky),
            ("range", Assignor::Range),
            ("roundrobin", Assignor::RoundRobin),
            ("sticky", Assignor::Sticky),
        ];
        let classes = [
            ("CooperativeStickyAssignor", Assignor::CooperativeSticky),
            ("RangeAssignor", Assignor::Range),
            ("RoundRobinAssignor", Assignor::RoundRobin),
            ("StickyAssignor", Assignor::Sticky),
        ];
        let assignor =
            |name| one_of(java_class(name, "consumer"), &classes).or_else(|_| one_of(name, &names));
        let listed = without_brackets(text).split(',').map(str::trim);
        let assignors = listed.filter(|name| !name.is_empty()).map(assignor);
        assignors.collect::<Result<_, _>>().map_err(|names| {
            format!("a list, each {names}, or a class of Kafka's own (for another, use Assignor::custom)")
        })
    }
}

/// A class's own name if it is in this package of Kafka's clients. Java logs `class` before it.
fn java_class<'a>(text: &'a str, package: &str) -> &'a str {
    let text = text.strip_prefix("class ").unwrap_or(text);
    let expected = format!("org.apache.kafka.clients.{package}");
    match text.rsplit_once('.') {
        Some((path, class))
            if path
                .trim_end_matches(".internals")
                .eq_ignore_ascii_case(&expected) =>
        {
            class
        }
        _ => text,
    }
}

/// A list without the brackets in which Java logs it.
pub(super) fn without_brackets(list: &str) -> &str {
    list.strip_circumfix('[', ']').unwrap_or(list)
}

pub(super) fn one_of<T: Clone>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        format!("one of {}", names.join(", "))
    })
}

/// The form `PnDTnHnMn.nS`, which is all that KIP-1106 allows.
fn iso_8601(text: &str) -> Option<Duration> {
    let units = text
        .strip_prefix('P')
        .filter(|units| !units.is_empty() && !units.ends_with('T'))?;
    let (days, time) = units.split_once('T').unwrap_or((units, ""));
    let mut total = Duration::ZERO;
    for (mut rest, units) in [
        (days, &[('D', 86_400.0)][..]),
        (time, &[('H', 3600.0), ('M', 60.0), ('S', 1.0)]),
    ] {
        for (unit, seconds) in units {
            if let Some((number, after)) = rest.split_once(*unit) {
                let part =
                    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?;
                total = total.checked_add(part)?;
                rest = after;
            }
        }
        if !rest.is_empty() {
            return None;
        }
    }
    Some(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reset_ages_are_read_as_java_reads_them() {
        for (text, seconds) in [("P2D", 172_800), ("PT1H30M", 5400), ("p1dt2s", 86_402)] {
            let policy = OffsetReset::parse(&format!("by_duration:{text}"));
            assert_eq!(
                policy,
                Ok(OffsetReset::ByDuration(Duration::from_secs(seconds)))
            );
        }
        for text in ["", "P", "PT", "P1M", "PT-1H", "PT1S1H", "1h"] {
            assert!(
                OffsetReset::parse(&format!("by_duration:{text}")).is_err(),
                "{text}"
            );
        }
    }
}
