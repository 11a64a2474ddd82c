//! Closing and unsubscribing, in both protocols.

use std::time::Duration;

use ottla_group::{Member, Reply};
use ottla_protocol::Code;
use ottla_protocol::messages::LeaveGroupResponse;

use crate::rig::*;
use crate::stage::*;

fn answer_leave(rig: &mut Rig, code: i16) -> String {
    let (ticket, request) = rig.leave();
    let response = LeaveGroupResponse::default().with_error_code(code);
    rig.reply(ticket, Ok(Reply::Leave(response)));
    request.members[0].member_id.to_string()
}

#[test]
fn a_dynamic_member_leaves_on_close_even_with_a_join_parked() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.start_rejoin();
    rig.act(Member::close);
    assert_eq!(rig.requests.len(), 2);
    rig.answer_join(joined(2, COOPERATIVE));
    assert_eq!(rig.events(), NOTHING);
    assert_eq!(answer_leave(&mut rig, 0), "me");
    rig.act(Member::close);
    assert_eq!(rig.events(), ["closed"]);
    assert!(rig.requests.is_empty());
    assert_eq!(rig.member.deadline(), None);
}

#[test]
fn closing_before_the_id_has_come_leaves_no_ghost() {
    let mut rig = Rig::classic();
    rig.act(Member::close);
    rig.answer_join(join_refusal(Code::MemberIdRequired).with_member_id(text("new")));
    assert_eq!(answer_leave(&mut rig, 0), "new");
    assert_eq!(rig.events(), ["closed"]);
}

#[test]
fn closing_does_not_wait_long_for_an_unreachable_coordinator() {
    let mut rig = Rig::classic();
    rig.act(Member::close);
    rig.wait(1000);
    assert_eq!(rig.events(), ["closed"]);

    let mut rig = Rig::holding("range", &[0]);
    rig.act(Member::close);
    let (ticket, _) = rig.leave();
    rig.reply(ticket, broken_socket());
    assert_eq!(rig.events(), ["closed"]);
}

#[test]
fn a_leave_follows_a_moving_coordinator_a_few_times() {
    let mut rig = Rig::holding("range", &[0]);
    rig.act(Member::close);
    for _ in 0..3 {
        assert_eq!(rig.events(), NOTHING);
        answer_leave(&mut rig, Code::NotCoordinator.code());
        assert!(rig.requests.is_empty());
        rig.wait(500);
    }
    assert_eq!(rig.events(), ["closed"]);
}

#[test]
fn a_static_classic_member_closes_without_leaving() {
    let mut rig = Rig::following(as_static(classic_settings()), "range", &[0]);
    rig.act(Member::close);
    assert_eq!(rig.events(), ["closed"]);
    assert!(rig.requests.is_empty());
}

#[test]
fn a_member_that_has_failed_can_be_closed() {
    let mut rig = Rig::classic();
    rig.answer_join(join_refusal(Code::InvalidGroupId));
    rig.act(Member::close);
    assert_eq!(rig.events(), ["fatal", "closed"]);
}

#[test]
fn unsubscribing_revokes_leaves_and_waits_for_a_new_subscription() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.act(|member| member.subscribe(topics(&[])));
    assert_eq!(rig.events(), ["revoke [t-0]"]);
    assert!(rig.requests.is_empty());
    rig.act(Member::on_released);
    answer_leave(&mut rig, 0);
    assert_eq!((rig.member.deadline(), rig.requests.len()), (None, 0));

    rig.act(|member| member.subscribe(topics(&["t"])));
    rig.rebalance(3, COOPERATIVE, &[1]);
    assert_eq!(rig.events(), ["assigned [t-1] in 3"]);
}

#[test]
fn the_leave_epoch_says_whether_the_member_is_static_and_unknown_counts_as_gone() {
    for (settings, epoch) in [
        (consumer_settings(), -1),
        (as_static(consumer_settings()), -2),
    ] {
        let mut rig = Rig::consuming(settings, &[0]);
        rig.wait(5000);
        rig.act(Member::close);
        rig.answer_beat(target(2, &[(1, &[0, 1])]));
        let leave = rig.answer_beat(beat_refusal(Code::UnknownMemberId));
        assert_eq!(leave.member_epoch, epoch);
        assert_eq!(rig.events(), ["closed"]);
    }
}

