//! The `ottla` binary, run as a user runs it.

#![cfg(unix)]

mod admin;
mod bad_input;
mod consume;
mod dev_cluster;
mod doctor;
mod groups;
mod json;
mod kcat;
mod perf;
mod perf_timing;
mod process;
mod produce;
#[cfg(all(feature = "tls", feature = "msk-iam"))]
mod security;
mod terminal;
mod verifiable;

use ottla_testkit::{Cluster, StoredRecord};

use crate::process::Ottla;

/// One broker on loopback, with a topic named `t`.
fn cluster(partitions: i32) -> Cluster {
    let cluster = Cluster::builder().loopback().unwrap();
    cluster.create_topic("t", partitions);
    cluster
}

fn values(cluster: &Cluster) -> Vec<String> {
    let records = cluster.records("t");
    records.iter().map(StoredRecord::value_text).collect()
}

fn numbers(range: std::ops::Range<usize>) -> impl Iterator<Item = String> {
    range.map(|number| number.to_string())
}

fn file_with(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

#[tokio::test]
async fn the_demo_checks_every_record() {
    let output = Ottla::new("demo").run().await.text();
    assert!(output.contains("Checked all 100000 records"), "{output}");
}

#[tokio::test]
async fn help_has_examples() {
    let tools = ["verifiable-producer", "verifiable-consumer"];
    let commands = [
        "",
        "produce",
        "consume",
        "cluster",
        "topics",
        "topics list",
        "topics describe",
        "topics create",
        "topics delete",
        "groups",
        "groups list",
        "groups describe",
        "groups lag",
        "groups reset",
        "groups delete",
        "perf produce",
        "perf consume",
        "perf latency",
        "doctor",
        "dev-cluster",
        "completions",
    ];
    for command in commands.into_iter().chain(tools) {
        let help = Ottla::new(command).arg("--help").run().await.text();
        let example = format!("ottla {command}");
        let examples = help.split_once("Examples:").map(|(_, rest)| rest);
        assert!(examples.is_some_and(|it| it.contains(&example)), "{help}");
    }
}

#[tokio::test]
async fn bash_completes_subcommands_and_flags() {
    let script = Ottla::new("completions bash").run().await.text();
    for (words, expected) in [
        ("ottla dev", "dev-cluster"),
        ("ottla consume --js", "--json"),
    ] {
        let press_tab = format!(
            "COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _ottla ottla ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; \
             echo -n ${{COMPREPLY[@]}}"
        );
        let file = file_with(&format!("{script}{press_tab}"));
        let bash = std::process::Command::new("bash").arg(file.path()).output();
        assert_eq!(String::from_utf8_lossy(&bash.unwrap().stdout), expected);
    }
}

#[tokio::test]
async fn flags_override_properties_and_those_the_file() {
    use ottla::Compression;

    let cluster = cluster(1);
    let servers = cluster.bootstrap_servers();
    let file = file_with(&format!(
        "bootstrap.servers={servers}\ncompression.type=gzip\n"
    ));
    let line = "compressible".repeat(100);
    for flags in [
        "",
        "-X compression.type=lz4",
        "-z zstd -X compression.type=lz4",
    ] {
        let command = Ottla::new(&format!("produce -t t {flags} -F")).arg(file.path());
        command.feed(&line).await.bytes();
    }
    let codecs: Vec<_> = cluster
        .batches("t", 0)
        .iter()
        .map(|it| it.compression)
        .collect();
    assert_eq!(
        codecs,
        [Compression::Gzip, Compression::Lz4, Compression::Zstd]
    );

    let other = self::cluster(1);
    let command = Ottla::on(&other, "produce -t t --command-config").arg(file.path());
    command.feed("elsewhere").await.bytes();
    assert_eq!(values(&other), ["elsewhere"]);
}
