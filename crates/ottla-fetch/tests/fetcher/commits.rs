//! The commit lane: its pace, its retries, and who hears of the result.

use std::assert_matches;
use std::time::Duration;

use ottla_fetch::{CommitId, Hindrance, Output, Reply, Settings, Standing};
use ottla_protocol::{Code, Committer, Kind, Position};

use crate::replies::*;
use crate::rig::*;

/// Partition 0 is done up to offset 2.
fn done_to_2() -> Rig {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.consume(0, &[batch(0..2)]);
    rig
}

fn result(rig: &mut Rig, id: CommitId) -> Option<Result<(), Kind>> {
    let result = rig.fetcher.take_commit_result(id)?;
    Some(result.map_err(|failure| failure.kind()))
}

fn commit_in_background(rig: &mut Rig) {
    rig.fetcher.aim_at_done().unwrap();
    rig.act(|fetcher| fetcher.commit_in_background());
}

fn lose_commit(rig: &mut Rig) {
    let (ticket, _) = rig.commit_in_flight().unwrap();
    rig.reply(ticket, Reply::Commit(Err(broken_socket())));
}

#[test]
fn a_background_commit_goes_at_once_and_the_next_keeps_its_distance() {
    let mut rig = done_to_2();
    commit_in_background(&mut rig);
    assert_eq!(rig.answer_commit(None), [(0, 2)]);
    rig.consume(0, &[batch(2..4)]);
    commit_in_background(&mut rig);
    rig.wait(99);
    assert_eq!(rig.commit_in_flight(), None);
    rig.wait(1);
    assert_eq!(rig.answer_commit(None), [(0, 4)]);
}

#[test]
fn an_aim_alone_commits_nothing() {
    let mut rig = done_to_2();
    rig.fetcher.aim_at_done().unwrap();
    rig.wait(10_000);
    assert_eq!(rig.commit_in_flight(), None);
}

#[test]
fn committing_what_is_done_keeps_the_metadata_of_the_same_offset() {
    let mut rig = done_to_2();
    let position = Position {
        metadata: "checkpoint".to_owned(),
        ..Position::at(2)
    };
    rig.fetcher.aim_at(vec![(place(0), position)]).unwrap();
    rig.commit();
    rig.answer_commit(None);
    let again = rig.commit();
    assert_eq!(result(&mut rig, again), Some(Ok(())));
}

#[test]
fn a_commit_fails_at_its_deadline_and_not_before() {
    let mut rig = done_to_2();
    rig.wait(1);
    let id = rig.commit();
    rig.wait(59_999);
    assert_eq!(result(&mut rig, id), None);
    rig.wait(1);
    assert_eq!(result(&mut rig, id), Some(Err(Kind::Timeout)));
}

#[test]
fn a_commit_that_nobody_waits_for_any_more_still_happens_and_leaves_no_result() {
    let mut rig = done_to_2();
    rig.commit();
    rig.consume(0, &[batch(2..4)]);
    let id = rig.commit();
    rig.fetcher.forget_commit(id);
    rig.answer_commit(None);
    rig.wait(100);
    assert_eq!(rig.answer_commit(None), [(0, 4)]);
    assert_eq!(result(&mut rig, id), None);
}

#[test]
fn the_rest_of_a_commit_goes_on_when_one_of_its_partitions_leaves() {
    let mut rig = Rig::reading(settings(), &[0, 1]);
    rig.commit();
    rig.consume(0, &[batch(0..2)]);
    let id = rig.commit();
    rig.act(|fetcher| fetcher.unassign(&place(1)).unwrap());
    assert_eq!(result(&mut rig, id), Some(Err(Kind::Membership)));
    rig.answer_commit(None);
    rig.wait(100);
    assert_eq!(rig.answer_commit(None), [(0, 2)]);
}

#[test]
fn a_refusal_goes_to_the_next_poll_only_if_nobody_waits_for_it() {
    let mut rig = done_to_2();
    let id = rig.commit();
    rig.answer_commit(Some(Code::GroupAuthorizationFailed));
    assert_eq!(result(&mut rig, id), Some(Err(Kind::Authorization)));
    assert_eq!(rig.events(), NOTHING);

    rig.wait(100);
    commit_in_background(&mut rig);
    rig.commit();
    rig.answer_commit(Some(Code::GroupAuthorizationFailed));
    assert_eq!(rig.events(), ["Authorization"]);
}

#[test]
fn a_commit_to_a_silent_coordinator_is_sent_again_and_its_late_answer_ignored() {
    let mut rig = done_to_2();
    let id = rig.commit();
    let (late, _) = rig.commit_in_flight().unwrap();
    rig.fetcher.on_coordinator_silent(rig.now);
    rig.wait(BACK_OFF);
    rig.reply(late, Reply::Commit(Ok(Default::default())));
    assert_eq!(rig.answer_commit(None), [(0, 2)]);
    assert_eq!(result(&mut rig, id), Some(Ok(())));
}

#[test]
fn an_offset_that_an_unanswered_commit_may_have_undone_is_sent_once_more() {
    let mut rig = done_to_2();
    rig.commit();
    lose_commit(&mut rig);
    rig.consume(0, &[batch(2..4)]);
    rig.commit();
    rig.wait(BACK_OFF);
    assert_eq!(rig.answer_commit(None), [(0, 4)]);

    rig.wait(60_000);
    assert_eq!(rig.answer_commit(None), [(0, 4)]);
    let id = rig.commit();
    assert_eq!(result(&mut rig, id), Some(Ok(())));
}

#[test]
fn the_member_hears_under_which_generation_a_commit_was_refused() {
    let mut rig = done_to_2();
    rig.fetcher.set_standing(Standing::Member(Committer {
        member_id: "me".into(),
        instance_id: None,
        generation: 7,
    }));
    rig.commit();
    rig.answer_commit(Some(Code::IllegalGeneration));
    let told = rig.others.last();
    assert_matches!(
        told,
        Some(Output::CommitRefused(Code::IllegalGeneration, 7))
    );
}

#[test]
fn a_first_transaction_ends_the_retries_of_an_automatic_commit_but_not_of_an_explicit_one() {
    for is_awaited in [false, true] {
        let settings = Settings {
            auto_commit: Some(Duration::from_secs(5)),
            ..settings()
        };
        let mut rig = Rig::reading(settings, &[0]);
        rig.consume(0, &[batch(0..2)]);
        rig.wait(5000);
        if is_awaited {
            rig.commit();
        }
        lose_commit(&mut rig);
        rig.fetcher.commit_only_in_transactions();
        rig.wait(10_000);
        assert_eq!(rig.commit_in_flight().is_some(), is_awaited);
    }
}

#[test]
fn a_commit_fails_even_if_the_timer_is_late() {
    let mut rig = done_to_2();
    let id = rig.commit();
    rig.now += Duration::from_secs(61);
    rig.turn();
    assert_eq!(result(&mut rig, id), Some(Err(Kind::Timeout)));
}

#[test]
fn a_record_that_is_held_is_a_hindrance_from_the_first_time_that_anyone_asks() {
    let mut rig = Rig::reading(settings(), &[0]);
    rig.give(0, &[batch(0..2)]);
    let _held = rig.poll();
    rig.wait(40_000);
    let hindrances = rig.fetcher.hindrances(rig.now);
    let is_lease = |hindrance: &Hindrance| matches!(hindrance, Hindrance::Lease(_, 0, _));
    assert!(hindrances.iter().any(is_lease));
}
