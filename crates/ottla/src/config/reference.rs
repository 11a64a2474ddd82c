//! Writes the reference page from the table and the rules, and checks those against each other.

use std::collections::BTreeSet;

use super::names;
use super::rules::{self, OTHERS_PREFIXES, Rule, Verdict};
use super::table::{PROPERTIES, Property, Scope, Values};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
/// The text above this line is written by people, and the rest by [`tables`].
const MARK: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p ottla --lib reference -->\n";

/// The defaults that differ, in Java 4.4 and in librdkafka 2. Blank is for a client that lacks the
/// property.
const OTHER_DEFAULTS: &[(&str, &str, &str)] = &[
    ("allow.auto.create.topics", "true", "false"),
    ("auto.offset.reset", "latest", "largest"),
    ("batch.num.messages", "", "10000"),
    ("batch.size", "16384", "1000000"),
    ("buffer.memory", "33554432", "1073741824"),
    ("check.crcs", "true", "false"),
    ("client.id", "generated", "rdkafka"),
    ("compression.zstd.level", "3", ""),
    ("connections.max.idle.ms", "540000", "0"),
    ("delivery.timeout.ms", "120000", "300000"),
    ("enable.idempotence", "true", "false"),
    ("fetch.memory", "", "67108864"),
    ("isolation.level", "read_uncommitted", "read_committed"),
    ("max.in.flight.requests.per.connection", "5", "1000000"),
    ("max.partition.fetch.bytes", "1048576", "1048576"),
    ("max.request.size", "1048576", "1000000"),
    ("metadata.max.age.ms", "300000", "900000"),
    (
        "partition.assignment.strategy",
        "range,cooperative-sticky",
        "range,roundrobin",
    ),
    ("partitioner", "murmur2_random", "consistent_random"),
    ("queue.buffering.max.messages", "", "100000"),
    ("receive.buffer.bytes", "32768 (producer), 65536", "0"),
    ("receive.message.max.bytes", "", "100000000"),
    ("reconnect.backoff.max.ms", "1000", "10000"),
    ("reconnect.backoff.ms", "50", "100"),
    ("send.buffer.bytes", "131072", "0"),
    ("socket.connection.setup.timeout.ms", "10000", "30000"),
    ("topic.metadata.propagation.max.ms", "", "30000"),
];

fn tables() -> String {
    let mut page = String::new();
    let mut scopes: Vec<Scope> = PROPERTIES.iter().map(|property| property.scope).collect();
    scopes.dedup();
    for scope in scopes {
        let own = PROPERTIES.iter().filter(|property| property.scope == scope);
        let columns = "Property | Method | Default | Value | Meaning";
        page += &table(title(scope), columns, own.map(setting_row));
    }
    let defaults = OTHER_DEFAULTS.iter().map(|(name, java, librdkafka)| {
        let ours = default(names::property(name).unwrap());
        format!("`{name}` | {ours} | {java} | {librdkafka}")
    });
    page += &table(
        "Defaults that differ",
        "Property | ottla | Java 4.4 | librdkafka",
        defaults,
    );

    let converted = rules::all().filter_map(|rule| match rule.verdict {
        Verdict::Converted(to) => Some(format!(
            "{} | `{}` | {}",
            marked(rule.names),
            to.property,
            rule.reason
        )),
        _ => None,
    });
    page += &table("Converted properties", "Property | Sets | How", converted);

    let ignored = rules::all().filter(|rule| matches!(rule.verdict, Verdict::Ignored));
    page += &table(
        "Ignored properties",
        "Property | Except | Why",
        ignored.map(rule_row),
    );
    page += &format!(
        "\nSo is every name that starts with one of {}.\n",
        quoted(OTHERS_PREFIXES)
    );

    let refused = rules::all().filter(|rule| matches!(rule.verdict, Verdict::Refused));
    page + &table(
        "Refused properties",
        "Property | Except | Why",
        refused.map(rule_row),
    )
}

fn title(scope: Scope) -> &'static str {
    match scope {
        Scope::Client => "The client",
        Scope::Either => "The client, or one producer or consumer",
        Scope::Producer => "Producers",
        Scope::Consumer => "Consumers",
    }
}

fn table(title: &str, columns: &str, rows: impl Iterator<Item = String>) -> String {
    let rule = "---|".repeat(columns.split('|').count());
    let rows: String = rows.map(|row| format!("| {row} |\n")).collect();
    format!("\n## {title}\n\n| {columns} |\n|{rule}\n{rows}")
}

fn setting_row(property: &Property) -> String {
    // What a type expects is what it says of a text that nothing can be.
    let expected = (property.set)(&mut Values::default(), "\0").err();
    let any = if property.is_secret {
        "a secret"
    } else {
        "text"
    };
    format!(
        "{} | `{}` | {} | {} | {}",
        marked(property.names),
        property.reference.method,
        default(property),
        expected.as_deref().unwrap_or(any),
        property.reference.docs.trim().replace('|', "\\|"),
    )
}

fn rule_row(rule: &Rule) -> String {
    let cases = [(rule.met, "honoured"), (rule.harmless, "ignored")];
    let cases = cases.iter().filter(|(values, _)| !values.is_empty());
    let cases: Vec<_> = cases
        .map(|(values, fate)| format!("{}: {fate}", quoted(values)))
        .collect();
    format!(
        "{} | {} | {}",
        marked(rule.names),
        cases.join("; "),
        rule.reason
    )
}

fn default(property: &Property) -> String {
    let default = property.reference.default;
    default.map_or("unset".to_owned(), |text| format!("`{text}`"))
}

fn marked(names: &[&str]) -> String {
    let names = names.iter().map(|name| match names::librdkafka_only(name) {
        Some(_) => format!("`{name}`†"),
        None => format!("`{name}`"),
    });
    names.collect::<Vec<_>>().join(", ")
}

fn quoted(words: &[&str]) -> String {
    format!("`{}`", words.join("`, `"))
}

#[test]
fn the_page_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (introduction, found) = page.split_once(MARK).unwrap();
    match std::env::var_os("UPDATE_DOCS") {
        Some(_) => std::fs::write(PAGE, format!("{introduction}{MARK}{}", tables())).unwrap(),
        None => assert!(found == tables(), "docs/settings.md is out of date. {MARK}"),
    }
}

#[test]
fn every_default_parses() {
    for property in PROPERTIES {
        if let Some(default) = property.reference.default {
            let parsed = (property.set)(&mut Values::default(), default);
            assert_eq!(parsed, Ok(()), "{:?}", property.names);
        }
    }
}

#[test]
fn no_name_has_two_meanings() {
    let in_table = PROPERTIES.iter().flat_map(|property| property.names);
    let mut seen = BTreeSet::new();
    let all = in_table.chain(rules::all().flat_map(|rule| rule.names));
    let repeated: Vec<_> = all.filter(|name| !seen.insert(**name)).collect();
    assert!(repeated.is_empty(), "{repeated:?}");
}

#[test]
fn the_rules_refer_only_to_known_names() {
    for name in rules::librdkafka_names() {
        assert!(names::find(name).is_some(), "{name}");
    }
    for rule in rules::all() {
        if let Verdict::Converted(to) = rule.verdict {
            assert!(names::property(to.property).is_some(), "{}", to.property);
        }
    }
}
