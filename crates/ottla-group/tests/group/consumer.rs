//! The KIP-848 protocol.

use std::time::Duration;

use ottla_group::{Interest, Member, Pattern, Request, Settings, Subscription};
use ottla_protocol::messages::ConsumerGroupHeartbeatRequest;
use ottla_protocol::{Code, Failure, Kind, Uuid};

use crate::rig::*;
use crate::stage::*;

fn holding(partitions: &[i32]) -> Rig {
    Rig::consuming(consumer_settings(), partitions)
}

fn owned(request: &ConsumerGroupHeartbeatRequest) -> Option<Vec<i32>> {
    let topics = request.topic_partitions.as_ref()?;
    Some(topics.iter().flat_map(|t| t.partitions.clone()).collect())
}

fn is_full(request: &ConsumerGroupHeartbeatRequest) -> bool {
    request.rebalance_timeout_ms > 0
        && request.subscribed_topic_names.is_some()
        && request.topic_partitions.is_some()
}

fn everything() -> Subscription {
    Subscription::Pattern(Pattern::new(".*").unwrap())
}

#[test]
fn an_assignment_is_confirmed_at_once_and_later_heartbeats_carry_nothing() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    let join = rig.answer_beat(target(1, &[(1, &[0, 1])]));
    assert!(is_full(&join));
    assert_eq!(*join.member_id, Uuid::from_u128(7).to_string());
    assert_eq!(rig.events(), ["assigned [t-0, t-1] in 1"]);
    assert_eq!(owned(&rig.answer_beat(unchanged(1))), Some(vec![0, 1]));

    rig.wait(4999);
    assert!(rig.requests.is_empty());
    rig.wait(1);
    let quiet = rig.answer_beat(unchanged(2));
    assert_eq!((owned(&quiet), quiet.subscribed_topic_names), (None, None));
    assert_eq!(rig.generation(), Some(2));
    assert_eq!(rig.events(), NOTHING);
}

#[test]
fn a_partition_is_reported_released_only_after_its_revocation() {
    let mut rig = holding(&[0, 1]);
    rig.wait(5000);
    rig.answer_beat(target(1, &[(1, &[0])]));
    assert_eq!(rig.events(), ["revoke [t-1]"]);

    rig.wait(5000);
    let (ticket, _) = rig.beat();
    rig.reply(ticket, broken_socket());
    rig.wait(120);
    let retry = rig.answer_beat(target(1, &[(1, &[0])]));
    assert!(is_full(&retry));
    assert_eq!(owned(&retry), Some(vec![0, 1]));

    rig.act(Member::on_released);
    assert_eq!(owned(&rig.beat().1), Some(vec![0]));
}

#[test]
fn after_an_unanswered_heartbeat_every_later_one_asks_for_the_whole_assignment() {
    let mut rig = holding(&[0]);
    rig.wait(5000);
    let (ticket, _) = rig.beat();
    rig.reply(ticket, broken_socket());
    for pause in [120, 5000, 5000] {
        rig.wait(pause);
        assert!(is_full(&rig.answer_beat(target(1, &[(1, &[0])]))));
    }
    assert_eq!(rig.events(), NOTHING);
}

#[test]
fn targets_are_handled_one_at_a_time_and_an_empty_one_takes_everything() {
    let mut rig = holding(&[0, 1]);
    for next in [target(1, &[(1, &[0])]), target(1, &[])] {
        rig.wait(5000);
        rig.answer_beat(next);
    }
    assert_eq!(rig.events(), ["revoke [t-1]"]);
    rig.act(Member::on_released);
    assert_eq!(rig.events(), ["revoke [t-0]"]);
    rig.act(Member::on_released);
    assert_eq!(owned(&rig.beat().1), Some(vec![]));
}

#[test]
fn an_interval_that_is_not_positive_or_outlasts_the_session_is_not_followed() {
    for (given, used) in [(0, 3000), (-5, 3000), (1, 50), (i32::MAX, 22_500)] {
        let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
        rig.answer_beat(unchanged(1).with_heartbeat_interval_ms(given));
        let expected = rig.now + Duration::from_millis(used);
        assert_eq!(rig.member.deadline(), Some(expected));
    }
}

