//! The batches as the broker stores them, read without any client.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, ensure};
use ottla_records::Header;
use ottla_tests::{Result, Stage};

use crate::samples::Sample;

const BLOCK: usize = 64 << 10;

/// A topic of one partition, which keeps old records and leaves batches as they were sent.
pub(crate) fn new_topic(stage: &Stage) -> Result<String> {
    let topic = stage.name("topic");
    let settings = [("retention.ms", "-1"), ("compression.type", "producer")];
    stage.create_topic(&topic, 1, &settings)?;
    Ok(topic)
}

/// Checks that each sample is one batch of `count` records, of its codec and size.
pub(crate) fn check_batches(stage: &Stage, topic: &str, count: usize) -> Result<()> {
    let log = fetch(stage, topic)?;
    let mut rest = &log[..];
    for sample in Sample::all() {
        let (header, size) = Header::parse(rest)?.context("a batch is missing")?;
        rest = &rest[size..];
        ensure!(
            header.codec.to_string() == sample.codec.name(),
            "{header:?} is not {sample:?}"
        );
        ensure!(
            header.count as usize == count,
            "{header:?} is only part of {sample:?}"
        );
        let is_right_size = match sample.is_compressible && sample.codec.name() != "none" {
            true => size < BLOCK / 2,
            false => size > 2 * BLOCK,
        };
        ensure!(is_right_size, "{sample:?} takes {size} bytes");
    }
    ensure!(rest.is_empty(), "there are more batches than samples");
    Ok(())
}

/// All of partition 0, by a Fetch of version 10: the first that may carry zstd.
fn fetch(stage: &Stage, topic: &str) -> Result<Vec<u8>> {
    let (zero, one, none) = (0_i32.to_be_bytes(), 1_i32.to_be_bytes(), [0xff; 4]);
    let most = i32::MAX.to_be_bytes();
    let name = [&(topic.len() as i16).to_be_bytes(), topic.as_bytes()].concat();
    // The key, the version, a correlation id and an empty client id.
    let header = [&[0, 1, 0, 10][..], &zero, &[0, 0]].concat();
    // No replica, no wait, no least size, the most bytes, uncommitted, and no session.
    let options = [&none[..], &zero, &zero, &most, &[0], &zero, &none].concat();
    // The index, no leader epoch, the offset, no log start, and the most bytes.
    let partition = [&zero[..], &none, &[0; 8], &[0xff; 8], &most].concat();
    let request = [&header[..], &options, &one, &name, &one, &partition, &zero].concat();

    let mut socket = TcpStream::connect(stage.kafka().broker(1).direct_address())?;
    socket.write_all(&(request.len() as i32).to_be_bytes())?;
    socket.write_all(&request)?;
    let mut size = [0; 4];
    socket.read_exact(&mut size)?;
    let mut reply = vec![0; u32::from_be_bytes(size) as usize];
    socket.read_exact(&mut reply)?;

    // With one partition and no aborted transactions, all fields before the records have fixed sizes.
    let fields_before_records = 60 + name.len();
    Ok(reply.split_off(fields_before_records))
}
