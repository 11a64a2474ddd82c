//! Checking a position against a new leader's log.

use ottla_fetch::{Reply, Request};
use ottla_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use ottla_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use ottla_protocol::{Failure, Kind};

use crate::replies::*;
use crate::rig::*;

/// Has read partition 0 to offset 4, and then heard that broker 2 leads it.
fn after_election() -> Rig {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.consume(0, &[batch(0..4)]);
    rig.requests.clear();
    rig.learn(metadata(&[2], EPOCH + 1));
    rig
}

#[track_caller]
fn answer_check(rig: &mut Rig, end: Result<(i64, i32), Failure>) -> OffsetForLeaderEpochRequest {
    let check = rig.find(|request| match request {
        Request::Validate(_, check) => Some(check.clone()),
        _ => None,
    });
    let (ticket, request) = check.expect("no check");
    let reply = end.map(|(offset, epoch)| {
        let end = EpochEndOffset::default()
            .with_end_offset(offset)
            .with_leader_epoch(epoch);
        let topic = OffsetForLeaderTopicResult::default()
            .with_topic(topic().to_wire())
            .with_partitions(vec![end]);
        OffsetForLeaderEpochResponse::default().with_topics(vec![topic])
    });
    rig.reply(ticket, Reply::Validate(reply));
    request
}

#[test]
fn a_check_is_asked_as_a_consumer_and_repeated_until_it_is_answered() {
    let mut rig = after_election();
    let check = answer_check(&mut rig, Err(broken_socket()));
    assert_eq!(check.replica_id, -1);
    rig.wait(BACK_OFF);
    assert_eq!(rig.asked(), []);
    answer_check(&mut rig, Ok((3, EPOCH)));
    assert_eq!(rig.events(), ["Position"]);
}

#[test]
fn a_leader_that_cannot_say_where_the_epoch_ends_proves_no_loss() {
    let too_old = Failure::new(Kind::Unsupported, "not offered");
    for end in [Ok((-1, EPOCH)), Ok((0, -1)), Err(too_old)] {
        let mut rig = after_election();
        answer_check(&mut rig, end);
        assert_eq!(rig.asked(), [(2, 0, 4)]);
        assert_eq!(rig.events(), NOTHING);
    }
}

#[test]
fn a_cut_is_noticed_although_the_records_behind_it_are_being_fetched_again() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.give(0, &[batch(0..4)]);
    let records = rig.poll();
    rig.fetcher.recall(&records);
    rig.learn(metadata(&[2], EPOCH + 1));
    answer_check(&mut rig, Ok((3, EPOCH)));
    assert_eq!(rig.events(), ["Position"]);
}

#[test]
fn metadata_older_than_the_position_is_refreshed_a_few_times_and_then_believed() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.consume(0, &[batch(0..4)]);
    rig.requests.clear();
    rig.learn(metadata(&[2], EPOCH - 1));
    assert_eq!(rig.asked(), []);
    rig.wait(4 * BACK_OFF);
    assert_eq!((rig.refreshes, rig.asked()), (4, vec![(2, 0, 4)]));
}

#[test]
fn a_position_from_the_leaders_own_epoch_needs_no_check() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.consume(0, &[batch_in(0..4, EPOCH + 1)]);
    rig.requests.clear();
    rig.learn(metadata(&[2], EPOCH + 1));
    assert_eq!((rig.refreshes, rig.asked()), (0, vec![(2, 0, 4)]));
}
