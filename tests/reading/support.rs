//! What the scenarios share.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use ottla::{
    Consumer, ConsumerBuilder, Error, Event, OwnedRecord, Partition, Reader, Records, Reset, Start,
};
use ottla_records::{BodyWriter, Codec, Header, NewRecord};
pub(crate) use ottla_tests::{Buffered, assert_mentions, millis, seconds};
use ottla_tests::{Result, Stage};
use tokio::time::sleep;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

/// A topic whose one partition holds these numbers, in one write.
pub(crate) fn numbered(stage: &Stage, numbers: Range<i64>) -> Result<(String, Partition)> {
    let topic = stage.topic(1)?;
    stage.write(&topic, 0, numbers)?;
    let partition = Partition::new(&topic, 0);
    Ok((topic, partition))
}

/// A consumer of all of a topic, still to be built.
pub(crate) async fn reading(stage: &Stage, topic: &str) -> Result<ConsumerBuilder> {
    let consumer = stage.client().await?.consumer();
    Ok(consumer.assign_topic(topic, Start::Earliest))
}

/// Fails if the future is not woken in time. Unlike `timeout` it does not poll the future once more
/// at the deadline, which would hide a lost wake-up.
pub(crate) async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        biased;
        () = sleep(limit) => bail!("nothing came in {limit:?}"),
        output = future => Ok(output),
    }
}

pub(crate) fn offsets(records: &Records) -> Vec<i64> {
    records.iter().map(|record| record.offset()).collect()
}

pub(crate) fn text(record: &OwnedRecord) -> String {
    String::from_utf8_lossy(record.value().unwrap_or_default()).into_owned()
}

/// Copies the records, and marks them as done.
pub(crate) fn finish(records: Records) -> Vec<OwnedRecord> {
    let copies = records.iter().map(|record| record.to_owned()).collect();
    records.done();
    copies
}

/// Finishes polls until they have given at least `count` records.
pub(crate) async fn take(consumer: &mut Consumer, count: usize) -> Result<Vec<OwnedRecord>> {
    let mut taken = Vec::new();
    while taken.len() < count {
        taken.extend(finish(within(seconds(100), consumer.poll()).await??));
    }
    Ok(taken)
}

/// Finishes the next records, which must have exactly these offsets.
pub(crate) async fn expect_offsets(
    consumer: &mut Consumer,
    expected: impl IntoIterator<Item = i64>,
) -> Result<()> {
    let expected: Vec<_> = expected.into_iter().collect();
    let taken = take(consumer, expected.len()).await?;
    let offsets: Vec<_> = taken.iter().map(OwnedRecord::offset).collect();
    ensure!(offsets == expected, "{offsets:?} came, not {expected:?}");
    Ok(())
}

/// Finishes the next records, which must have exactly these values.
pub(crate) async fn expect_texts(consumer: &mut Consumer, expected: &[&str]) -> Result<()> {
    let taken = take(consumer, expected.len()).await?;
    let texts: Vec<_> = taken.iter().map(text).collect();
    ensure!(texts == expected, "{texts:?} came, not {expected:?}");
    Ok(())
}

pub(crate) async fn expect_silence(consumer: &mut Consumer) -> Result<()> {
    let records = consumer.poll().within(millis(700)).await?;
    ensure!(records.is_none(), "{records:?} came");
    Ok(())
}

pub(crate) async fn expect_error(consumer: &mut Consumer) -> Result<Error> {
    let polled = within(seconds(100), consumer.poll()).await?;
    polled.err().context("records came, and not an error")
}

pub(crate) async fn expect_reset(consumer: &mut Consumer) -> Result<Reset> {
    match within(seconds(100), consumer.next_event()).await?? {
        Event::Reset(reset) => Ok(reset),
        other => bail!("{other:?} came, and not a reset"),
    }
}

pub(crate) async fn read_to_end(reader: &mut Reader) -> Result<Vec<OwnedRecord>> {
    let mut taken = Vec::new();
    while let Some(records) = within(seconds(100), reader.poll()).await?? {
        taken.extend(finish(records));
    }
    Ok(taken)
}

/// The bytes of a batch, after `adjust` has changed its header or its compressed body.
pub(crate) fn batch_of(
    codec: Codec,
    values: &[&[u8]],
    adjust: impl FnOnce(&mut Header, &mut Vec<u8>),
) -> Result<Vec<u8>> {
    let (mut writer, mut plain, mut body) = (BodyWriter::default(), Vec::new(), Vec::new());
    for value in values {
        writer.append(&mut plain, &NewRecord::new(0, None, Some(value), &[]));
    }
    codec.compress(None, &plain, &mut body)?;
    let mut header = Header {
        codec,
        ..writer.header()
    };
    adjust(&mut header, &mut body);
    Ok([&header.encode(&body)[..], &body].concat())
}

/// Appends `batches` equal batches of `size` bytes each before compression, in records of 8 KiB
/// that are all zeros.
pub(crate) fn fill(
    stage: &Stage,
    (topic, partition): (&str, i32),
    codec: Codec,
    batches: usize,
    size: usize,
) -> Result<usize> {
    let values = vec![&[0; 8 * KIB][..]; size / (8 * KIB)];
    let batch = batch_of(codec, &values, |_, _| {})?;
    for _ in 0..batches {
        let cluster = stage.cluster();
        cluster.append_raw(topic, partition, &batch, values.len() as i32);
    }
    Ok(batches * values.len())
}
