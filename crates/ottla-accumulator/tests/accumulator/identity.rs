//! Getting a producer id.

use ottla_protocol::{Code, Failure, Kind};

use crate::rig::*;

/// A producer that has asked for its id along with its topic, before it has any record.
fn asking() -> Rig {
    let mut rig = Rig::unacquainted(settings());
    rig.look_up(&[1, 1]);
    assert!(rig.asks_for_id());
    rig
}

#[test]
fn half_an_identity_is_asked_for_again_at_growing_intervals() {
    let mut rig = asking();
    let receipt = rig.send(0);
    rig.answer_id(Ok(identity(7, -1)));
    assert!(!rig.asks_for_id());
    rig.wait(BACKOFF);
    assert!(rig.asks_for_id());

    rig.answer_id(Ok(identity(-1, 0)));
    rig.wait(BACKOFF);
    assert!(!rig.asks_for_id() && rig.in_flight.is_empty());
    rig.wait(BACKOFF);
    assert!(rig.asks_for_id());

    rig.answer_id(Ok(identity(7, 0)));
    rig.acknowledge();
    assert_eq!(offset_of(receipt), Some(0));
}

#[test]
fn a_refused_login_is_not_blamed_on_idempotence() {
    let mut rig = asking();
    let receipt = rig.send(0);
    rig.answer_id(Err(Failure::new(Kind::Authentication, "wrong password")));
    assert_eq!(failure_of(receipt).to_string(), "wrong password");
}

#[test]
fn the_refusal_of_a_second_id_spares_the_partitions_that_go_on_with_the_first() {
    let mut rig = asking();
    rig.answer_id(Ok(identity(7, i16::MAX)));
    rig.send(0);
    rig.refuse(Code::InvalidRecord);
    let receipts = [rig.send(1), rig.send(1)];
    // The last epoch is spent in this partition.
    let stranded = rig.send(0);
    assert!(rig.asks_for_id());
    rig.answer_id(Err(Failure::refused(
        Code::ClusterAuthorizationFailed,
        "no",
    )));

    assert_eq!(failure_of(stranded).kind(), Kind::Authorization);
    rig.acknowledge();
    rig.acknowledge();
    assert_eq!(receipts.map(offset_of), [Some(0), Some(1)]);
}

#[test]
fn a_producer_whose_records_have_all_ended_stops_asking() {
    let mut rig = asking();
    let receipt = rig.send(0);
    rig.wait(DELIVERY_TIMEOUT);
    assert_eq!(failure_of(receipt).kind(), Kind::Timeout);
    rig.answer_id(Err(connection_reset()));
    rig.wait(10 * SECOND);
    assert!(!rig.asks_for_id());
}
