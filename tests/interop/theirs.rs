//! ottla reads what Java's producer and kcat write.

use anyhow::ensure;
use ottla::{RecordRef, Start};
use ottla_rig::{Header, NewRecord, Tool};
use ottla_tests::{Result, Setup, Stage};
use tokio::task::block_in_place;

use crate::samples::{Sample, headers};
use crate::stored::{check_batches, new_topic};

#[test]
#[ignore = "needs real Kafka"]
fn every_codec_of_java_is_read() -> Result<()> {
    Setup::new().run_real(async |stage| {
        let topic = new_topic(stage)?;
        let writer = stage.kafka().witness().writer(&topic);
        let writer = writer
            .setting("batch.size", 1_000_000)
            .setting("linger.ms", 10_000);
        let mut written = Vec::new();
        for sample in Sample::all() {
            let records = sample.records();
            block_in_place(|| writer.clone().codec(sample.codec).write(&records))?;
            written.extend(records);
        }
        check_reading(stage, &topic, &written).await
    })
}

#[test]
#[ignore = "needs real Kafka and kcat"]
fn every_codec_of_librdkafka_is_read() -> Result<()> {
    Setup::new().run_real(async |stage| {
        for makes_nulls in [false, true] {
            let topic = new_topic(stage)?;
            let mut written = Vec::new();
            for sample in Sample::all() {
                written.extend(write_with_kcat(stage, &topic, sample, makes_nulls)?);
            }
            check_reading(stage, &topic, &written).await?;
        }
        Ok(())
    })
}

/// One run of kcat writes either empty keys and values or null ones, and the same headers on all.
fn write_with_kcat(
    stage: &Stage,
    topic: &str,
    sample: Sample,
    makes_nulls: bool,
) -> Result<Vec<NewRecord>> {
    let large = sample.values().into_iter().map(|value| ("large", value));
    let pairs = large.chain([("", b"value".to_vec()), ("key", Vec::new())]);
    let stored = |bytes: Vec<u8>| Some(bytes).filter(|bytes| !(makes_nulls && bytes.is_empty()));
    let (mut input, mut records) = (Vec::new(), Vec::new());
    for (key, value) in pairs {
        input.extend([key.as_bytes(), b"|", &value, b"\n"].concat());
        records.push(NewRecord {
            key: stored(key.into()),
            value: stored(value),
            headers: headers(),
            ..NewRecord::default()
        });
    }

    let kcat = Tool::kcat(&stage.kafka().bootstrap())
        .args([
            "-P",
            "-t",
            topic,
            "-p",
            "0",
            "-K",
            "|",
            "-z",
            sample.codec.name(),
        ])
        .args([
            "-H", "trace=1", "-H", "empty=", "-H", "trace=2", "-H", "null",
        ])
        .args(["-X", "linger.ms=10000", "-X"])
        .arg(format!("batch.num.messages={}", records.len()))
        .args(makes_nulls.then_some("-Z"));
    block_in_place(|| kcat.input(input).run())?;
    Ok(records)
}

async fn check_reading(stage: &Stage, topic: &str, written: &[NewRecord]) -> Result<()> {
    check_batches(stage, topic, written.len() / Sample::all().count())?;
    let consumer = stage.client().await?.consumer();
    let mut reader = consumer
        .assign_topic(topic, Start::Earliest)
        .build_reader()?;
    let mut count = 0;
    while let Some(records) = reader.poll().await? {
        for record in &records {
            let expected = &written[count];
            let mut read = as_written(record);
            read.timestamp = expected.timestamp.and(read.timestamp);
            ensure!(
                record.offset() == count as i64,
                "{record:?} is out of place"
            );
            ensure!(
                read == *expected,
                "{record:?} is {read:?}, not {expected:?}"
            );
            count += 1;
        }
        records.done();
    }
    ensure!(count == written.len(), "only {count} records were read");
    Ok(())
}

fn as_written(record: RecordRef<'_>) -> NewRecord {
    let headers = record.headers().map(|header| Header {
        key: String::from_utf8_lossy(header.name).into_owned(),
        value: header.value.map(Vec::from),
    });
    NewRecord {
        partition: None,
        timestamp: Some(record.timestamp()),
        key: record.key().map(Vec::from),
        value: record.value().map(Vec::from),
        headers: headers.collect(),
    }
}
