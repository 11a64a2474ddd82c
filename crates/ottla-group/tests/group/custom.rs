//! The user's own assignor.

use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_group::{Assignor, CustomAssignor, Subscriber};
use ottla_protocol::{TopicName, TopicPartition};

use crate::rig::*;
use crate::stage::*;

type Rule = fn(&[Subscriber]) -> Vec<Share>;

struct Scripted(Rule);

impl CustomAssignor for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    fn is_cooperative(&self) -> bool {
        true
    }

    fn assign(
        &self,
        _partitions: &BTreeMap<TopicName, i32>,
        members: &[Subscriber],
    ) -> Vec<Vec<TopicPartition>> {
        self.0(members).into_iter().map(Vec::from_iter).collect()
    }
}

/// "a" holds t-0, "b" has a stale claim to it, and "c" reads nothing.
fn run(rule: Rule) -> Rig {
    let assignor = Assignor::Custom(Arc::new(Scripted(rule)));
    let mut rig = Rig::new(settings(&[assignor]), topics(&["t"]));
    rig.learn(metadata(&[("t", 2)]));
    let claim = |generation| versioned(&subscription(&["t"], &share("t", &[0]), generation), 3);
    let idle = versioned(&subscription(&NOTHING, &Share::new(), -1), 3);
    let peers = vec![peer("c", idle), peer("b", claim(1)), peer("a", claim(2))];
    let response = joined(3, "scripted").with_leader(text("me"));
    rig.answer_join(response.with_members(peers));
    assert!(rig.jobs[0].is_custom());
    rig.run_job();
    rig
}

fn lists(a: &[i32], b: &[i32], c: &[i32]) -> Vec<Share> {
    vec![share("t", a), share("t", b), share("t", c)]
}

#[test]
fn stale_claims_are_hidden_and_moved_partitions_withheld() {
    let mut rig = run(|members| {
        let owned: Vec<_> = members.iter().map(|member| member.owned.len()).collect();
        assert_eq!(owned, [1, 0, 0]);
        lists(&[], &[0, 1], &[])
    });
    assert_eq!(shares(&rig.sync().1), lists(&[], &[1], &[]));
}

#[test]
fn a_wrong_result_or_a_panic_is_reported_and_never_sent() {
    let broken: [(Rule, &str); 7] = [
        (|_| Vec::new(), "0 lists for 3 members"),
        (|_| lists(&[0], &[], &[]), "t-1 to nobody"),
        (|_| lists(&[0, 1], &[1], &[]), "t-1 twice"),
        (|_| lists(&[0], &[], &[1]), "does not subscribe"),
        (|_| lists(&[0, 1, 2], &[], &[]), "t-2, which is not"),
        (|_| lists(&[-1], &[], &[]), "t--1, which is not"),
        (|_| panic!("out of ideas"), "out of ideas"),
    ];
    for (rule, complaint) in broken {
        let mut rig = run(rule);
        assert_eq!(rig.events(), ["error"]);
        rig.assert_told(complaint);
        assert!(rig.requests.is_empty());
        rig.wait(120);
        assert_eq!(&*rig.join().1.member_id, "me");
    }
}
