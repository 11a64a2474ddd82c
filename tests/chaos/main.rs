//! A pipeline on three real brokers that are killed, frozen and restarted, behind a proxy that
//! drops and cuts. One round of every fault runs, or as many as fit in `OTTLA_SOAK_MINUTES`.

mod faults;
mod subject;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use ottla_rig::{Isolation, Kafka, NewTopic};

use self::faults::FAULTS;
use self::subject::{Sample, Subject};

const TOPICS: [&str; 2] = ["input", "output"];
const LOG_LINES: usize = 300;

#[test]
#[ignore = "needs real Kafka"]
fn a_pipeline_loses_nothing_and_leaks_nothing() -> Result<()> {
    let minutes = std::env::var("OTTLA_SOAK_MINUTES").map_or(Ok(0), |text| text.parse())?;
    let kafka = Kafka::builder().brokers(3).proxied().start()?;
    run(&kafka, minutes).inspect_err(|_| print_logs(&kafka))
}

fn run(kafka: &Kafka, minutes: u64) -> Result<()> {
    let end = Instant::now() + Duration::from_secs(60 * minutes);
    for topic in TOPICS {
        let topic = NewTopic::new(topic).partitions(6);
        kafka.witness().create_topic(&topic)?;
    }

    let mut subject = Subject::start(kafka)?;
    let (mut rng, mut samples) = (Rng::with_seed(minutes), vec![subject.catch_up()?]);
    while samples.len() == 1 || Instant::now() < end {
        for (name, fault) in FAULTS {
            fault(kafka, &mut rng, &mut subject).context(name)?;
            let sample = subject.catch_up().context(name)?;
            eprintln!("after {name}: {sample:?}");
            samples.push(sample);
        }
    }

    let last = subject.finish()?;
    eprintln!("in the end: {last:?}");
    for topic in TOPICS {
        check_each_once_in_order(kafka, topic, last.sent)?;
    }
    check_flat(&samples)
}

fn print_logs(kafka: &Kafka) {
    for broker in kafka.brokers() {
        let log = broker.log();
        let lines: Vec<_> = log.lines().collect();
        let last = lines.rchunks(LOG_LINES).next().unwrap_or_default();
        eprintln!("broker {}:\n{}", broker.id(), last.join("\n"));
    }
}

/// Java reads the topic. Each key's values count up from 0.
fn check_each_once_in_order(kafka: &Kafka, topic: &str, sent: u64) -> Result<()> {
    let records = kafka.witness().read(topic, Isolation::ReadCommitted)?;
    let mut next = BTreeMap::new();
    for record in &records {
        let expected: &mut u64 = next.entry(&record.key).or_default();
        let is_next = record.value.as_deref() == Some(&expected.to_be_bytes());
        ensure!(is_next, "{topic} has {record:?} in place of {expected}");
        *expected += 1;
    }
    let stored = records.len() as u64;
    ensure!(stored == sent, "{topic} has {stored} records of {sent}");
    Ok(())
}

/// Connections open as leaders move, so the levels vary. A leak would outgrow that.
fn check_flat(samples: &[Sample]) -> Result<()> {
    let (early, late) = samples.split_at(samples.len() / 2);
    let check = |name: &str, level: fn(&Sample) -> u64| {
        let peak = |samples: &[Sample]| samples.iter().map(level).max().unwrap_or(0);
        let (early, late) = (peak(early), peak(late));
        eprintln!("{name}: at most {early} in the first half, and {late} in the second");
        ensure!(late <= early + early / 2, "{name}: {early}, then {late}");
        Ok(())
    };
    check("resident KiB", |sample| sample.resident_kib)?;
    check("tasks", |sample| sample.tasks)?;
    check("descriptors", |sample| sample.descriptors)
}
