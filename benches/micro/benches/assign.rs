//! Times the leader's job, from subscription bytes to assignment bytes, for 100,000 partitions and
//! 1,000 members. It fails if any case takes a second.

#[path = "../../../crates/ottla-group/tests/group/stage.rs"]
mod stage;

use std::ops::Range;
use std::time::Duration;

use ottla_group::Assignor;

use crate::stage::{Share, lead, metadata, peer, subscription, versioned};

const PARTITIONS: usize = 100_000;
const MEMBERS: usize = 1_000;
const LIMIT: Duration = Duration::from_secs(1);

/// Whether a member subscribes to a topic.
type Reads = fn(member: usize, topic: usize) -> bool;

const SHAPES: [(&str, usize, Reads); 6] = [
    ("1 topic, equal", 1, |_, _| true),
    ("1 topic, 2 in 3 read it", 1, |member, _| member % 3 != 1),
    ("1,000 topics, equal", 1_000, |_, _| true),
    ("1,000 topics, a random half", 1_000, |member, topic| {
        fastrand::Rng::with_seed((member * 1_000_003 + topic) as u64).bool()
    }),
    ("1,000 topics, nested", 1_000, |member, topic| {
        topic * topic <= member * 1_000
    }),
    ("1,000 topics, 3 in a ring", 1_000, |member, topic| {
        (topic + MEMBERS - member % MEMBERS) % MEMBERS < 3
    }),
];

const ASSIGNORS: [Assignor; 4] = [
    Assignor::Range,
    Assignor::RoundRobin,
    Assignor::Sticky,
    Assignor::CooperativeSticky,
];

fn main() {
    // `cargo test --all-targets` also runs this, unoptimised and without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    println!(
        "{:<30}{:<20}{:>8}{:>8}{:>8}",
        "milliseconds", "", "fresh", "join", "leave"
    );
    let mut slowest = Duration::ZERO;
    for (shape, topic_count, reads) in SHAPES {
        let name = |topic| format!("orders.region-{topic:04}");
        let counts = (0..topic_count).map(|topic| (name(topic), PARTITIONS / topic_count));
        let metadata = metadata(&counts.collect::<Vec<_>>());

        for assignor in &ASSIGNORS {
            let round = |members: Range<usize>, owned: &[Share]| {
                let peers = members.map(|member| {
                    let topics = (0..topic_count).filter(|topic| reads(member, *topic));
                    let topics: Vec<_> = topics.map(name).collect();
                    let owned = owned.get(member).cloned().unwrap_or_default();
                    let bytes = versioned(&subscription(&topics, &owned, 1), 3);
                    peer(&format!("member-{member:04}"), bytes)
                });
                lead(assignor, &metadata, peers.collect())
            };
            let (shares, fresh) = round(0..MEMBERS, &[]);
            assert_eq!(shares.iter().map(Share::len).sum::<usize>(), PARTITIONS);
            let (_, join) = round(0..MEMBERS + 1, &shares);
            let (_, leave) = round(1..MEMBERS, &shares);

            slowest = slowest.max(fresh).max(join).max(leave);
            let [fresh, join, leave] = [fresh, join, leave].map(|took| took.as_millis());
            let assignor = format!("{assignor:?}");
            println!("{shape:<30}{assignor:<20}{fresh:>8}{join:>8}{leave:>8}");
        }
    }
    assert!(slowest < LIMIT, "the slowest case took {slowest:?}");
}
