//! Partitions that a group gives and takes back.

use std::time::Duration;

use ottla_fetch::{Event, Hindrance, Output, Selection, Settings, Start};
use ottla_protocol::{Failure, Kind};

use crate::replies::*;
use crate::rig::*;

fn automatic() -> Settings {
    Settings {
        auto_commit: Some(Duration::from_secs(5)),
        ..settings()
    }
}

/// The application holds offsets 0 and 1 of partition 0, which the group wants back.
fn revoking(settings: Settings) -> (Rig, Selection) {
    let mut rig = Rig::reading(settings, &[0]);
    rig.give(0, &[batch(0..2)]);
    let records = rig.poll();
    rig.fetcher.revoke(vec![place(0)]);
    rig.turn();
    (rig, records)
}

fn let_go(rig: &mut Rig) {
    let Some(Event::Revoking { handover, .. }) = rig.fetcher.next_event() else {
        panic!("no revocation");
    };
    rig.act(|fetcher| fetcher.let_go(handover));
}

fn is_released(rig: &Rig) -> bool {
    rig.others.iter().any(|it| matches!(it, Output::Released))
}

fn is_changing_hands(rig: &mut Rig) -> bool {
    let hindrances = rig.fetcher.hindrances(rig.now);
    matches!(hindrances[..], [Hindrance::Handover, ..])
}

#[test]
fn the_last_done_record_sets_off_the_commit_and_that_the_release() {
    let (mut rig, records) = revoking(automatic());
    let_go(&mut rig);
    assert!(is_changing_hands(&mut rig));
    assert_eq!(rig.commit_in_flight(), None);
    rig.finish(records);
    assert!(!is_released(&rig));
    assert_eq!(rig.answer_commit(None), [(0, 2)]);
    assert!(is_released(&rig));
}

#[test]
fn an_explicit_commit_is_waited_for_but_only_briefly() {
    for commits in [true, false] {
        let (mut rig, records) = revoking(settings());
        let_go(&mut rig);
        rig.finish(records);
        rig.wait(499);
        assert!(!is_released(&rig));
        if commits {
            rig.commit();
            assert_eq!(rig.answer_commit(None), [(0, 2)]);
        } else {
            rig.wait(1);
        }
        assert!(is_released(&rig));
    }
}

#[test]
fn a_closing_consumer_waits_neither_for_the_application_nor_for_its_leases() {
    let (mut rig, _records) = revoking(settings());
    rig.fetcher.close(rig.now);
    rig.turn();
    assert!(is_released(&rig));
}

#[test]
fn a_loss_ends_a_revocation_without_a_commit_or_a_release() {
    let (mut rig, records) = revoking(automatic());
    let_go(&mut rig);
    let cause = Failure::new(Kind::Membership, "removed");
    rig.fetcher.lose(vec![place(0)], cause);
    rig.finish(records);
    rig.wait(10_000);
    assert_eq!(rig.commit_in_flight(), None);
    assert!(!is_released(&rig));
}

#[test]
fn an_offer_is_not_urgent_and_is_read_only_once_it_is_accepted() {
    let mut rig = Rig::new(settings());
    rig.act(|fetcher| fetcher.offer(vec![place(0)], 1));
    assert!(is_changing_hands(&mut rig) && rig.requests.is_empty());
    assert!(!rig.fetcher.has_urgent_event());
    let Some(Event::Assigned { handover, .. }) = rig.fetcher.next_event() else {
        panic!("no offer");
    };
    rig.act(|fetcher| fetcher.accept(handover, &[(place(0), Some(Start::Offset(3)))]));
    assert_eq!(rig.asked(), [(1, 0, 3)]);
}

#[test]
fn a_bounded_reader_that_gives_up_one_partition_ends_with_the_others() {
    let settings = Settings {
        stops_at_end: true,
        ..settings()
    };
    let mut rig = Rig::reading(settings, &[0, 1]);
    rig.fetcher.revoke(vec![place(0)]);
    let_go(&mut rig);
    rig.act(|fetcher| fetcher.unassign(&place(1)).unwrap());
    assert!(rig.fetcher.is_at_end());
}
