//! The heartbeat, session, poll-interval and revocation timers.

use std::assert_matches;
use std::time::Duration;

use ottla_group::{Member, Settings, Standing};
use ottla_protocol::{Code, Kind};

use crate::rig::*;
use crate::stage::*;

#[test]
fn heartbeats_keep_their_interval_while_the_application_is_away() {
    let mut rig = Rig::holding("range", &[0]);
    rig.member.set_away_since(Some(rig.now));
    let mut heartbeats = 0;
    rig.wait_with(299_000, |rig| {
        let (ticket, _) = rig.heartbeat();
        rig.reply(ticket, Ok(heartbeat_reply(None)));
        heartbeats += 1;
    });
    assert_eq!(heartbeats, 99);
    assert_eq!(rig.events(), NOTHING);
}

#[test]
fn a_member_that_is_cut_off_looks_for_a_new_coordinator_and_then_loses_its_partitions() {
    let classic = Rig::holding("range", &[0]);
    for mut rig in [classic, Rig::consuming(consumer_settings(), &[0])] {
        rig.wait(20_000);
        assert_eq!((rig.forgettings, rig.requests.len()), (1, 2));
        rig.wait(24_999);
        assert_eq!(rig.events(), NOTHING);
        rig.wait(1);
        assert_eq!(rig.events(), ["lost [t-0]"]);
        rig.assert_told("session.timeout.ms");
        rig.assert_told("did not answer a heartbeat");
        assert_eq!(rig.generation(), None);
    }
}

#[test]
fn a_failed_heartbeat_is_retried_after_a_back_off_and_not_an_interval() {
    let mut rig = Rig::holding("range", &[0]);
    // Each success starts the back-off afresh.
    for _ in 0..3 {
        rig.refuse_heartbeat(Code::NotCoordinator);
        assert!(rig.requests.is_empty());
        rig.wait(120);
        let (ticket, _) = rig.heartbeat();
        rig.reply(ticket, Ok(heartbeat_reply(None)));
    }
}

#[test]
fn the_session_runs_from_when_a_heartbeat_was_sent() {
    let mut rig = Rig::holding("range", &[0]);
    rig.wait(3000);
    let (ticket, _) = rig.heartbeat();
    rig.wait(10_000);
    rig.reply(ticket, Ok(heartbeat_reply(None)));
    rig.wait(35_000);
    assert_eq!(rig.events(), ["lost [t-0]"]);
}

#[test]
fn a_reply_that_waited_out_a_freeze_does_not_hide_the_loss() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.start_rejoin();
    rig.answer_join(joined(2, COOPERATIVE));
    rig.now += Duration::from_secs(60);
    rig.answer_sync(synced(assignment("t", &[0, 1])));
    assert_eq!(rig.events(), ["lost [t-0]"]);
    assert_eq!(&*rig.join().1.member_id, "me");
}

#[test]
fn a_parked_join_does_not_count_against_the_session() {
    let mut rig = Rig::classic();
    rig.wait(290_000);
    rig.rebalance(1, COOPERATIVE, &[0]);
    assert_eq!(rig.events(), ["assigned [t-0] in 1"]);

    rig.start_rejoin();
    rig.wait_answering(290_000, Some(Code::RebalanceInProgress));
    assert_eq!((rig.generation(), rig.requests.len()), (Some(1), 1));
    rig.rebalance(2, COOPERATIVE, &[0]);
    assert_eq!(rig.events(), ["assigned [] in 2"]);
}

#[test]
fn a_member_cut_off_during_a_rejoin_still_loses_its_partitions() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.start_rejoin();
    let (abandoned, _) = rig.join();
    rig.wait(15_000);
    assert_eq!(rig.forgettings, 1);
    assert_ne!(rig.join().0, abandoned);
    rig.wait(30_000);
    assert_eq!(rig.events(), ["lost [t-0]"]);
}

#[test]
fn a_revocation_that_outlasts_the_rebalance_timeout_becomes_a_loss() {
    for (assignor, revoked) in [("range", "[t-0]"), (COOPERATIVE, "[]")] {
        let mut rig = Rig::holding(assignor, &[0]);
        rig.refuse_heartbeat(Code::RebalanceInProgress);
        assert_eq!(rig.events(), [format!("revoke {revoked}")]);
        rig.wait_answering(300_000, Some(Code::RebalanceInProgress));
        assert_eq!(rig.events(), [format!("lost {revoked}")]);
        assert_eq!(&*rig.join().1.member_id, "me");
    }
}

#[test]
fn a_stuck_application_leaves_and_is_told_why_when_it_returns() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.member.set_away_since(Some(rig.now));
    rig.wait_answering(300_000, None);
    assert_eq!(rig.events(), ["lost [t-0]"]);
    assert!(rig.member.has_left_for_slowness());
    assert_matches!(rig.member.standing(), Standing::Outside(Some(_)));
    assert_eq!(&*rig.leave().1.members[0].member_id, "me");

    rig.wait(100_000);
    assert!(rig.requests.is_empty());
    rig.act(|member| member.set_away_since(None));
    assert_eq!(rig.events(), ["error"]);
    rig.assert_told("400000 ms");
    rig.assert_told("max.poll.records");
    assert_eq!(rig.failures[1].kind(), Kind::Membership);
    assert!(!rig.member.has_left_for_slowness());
    assert!(rig.join().1.member_id.is_empty());
}

#[test]
fn an_application_whose_own_leases_starve_it_is_told_so() {
    let mut rig = Rig::holding(COOPERATIVE, &[0]);
    rig.member.set_away_since(Some(rig.now));
    rig.member.set_starved(true);
    rig.wait_answering(300_000, None);
    rig.assert_told("without done()");
}

#[test]
fn the_standing_outside_the_group_changes_only_with_its_reason() {
    let mut rig = Rig::classic();
    let newcomer = rig.member.standing();
    assert_eq!(rig.member.standing(), newcomer);
    rig.answer_join(join_refusal(Code::UnknownMemberId));
    assert_ne!(rig.member.standing(), newcomer);
}

#[test]
fn a_return_is_noticed_even_if_the_application_has_stepped_out_again() {
    let settings = Settings {
        max_poll_interval: Duration::from_secs(2),
        ..consumer_settings()
    };
    let mut rig = Rig::consuming(settings, &[0]);
    rig.member.set_away_since(Some(rig.now));
    rig.wait(2500);
    assert_eq!(rig.answer_beat(unchanged(-1)).member_epoch, -1);
    let now = rig.now;
    rig.act(|member| member.set_away_since(Some(now)));
    assert_eq!(rig.events(), ["lost [t-0]", "error"]);
    assert_eq!(rig.beat().1.member_epoch, 0);
}

#[test]
fn an_application_inside_its_poll_is_checked_on_within_the_poll_interval() {
    let rig = Rig::classic();
    assert_eq!(
        rig.member.deadline(),
        Some(rig.now + Duration::from_secs(300))
    );
}

#[test]
fn endless_settings_do_not_overflow() {
    let settings = Settings {
        session_timeout: Duration::MAX,
        heartbeat_interval: Duration::MAX,
        max_poll_interval: Duration::MAX,
        ..classic_settings()
    };
    let mut rig = Rig::following(settings, "range", &[0]);
    rig.act(|member| member.subscribe(topics(&["u"])));
    rig.act(Member::on_released);
    assert_eq!(rig.join().1.rebalance_timeout_ms, i32::MAX);
}
