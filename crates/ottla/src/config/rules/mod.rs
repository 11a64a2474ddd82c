//! What becomes of the properties of Java's client and librdkafka that the table does not have.

mod java;
mod librdkafka;
mod security;

use super::value::without_brackets;

pub(super) use self::librdkafka::without_topic_prefix;

/// The fate of some properties, which may depend on their value.
pub(super) struct Rule {
    pub(super) names: &'static [&'static str],
    pub(super) verdict: Verdict,
    /// Why, in words that follow the property's name and a colon.
    pub(super) reason: &'static str,
    /// The values that ask for what ottla always does.
    pub(super) met: &'static [&'static str],
    /// The values that are ignored where the rest are refused.
    pub(super) harmless: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Met,
    Ignored,
    Refused,
    Converted(Conversion),
}

/// Another way to write a property of the table.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    pub(super) property: &'static str,
    pub(super) rank: Rank,
    /// The error finishes the sentence "this is not …".
    pub(super) convert: fn(&str) -> Result<String, String>,
}

/// Which counts when one source sets a property under two names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Fallback,
    /// Both, so they must agree.
    Alias,
    Overriding,
}

/// How the names start that serialisers, frameworks and tools keep in a client's properties.
pub(super) const OTHERS_PREFIXES: &[&str] = &[
    "apicurio.",
    "application.",
    "auto.register.schemas",
    "avro.",
    "basic.auth.",
    "bearer.auth.",
    "config.providers.",
    "confluent.",
    "dotnet.",
    "go.",
    "json.",
    "kafkacat.",
    "kcat.",
    "key.converter",
    "key.deserializer.",
    "key.serializer.",
    "key.subject.",
    "latest.compatibility.strict",
    "metrics.context.",
    "normalize.schemas",
    "schema.",
    "specific.",
    "spring.",
    "use.latest.",
    "use.schema.",
    "value.converter",
    "value.deserializer.",
    "value.serializer.",
    "value.subject.",
];

pub(super) fn all() -> impl Iterator<Item = &'static Rule> {
    let java = java::RULES.iter().chain(security::JAVA);
    java.chain(of_librdkafka())
}

/// The names that librdkafka has and Java's client has not.
pub(super) fn librdkafka_names() -> impl Iterator<Item = &'static str> {
    let in_table = librdkafka::IN_TABLE.iter();
    let in_rules = of_librdkafka().flat_map(|rule| rule.names);
    in_table
        .chain(security::LIBRDKAFKA_IN_TABLE)
        .chain(in_rules)
        .copied()
}

fn of_librdkafka() -> impl Iterator<Item = &'static Rule> {
    librdkafka::RULES.iter().chain(security::LIBRDKAFKA)
}

impl Rule {
    pub(super) fn judge(&self, value: &str) -> Verdict {
        let is_among = |values: &[&str]| {
            let mut parts = without_brackets(value)
                .split(',')
                .map(|part| part.trim().trim_start_matches("class "));
            parts.all(|part| values.iter().any(|known| known.eq_ignore_ascii_case(part)))
        };
        // The last two are how Java logs a property that is not set.
        let is_blank = ["", "null", "[]"].contains(&value);
        match self.verdict {
            _ if is_among(self.met) => Verdict::Met,
            Verdict::Refused if is_blank => Verdict::Met,
            Verdict::Refused if is_among(self.harmless) => Verdict::Ignored,
            verdict => verdict,
        }
    }

    const fn unless(mut self, met: &'static [&'static str]) -> Self {
        self.met = met;
        self
    }

    const fn ignoring(mut self, harmless: &'static [&'static str]) -> Self {
        self.harmless = harmless;
        self
    }
}

const fn ignored(names: &'static [&'static str], reason: &'static str) -> Rule {
    rule(names, Verdict::Ignored, reason)
}

const fn refused(names: &'static [&'static str], reason: &'static str) -> Rule {
    rule(names, Verdict::Refused, reason)
}

const fn converted(
    names: &'static [&'static str],
    property: &'static str,
    rank: Rank,
    convert: fn(&str) -> Result<String, String>,
    how: &'static str,
) -> Rule {
    let conversion = Conversion {
        property,
        rank,
        convert,
    };
    rule(names, Verdict::Converted(conversion), how)
}

const fn rule(names: &'static [&'static str], verdict: Verdict, reason: &'static str) -> Rule {
    Rule {
        names,
        verdict,
        reason,
        met: &[],
        harmless: &[],
    }
}

fn unchanged(text: &str) -> Result<String, String> {
    Ok(text.to_owned())
}
