//! The two budgets, and how far fetches run ahead of the application.

use ottla_fetch::{Halt, Settings, Want};
use ottla_records::{Codec, Entry};

use crate::replies::*;
use crate::rig::*;

const MEMORY: usize = 100_000;

fn small(partitions: &[i32]) -> Rig {
    let settings = Settings {
        fetched_memory: MEMORY,
        decompressed_memory: MEMORY,
        ..settings()
    };
    Rig::reading(settings, partitions)
}

#[test]
fn the_brokers_in_use_share_half_of_the_budget() {
    assert_eq!(small(&[0]).give(0, &[]).max_bytes, 50_000);

    // Broker 2 counts also while it has nothing more to be asked.
    let mut rig = small(&[0, 2]);
    rig.requests.truncate(1);
    for offsets in [0..1, 1..2] {
        assert_eq!(rig.give(0, &[batch(offsets)]).max_bytes, 25_000);
    }
}

#[test]
fn fetching_stops_two_large_replies_ahead_and_goes_on_once_one_is_delivered() {
    let mut rig = Rig::reading(settings(), &[0, 1]);
    rig.fetcher.limits_mut().fetch_max_bytes = 1000;
    rig.fetcher.limits_mut().poll_records = 2;
    let large = |partition, offsets| data(partition, &[sized(offsets, 1000, Codec::None)]);
    rig.answer_fetch(Ok(fetched([large(0, 0..2), large(1, 0..2)])));
    rig.answer_fetch(Ok(fetched([large(0, 2..4)])));
    rig.poll();
    assert_eq!(rig.asked(), []);
    rig.poll();
    assert_eq!(rig.asked(), [(1, 0, 4), (1, 1, 2)]);
}

#[test]
fn leases_that_fill_the_fetched_budget_starve_the_consumer_until_they_are_dropped() {
    let mut rig = small(&[0]);
    rig.give(0, &[sized(0..1, MEMORY, Codec::None)]);
    assert!(rig.fetcher.lacks_room() && !rig.fetcher.is_starved());
    let records = rig.poll();
    assert!(rig.fetcher.is_starved());
    rig.finish(records);
    rig.turn();
    assert!(!rig.fetcher.lacks_room() && !rig.fetcher.is_starved());
    assert_eq!(rig.asked(), [(1, 0, 1)]);
}

#[test]
fn leases_that_fill_the_decompressed_budget_starve_the_consumer_until_they_are_dropped() {
    let mut rig = small(&[0]);
    rig.give(0, &[sized(0..1, MEMORY, Codec::Zstd), batch(1..2)]);
    let (records, halt) = rig.read(Want::Poll);
    assert_eq!((offsets(&records), halt), (vec![0], Halt::NoRoom(MEMORY)));
    assert!(rig.fetcher.is_starved());
    rig.finish(records);
    assert!(!rig.fetcher.is_starved());
    assert_eq!(offsets(&rig.poll()), [1]);
}

#[test]
fn a_batch_larger_than_the_budget_does_not_keep_its_own_records_from_being_read() {
    let mut rig = small(&[0]);
    rig.fetcher.limits_mut().poll_records = 1;
    rig.give(0, &[sized(0..2, MEMORY, Codec::Zstd)]);
    let first = rig.poll();
    assert!(!rig.fetcher.is_starved());
    assert_eq!([offsets(&first), offsets(&rig.poll())], [[0], [1]]);
}

#[test]
fn the_index_of_tiny_records_is_charged_and_stays_near_the_budget() {
    let many_runs = (0..3000).map(|it| batch_in(it..it + 1, it as i32 % 2));
    for batches in [vec![batch(0..50_000)], many_runs.collect()] {
        let mut rig = small(&[0]);
        rig.give(0, &batches);
        let (records, _) = rig.read(Want::Gather(usize::MAX));
        let index = size_of_val(records.entries()) + size_of_val(records.runs());
        let lent = rig.fetcher.decompressed_budget().lent();
        assert!(index > 100 * size_of::<Entry>());
        assert!((index..2 * MEMORY).contains(&lent), "{lent} for {index}");
    }
}
