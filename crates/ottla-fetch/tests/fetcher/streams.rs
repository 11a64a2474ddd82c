//! Partitions that are read through streams of their own.

use std::assert_matches;
use std::task::Waker;

use ottla_fetch::{Allowance, Halt, Settings, Want};
use ottla_memory::{Budget, OVERHEAD};
use ottla_records::Codec;

use crate::replies::*;
use crate::rig::*;

const MEMORY: usize = 120_000;

/// The streams of partitions 0 and 1, and a fetch for both.
fn split() -> (Rig, [Want; 2]) {
    let settings = Settings {
        fetched_memory: MEMORY,
        decompressed_memory: MEMORY,
        ..settings()
    };
    let mut rig = Rig::reading(settings, &[0, 1]);
    rig.act(|fetcher| fetcher.split());
    rig.wait(20);
    let (first, _) = rig.fetcher.slot_after(None).unwrap();
    let (second, _) = rig.fetcher.slot_after(Some(first)).unwrap();
    (rig, [first, second].map(Want::Stream))
}

#[test]
fn a_stream_is_fetched_for_in_shares_and_two_chunks_ahead() {
    let (mut rig, [stream, _]) = split();
    let fetch = rig.give(0, &[batch(0..1)]);
    assert_eq!(fetch.topics[0].partitions[0].partition_max_bytes, 15_000);
    rig.give(0, &[batch(1..2)]);
    assert_eq!(rig.asked(), [(1, 1, 0)]);
    assert_eq!(offsets(&rig.read(stream).0), [0, 1]);
    rig.wait(50);
    rig.give(1, &[]);
    assert_eq!(rig.asked(), [(1, 0, 2), (1, 1, 0)]);
}

#[test]
fn a_streams_records_keep_little_more_than_their_share_alive() {
    let (mut rig, [stream, _]) = split();
    rig.give(0, &[sized(0..100, 1000, Codec::None)]);
    let (records, _) = rig.read(stream);
    assert!(records.runs()[0].bytes.len() <= 15_000);
}

#[test]
fn a_stream_that_waits_for_room_gets_it_from_one_that_is_not_read() {
    let (mut rig, [slow, waiting]) = split();
    rig.give(0, &[sized(0..200, 1000, Codec::Zstd)]);
    rig.give(1, &[batch(0..1)]);
    let (records, _) = rig.read(slow);
    let next = records.entries().len() as i64;
    rig.finish(records);
    assert_matches!(rig.read(waiting).1, Halt::NoRoom(_));
    rig.wait(250);
    assert_eq!(offsets(&rig.read(waiting).0), [0]);
    assert_eq!(offsets(&rig.read(slow).0)[0], next);

    // Nobody waits now, so the batch stays open.
    rig.wait(1000);
    assert_eq!(rig.fetcher.decompressed_budget().room(), 0);
}

#[test]
fn a_stream_whose_chunks_were_taken_back_is_fetched_for_when_it_asks() {
    let (mut rig, [slow, _]) = split();
    rig.give(0, &[sized(0..1, MEMORY, Codec::None)]);
    assert_eq!(rig.asked(), []);
    rig.wait(250);
    rig.turn();
    assert_eq!(rig.asked(), [(1, 1, 0)]);
    assert_eq!(rig.read(slow).1, Halt::Drained);
    rig.wait(600);
    rig.give(1, &[]);
    assert_eq!(rig.asked(), [(1, 0, 0), (1, 1, 0)]);
}

#[test]
fn an_allowance_counts_each_buffer_that_tiny_records_keep_alive() {
    let (mut rig, [stream, _]) = split();
    let batches = (0..20).map(|it| sized(it..it + 1, 0, Codec::Zstd));
    rig.give(0, &batches.collect::<Vec<_>>());
    let (mut records, _) = rig.read(stream);
    let allowance = Allowance::new(&Budget::new(2 * 20 * OVERHEAD));
    allowance.charge(&mut records);
    assert!(!allowance.check(Waker::noop()));
    drop(records);
    assert!(allowance.check(Waker::noop()));
}
