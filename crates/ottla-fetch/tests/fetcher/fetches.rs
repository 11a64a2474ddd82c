//! When a fetch is sent, to whom, and what its failures lead to.

use std::assert_matches;
use std::time::Duration;

use ottla_fetch::{Hindrance, Output, Request, Settings, Start};
use ottla_protocol::messages::FetchResponse;
use ottla_protocol::messages::fetch_response::{LeaderIdAndEpoch, NodeEndpoint};
use ottla_protocol::{BrokerId, Code, Failure, Kind, Leader, Uuid};

use crate::replies::*;
use crate::rig::*;

fn refusal(code: Code) -> Result<FetchResponse, Failure> {
    Ok(FetchResponse::default().with_error_code(code.code()))
}

fn recommend(rig: &mut Rig, replica: BrokerId) {
    let data = data(0, &[]).with_preferred_read_replica(replica.into());
    rig.answer_fetch(Ok(fetched([data])));
    rig.wait(50);
}

#[test]
fn a_session_goes_on_through_throttling_and_is_closed_at_the_end() {
    let mut rig = Rig::reading(settings(), &[0]);
    assert!(rig.fetcher.closing_fetches().is_empty());
    let empty = |id, throttle| {
        FetchResponse::default()
            .with_session_id(id)
            .with_throttle_time_ms(throttle)
    };
    // Each reply, and the session and epoch of the fetch that it answers.
    for (reply, session) in [
        (empty(7, 0), (0, 0)),
        (empty(7, 10), (7, 1)),
        (empty(0, 10), (7, 2)),
        (empty(0, 0), (7, 0)),
        (empty(8, 0), (0, 0)),
    ] {
        let fetch = rig.answer_fetch(Ok(reply));
        assert_eq!((fetch.session_id, fetch.session_epoch), session);
        rig.wait(50);
    }
    let [(1, closing)] = &rig.fetcher.closing_fetches()[..] else {
        panic!("not one request to broker 1");
    };
    assert_eq!((closing.session_id, closing.session_epoch), (8, -1));
}

#[test]
fn a_topic_without_an_id_is_fetched_by_name() {
    let mut rig = Rig::new(settings());
    let mut old = metadata(&[1], EPOCH);
    topic_in(&mut old).id = Uuid::nil();
    rig.learn(old);
    rig.act(|fetcher| fetcher.assign(place(0), Start::Offset(0)));
    let [(_, Request::Fetch(_, fetch))] = &rig.requests[..] else {
        panic!("no fetch");
    };
    assert_eq!(*fetch.versions.end(), 12);
}

#[test]
fn only_a_first_lost_session_is_tried_again_without_a_back_off() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.answer_fetch(refusal(Code::FetchSessionIdNotFound));
    rig.answer_fetch(refusal(Code::FetchSessionIdNotFound));
    assert_eq!(rig.asked(), []);
    rig.wait(BACK_OFF);
    rig.give(0, &[batch(0..1)]);
    rig.answer_fetch(Err(broken_socket()));
    assert_eq!(rig.asked(), []);
    assert_eq!(
        rig.fetcher.trouble(&place(0)).unwrap().kind(),
        Kind::Network
    );
    assert_eq!(rig.events(), NOTHING);
}

#[test]
fn a_reply_with_nothing_new_is_not_followed_at_once_and_moves_nothing_back() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.give(0, &[batch(0..2), batch(2..4)]);
    for stale in [vec![], batch(0..2), batch(2..4), batch(4..6)[..70].into()] {
        rig.give(0, &[stale]);
        assert_eq!(rig.asked(), []);
        rig.wait(50);
        assert_eq!(rig.asked(), [(1, 0, 4)]);
    }
}

#[test]
fn a_position_out_of_range_is_looked_into_once_what_came_before_is_delivered() {
    let mut rig = Rig::reading(settings(), &[0]);
    let out_of_range = || fetched([data(0, &[]).with_error_code(Code::OffsetOutOfRange.code())]);
    rig.give(0, &[batch(0..2)]);
    rig.answer_fetch(Ok(out_of_range()));
    rig.wait(1000);
    assert!(rig.requests.is_empty());
    assert_eq!(offsets(&rig.poll()), [0, 1]);
    rig.answer_fetch(Ok(out_of_range()));
    assert_matches!(rig.requests[..], [(_, Request::ListOffsets(..))]);
}

#[test]
fn a_resumed_partition_interrupts_a_fetch_once_that_is_parked() {
    let mut rig = Rig::reading(settings(), &[0, 1]);
    rig.act(|fetcher| fetcher.set_paused(&place(1), true).unwrap());
    rig.give(0, &[batch(0..1)]);
    rig.act(|fetcher| fetcher.set_paused(&place(1), false).unwrap());
    rig.wait(19);
    assert_eq!(rig.asked(), [(1, 0, 1)]);
    rig.wait(1);
    assert_eq!(rig.asked(), [(1, 0, 1), (1, 1, 0)]);
}

