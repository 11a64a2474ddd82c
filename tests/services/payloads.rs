//! Values that are compressed one by one.

use std::io::{Seek, Write};
use std::process::Command;

use ottla::{Compression, ErrorKind, Record, Text};
use ottla_testkit::SeedRecord;
use ottla_tests::{Result, Setup, Stage, assert_says, scenario};

use crate::read;

const HEADER: &str = "ottla.compression";
const CODECS: [(Compression, &str); 4] = [
    (Compression::Gzip, "1:gzip"),
    (Compression::Snappy, "1:snappy"),
    (Compression::Lz4, "1:lz4"),
    (Compression::Zstd, "1:zstd"),
];

fn long_text() -> String {
    "the same words again, ".repeat(100)
}

scenario!(values_are_compressed_alone_and_others_pass_through);
async fn values_are_compressed_alone_and_others_pass_through(stage: &Stage) -> Result<()> {
    let (name, text) = (stage.topic(1)?, long_text());
    let producer = stage.client().await?.producer().build()?;
    for (codec, _) in CODECS {
        let topic = producer.topic(&name).compress_values(codec)?;
        topic.clone().send(Record::new(&text).key("k")).await?;
    }
    let topic = producer.topic(&name).compress_values(Compression::Zstd)?;
    topic.try_send(Record::new(&text))?;
    let group = [
        Record::new(&text),
        Record::new("short"),
        Record::tombstone("k"),
    ];
    topic.send_all(&group).await?.await?;

    let stored = stage.read(&name)?;
    for (record, (_, label)) in stored.iter().zip(CODECS) {
        assert_eq!(record.headers, [(HEADER.into(), Some(label.into()))]);
        assert_eq!(record.key.as_deref(), Some(&b"k"[..]));
    }
    let is_small = |record: &ottla_tests::Stored| record.value.as_ref().unwrap().len() < 200;
    assert!(stored[..6].iter().all(is_small));
    assert_eq!(
        (stored[6].text(), stored[6].headers.len()),
        ("short".into(), 0)
    );
    assert_eq!(gunzip(stored[0].value.as_ref().unwrap())?, text);

    let records = read(stage, &name, &[]).await?;
    for record in &records[..6] {
        assert_eq!(record.decode_value(&Text)?.as_ref(), Some(&text));
    }
    assert_eq!(records[6].plain_value()?.as_deref(), Some(&b"short"[..]));
    assert_eq!(records[7].plain_value()?, None);
    Ok(())
}

fn gunzip(bytes: &[u8]) -> Result<String> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    let output = Command::new("gzip").arg("-d").stdin(file).output()?;
    Ok(String::from_utf8(output.stdout)?)
}

scenario!(a_copied_record_is_not_compressed_twice);
async fn a_copied_record_is_not_compressed_twice(stage: &Stage) -> Result<()> {
    let (name, text) = (stage.topic(1)?, "a".repeat(500_000));
    let producer = stage.client().await?.producer().build()?;
    let topic = producer.topic(&name).compress_values(Compression::Snappy)?;
    topic.write(Record::new(&text)).await?;
    let first = &read(stage, &name, &[]).await?[0];
    let copy = Record::from_parts(None, first.value()).headers(first.headers());
    topic.write(copy).await?;
    let second = &read(stage, &name, &[]).await?[1];
    assert_eq!(second.decode_value(&Text)?, Some(text));
    Ok(())
}

/// Bytes that a release has written must open in every later one.
#[test]
fn the_first_version_of_the_format_opens() -> Result<()> {
    let values: [&[u8]; 4] = [
        b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x4c\x4a\x06\0\xc2\x41\x24\x35\x03\0\0\0",
        b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01\0\0\0\x05\x03\x08abc",
        b"\x04\x22\x4d\x18\x60\x40\x82\x03\0\0\x80abc\0\0\0\0",
        b"\x28\xb5\x2f\xfd\x20\x03\x19\0\0abc",
    ];
    Setup::new().run_embedded(async |stage| {
        let name = stage.topic(1)?;
        let seed = |(value, (_, label))| SeedRecord::new(value).header(HEADER, label);
        let seeds = values.into_iter().zip(CODECS).map(seed);
        stage.cluster().seed(&name, 0, seeds);
        let records = read(stage, &name, &[]).await?;
        let texts: ottla::Result<Vec<_>> =
            records.iter().map(|it| it.decode_value(&Text)).collect();
        assert_eq!(texts?, vec![Some("abc".to_owned()); 4]);
        Ok(())
    })
}

scenario!(a_value_that_is_too_large_damaged_or_unknown_fails_alone);
async fn a_value_that_is_too_large_damaged_or_unknown_fails_alone(stage: &Stage) -> Result<()> {
    let name = stage.topic(1)?;
    let producer = stage.client().await?.producer().build()?;
    let topic = producer.topic(&name).compress_values(Compression::Zstd)?;
    topic.send(Record::new(&vec![0; 20 << 20])).await?;
    for label in ["1:gzip", "2:zstd"] {
        topic.send(Record::new("abc").header(HEADER, label)).await?;
    }
    topic.write(Record::new(&long_text())).await?;

    let limit = ("max.decompressed.batch.bytes", "1000000");
    let records = read(stage, &name, &[limit]).await?;
    let error = |index: usize| records[index].plain_value().unwrap_err();
    assert_says(&error(0), ErrorKind::RecordTooLarge, &[limit.0, "-0@0"]);
    assert_says(&error(1), ErrorKind::Corrupt, &["-0@1"]);
    assert_says(&error(2), ErrorKind::Unsupported, &[HEADER]);
    assert_eq!(records[3].decode_value(&Text)?, Some(long_text()));
    Ok(())
}