#[test]
fn a_fenced_member_loses_everything_and_rejoins_at_once_under_its_id() {
    for code in [
        Code::FencedMemberEpoch,
        Code::UnknownMemberId,
        Code::GroupIdNotFound,
    ] {
        let mut rig = holding(&[0]);
        rig.wait(5000);
        let fenced = rig.answer_beat(beat_refusal(code));
        assert_eq!(rig.events(), ["lost [t-0]"]);
        let join = rig.answer_beat(target(5, &[(1, &[0])]));
        assert!(is_full(&join));
        assert_eq!((join.member_epoch, owned(&join)), (0, Some(vec![])));
        assert_eq!(join.member_id, fenced.member_id);
        assert_eq!(rig.events(), ["assigned [t-0] in 5"]);
    }
}

#[test]
fn a_join_that_is_fenced_leaves_first() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    rig.answer_beat(beat_refusal(Code::FencedMemberEpoch));
    assert_eq!(rig.answer_beat(unchanged(-1)).member_epoch, -1);
    assert_eq!(rig.beat().1.member_epoch, 0);
}

#[test]
fn a_stale_epoch_on_a_commit_fetches_the_new_one_and_costs_nothing() {
    let mut rig = holding(&[0]);
    rig.act(|member| member.on_commit_refused(Code::StaleMemberEpoch, 1));
    rig.answer_beat(target(2, &[(1, &[0])]));
    rig.act(|member| member.on_commit_refused(Code::StaleMemberEpoch, 1));
    assert_eq!((rig.generation(), rig.requests.len()), (Some(2), 0));
    assert_eq!(rig.events(), NOTHING);
}

#[test]
fn unknown_topics_and_partitions_stay_pending_until_metadata_shows_them() {
    let mut rig = Rig::new(consumer_settings(), everything());
    assert_eq!(rig.interest, Some(Interest::AllTopics));
    rig.answer_beat(target(1, &[(1, &[0, 4]), (2, &[0]), (3, &[0])]));
    assert_eq!(rig.events(), ["assigned [t-0] in 1"]);
    rig.answer_beat(unchanged(1));
    rig.wait(1000);
    assert!((3..=5).contains(&rig.refreshes), "{}", rig.refreshes);

    rig.learn(metadata(&[("t", 5), ("u", 1), ("__offsets", 1)]));
    assert_eq!(rig.events(), ["assigned [t-4, u-0] in 1"]);
    assert_eq!(owned(&rig.answer_beat(unchanged(1))), Some(vec![0, 4, 0]));
    rig.refreshes = 0;
    rig.wait(4000);
    assert_eq!(rig.refreshes, 0);
}

#[test]
fn a_pending_partition_is_not_taken_up_while_the_coordinator_may_be_moving_it() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    rig.answer_beat(target(1, &[(1, &[4])]));
    rig.learn(metadata(&[("t", 5)]));
    rig.answer_beat(target(1, &[]));
    assert_eq!(rig.events(), ["assigned [] in 1"]);
    assert_eq!(owned(&rig.beat().1), Some(vec![]));
}

#[test]
fn a_recreated_topic_is_lost_so_that_its_offsets_do_not_pass_to_the_new_one() {
    let mut rig = holding(&[0]);
    rig.learn(metadata(&[("gone", 1), ("t", 4)]));
    assert_eq!(rig.events(), ["lost [t-0]"]);
    rig.learn(metadata(&[("gone", 1), ("t", 4)]));
    rig.answer_beat(target(2, &[(2, &[0])]));
    assert_eq!(rig.events(), ["assigned [t-0] in 2"]);
    let confirmed = rig.beat().1.topic_partitions.unwrap();
    assert_eq!(confirmed[0].topic_id, Uuid::from_u128(2));
}

#[test]
fn a_pattern_needs_version_1_and_is_withdrawn_by_an_empty_one() {
    let mut rig = Rig::new(consumer_settings(), everything());
    let Some((_, Request::ConsumerHeartbeat(join))) = rig.requests.front() else {
        panic!("no heartbeat");
    };
    assert_eq!(*join.versions.start(), 1);
    let join = rig.answer_beat(unchanged(1));
    assert_eq!(join.subscribed_topic_regex, Some(text(".*")));

    rig.act(|member| member.subscribe(topics(&["t"])));
    let (_, change) = rig.beat();
    assert_eq!(change.subscribed_topic_regex, Some(text("")));
    assert_eq!(change.subscribed_topic_names.unwrap().len(), 1);
}

