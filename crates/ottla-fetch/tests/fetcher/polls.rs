//! What a poll gives, and what may be committed for it.

use ottla_fetch::{Halt, Selection, Settings, Start, Want};
use ottla_protocol::messages::fetch_response::AbortedTransaction;
use ottla_protocol::{Failure, Kind};
use ottla_records::{Codec, Header};

use crate::replies::*;
use crate::rig::*;

/// The offset and leader epoch that a commit would carry now.
fn committable(rig: &mut Rig) -> (i64, i32) {
    rig.commit();
    let (_, offset, epoch) = rig.commit_in_flight().unwrap().1[0];
    rig.answer_commit(None);
    (offset, epoch)
}

fn size_of_one_record() -> usize {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.give(0, &[batch(0..1)]);
    rig.poll().bytes()
}

#[test]
fn a_poll_takes_what_fits_its_bytes_and_at_least_one_record() {
    let size = size_of_one_record();
    for (max_bytes, count) in [(0, 1), (3 * size - 1, 2), (3 * size, 3)] {
        let mut rig = Rig::reading(settings(), &[0]);
        rig.fetcher.limits_mut().poll_bytes = max_bytes;
        rig.give(0, &[batch(0..5)]);
        assert_eq!(rig.poll().entries().len(), count);
    }
}

#[test]
fn a_full_poll_is_complete_and_decompresses_no_further_batch() {
    for (max_records, max_bytes) in [(2, usize::MAX), (500, 2 * size_of_one_record())] {
        let mut rig = Rig::reading(settings(), &[0]);
        let limits = rig.fetcher.limits_mut();
        (limits.poll_records, limits.poll_bytes) = (max_records, max_bytes);
        rig.give(0, &[0..2, 2..4].map(|it| sized(it, 0, Codec::Zstd)));
        for expected in [[0, 1], [2, 3]] {
            let (records, halt) = rig.read(Want::Poll);
            assert_eq!((offsets(&records), halt), (expected.into(), Halt::Complete));
            rig.finish(records);
            assert_eq!(rig.fetcher.decompressed_budget().lent(), 0);
        }
    }
}

#[test]
fn chunks_are_delivered_in_the_order_of_their_arrival() {
    let mut rig = Rig::reading(settings(), &[0, 1]);
    rig.give(0, &[batch(0..1)]);
    rig.give(1, &[batch(10..11)]);
    rig.give(0, &[batch(1..2)]);
    assert_eq!(offsets(&rig.poll()), [0, 10, 1]);
}

#[test]
fn batches_share_a_run_unless_their_epochs_or_clocks_differ() {
    let mut rig = Rig::reading(settings(), &[0]);
    let stamped = batch_of(3..4, b"", |header| header.log_append_time = true);
    rig.give(0, &[batch_in(0..1, 4), batch(1..2), batch(2..3), stamped]);
    let records = rig.poll();
    let runs = records.runs().iter();
    let runs = runs.map(|run| (run.len, run.leader_epoch, run.log_append_time));
    assert!(runs.eq([(1, 4, false), (2, EPOCH, false), (1, EPOCH, true)]));
}

#[test]
fn the_front_of_a_split_poll_commits_exactly_its_records_with_the_epoch_of_the_last() {
    let epochs = [2, 2, 3, 3, 4, 4];
    for len in 1..=6 {
        let mut rig = Rig::reading(settings(), &[0]);
        rig.give(
            0,
            &[batch_in(0..2, 2), batch_in(2..4, 3), batch_in(4..6, 4)],
        );
        let mut front = rig.poll();
        let back = front.split_off(len);
        assert_eq!(front.bytes(), len * size_of_one_record());
        assert_eq!(back.runs().iter().map(|it| it.len).sum::<usize>(), 6 - len);
        rig.finish(front);
        assert_eq!(committable(&mut rig), (len as i64, epochs[len - 1]));
        rig.finish(back);
        assert_eq!(rig.fetcher.status(&place(0)).unwrap().position, Some(6));
    }
}

#[test]
fn a_commit_behind_a_marker_carries_the_markers_epoch() {
    let mut rig = Rig::reading(settings(), &[0]);
    let marker = batch_of(2..3, &[0, 0, 0, 1], |header| header.control = true);
    rig.consume(0, &[batch_in(0..2, 3), marker]);
    assert_eq!(committable(&mut rig), (3, EPOCH));
}