#[test]
fn a_partition_that_keeps_being_refused_interrupts_no_fetch() {
    let mut rig = Rig::reading(settings(), &[0, 1]);
    let refused = data(1, &[]).with_error_code(Code::KafkaStorageError.code());
    rig.answer_fetch(Ok(fetched([refused])));
    rig.wait(400);
    assert_eq!(rig.asked(), [(1, 0, 0)]);
}

#[test]
fn a_lasting_failure_is_reported_only_if_it_is_the_leaders() {
    let mut rig = Rig::reading(settings(), &[0]);
    let denied = || Err(Failure::new(Kind::Authentication, "wrong password"));
    recommend(&mut rig, 2);
    rig.answer_fetch(denied());
    assert_eq!(rig.events(), NOTHING);
    assert_eq!(rig.asked(), [(1, 0, 0)]);
    rig.answer_fetch(denied());
    assert_eq!(rig.events(), ["Authentication"]);
}

#[test]
fn unreadable_replies_are_reported_only_when_they_keep_coming() {
    let mut rig = Rig::reading(settings(), &[0]);
    for _ in 0..4 {
        assert_eq!(rig.events(), NOTHING);
        rig.answer_fetch(Err(Failure::new(Kind::Protocol, "too large")));
        rig.wait(BACK_OFF);
    }
    assert_eq!(rig.events(), ["Protocol"]);
}

#[test]
fn a_follower_is_read_for_as_long_as_the_metadata_has_it() {
    let mut rig = Rig::reading(settings(), &[0]);
    recommend(&mut rig, 1);
    recommend(&mut rig, 0);
    let mut news = metadata(&[1], EPOCH);
    rig.learn(news.clone());
    assert_eq!(rig.asked(), [(0, 0, 0)]);
    rig.requests.clear();
    news.brokers.remove(&0);
    rig.learn(news);
    assert_eq!(rig.asked(), [(1, 0, 0)]);
}

#[test]
fn a_leader_that_recommends_nobody_causes_no_refresh() {
    let mut rig = Rig::reading(settings(), &[0]);
    recommend(&mut rig, -1);
    assert_eq!(rig.refreshes, 0);
}

#[test]
fn the_new_leader_that_a_refusal_names_is_passed_on_with_its_address() {
    let mut rig = Rig::reading(settings(), &[0]);
    let named = LeaderIdAndEpoch::default()
        .with_leader_id(4.into())
        .with_leader_epoch(6);
    let refused = data(0, &[])
        .with_error_code(Code::NotLeaderOrFollower.code())
        .with_current_leader(named);
    let endpoints = [3, 4].map(|id| {
        NodeEndpoint::default()
            .with_node_id(id.into())
            .with_port(9000 + id)
    });
    rig.answer_fetch(Ok(fetched([refused]).with_node_endpoints(endpoints.into())));
    let Some(Output::Hint(_, leader, Some(at))) = rig.others.last() else {
        panic!("no hint");
    };
    assert_eq!((*leader, at.endpoint.port), (Leader::from_wire(4, 6), 9004));
}

#[test]
fn an_open_transaction_is_no_lag_and_is_a_hindrance_once_it_has_lasted() {
    for (read_committed, lag, hindrances) in [(true, 0, 1), (false, 7, 0)] {
        let settings = Settings {
            read_committed,
            ..settings()
        };
        let mut rig = Rig::reading(settings, &[0]);
        let data = data(0, &[batch(0..2)])
            .with_last_stable_offset(2)
            .with_high_watermark(9);
        rig.answer_fetch(Ok(fetched([data])));
        let records = rig.poll();
        rig.finish(records);
        assert_eq!(rig.fetcher.status(&place(0)).unwrap().lag, Some(lag));
        assert!(rig.fetcher.hindrances(rig.now).is_empty());

        rig.wait(5000);
        let mut found = rig.fetcher.hindrances(rig.now);
        found.retain(|it| matches!(it, Hindrance::Transaction(_, 2)));
        assert_eq!(found.len(), hindrances);
    }
}

#[test]
fn a_silent_broker_is_suspected_once_its_fetch_is_overdue_even_if_the_timer_is_late() {
    let mut rig = Rig::reading(settings(), &[0]);
    let before = rig.refreshes;
    for (silence, refreshes) in [(1400, 0), (200, 1)] {
        rig.now += Duration::from_millis(silence);
        rig.turn();
        assert_eq!(rig.refreshes - before, refreshes);
    }
}

#[test]
fn a_refusal_leaves_the_lag_as_it_was() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.answer_fetch(Ok(fetched([data(0, &[]).with_high_watermark(9)])));
    rig.wait(50);
    let refused = data(0, &[]).with_error_code(Code::NotLeaderOrFollower.code());
    rig.answer_fetch(Ok(fetched([refused])));
    assert_eq!(rig.fetcher.status(&place(0)).unwrap().lag, Some(9));
}

#[test]
fn after_an_unreadable_reply_only_half_of_its_partitions_are_asked_for() {
    let mut rig = Rig::reading(settings(), &[0, 1]);
    assert_eq!(rig.asked().len(), 2);
    rig.answer_fetch(Err(Failure::new(Kind::Protocol, "it is too large")));
    rig.wait(BACK_OFF);
    assert_eq!(rig.asked().len(), 1);
}
