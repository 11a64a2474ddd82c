//! The bytes that Java's and librdkafka's members write and expect, spelled out.

use bytes::Bytes;
use ottla_group::Assignor;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::assignors::seeded;
use crate::rig::*;
use crate::stage::*;

/// An array with the one string "t".
const TOPIC_T: &[u8] = &[0, 0, 0, 1, 0, 1, b't'];

fn int(value: i32) -> Vec<u8> {
    value.to_be_bytes().to_vec()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&int(bytes.len() as i32), bytes].concat()
}

/// An array with topic "t" and one of its partitions.
fn only(partition: i32) -> Vec<u8> {
    [TOPIC_T, &int(1), &int(partition)].concat()
}

/// A subscription to "t", with the fields that follow the user data.
fn bytes(version: u8, user_data: &[u8], rest: &[&[u8]]) -> Bytes {
    let head = [&[0, version], TOPIC_T, &sized(user_data)].concat();
    [head, rest.concat()].concat().into()
}

fn assign(assignor: Assignor, first: Bytes, second: Bytes) -> Vec<Share> {
    let peers = vec![peer("a", first), peer("b", second)];
    lead(&assignor, &metadata(&[("t", 2)]), peers).0
}

#[test]
fn cooperative_user_data_is_the_generation_as_old_java_leaders_need() {
    let mut rig = Rig::holding(COOPERATIVE, &[2]);
    rig.start_rejoin();
    let expected = bytes(3, &int(1), &[&only(2), &int(1), &[0xff, 0xff]]);
    assert_eq!(rig.join().1.protocols[0].metadata, expected);
}

#[test]
fn sticky_user_data_is_the_last_assignment_and_its_generation() {
    let mut rig = Rig::following(settings(&[Assignor::Sticky]), "sticky", &[2]);
    rig.start_rejoin();
    let user_data = [only(2), int(1)].concat();
    let expected = bytes(3, &user_data, &[&int(0), &int(1), &[0xff, 0xff]]);
    assert_eq!(rig.join().1.protocols[0].metadata, expected);
}

#[test]
fn the_generation_of_a_claim_is_found_wherever_a_client_puts_it() {
    let librdkafka_user_data = [only(0), int(6)].concat();
    for (client, newer) in [
        ("Java 2.8", bytes(1, &int(6), &[&only(0)])),
        (
            "librdkafka 1.9",
            bytes(1, &librdkafka_user_data, &[&only(0)]),
        ),
        ("Java 3.4", bytes(2, &[], &[&only(0), &int(6)])),
        ("a rack", bytes(3, &[], &[&only(0), &int(6), &[0, 1, b'r']])),
        (
            "the future",
            bytes(9, &[], &[&only(0), &int(6), &[0, 0], b"more"]),
        ),
    ] {
        let stale = bytes(2, &[], &[&only(0), &int(5)]);
        let shares = assign(Assignor::CooperativeSticky, stale, newer);
        assert_eq!(shares, [share("t", &[1]), share("t", &[0])], "{client}");
    }
}

#[test]
fn claims_of_one_generation_void_each_other_and_the_partition_rests_for_a_round() {
    let claim = bytes(2, &[], &[&only(0), &int(5)]);
    let shares = assign(Assignor::CooperativeSticky, claim.clone(), claim);
    let assigned: Share = shares.into_iter().flatten().collect();
    assert_eq!(assigned, share("t", &[1]));
}

#[test]
fn a_partition_that_one_member_lists_twice_stays_with_it() {
    let twice = [TOPIC_T, &int(2), &int(0), &int(0)].concat();
    let claim = bytes(2, &[], &[&twice, &int(5)]);
    let shares = assign(Assignor::CooperativeSticky, bytes(0, &[], &[]), claim);
    assert_eq!(shares, [share("t", &[1]), share("t", &[0])]);
}

#[test]
fn eager_sticky_claims_are_read_from_both_versions_of_the_user_data() {
    for user_data in [only(1), [only(1), int(4)].concat()] {
        let shares = assign(
            Assignor::Sticky,
            bytes(0, &user_data, &[]),
            bytes(0, b"?", &[]),
        );
        assert_eq!(shares, [share("t", &[1]), share("t", &[0])]);
    }
}

#[test]
fn an_assignment_of_a_newer_version_is_read_and_no_bytes_are_no_partitions() {
    let future = [&[0, 9][..], &only(3), &int(-1), b"more"].concat();
    for (assignment, event) in [
        (future, "assigned [t-3] in 1"),
        (Vec::new(), "assigned [] in 1"),
    ] {
        let mut rig = Rig::classic();
        rig.answer_join(joined(1, "range"));
        rig.answer_sync(synced(assignment.into()));
        assert_eq!(rig.events(), [event]);
    }
}

#[test]
fn a_cut_off_assignment_is_an_error_and_never_a_smaller_one() {
    let whole = assignment("t", &[0, 1]);
    for length in 1..whole.len() {
        let mut rig = Rig::classic();
        rig.answer_join(joined(1, "range"));
        rig.answer_sync(synced(whole.slice(..length)));
        assert_eq!(rig.events(), ["error"]);
        rig.wait(120);
        assert_eq!(&*rig.join().1.member_id, "me");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_damaged_subscription_does_not_stop_the_leader(
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let user_data = [only(0), int(6)].concat();
        let whole = bytes(3, &user_data, &[&only(1), &int(-1), &[0, 0]]);
        let mut damaged = whole.to_vec();
        for (position, byte) in damage {
            *position.get_mut(&mut damaged) = byte;
        }
        let mut rig = Rig::new(settings(&[Assignor::Sticky]), topics(&["t"]));
        let peers = vec![peer("me", whole), peer("peer", damaged.into())];
        rig.answer_join(joined(1, "sticky").with_leader(text("me")).with_members(peers));
        rig.run_job();
        rig.wait_answering(5000, None);
        if !rig.jobs.is_empty() {
            rig.run_job();
        }
        let assigned: usize = shares(&rig.sync().1).iter().map(Share::len).sum();
        prop_assert_eq!(assigned, 4);
    }
}
