//! Rebalances in the classic protocol, as a follower.

use ottla_group::{Interest, Member, Pattern, Reply, Subscription};
use ottla_protocol::messages::SyncGroupResponse;
use ottla_protocol::{Code, Failure, Kind, TopicName};

use crate::rig::*;
use crate::stage::*;

fn sync_refusal(code: Code) -> SyncGroupResponse {
    SyncGroupResponse::default().with_error_code(code.code())
}

#[test]
fn the_first_join_is_repeated_at_once_with_the_given_id() {
    let mut rig = Rig::classic();
    let first = rig.answer_join(join_refusal(Code::MemberIdRequired).with_member_id(text("me")));
    assert!(first.member_id.is_empty());
    assert_eq!(first.rebalance_timeout_ms, 300_000);
    let names: Vec<_> = first.protocols.iter().map(|p| p.name.as_str()).collect();
    assert_eq!(names, [COOPERATIVE, "range", "roundrobin"]);

    assert_eq!(&*rig.answer_join(joined(1, "range")).member_id, "me");
    assert_eq!(rig.generation(), None);
    rig.answer_sync(synced(assignment("t", &[0, 1])));
    assert_eq!(rig.events(), ["assigned [t-0, t-1] in 1"]);
    assert_eq!(rig.generation(), Some(1));
}

#[test]
fn an_eager_member_gives_everything_back_before_it_joins() {
    let mut rig = Rig::holding("range", &[0, 1]);
    rig.refuse_heartbeat(Code::RebalanceInProgress);
    assert_eq!(rig.events(), ["revoke [t-0, t-1]"]);

    rig.wait_answering(100_000, Some(Code::RebalanceInProgress));
    assert!(rig.requests.is_empty());
    assert_eq!(rig.generation(), Some(1));

    rig.act(Member::on_released);
    let join = rig.answer_join(joined(2, "range"));
    assert!(offered(&join).owned_partitions.is_empty());
    rig.answer_sync(synced(assignment("t", &[1])));
    assert_eq!(rig.events(), ["assigned [t-1] in 2"]);
}

#[test]
fn a_cooperative_member_commits_keeps_reading_and_rejoins_once_it_has_let_go() {
    let mut rig = Rig::holding(COOPERATIVE, &[0, 1]);
    rig.refuse_heartbeat(Code::RebalanceInProgress);
    assert_eq!(rig.events(), ["revoke []"]);
    assert!(rig.requests.is_empty());

    rig.act(Member::on_released);
    rig.rebalance(2, COOPERATIVE, &[0, 2]);
    assert_eq!(rig.events(), ["assigned [t-2] in 2", "revoke [t-1]"]);
    assert_eq!(rig.generation(), Some(2));
    assert!(rig.requests.is_empty());

    rig.act(Member::on_released);
    let offer = offered(&rig.join().1);
    assert_eq!(offer.owned_partitions[0].partitions, [0, 2]);
    assert_eq!(offer.generation_id, 2);
    assert_eq!(rig.events(), NOTHING);
}

#[test]
fn a_second_cooperative_round_is_noticed_well_within_the_heartbeat_interval() {
    let mut rig = Rig::holding(COOPERATIVE, &[]);
    rig.wait_answering(150, None);
    rig.wait_answering(150, Some(Code::RebalanceInProgress));
    assert_eq!(&*rig.join().1.member_id, "me");
}

#[test]
fn a_pick_that_turns_eager_stops_delivery_and_loses_what_is_not_given_back() {
    let mut rig = Rig::holding(COOPERATIVE, &[0, 1]);
    rig.start_rejoin();
    rig.answer_join(joined(2, "range"));
    assert_eq!(rig.events(), ["suspend"]);
    assert_eq!(rig.generation(), Some(1));
    rig.answer_sync(synced(assignment("t", &[1, 2])));
    assert_eq!(
        rig.events(),
        ["lost [t-0]", "resume", "assigned [t-2] in 2"]
    );

    rig.refuse_heartbeat(Code::RebalanceInProgress);
    assert_eq!(rig.events(), ["revoke [t-1, t-2]"]);
}

#[test]
fn an_eager_sync_that_fails_loses_everything_since_others_may_have_theirs() {
    let mut rig = Rig::holding(COOPERATIVE, &[0, 1]);
    rig.start_rejoin();
    rig.answer_join(joined(2, "range"));
    rig.answer_sync(sync_refusal(Code::RebalanceInProgress));
    assert_eq!(rig.events(), ["suspend", "lost [t-0, t-1]", "resume"]);
    assert!(offered(&rig.join().1).owned_partitions.is_empty());
}