#[test]
fn records_that_come_again_keep_their_epochs_and_those_that_are_done_are_not_fetched() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.give(0, &[batch_in(0..2, 3), batch_in(2..4, 4), batch(4..6)]);
    let mut dropped = rig.poll();
    rig.finish(dropped.split_off(2));
    rig.act(|fetcher| fetcher.abandon(&dropped.runs()[0].claim));
    rig.wait(20);
    assert_eq!(rig.asked(), [(1, 0, 0)]);

    rig.consume(0, &[batch_in(0..2, 3)]);
    assert_eq!(committable(&mut rig), (6, EPOCH));
    rig.give(0, &[batch_in(2..4, 4)]);
    assert!(rig.poll().entries().is_empty());
    rig.give(0, &[]);
    rig.wait(50);
    assert_eq!(rig.asked(), [(1, 0, 6)]);
}

#[test]
fn what_was_read_while_its_partition_was_sought_is_dropped() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.give(0, &[batch(0..2)]);
    let (mut records, now) = (Selection::default(), rig.now);
    let mut reading = rig.fetcher.lend(Want::Poll, &records).unwrap();
    reading.read(&mut records);
    rig.act(|fetcher| fetcher.seek(&place(0), Start::Offset(9)).unwrap());
    let flow = rig.fetcher.take_back(reading, &mut records, || now);
    assert!(flow.is_continue() && records.runs().is_empty());
    assert_eq!((offsets(&records), records.bytes()), (vec![], 0));
}

#[test]
fn gathered_records_of_a_paused_partition_are_taken_from_among_the_others() {
    let mut rig = Rig::reading(settings(), &[0, 1]);
    rig.give(0, &[batch(0..2)]);
    rig.give(1, &[batch(10..13)]);
    rig.give(0, &[batch(2..4)]);
    let (mut records, _) = rig.read(Want::Gather(usize::MAX));
    rig.fetcher.set_paused(&place(1), true).unwrap();
    rig.fetcher.recall_outdated(&mut records);
    assert_eq!(offsets(&records), [0, 1, 2, 3]);
    assert_eq!(records.bytes(), 4 * size_of_one_record());
}

#[test]
fn only_an_abort_marker_ends_an_aborted_transaction_and_only_read_committed_heeds_it() {
    let own = |header: &mut Header| (header.transactional, header.stamp.producer_id) = (true, 7);
    let record = |offset| batch_of(offset..offset + 1, b"", own);
    let control = |offset, kind| {
        batch_of(offset..offset + 1, &[0, 0, 0, kind], |header| {
            own(header);
            header.control = true;
        })
    };
    let batches = [
        record(0),
        control(1, 9),
        record(2),
        control(3, 0),
        record(4),
    ];
    let aborted = AbortedTransaction::default().with_producer_id(7.into());
    let data = data(0, &batches).with_aborted_transactions(Some(vec![aborted]));
    for (read_committed, expected) in [(true, vec![4]), (false, vec![0, 2, 4])] {
        let settings = Settings {
            read_committed,
            ..settings()
        };
        let mut rig = Rig::reading(settings, &[0]);
        rig.answer_fetch(Ok(fetched([data.clone()])));
        assert_eq!(offsets(&rig.poll()), expected);
    }
}

#[test]
fn an_aborted_record_whose_key_looks_like_a_marker_ends_nothing() {
    let own = |header: &mut Header| (header.transactional, header.stamp.producer_id) = (true, 7);
    let batches = [0..1, 1..2].map(|offsets| batch_of(offsets, &[0; 4], own));
    let aborted = AbortedTransaction::default().with_producer_id(7.into());
    let mut rig = Rig::reading(settings(), &[0]);
    let data = data(0, &batches).with_aborted_transactions(Some(vec![aborted]));
    rig.answer_fetch(Ok(fetched([data])));
    assert!(rig.poll().entries().is_empty());
}

#[test]
fn errors_wait_once_for_each_partition_and_a_seek_withdraws_its_own() {
    let mut rig = Rig::reading(settings(), &[0, 1]);
    for (kind, partition) in [(Kind::Corrupt, 0), (Kind::Position, 1), (Kind::Position, 1)] {
        let failure = Failure::new(kind, "trouble").in_partition(&place(partition));
        rig.fetcher.report(failure);
    }
    assert!(rig.fetcher.has_urgent_event());
    rig.fetcher.seek(&place(0), Start::Earliest).unwrap();
    assert_eq!(rig.events(), ["Position"]);
}

#[test]
fn nothing_is_delivered_or_fetched_while_suspended() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.fetcher.suspend(true);
    rig.give(0, &[batch(0..2)]);
    assert_eq!((offsets(&rig.poll()), rig.asked()), (vec![], vec![]));
    rig.fetcher.suspend(false);
    assert_eq!(offsets(&rig.poll()), [0, 1]);
}
