//! The limits on unsent records.

use std::assert_matches;

use ottla_accumulator::{Blocked, Receipt};
use ottla_memory::OVERHEAD;
use ottla_protocol::Kind;

use crate::rig::*;

const BUDGET: usize = 100_000;

fn small_rig() -> Rig {
    rig_with(|settings| settings.buffer_memory = BUDGET)
}

/// Queues records of these sizes in one partition: all of them, or none.
fn queue_all(rig: &Rig, lens: &[usize]) -> Result<Vec<Receipt>, Blocked> {
    let values: Vec<_> = lens.iter().map(|len| vec![0; *len]).collect();
    let records: Vec<_> = values.iter().map(|value| (0, record(value))).collect();
    rig.topic.append_all(&rig.intake, &records, rig.now)
}

fn is_full(rig: &Rig) -> bool {
    let troubles = rig.intake.troubles();
    troubles.iter().any(|it| it.kind() == Kind::BufferFull)
}

/// The length of the value whose record takes the whole budget.
fn largest_value() -> usize {
    let framing = record(&[0; BUDGET]).max_len() - BUDGET;
    BUDGET - OVERHEAD - framing
}

#[test]
fn a_record_may_take_the_whole_budget_and_no_more() {
    let len = largest_value();
    assert_eq!(small_rig().intake.max_record_bytes(), BUDGET);
    assert!(small_rig().queue(0, len).is_ok());
    assert!(queue_all(&small_rig(), &[len]).is_ok());
    assert_matches!(small_rig().queue(0, len + 1), Err(Blocked::Failed(_)));
}

#[test]
fn records_that_are_queued_as_one_count_against_the_limit_on_records() {
    let rig = rig_with(|settings| settings.max_buffered_records = Some(3));
    assert_matches!(queue_all(&rig, &[8; 4]), Err(Blocked::Failed(_)));
    assert!(!is_full(&rig));
    assert!(queue_all(&rig, &[8; 3]).is_ok());
    assert_matches!(queue_all(&rig, &[8]), Err(Blocked::Room(_)));
    assert!(is_full(&rig));
    assert_says(&rig.intake.why_full(), "queue.buffering.max.messages (3)");
}

#[test]
fn records_that_are_queued_as_one_stay_within_the_budget() {
    for lens in [&[60_000, 100, 30_000][..], &[100; 700]] {
        let rig = small_rig();
        assert!(queue_all(&rig, lens).is_ok());
        assert!(rig.intake.budget().lent() <= BUDGET);
    }
}

#[test]
fn later_senders_leave_the_room_that_an_earlier_one_waits_for() {
    let mut rig = small_rig();
    rig.queue(0, BUDGET / 2).unwrap();
    rig.poll();
    let intake = rig.intake.clone();
    let claim = intake.claim(rig.now, BUDGET - 1000);
    assert!(!claim.is_met());

    rig.wait(MILLISECOND);
    assert_matches!(rig.queue(1, 2000), Err(Blocked::Room(_)));
    assert_matches!(queue_all(&rig, &[2000]), Err(Blocked::Room(_)));
    rig.acknowledge();
    assert!(claim.is_met());
}

#[test]
fn a_full_budget_names_the_partition_that_now_holds_the_most() {
    let mut rig = rig_with(|settings| {
        settings.buffer_memory = BUDGET;
        settings.max_buffered_records = Some(1000);
    });
    rig.send_together::<2>(0);
    assert!(!is_full(&rig));
    assert_says(&rig.intake.why_full(), "2 unsent records for orders-0");
    for _ in 0..4 {
        rig.queue(1, 22_000).unwrap();
    }
    assert!(is_full(&rig));
    assert_says(&rig.intake.why_full(), "4 unsent records for orders-1");
    assert_says(&rig.intake.why_full(), "buffer.memory");
}

#[test]
fn a_record_that_fits_the_budget_but_no_request_is_refused_by_that_name() {
    let rig = Rig::new(settings());
    let refused = rig
        .topic
        .check_size(&rig.intake, record(&vec![0; 2 << 20]).max_len());
    assert_says(&refused.unwrap_err(), "max.request.size");
}