#[test]
fn a_cooperative_sync_that_is_overtaken_commits_under_its_generation_and_rejoins() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.start_rejoin();
    rig.answer_join(joined(2, COOPERATIVE));
    rig.answer_sync(sync_refusal(Code::RebalanceInProgress));
    assert_eq!(rig.events(), ["revoke []"]);
    assert_eq!(rig.generation(), Some(2));
    rig.act(Member::on_released);
    assert_eq!(offered(&rig.join().1).generation_id, 2);
}

#[test]
fn commits_refused_during_a_rebalance_cost_no_partitions() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.start_rejoin();
    let refuse = |member: &mut Member| {
        member.on_commit_refused(Code::IllegalGeneration, 1);
        member.on_commit_refused(Code::RebalanceInProgress, 1);
    };
    rig.act(refuse);
    rig.answer_join(joined(2, COOPERATIVE));
    rig.act(refuse);
    rig.answer_sync(synced(assignment("t", &[0])));
    rig.act(refuse);
    assert_eq!(rig.events(), ["assigned [] in 2"]);
    assert!(rig.requests.is_empty());
}

#[test]
fn a_commit_refused_outside_a_rebalance_loses_the_partitions_and_rejoins() {
    for (code, id) in [(Code::IllegalGeneration, "me"), (Code::UnknownMemberId, "")] {
        let mut rig = Rig::holding(COOPERATIVE, &[0]);
        rig.act(|member| member.on_commit_refused(code, 1));
        assert_eq!(rig.events(), ["lost [t-0]"]);
        assert_eq!(rig.generation(), None);
        assert_eq!(&*rig.join().1.member_id, id);
    }
}

#[test]
fn removal_during_a_revocation_is_a_loss_and_cancels_it() {
    let mut rig = Rig::holding("range", &[0]);
    rig.refuse_heartbeat(Code::RebalanceInProgress);
    rig.refuse_heartbeat(Code::UnknownMemberId);
    assert_eq!(rig.events(), ["revoke [t-0]", "lost [t-0]"]);
    assert!(rig.join().1.member_id.is_empty());
}

#[test]
fn a_heartbeat_overtaken_by_the_members_own_join_is_no_removal() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.start_rejoin();
    rig.refuse_heartbeat(Code::IllegalGeneration);
    rig.wait(3000);
    let (late, _) = rig.heartbeat();
    rig.rebalance(2, COOPERATIVE, &[0]);
    rig.reply(late, Ok(heartbeat_reply(Some(Code::IllegalGeneration))));
    assert_eq!(rig.events(), ["assigned [] in 2"]);
}

#[test]
fn a_new_subscription_waits_for_the_join_in_flight() {
    let mut rig = Rig::classic();
    rig.act(|member| member.subscribe(topics(&["u"])));
    assert_eq!(rig.requests.len(), 1);
    rig.rebalance(1, COOPERATIVE, &[0]);
    assert_eq!(rig.events(), ["assigned [] in 1"]);
    assert_eq!(offered(&rig.join().1).topics, [text("u")]);
}

#[test]
fn a_dropped_topic_is_revoked_before_a_cooperative_join() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.act(|member| member.subscribe(topics(&["u"])));
    assert_eq!(rig.events(), ["revoke [t-0]"]);
    rig.act(Member::on_released);
    assert!(offered(&rig.join().1).owned_partitions.is_empty());
}

#[test]
fn an_assignment_outside_the_subscription_costs_one_rejoin_and_is_then_reported() {
    let mut rig = Rig::classic();
    for generation in [1, 2] {
        rig.answer_join(joined(generation, "range"));
        rig.answer_sync(synced(assignment("old", &[0])));
    }
    assert_eq!(
        rig.events(),
        ["assigned [] in 1", "error", "assigned [] in 2"]
    );
    assert!(rig.requests.is_empty());
}

