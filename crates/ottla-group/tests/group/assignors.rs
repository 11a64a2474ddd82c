//! Properties of the built-in assignors, on random groups.

use std::collections::BTreeSet;

use ottla_group::Assignor;
use ottla_protocol::{TopicName, TopicPartition};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::share;
use crate::stage::*;

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Debug, Clone)]
struct Group {
    counts: Vec<(String, usize)>,
    subscriptions: Vec<Vec<String>>,
    /// Disjoint, but not limited to what a member subscribes to.
    owned: Vec<Share>,
}

impl Group {
    fn random(members: usize, topics: usize, partitions: usize) -> impl Strategy<Value = Self> {
        let topic = vec(0..=members, 0..=partitions);
        let wishes = vec(vec(any::<bool>(), topics), 1..=members);
        let are_equal = prop::bool::weighted(0.25);
        (vec(topic, 1..=topics), wishes, are_equal).prop_map(Self::build)
    }

    fn build((holders, wishes, are_equal): (Vec<Vec<usize>>, Vec<Vec<bool>>, bool)) -> Self {
        let mut group = Self {
            counts: Vec::new(),
            subscriptions: vec![Vec::new(); wishes.len()],
            owned: vec![Share::new(); wishes.len()],
        };
        for (topic, holders) in holders.iter().enumerate() {
            let name = format!("t{topic}");
            for (wishes, subscription) in wishes.iter().zip(&mut group.subscriptions) {
                if are_equal || wishes[topic] {
                    subscription.push(name.clone());
                }
            }
            for (&holder, index) in holders.iter().zip(0..) {
                if let Some(owned) = group.owned.get_mut(holder) {
                    owned.extend(share(&name, &[index]));
                }
            }
            group.counts.push((name, holders.len()));
        }
        group
    }

    fn assign(&self, assignor: &Assignor) -> Vec<Share> {
        let members = self.subscriptions.iter().zip(&self.owned).enumerate();
        let peers = members.map(|(index, (topics, owned))| {
            let bytes = versioned(&subscription(topics, owned, 1), 3);
            peer(&format!("m{index:02}"), bytes)
        });
        lead(assignor, &metadata(&self.counts), peers.collect()).0
    }

    fn readers(&self, topic: &TopicName) -> Vec<usize> {
        let reads = |member: &usize| self.subscriptions[*member].contains(&topic.to_string());
        (0..self.subscriptions.len()).filter(reads).collect()
    }

    /// Every partition that somebody subscribes to, sorted.
    fn partitions(&self) -> Vec<TopicPartition> {
        let of_topic =
            |(name, count): &(String, usize)| share(name, &Vec::from_iter(0..*count as i32));
        let all = self.counts.iter().flat_map(of_topic);
        all.filter(|place| !self.readers(&place.topic).is_empty())
            .collect()
    }

    fn assert_complete_and_unique(&self, shares: &[Share]) {
        let mut assigned: Vec<_> = shares.iter().flatten().cloned().collect();
        assigned.sort();
        assert_eq!(assigned, self.partitions());
        for (member, share) in shares.iter().enumerate() {
            assert!(
                share
                    .iter()
                    .all(|p| self.readers(&p.topic).contains(&member))
            );
        }
    }

    /// No chain of hand-overs leads from a member to one with two partitions fewer.
    fn assert_balanced(&self, shares: &[Share]) {
        for start in 0..shares.len() {
            let mut reached = BTreeSet::from([start]);
            let mut frontier = vec![start];
            while let Some(giver) = frontier.pop() {
                assert!(shares[giver].len() + 1 >= shares[start].len(), "{shares:?}");
                let takers = shares[giver].iter().flat_map(|p| self.readers(&p.topic));
                frontier.extend(takers.filter(|taker| reached.insert(*taker)));
            }
        }
    }

    /// Unevenness, as the sum of the squared loads, and then how many partitions changed hands.
    fn score(&self, shares: &[Share]) -> (usize, usize) {
        let unevenness = shares.iter().map(|share| share.len().pow(2)).sum();
        let before_and_after = self.owned.iter().zip(shares);
        let moves = before_and_after.map(|(before, after)| before.difference(after).count());
        (unevenness, moves.sum())
    }

    /// The best score of all the ways to add `rest` to `shares`.
    fn best_score(&self, rest: &[TopicPartition], shares: &mut [Share]) -> (usize, usize) {
        let Some((place, rest)) = rest.split_first() else {
            return self.score(shares);
        };
        let scores = self.readers(&place.topic).into_iter().map(|member| {
            shares[member].insert(place.clone());
            let score = self.best_score(rest, shares);
            shares[member].remove(place);
            score
        });
        scores.min().unwrap()
    }
}

