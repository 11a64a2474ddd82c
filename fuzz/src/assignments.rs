//! Other members' subscriptions as a leader is given them, and an assignment as a follower is.

use bytes::Bytes;
use ottla_group::{Assignor, read_assignment};

use crate::choose;
use crate::rig::{assignment, share};
use crate::stage::{Share, lead, metadata, peer, subscription, versioned};

const TOPICS: [(&str, usize); 3] = [("t", 4), ("u", 1), ("v", 9)];
const ASSIGNORS: [Assignor; 4] = [
    Assignor::CooperativeSticky,
    Assignor::Range,
    Assignor::RoundRobin,
    Assignor::Sticky,
];
/// Between one member's subscription and the next.
const SEPARATOR: u8 = b'|';

/// Whatever the members claim, each partition that is given out exists and has one owner.
pub fn run(input: &[u8]) {
    let _ = read_assignment(Bytes::copy_from_slice(input));

    let [assignor, subscriptions @ ..] = input else {
        return;
    };
    let subscriptions = subscriptions.split(|byte| *byte == SEPARATOR).enumerate();
    let peers =
        subscriptions.map(|(id, bytes)| peer(&id.to_string(), Bytes::copy_from_slice(bytes)));
    let metadata = metadata(&TOPICS);
    let (shares, _) = lead(&choose(&ASSIGNORS, *assignor), &metadata, peers.collect());
    let mut given = Share::new();
    for place in shares.into_iter().flatten() {
        assert!(
            metadata.topics[&place.topic]
                .leader(place.partition)
                .is_some()
        );
        assert!(given.insert(place));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![assignment("t", &[0, 3]).to_vec()];
    let members = [
        subscription(&["t", "v"], &share("t", &[0, 1, 2]), 2),
        subscription(&["t", "u"], &share("t", &[2, 3]), 1),
        // The layout of a last assignment is that of an assignment without its version.
        subscription(&["v"], &Share::new(), -1)
            .with_user_data(Some(assignment("v", &[5]).slice(2..))),
    ];
    for assignor in 0..ASSIGNORS.len() as u8 {
        for version in [1, 3] {
            let subscriptions = members.each_ref().map(|member| versioned(member, version));
            seeds.push([vec![assignor], subscriptions.join(&SEPARATOR)].concat());
        }
    }
    seeds
}