#[test]
fn a_pattern_waits_for_all_topics_and_follows_them() {
    let pattern = Pattern::new(".*t|u").unwrap();
    let mut rig = Rig::new(classic_settings(), Subscription::Pattern(pattern));
    assert_eq!(rig.interest, Some(Interest::AllTopics));
    assert!(rig.requests.is_empty());

    let listed = [("t", 1), ("tt2", 1), ("__offset", 1), ("u", 1)];
    rig.learn(metadata(&listed[..3]));
    let join = rig.answer_join(joined(1, "range"));
    assert_eq!(offered(&join).topics, [text("t")]);
    rig.answer_sync(synced(Default::default()));
    rig.learn(metadata(&listed[..3]));
    assert!(rig.requests.is_empty());

    rig.learn(metadata(&listed));
    assert_eq!(offered(&rig.join().1).topics, [text("t"), text("u")]);
    let mut deleted = metadata(&listed);
    let topic = deleted.topics.get_mut(&TopicName::new("u")).unwrap();
    std::sync::Arc::make_mut(topic).refusal = Some((Code::UnknownTopicOrPartition, rig.now));
    let mut rig = Rig::new(
        classic_settings(),
        Subscription::Pattern(Pattern::new("t|u").unwrap()),
    );
    rig.learn(deleted);
    assert_eq!(offered(&rig.join().1).topics, [text("t")]);
}

#[test]
fn a_bad_pattern_is_a_configuration_error() {
    for source in ["", "(", "a)|(b"] {
        assert_eq!(Pattern::new(source).unwrap_err().kind(), Kind::Config);
    }
}

#[test]
fn a_loading_or_moving_coordinator_is_retried_quietly_after_a_back_off() {
    let mut rig = Rig::classic();
    for reply in [
        Ok(Reply::Join(join_refusal(Code::CoordinatorLoadInProgress))),
        Ok(Reply::Join(join_refusal(Code::NotCoordinator))),
        Ok(Reply::Join(joined(1, "never offered"))),
        Ok(heartbeat_reply(None)),
        broken_socket(),
    ] {
        let (ticket, _) = rig.join();
        rig.reply(ticket, reply);
        assert!(rig.requests.is_empty());
        rig.wait(1200);
    }
    assert_eq!(rig.requests.len(), 1);
    assert_eq!(rig.events(), NOTHING);
}

#[test]
fn refusals_that_someone_can_mend_are_reported_and_retried() {
    for (code, advice) in [
        (Code::GroupAuthorizationFailed, "ACLs"),
        (
            Code::InconsistentGroupProtocol,
            "partition.assignment.strategy",
        ),
        (Code::GroupMaxSizeReached, "group.max.size"),
    ] {
        let mut rig = Rig::classic();
        rig.answer_join(join_refusal(code));
        assert_eq!(rig.events(), ["error"]);
        rig.assert_told(advice);
        assert!(rig.requests.is_empty());
        rig.wait(120);
        assert_eq!(rig.requests.len(), 1);
    }
}

#[test]
fn a_denied_coordinator_look_up_is_reported() {
    let mut rig = Rig::classic();
    let (ticket, _) = rig.join();
    let denied = Failure::refused(Code::GroupAuthorizationFailed, "denied");
    rig.reply(ticket, Err(denied));
    assert_eq!(rig.events(), ["error"]);
}

#[test]
fn a_refused_session_timeout_is_final_and_names_the_setting() {
    let mut rig = Rig::classic();
    rig.answer_join(join_refusal(Code::InvalidSessionTimeout));
    assert_eq!(rig.events(), ["fatal"]);
    rig.assert_told("session.timeout.ms=45000");
    assert_eq!(rig.failures[0].code(), Some(Code::InvalidSessionTimeout));
    assert_eq!(rig.member.deadline(), None);
}

#[test]
fn a_fenced_instance_stops_for_good() {
    let mut rig = Rig::following(as_static(classic_settings()), "range", &[0]);
    rig.refuse_heartbeat(Code::FencedInstanceId);
    assert_eq!(rig.events(), ["lost [t-0]", "fatal"]);
    rig.assert_told("group.instance.id");
    rig.act(|member| member.subscribe(topics(&["u"])));
    rig.wait(600_000);
    assert!(rig.requests.is_empty());
}

#[test]
fn a_broker_that_always_calls_for_another_join_causes_no_busy_loop() {
    for code in [
        Code::MemberIdRequired,
        Code::UnknownMemberId,
        Code::RebalanceInProgress,
    ] {
        let mut rig = Rig::classic();
        let mut joins = 0;
        while !rig.requests.is_empty() {
            rig.answer_join(join_refusal(code));
            joins += 1;
            assert!(joins <= 20);
        }
        rig.wait(1000);
        assert_eq!(rig.requests.len(), 1);
    }
}

