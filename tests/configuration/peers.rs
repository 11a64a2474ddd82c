//! The properties that Java's client and librdkafka really have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use ottla::{Client, Config, Record, Start};
use ottla_rig::{Tool, Version};
use ottla_tests::{Result, Setup, Stage};

use crate::load;

const PAGE: &str = include_str!("../../docs/settings.md");

/// Java's defaults, as lines of `name = value`.
static JAVA: LazyLock<String> = LazyLock::new(|| {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/configuration/Defaults.java");
    printed(Tool::class(source, Version::V4_4))
});

/// kcat wants a broker's address even to print its properties.
fn kcat(subject: &str) -> String {
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    printed(Tool::kcat(&unused.local_addr().unwrap().to_string()).args(["-X", subject]))
}

fn printed(tool: Tool) -> String {
    String::from_utf8(tool.run().unwrap()).unwrap()
}

fn defaults(dump: &str) -> BTreeMap<&str, &str> {
    dump.lines()
        .filter_map(|line| line.split_once(" = "))
        .collect()
}

/// The names in `kcat -X list`, which has aliases, and in its dump, which has hidden ones.
fn librdkafka_names() -> BTreeSet<String> {
    let (list, dump) = (kcat("list"), kcat("dump"));
    let listed = list
        .lines()
        .filter_map(|line| Some(line.split_once('|')?.0.trim()));
    let names = listed.chain(defaults(&dump).into_keys());
    let names = names.filter(|name| name.starts_with(|first: char| first.is_ascii_lowercase()));
    names.map(str::to_owned).collect()
}

#[test]
#[ignore = "needs Kafka's jars and kcat"]
fn every_property_of_either_client_is_known() {
    let (java, librdkafka) = (defaults(&JAVA), librdkafka_names());
    assert!(java.len() > 130 && librdkafka.len() > 150);
    let names = java
        .keys()
        .copied()
        .chain(librdkafka.iter().map(String::as_str));
    let is_unknown = |name: &&str| match Config::new().set(name, "") {
        Ok(_) => !PAGE.contains(&format!("`{name}`")),
        Err(error) => error.to_string().contains("unknown setting"),
    };
    assert_eq!(names.filter(is_unknown).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs Kafka's jars and kcat"]
fn exactly_the_names_that_java_lacks_count_as_librdkafkas() {
    let (java, librdkafka) = (defaults(&JAVA), librdkafka_names());
    let names = java
        .keys()
        .copied()
        .chain(librdkafka.iter().map(String::as_str));
    let is_wrong = |name: &&str| PAGE.contains(&format!("`{name}`†")) == java.contains_key(name);
    assert_eq!(names.filter(is_wrong).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs Kafka's jars and kcat"]
fn the_page_lists_every_numeric_default_that_differs() {
    let (settings, rest) = PAGE.split_once("## Defaults that differ").unwrap();
    let (differences, _) = rest.split_once("\n## ").unwrap();
    let librdkafka = kcat("dump");
    // The topic section that follows repeats names for the legacy consumer.
    let (global, topic) = librdkafka.split_once("# Topic config").unwrap();
    let librdkafka = format!("{topic}{global}");
    let mut compared = 0;
    for row in settings.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split(" | ").collect();
        let names: Vec<_> = cells[0].split('`').skip(1).step_by(2).collect();
        let ours = cells.get(2).map_or("", |cell| cell.trim_matches('`'));
        let listed = differences
            .lines()
            .find(|line| line.starts_with(&format!("| `{}` ", names[0])));
        for (column, theirs) in [(2, defaults(&JAVA)), (3, defaults(&librdkafka))] {
            let theirs = names.iter().find_map(|name| theirs.get(name));
            let Some(theirs) =
                theirs.filter(|_| ours.parse::<i64>().is_ok() || ours.parse::<bool>().is_ok())
            else {
                continue;
            };
            let stated = listed.map_or(ours, |row| row.split(" | ").nth(column).unwrap());
            assert!(
                stated.split_whitespace().any(|word| word == *theirs),
                "{names:?} is {theirs}, not {stated}"
            );
            compared += 1;
        }
    }
    assert!(compared > 50, "{compared}");
}

#[test]
#[ignore = "needs real Kafka and kcat"]
fn a_dump_of_either_clients_defaults_loads_and_works() -> Result<()> {
    let dumps = [JAVA.clone(), kcat("dump")];
    Setup::new().run_real(async |stage| {
        for dump in &dumps {
            write_and_read(stage, load(Config::new(), dump)?).await?;
        }
        Ok(())
    })
}

async fn write_and_read(stage: &Stage, config: Config) -> Result<()> {
    assert_eq!(config.advice(), []);
    let (name, group) = (stage.topic(1)?, stage.name("group"));
    let client = Client::connect(config.bootstrap_servers(stage.kafka().bootstrap())).await?;
    client
        .producer()
        .build()?
        .topic(&name)
        .write(Record::new("v").key("k"))
        .await?;

    let consumer = client.consumer().group(&group);
    let mut consumer = consumer.assign_topic(&name, Start::Earliest).build()?;
    let records = consumer.poll().await?;
    assert_eq!(records.iter().next().unwrap().value(), Some(&b"v"[..]));
    records.done();
    consumer.close().await?;
    assert_eq!(stage.committed(&group, &name)?, [(0, 1)].into());
    Ok(())
}