#[test]
fn a_leave_does_not_overtake_the_heartbeat_that_joins() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    rig.act(Member::close);
    assert_eq!(rig.requests.len(), 1);
    rig.answer_beat(target(1, &[(1, &[0])]));
    assert_eq!(rig.answer_beat(unchanged(-1)).member_epoch, -1);
    assert_eq!(rig.events(), ["closed"]);
}

#[test]
fn an_unsubscribed_member_sends_its_leave_epoch_only_after_the_revocation() {
    let mut rig = Rig::consuming(consumer_settings(), &[0]);
    rig.act(|member| member.subscribe(topics(&[])));
    assert_eq!(rig.events(), ["revoke [t-0]"]);
    assert_eq!(rig.answer_beat(target(1, &[])).member_epoch, 1);
    assert!(rig.requests.is_empty());
    rig.act(Member::on_released);
    assert_eq!(rig.answer_beat(unchanged(-1)).member_epoch, -1);
    assert!(rig.requests.is_empty());
}

#[test]
fn a_join_that_may_have_arrived_is_followed_by_a_leave() {
    let mut rig = Rig::new(consumer_settings(), topics(&["t"]));
    let (ticket, _) = rig.beat();
    rig.reply(ticket, broken_socket());
    rig.act(Member::close);
    assert_eq!(rig.beat().1.member_epoch, -1);
}

#[test]
fn a_late_heartbeat_is_not_taken_for_the_reply_that_brings_the_id() {
    let mut rig = Rig::holding("range", &[0]);
    rig.wait(3000);
    let (late, _) = rig.heartbeat();
    rig.act(|member| member.on_commit_refused(Code::UnknownMemberId, 1));
    rig.act(Member::close);
    rig.reply(late, Ok(heartbeat_reply(None)));
    rig.answer_join(join_refusal(Code::MemberIdRequired).with_member_id(text("new")));
    assert_eq!(answer_leave(&mut rig, 0), "new");
}

#[test]
fn a_member_that_fails_leaves_unless_its_instance_id_is_anothers() {
    for (code, leaves) in [(Code::InvalidRequest, 1), (Code::FencedInstanceId, 0)] {
        let mut rig = Rig::consuming(as_static(consumer_settings()), &[0]);
        rig.wait(5000);
        rig.answer_beat(beat_refusal(code));
        assert_eq!(rig.events(), ["lost [t-0]", "fatal"]);
        assert_eq!(rig.requests.len(), leaves);
    }
}

#[test]
fn closing_drops_the_events_that_wait() {
    let mut rig = Rig::holding("range", &[0]);
    rig.member.on_commit_refused(Code::IllegalGeneration, 1);
    rig.act(Member::close);
    answer_leave(&mut rig, 0);
    assert_eq!(rig.events(), ["closed"]);
}

#[test]
fn closing_during_a_revocation_reports_no_loss() {
    let mut rig = Rig::holding("range", &[0]);
    rig.refuse_heartbeat(Code::RebalanceInProgress);
    rig.act(Member::close);
    rig.now += Duration::from_secs(600);
    rig.drain();
    assert_eq!(rig.events(), ["revoke [t-0]", "closed"]);
}

#[test]
fn closing_waits_for_a_leave_that_is_already_on_its_way() {
    let mut rig = Rig::holding("range", &[0]);
    rig.member.set_away_since(Some(rig.now));
    rig.wait_answering(300_000, None);
    rig.act(|member| member.set_away_since(None));
    rig.act(Member::close);
    assert_eq!(rig.events(), ["lost [t-0]", "error"]);
    answer_leave(&mut rig, 0);
    assert_eq!(rig.events(), ["closed"]);
}

#[test]
fn a_member_without_topics_does_not_join() {
    let mut rig = Rig::new(classic_settings(), topics(&[]));
    rig.wait(600_000);
    assert!(rig.requests.is_empty() && !rig.member.is_joining());
}