#[test]
fn a_pattern_takes_internal_topics_only_when_asked() {
    let pattern = Subscription::Pattern(Pattern::new(".*t").unwrap());
    let mut rig = Rig::new(classic_settings(), pattern.excluding_internal(false));
    rig.learn(metadata(&[("t", 1), ("__offset", 1)]));
    assert_eq!(offered(&rig.join().1).topics, [text("__offset"), text("t")]);
}

#[test]
fn a_heartbeat_under_a_past_generation_is_a_removal_unless_the_members_own_join_may_be_why() {
    let mut stable = Rig::holding(COOPERATIVE, &[0]);
    stable.refuse_heartbeat(Code::IllegalGeneration);
    assert_eq!(stable.events(), ["lost [t-0]"]);

    let mut revoking = Rig::holding("range", &[0]);
    revoking.refuse_heartbeat(Code::RebalanceInProgress);
    revoking.refuse_heartbeat(Code::IllegalGeneration);
    assert_eq!(revoking.events(), ["revoke [t-0]", "lost [t-0]"]);

    let mut backing_off = Rig::holding(COOPERATIVE, &[0]);
    backing_off.start_rejoin();
    backing_off.wait(3000);
    let (join, _) = backing_off.join();
    backing_off.reply(join, broken_socket());
    let (heartbeat, _) = backing_off.heartbeat();
    backing_off.reply(
        heartbeat,
        Ok(heartbeat_reply(Some(Code::IllegalGeneration))),
    );
    assert_eq!(backing_off.events(), NOTHING);
}

#[test]
fn a_join_or_sync_that_meets_silence_is_given_up_and_its_late_reply_ignored() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.start_rejoin();
    assert!(rig.member.is_joining());
    let (late_join, _) = rig.join();
    rig.wait(15_000);
    rig.reply(late_join, Ok(Reply::Join(joined(2, COOPERATIVE))));
    rig.answer_join(joined(3, COOPERATIVE));

    let (late_sync, sync) = rig.sync();
    assert_eq!(sync.generation_id, 3);
    rig.wait(15_000);
    rig.answer_join(joined(4, COOPERATIVE));
    rig.reply(late_sync, Ok(Reply::Sync(synced(assignment("t", &[3])))));
    rig.answer_sync(synced(assignment("t", &[0])));
    assert_eq!(rig.events(), ["assigned [] in 4"]);
    assert!(!rig.member.is_joining());
}

#[test]
fn a_join_reply_without_an_id_or_a_generation_is_not_synced() {
    let nameless = joined(1, "range").with_member_id(text(""));
    for (response, syncs) in [
        (nameless, 0),
        (joined(-1, "range"), 0),
        (joined(0, "range"), 1),
    ] {
        let mut rig = Rig::classic();
        rig.answer_join(response);
        assert_eq!(rig.requests.len(), syncs);
    }
}

#[test]
fn a_member_that_a_full_group_turns_out_loses_its_partitions() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.start_rejoin();
    rig.answer_join(join_refusal(Code::GroupMaxSizeReached));
    assert_eq!(rig.events(), ["error", "lost [t-0]"]);
}

#[test]
fn only_another_pattern_replaces_a_pattern() {
    let pattern = |source| Subscription::Pattern(Pattern::new(source).unwrap());
    let mut rig = Rig::new(classic_settings(), pattern("t"));
    rig.learn(metadata(&[("t", 1), ("u", 1)]));
    rig.rebalance(1, "range", &[]);
    rig.act(|member| member.subscribe(pattern("t")));
    assert!(rig.requests.is_empty());
    rig.act(|member| member.subscribe(pattern("u")));
    assert_eq!(offered(&rig.join().1).topics, [text("u")]);
}

#[test]
fn a_topic_that_has_yet_to_get_leaders_is_not_counted_as_empty() {
    let (name, mut rig) = (TopicName::new("u"), Rig::classic());
    rig.act(|member| member.subscribe(topics(&["u"])));
    rig.learn(metadata(&[("u", 0)]));
    assert_eq!(rig.member.first_count(&name), None);
    rig.learn(metadata(&[("u", 3)]));
    rig.learn(metadata(&[("u", 5)]));
    assert_eq!(rig.member.first_count(&name), Some(3));
}