#[test]
fn refusals_that_only_new_settings_can_mend_are_final() {
    for (code, advice) in [
        (Code::UnsupportedVersion, "group.protocol=classic"),
        (Code::UnsupportedAssignor, "group.remote.assignor"),
        (Code::InvalidRegularExpression, "RE2"),
    ] {
        let mut rig = Rig::new(consumer_settings(), everything());
        rig.answer_beat(beat_refusal(code).with_error_message(Some(text("because"))));
        assert_eq!(rig.events(), ["fatal"]);
        rig.assert_told(advice);
        rig.assert_told("because");
        assert_eq!((rig.member.deadline(), rig.requests.len()), (None, 0));
    }
}

#[test]
fn a_broker_without_the_request_is_final_and_names_the_way_out() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    let (ticket, _) = rig.beat();
    rig.reply(ticket, Err(Failure::new(Kind::Unsupported, "not offered")));
    assert_eq!(rig.events(), ["fatal"]);
    rig.assert_told("group.protocol=classic");
}

#[test]
fn a_full_group_is_reported_at_once_and_an_unreleased_instance_id_after_a_few_tries() {
    for (code, quiet_tries) in [
        (Code::GroupMaxSizeReached, 0),
        (Code::UnreleasedInstanceId, 3),
    ] {
        let mut rig = Rig::new(as_static(consumer_settings()), topics(&["t"]));
        for _ in 0..=quiet_tries {
            assert_eq!(rig.events(), NOTHING);
            rig.answer_beat(beat_refusal(code));
            rig.wait(1200);
        }
        assert_eq!(rig.events(), ["error"]);
        assert_eq!(rig.requests.len(), 1);
    }
}

#[test]
fn the_rack_is_sent_unless_it_is_empty() {
    for (rack, sent) in [("east", Some(text("east"))), ("", None)] {
        let settings = Settings {
            rack: Some(rack.to_owned()),
            ..consumer_settings()
        };
        assert_eq!(Rig::new(settings, topics(&["t"])).beat().1.rack_id, sent);
    }
}

#[test]
fn a_coordinator_that_always_has_news_causes_no_busy_loop() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    let mut beats = 0;
    while !rig.requests.is_empty() {
        beats += 1;
        assert!(beats <= 20);
        rig.answer_beat(match beats % 3 {
            0 => beat_refusal(Code::UnknownMemberId),
            _ => target(beats, &[(9, &[beats])]),
        });
    }
    rig.wait(1000);
    assert_eq!(rig.requests.len(), 1);
}

#[test]
fn a_group_that_a_join_does_not_find_is_reported() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    rig.answer_beat(beat_refusal(Code::GroupIdNotFound));
    assert_eq!(rig.events(), ["error"]);
    rig.assert_told("group.protocol");
}

#[test]
fn a_reply_admits_the_member_only_with_an_epoch_and_may_choose_its_id() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    rig.answer_beat(target(0, &[(1, &[0])]));
    assert!(rig.member.is_joining() && rig.events().is_empty());
    rig.wait(120);
    rig.answer_beat(target(1, &[(1, &[0])]).with_member_id(Some(text("chosen"))));
    assert!(!rig.member.is_joining());
    assert_eq!(&*rig.beat().1.member_id, "chosen");
}

#[test]
fn a_commit_that_is_fenced_loses_the_partitions() {
    let mut rig = holding(&[0]);
    rig.act(|member| member.on_commit_refused(Code::FencedMemberEpoch, 1));
    assert_eq!(rig.events(), ["lost [t-0]"]);
}

#[test]
fn the_heartbeat_after_an_unanswered_one_carries_everything() {
    let mut rig = holding(&[0]);
    rig.wait(20_000);
    assert!(!is_full(&rig.beat().1));
    assert!(is_full(&rig.beat().1));
}

#[test]
fn an_empty_assignment_is_announced_but_not_one_that_waits_for_metadata() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    rig.answer_beat(target(1, &[(1, &[4])]));
    assert_eq!(rig.events(), NOTHING);
    rig.answer_beat(target(2, &[]));
    assert_eq!(rig.events(), ["assigned [] in 2"]);
}
