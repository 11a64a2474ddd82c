//! Topics that grow, lack a leader, or are not there.

use std::assert_matches;

use ottla_fetch::{Output, Request, Settings, Start};
use ottla_protocol::{Code, Failure, Kind, Metadata};

use crate::replies::*;
use crate::rig::*;

fn refused(rig: &Rig, code: Code) -> Metadata {
    let mut metadata = metadata(&[], EPOCH);
    topic_in(&mut metadata).refusal = Some((code, rig.now));
    metadata
}

#[test]
fn a_topic_is_watched_as_soon_as_it_is_used() {
    let rig = Rig::reading(settings(), &[0]);
    assert_matches!(&rig.others[..], [Output::Watch(topics)] if topics.contains(&topic()));
}

#[test]
fn a_partition_without_a_leader_has_the_metadata_refreshed() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.learn(metadata(&[-1], EPOCH + 1));
    assert_eq!(rig.refreshes, 1);
}

#[test]
fn a_refresh_that_fails_for_good_is_reported() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.learn(Metadata {
        failure: Some(Failure::new(Kind::Authentication, "wrong password")),
        ..metadata(&[1], EPOCH)
    });
    assert_eq!(rig.events(), ["Authentication"]);
}

#[test]
fn a_missing_topic_is_asked_for_at_a_pace_and_reported_once() {
    let mut rig = Rig::reading(settings(), &[0]);
    let missing = refused(&rig, Code::UnknownTopicOrPartition);
    for (refreshes, pause) in (0..).zip([250, 250, 250, 250, 5000, 5000]) {
        rig.learn(missing.clone());
        rig.wait(pause - 1);
        assert_eq!(rig.refreshes, refreshes);
        rig.wait(1);
    }
    assert_eq!(rig.events(), ["UnknownTopic"]);
}

#[test]
fn a_topic_that_was_only_denied_still_starts_at_its_end() {
    const LATEST: i64 = -1;
    let mut rig = Rig::new(settings());
    rig.act(|fetcher| fetcher.assign_topic(topic(), Start::Latest));
    rig.learn(refused(&rig, Code::TopicAuthorizationFailed));
    assert_eq!(rig.events(), ["Authorization"]);
    rig.learn(metadata(&[1], EPOCH));
    let [(_, Request::ListOffsets(_, list))] = &rig.requests[..] else {
        panic!("no search");
    };
    assert_eq!(list.topics[0].partitions[0].timestamp, LATEST);
}

#[test]
fn an_added_partition_goes_on_from_the_groups_commit_like_the_others() {
    let mut rig = Rig::new(settings());
    rig.act(|fetcher| fetcher.assign_topic(topic(), Start::Committed));
    rig.learn(metadata(&[1], EPOCH));
    rig.requests.clear();
    rig.learn(metadata(&[1, 1], EPOCH));
    assert_matches!(rig.requests[..], [(_, Request::OffsetFetch(_))]);
}

#[test]
fn a_bounded_reader_leaves_out_an_added_partition() {
    let mut rig = Rig::new(Settings {
        stops_at_end: true,
        ..settings()
    });
    rig.act(|fetcher| fetcher.assign_topic(topic(), Start::Earliest));
    rig.learn(metadata(&[1], EPOCH));
    rig.learn(metadata(&[1, 1], EPOCH));
    assert_eq!(rig.fetcher.statuses().count(), 1);
}