fn spread(loads: impl Iterator<Item = usize> + Clone) -> usize {
    loads.clone().max().unwrap_or(0) - loads.min().unwrap_or(0)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn range_is_even_within_each_topic(group in Group::random(8, 5, 12)) {
        let shares = group.assign(&Assignor::Range);
        group.assert_complete_and_unique(&shares);
        for (name, _) in &group.counts {
            let topic = TopicName::new(name);
            let load = |member: &usize| shares[*member].iter().filter(|p| p.topic == topic).count();
            prop_assert!(spread(group.readers(&topic).iter().map(load)) <= 1);
        }
    }

    #[test]
    fn round_robin_deals_in_turn_to_those_who_subscribe(group in Group::random(8, 5, 12)) {
        let shares = group.assign(&Assignor::RoundRobin);
        group.assert_complete_and_unique(&shares);
        let mut circle = (0..shares.len()).cycle();
        for place in group.partitions() {
            let readers = group.readers(&place.topic);
            let taker = circle.find(|member| readers.contains(member)).unwrap();
            prop_assert!(shares[taker].contains(&place));
        }
        if group.subscriptions.windows(2).all(|pair| pair[0] == pair[1]) {
            prop_assert!(spread(shares.iter().map(Share::len)) <= 1);
        }
    }

    #[test]
    fn sticky_is_as_even_as_subscriptions_allow_and_then_rests(mut group in Group::random(12, 8, 12)) {
        let shares = group.assign(&Assignor::Sticky);
        group.assert_complete_and_unique(&shares);
        group.assert_balanced(&shares);
        group.owned = shares;
        prop_assert_eq!(&group.assign(&Assignor::Sticky), &group.owned);
    }

    #[test]
    fn sticky_moves_no_more_than_any_balanced_result(group in Group::random(4, 4, 3)) {
        let partitions = group.partitions();
        let ways: usize = partitions.iter().map(|p| group.readers(&p.topic).len()).product();
        prop_assume!(ways <= 3000);
        let best = group.best_score(&partitions, &mut vec![Share::new(); group.owned.len()]);
        prop_assert_eq!(group.score(&group.assign(&Assignor::Sticky)), best);
    }

    #[test]
    fn cooperative_never_gives_away_what_is_held_and_ends_in_two_rounds(
        group in Group::random(12, 8, 12),
    ) {
        let first = group.assign(&Assignor::CooperativeSticky);
        let held: Share = group.owned.iter().flatten().cloned().collect();
        for (before, after) in group.owned.iter().zip(&first) {
            prop_assert!(after.difference(before).all(|gained| !held.contains(gained)));
        }

        let rejoined = Group { owned: first, ..group.clone() };
        let second = rejoined.assign(&Assignor::CooperativeSticky);
        group.assert_complete_and_unique(&second);
        group.assert_balanced(&second);
        prop_assert_eq!(rejoined.score(&second).1, 0);
        prop_assert_eq!(group.score(&second), group.score(&group.assign(&Assignor::Sticky)));
    }
}

#[test]
fn range_puts_static_members_first_by_instance_id() {
    let bytes = versioned(&subscription(&["t"], &Share::new(), -1), 0);
    let member = |id, instance: Option<&str>| {
        peer(id, bytes.clone()).with_group_instance_id(instance.map(text))
    };
    let peers = vec![
        member("a", None),
        member("b", Some("y")),
        member("c", Some("x")),
    ];
    let (shares, _) = lead(&Assignor::Range, &metadata(&[("t", 4)]), peers);
    assert_eq!(
        shares,
        [share("t", &[3]), share("t", &[2]), share("t", &[0, 1])]
    );
}

#[test]
fn sticky_spreads_each_topic_over_the_members() {
    let both = vec!["t0".to_owned(), "t1".to_owned()];
    let all = [share("t0", &[0, 1, 2, 3]), share("t1", &[0, 1, 2, 3])];
    for owned in [Share::new(), all.into_iter().flatten().collect()] {
        let group = Group {
            counts: both.iter().map(|name| (name.clone(), 4)).collect(),
            subscriptions: vec![both.clone(); 2],
            owned: vec![owned, Share::new()],
        };
        for share in group.assign(&Assignor::Sticky) {
            assert_eq!(share.iter().filter(|p| p.topic.as_str() == "t0").count(), 2);
        }
    }
}
