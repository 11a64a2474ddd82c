//! Leading a classic group.

use std::sync::Arc;

use bytes::Bytes;
use ottla_group::{Interest, Member};
use ottla_protocol::messages::JoinGroupResponse;
use ottla_protocol::{Code, TopicName};

use crate::rig::*;
use crate::stage::*;

/// "me" reads "t", and "peer" reads "u".
fn leading(generation: i32) -> JoinGroupResponse {
    let reader = |id, topic| peer(id, versioned(&subscription(&[topic], &Share::new(), -1), 3));
    joined(generation, "range")
        .with_leader(text("me"))
        .with_members(vec![reader("me", "t"), reader("peer", "u")])
}

fn both_topics() -> Option<Interest> {
    Some(Interest::Topics(["t", "u"].map(TopicName::new).into()))
}

#[test]
fn the_leader_watches_every_members_topics_and_rejoins_when_they_grow() {
    let mut rig = Rig::classic();
    rig.answer_join(leading(1));
    assert!(!rig.jobs[0].is_custom());
    rig.run_job();
    assert_eq!(rig.interest, both_topics());
    assert!(rig.requests.is_empty());

    rig.learn(metadata(&[("t", 4), ("u", 1)]));
    rig.run_job();
    let sync = rig.answer_sync(synced(Bytes::new()));
    assert_eq!(shares(&sync), [share("t", &[0, 1, 2, 3]), share("u", &[0])]);

    let mut denied = metadata(&[("t", 4), ("u", 1)]);
    let topic = denied.topics.get_mut(&TopicName::new("u")).unwrap();
    Arc::make_mut(topic).refusal = Some((Code::UnknownTopicOrPartition, rig.now));
    rig.learn(denied);
    rig.refreshes = 0;
    rig.wait_answering(10_000, None);
    assert_eq!((rig.requests.len(), rig.refreshes), (0, 0));

    rig.learn(metadata(&[("t", 4), ("u", 2)]));
    rig.answer_join(joined(2, "range"));
    assert_eq!(
        rig.interest,
        Some(Interest::Topics([TopicName::new("t")].into()))
    );
}

#[test]
fn partitions_added_while_the_job_ran_get_a_rebalance_of_their_own() {
    let mut rig = Rig::classic();
    rig.learn(metadata(&[("t", 4), ("u", 1)]));
    rig.answer_join(leading(1));
    rig.learn(metadata(&[("t", 4), ("u", 2)]));
    rig.run_job();
    rig.answer_sync(synced(Bytes::new()));
    assert_eq!(&*rig.join().1.member_id, "me");
}

#[test]
fn missing_metadata_holds_up_the_group_only_briefly_and_is_asked_for_until_it_comes() {
    let mut rig = Rig::classic();
    rig.answer_join(leading(1));
    rig.run_job();
    rig.wait_answering(5000, None);
    rig.run_job();
    assert_eq!(
        shares(&rig.answer_sync(synced(Bytes::new())))[1],
        Share::new()
    );

    rig.refreshes = 0;
    rig.wait_answering(60_000, None);
    assert!((8..=16).contains(&rig.refreshes), "{}", rig.refreshes);
    rig.learn(metadata(&[("t", 4), ("u", 1)]));
    assert_eq!(&*rig.join().1.member_id, "me");
}

#[test]
fn a_returning_static_leader_skips_the_assignment_but_still_watches() {
    let mut rig = Rig::new(as_static(classic_settings()), topics(&["t"]));
    rig.learn(metadata(&[("t", 4), ("u", 1)]));
    rig.answer_join(leading(1).with_skip_assignment(true));
    rig.run_job();
    let sync = rig.answer_sync(synced(assignment("t", &[2])));
    assert!(sync.assignments.is_empty());
    assert_eq!(rig.events(), ["assigned [t-2] in 1"]);
    assert_eq!(rig.interest, both_topics());
}

#[test]
fn the_result_of_an_earlier_rounds_job_is_dropped() {
    let mut rig = Rig::classic();
    rig.learn(metadata(&[("t", 4), ("u", 1)]));
    rig.answer_join(leading(1));
    let stale = rig.jobs.pop().unwrap().run();
    rig.refuse_heartbeat(Code::UnknownMemberId);
    rig.answer_join(leading(2));
    rig.act(|member: &mut Member| member.on_assignment(stale));
    assert!(rig.requests.is_empty());
    rig.run_job();
    assert_eq!(rig.sync().1.generation_id, 2);
}

#[test]
fn a_member_with_a_cut_off_subscription_gets_nothing_and_is_reported() {
    let mut rig = Rig::classic();
    let mut response = leading(1);
    let whole = response.members[0].metadata.clone();
    response.members[1].metadata = whole.slice(..whole.len() - 3);
    rig.answer_join(response);
    rig.run_job();
    assert_eq!(
        shares(&rig.sync().1),
        [share("t", &[0, 1, 2, 3]), Share::new()]
    );
    assert_eq!(rig.events(), ["error"]);
    rig.assert_told("member peer");
}
