//! Closing and unsubscribing, in both protocols.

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
    rig.answer_join(joined(2, COOPERATIVE));
    assert_eq!(rig.events(), NOTHING);
    assert_eq!(answer_leave(&mut rig, 0), "me");
    rig.act(Member::close);
    assert_eq!(rig.events(), ["closed"]);
    assert!(rig.requests.is_empty());
    assert_eq!(rig.member.deadline(), None);
}

#[test]
fn closing_during_a_revocation_reports_no_loss() {
    let mut rig = Rig::holding("range", &[0]);
    rig.refuse_heartbeat(Code::RebalanceInProgress);
    rig.act(Member::close);
    rig.wait(600_000);
    assert_eq!(rig.events(), ["revoke [t-0]", "closed"]);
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
