//! Java's console consumer and kcat read what ottla writes.

use anyhow::ensure;
use ottla::Record;
use ottla_rig::{NewRecord, Tool};
use ottla_tests::{Result, Setup, Stage};
use tokio::task::block_in_place;

use crate::samples::Sample;
use crate::stored::{check_batches, new_topic};

#[test]
#[ignore = "needs real Kafka and kcat"]
fn java_and_librdkafka_read_every_codec() -> Result<()> {
    Setup::new().run_real(async |stage| {
        let topic = new_topic(stage)?;
        let mut written = Vec::new();
        for sample in Sample::all() {
            write(stage, &topic, sample).await?;
            written.extend(sample.records());
        }
        check_batches(stage, &topic, written.len() / Sample::all().count())?;

        let bootstrap = stage.kafka().bootstrap();
        let mut java = Tool::java("consumer.ConsoleConsumer", &bootstrap)
            .args(["--topic", &topic, "--partition=0", "--offset=earliest"])
            .arg(format!("--max-messages={}", written.len()));
        for field in ["timestamp", "offset", "headers", "key"] {
            java = java.args(["--formatter-property", &format!("print.{field}=true")]);
        }
        check_output(java, &written, as_java_prints)?;

        let kcat = Tool::kcat(&bootstrap)
            .args(["-C", "-e", "-t", &topic, "-X", "check.crcs=true"])
            .args(["-f", r"%T\t%o\t%h\t%K\t%S\t%k\t%s\n"]);
        check_output(kcat, &written, as_kcat_prints)
    })
}

async fn write(stage: &Stage, topic: &str, sample: Sample) -> Result<()> {
    let producer = stage.client().await?.producer();
    let producer = producer.set("compression.type", sample.codec.name())?;
    let producer = producer.set("linger.ms", "60000")?.build()?;
    let topic = producer.topic(topic);
    for record in sample.records() {
        let headers = record.headers.iter().map(|header| ottla::Header {
            name: header.key.as_bytes(),
            value: header.value.as_deref(),
        });
        let ours = Record::from_parts(record.key.as_deref(), record.value.as_deref());
        let time = record.timestamp.unwrap_or_default();
        topic.send(ours.headers(headers).timestamp(time)).await?;
    }
    Ok(producer.close().await?)
}

/// `fields` gives what the tool prints of the record at an offset, between tabs.
fn check_output(
    tool: Tool,
    written: &[NewRecord],
    fields: fn(usize, &NewRecord) -> Vec<Vec<u8>>,
) -> Result<()> {
    let output = block_in_place(|| tool.run())?;
    let mut rest = &output[..];
    for (offset, record) in written.iter().enumerate() {
        let mut line = fields(offset, record).join(&b'\t');
        line.push(b'\n');
        let printed = rest
            .split_off(..line.len().min(rest.len()))
            .unwrap_or_default();
        ensure!(
            printed == line,
            "it printed\n{}\ninstead of\n{}",
            printed.escape_ascii(),
            line.escape_ascii()
        );
    }
    ensure!(rest.is_empty(), "it also printed {}", rest.escape_ascii());
    Ok(())
}

fn as_java_prints(offset: usize, record: &NewRecord) -> Vec<Vec<u8>> {
    let or_null = |bytes: &Option<Vec<u8>>| bytes.clone().unwrap_or("null".into());
    let headers = match record.headers.is_empty() {
        true => "NO_HEADERS".into(),
        false => headers(record, ":", "null"),
    };
    vec![
        format!("CreateTime:{}", record.timestamp.unwrap_or_default()).into(),
        format!("Offset:{offset}").into(),
        headers,
        or_null(&record.key),
        or_null(&record.value),
    ]
}

fn as_kcat_prints(offset: usize, record: &NewRecord) -> Vec<Vec<u8>> {
    let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(-1, |bytes| bytes.len() as i64);
    vec![
        record.timestamp.unwrap_or_default().to_string().into(),
        offset.to_string().into(),
        headers(record, "=", "NULL"),
        length(&record.key).to_string().into(),
        length(&record.value).to_string().into(),
        record.key.clone().unwrap_or_default(),
        record.value.clone().unwrap_or_default(),
    ]
}

fn headers(record: &NewRecord, separator: &str, null: &str) -> Vec<u8> {
    let pairs = record.headers.iter().map(|header| {
        let value = header.value.as_deref().unwrap_or(null.as_bytes());
        [header.key.as_bytes(), separator.as_bytes(), value].concat()
    });
    pairs.collect::<Vec<_>>().join(&b',')
}
