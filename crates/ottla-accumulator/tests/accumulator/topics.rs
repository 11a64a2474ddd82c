//! Waiting for topics, following their partitions, and forgetting them.

use std::assert_matches;
use std::sync::Arc;

use ottla_accumulator::{Blocked, Output, Sticky};
use ottla_protocol::{Code, Failure, Kind, Metadata, TopicName};

use crate::rig::*;

#[test]
fn a_lasting_failure_ends_a_wait_once_a_refresh_has_repeated_it() {
    let mut rig = Rig::new(settings());
    let refused = || Metadata {
        failure: Some(Failure::new(Kind::Authentication, "wrong password")),
        ..Metadata::default()
    };
    rig.refresh(refused());
    let wait = rig.topic.begin_wait(rig.now);
    assert!(rig.topic.keep_waiting(&rig.intake, wait, rig.now).is_ok());
    rig.refresh(refused());
    let verdict = rig.topic.keep_waiting(&rig.intake, wait, rig.now);
    assert_eq!(verdict.unwrap_err().kind(), Kind::Authentication);
}

#[test]
fn a_partition_is_missing_only_when_four_refreshes_have_confirmed_the_count() {
    let mut rig = Rig::new(settings());
    let wait = rig.topic.begin_wait(rig.now);
    let gives_up = [2, 2, 2, 3, 3, 3, 3, 3].map(|count| {
        rig.refresh(led_by(&vec![1; count]));
        rig.topic.keep_waiting(&rig.intake, wait, rig.now).is_err()
    });
    assert_eq!(gives_up.iter().position(|gives_up| *gives_up), Some(7));
}

#[test]
fn a_topic_that_comes_back_smaller_takes_no_record_for_a_lost_partition() {
    let mut rig = Rig::new(settings());
    let senders = [0, 1].map(Sticky::new);
    let chosen = |rig: &Rig, count| senders.each_ref().map(|it| it.partition(&rig.topic, count));
    assert!(chosen(&rig, 2).contains(&1));
    rig.refresh(led_by(&[1]));
    assert_eq!(chosen(&rig, 1), [0, 0]);
    assert_matches!(rig.queue(1, 100), Err(Blocked::Metadata));
}

#[test]
fn unkeyed_records_leave_a_partition_whose_batch_is_overdue() {
    let mut rig = Rig::new(settings());
    let sender = Sticky::new(0);
    rig.disconnected.insert(1);
    let stuck = sender.partition(&rig.topic, 2);
    rig.send(stuck);
    assert_ne!(sender.partition(&rig.topic, 2), stuck);
}

#[test]
fn a_partition_without_a_leader_is_looked_at_every_five_seconds() {
    let mut rig = Rig::unacquainted(settings());
    rig.look_up(&[1, -1]);
    for _ in 0..2 {
        rig.wait(5 * SECOND - MILLISECOND);
        assert!(!rig.asks_for_refresh());
        rig.wait(MILLISECOND);
        assert!(rig.asks_for_refresh());
        rig.refresh(led_by(&[1, -1]));
    }
}

#[test]
fn a_topic_is_forgotten_when_it_has_had_no_handle_and_no_record_for_long() {
    let mut rig = Rig::new(settings());
    let is_forgotten_within = |rig: &mut Rig, seconds: u32| {
        rig.wait(seconds * SECOND);
        rig.take(|output| matches!(output, Output::Watch(topics) if topics.is_empty()))
    };
    assert!(!is_forgotten_within(&mut rig, 500));
    rig.warm_up(0);
    rig.topic = rig.intake.topic(&TopicName::new("other"));
    assert!(!is_forgotten_within(&mut rig, 299));
    assert!(is_forgotten_within(&mut rig, 300));
}

#[test]
fn of_many_names_only_those_with_a_handle_are_kept_and_looked_up() {
    let mut rig = Rig::unacquainted(settings());
    let named = |number| rig.intake.topic(&TopicName::new(&format!("t{number}")));
    let dropped = Vec::from_iter((0..1000).map(|number| Arc::downgrade(&named(number))));
    let kept = dropped.iter().filter(|lanes| lanes.strong_count() > 0);
    assert!(kept.count() < 20);
    assert!(Arc::ptr_eq(&rig.topic, &rig.intake.topic(rig.topic.name())));

    rig.topic.ask_without_waiting(&rig.intake, rig.now).unwrap();
    rig.poll();
    assert!(rig.take(|output| matches!(output, Output::LookUp(topics) if topics.len() == 1)));
}

#[test]
fn a_denied_topic_is_among_the_troubles() {
    let mut rig = Rig::new(settings());
    let mut denied = led_by(&[1, 1]);
    let topic = denied.topics.values_mut().next().unwrap();
    Arc::make_mut(topic).refusal = Some((Code::TopicAuthorizationFailed, rig.now));
    rig.refresh(denied);
    assert_eq!(rig.intake.troubles()[0].kind(), Kind::Authorization);
}

#[test]
fn a_denied_topic_is_missing_only_once_it_has_had_time_to_appear() {
    let mut rig = Rig::new(settings());
    let wait = rig.topic.begin_wait(rig.now);
    for _ in 0..5 {
        let mut metadata = led_by(&[]);
        let topic = Arc::make_mut(metadata.topics.values_mut().next().unwrap());
        topic.refusal = Some((Code::UnknownTopicOrPartition, rig.now));
        rig.refresh(metadata);
    }
    assert!(rig.topic.keep_waiting(&rig.intake, wait, rig.now).is_ok());
    let verdict = rig.topic.keep_waiting(&rig.intake, wait, rig.now + SECOND);
    assert_eq!(verdict.unwrap_err().kind(), Kind::UnknownTopic);
}
