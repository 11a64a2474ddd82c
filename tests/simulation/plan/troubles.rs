//! What happens to the brokers, the logs and the network, and when.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use ottla::{Compression, Partition};
use ottla_testkit::{Action, Api, Cluster, ErrorCode, SeedRecord, When};
use ottla_tests::millis;
use tokio::time::sleep;

use super::{GROUP, Plan, Weather, pick, rules};
use crate::actors::transactional_id;
use crate::history::{Fact, value_of};
use crate::world::World;

#[derive(Debug)]
pub(crate) struct Trouble {
    during: Range<Duration>,
    kind: Kind,
}

#[derive(Debug, Clone)]
enum Kind {
    Append(Partition),
    Compact(&'static str),
    Retain(Partition),
    Rule(When, Action),
    MoveLeader(Partition, i32),
    MoveCoordinators(i32),
    CloseConnections(i32),
    EvictFetchSessions(i32),
    SwapAddresses(i32, i32),
    Restart(i32),
    Stop(i32),
    Freeze(i32),
    HoldMetadata(i32),
    RemoveLeader(Partition, i32),
    ExpireMember,
    Outage { part: usize },
}

/// A partition that serves nobody until all the others have been read to their ends.
#[derive(Debug)]
pub(crate) struct Broken {
    pub(crate) partition: Partition,
    /// How requests for it are answered. With `None` it has no leader.
    answer: Option<Action>,
}

impl Trouble {
    pub(super) fn draw_all(plan: &Plan, rng: &mut Rng) -> Vec<Self> {
        let mut kinds = Vec::new();
        for _ in 0..rng.usize(5..25) {
            kinds.push(Kind::of_the_logs(plan, rng));
        }
        let faults = match plan.weather {
            Weather::Calm => 0,
            Weather::Breezy | Weather::Garbled => rng.u64(..=plan.length.as_secs() / 2),
            Weather::Stormy => rng.u64(2..=plan.length.as_secs() + 5),
        };
        for _ in 0..faults {
            kinds.push(Kind::fault(plan, rng));
        }
        let schedule = |kind| {
            let start = millis(rng.u64(..plan.length.as_millis() as u64));
            let end = start + millis(pick(rng, &[100, 1000, 3000, 8000, 20_000]));
            Self {
                during: start..end.min(plan.length),
                kind,
            }
        };
        kinds.into_iter().map(schedule).collect()
    }

    pub(super) fn outage_of(&self, of: usize) -> Option<&Range<Duration>> {
        matches!(self.kind, Kind::Outage { part } if part == of).then_some(&self.during)
    }

    /// Makes the trouble at its time, and undoes it at its end.
    pub(crate) async fn make(&self, world: &World) {
        sleep(self.during.start).await;
        tracing::info!("{self:?}");
        let (cluster, rng) = (&world.cluster, &mut world.rng());
        let end = sleep(self.during.end - self.during.start);
        match &self.kind {
            Kind::Append(partition) => append(world, partition, rng),
            Kind::Compact(topic) => remove(world, topic, |_| cluster.compact(topic)),
            Kind::Retain(partition) => retain(world, partition, rng),
            Kind::Rule(when, action) => {
                let fault = cluster.inject(when.clone(), action.clone());
                end.await;
                fault.remove();
            }
            Kind::MoveLeader(partition, broker) => elect(cluster, partition, *broker),
            Kind::MoveCoordinators(broker) => move_coordinators(world, *broker),
            Kind::CloseConnections(broker) => cluster.close_connections(*broker),
            Kind::EvictFetchSessions(broker) => cluster.evict_fetch_sessions(*broker),
            Kind::SwapAddresses(first, second) => cluster.swap_addresses(*first, *second),
            Kind::Restart(broker) => cluster.restart_broker(*broker),
            Kind::Stop(broker) => {
                cluster.stop_broker(*broker);
                end.await;
                cluster.start_broker(*broker);
            }
            Kind::Freeze(broker) => {
                cluster.freeze_broker(*broker);
                end.await;
                cluster.thaw_broker(*broker);
            }
            Kind::HoldMetadata(broker) => {
                cluster.hold_metadata(*broker);
                end.await;
                cluster.release_metadata(*broker);
            }
            Kind::RemoveLeader(partition, successor) => {
                cluster.remove_leader(partition.topic(), partition.index());
                end.await;
                elect(cluster, partition, *successor);
            }
            Kind::ExpireMember => {
                if let Some(member) = rng.choice(cluster.members(GROUP)) {
                    cluster.expire_member(GROUP, &member.id);
                }
            }
            // The wire looks it up in the plan.
            Kind::Outage { .. } => {}
        }
    }
}

impl Kind {
    fn of_the_logs(plan: &Plan, rng: &mut Rng) -> Self {
        match rng.u8(..24) {
            0 => Self::Compact(pick(rng, plan.topics)),
            1..6 if plan.has_retention => Self::Retain(plan.any_partition(rng)),
            _ => Self::Append(plan.any_partition(rng)),
        }
    }

    fn fault(plan: &Plan, rng: &mut Rng) -> Self {
        if rng.u8(..5) < 3 {
            let (when, action) = rules::draw(plan, rng);
            return Self::Rule(when, action);
        }
        let (broker, partition) = (rng.i32(1..=plan.brokers), plan.any_partition(rng));
        let mut kinds = vec![
            Self::MoveLeader(partition.clone(), broker),
            Self::MoveLeader(partition.clone(), broker),
            Self::MoveCoordinators(broker),
            Self::CloseConnections(broker),
            Self::EvictFetchSessions(broker),
            Self::Restart(broker),
        ];
        if !plan.is_mild() {
            kinds.extend([
                Self::Stop(broker),
                Self::Freeze(broker),
                Self::HoldMetadata(broker),
                Self::SwapAddresses(broker, rng.i32(1..=plan.brokers)),
                Self::RemoveLeader(partition, broker),
                Self::Outage {
                    part: rng.usize(..plan.parts.len()),
                },
            ]);
        }
        if plan.has_evictions {
            kinds.push(Self::ExpireMember);
        }
        pick(rng, &kinds)
    }
}

impl Broken {
    pub(super) fn draw(plan: &Plan, rng: &mut Rng) -> Option<Self> {
        let answers = [
            None,
            Some(Action::Error(ErrorCode::KAFKA_STORAGE_ERROR)),
            Some(Action::Error(ErrorCode::NOT_LEADER_OR_FOLLOWER)),
            Some(Action::Omit),
        ];
        let is_broken = plan.weather == Weather::Calm && plan.partitions > 1 && rng.u8(..4) > 0;
        is_broken.then(|| Self {
            partition: plan.any_partition(rng),
            answer: pick(rng, &answers),
        })
    }

    pub(crate) fn begin(&self, cluster: &Cluster) {
        let (topic, index) = (self.partition.topic(), self.partition.index());
        let Some(answer) = &self.answer else {
            return cluster.remove_leader(topic, index);
        };
        for api in [Api::Produce, Api::Fetch] {
            cluster.inject(
                When::request(api).partition(topic, index).always(),
                answer.clone(),
            );
        }
    }

    pub(crate) fn mend(&self, cluster: &Cluster) {
        cluster.clear_faults();
        elect(cluster, &self.partition, 1);
    }
}

fn elect(cluster: &Cluster, partition: &Partition, broker: i32) {
    cluster.start_broker(broker);
    cluster.move_leader(partition.topic(), partition.index(), broker);
}

fn move_coordinators(world: &World, broker: i32) {
    world.cluster.start_broker(broker);
    world.cluster.move_group_coordinator(GROUP, broker);
    for part in 0..world.plan.parts.len() {
        world
            .cluster
            .move_transaction_coordinator(&transactional_id(part), broker);
    }
}

/// A batch from some other producer.
pub(crate) fn append(world: &World, partition: &Partition, rng: &mut Rng) {
    let codec = pick(
        rng,
        &[
            Compression::None,
            Compression::None,
            Compression::Snappy,
            Compression::Lz4,
        ],
    );
    let records = (0..rng.u8(1..10)).map(|_| {
        SeedRecord::new(value_of(world.new_record(), rng.usize(..300)))
            .key([rng.u8(..world.plan.keys)])
    });
    world
        .cluster
        .seed_compressed(partition.topic(), partition.index(), codec, records);
}

/// It stops below any open transaction, whose records the history could not learn afterwards.
fn retain(world: &World, partition: &Partition, rng: &mut Rng) {
    let (topic, index) = (partition.topic(), partition.index());
    remove(world, topic, |records| {
        let own = records.iter().filter(|(partition, _)| *partition == index);
        if let Some((_, offset)) = rng.choice(Vec::from_iter(own)) {
            world.cluster.delete_records(topic, index, *offset);
        }
    });
}

/// Notes which records `removal` takes. It is shown the partition and offset of each.
fn remove(world: &World, topic: &str, removal: impl FnOnce(&BTreeSet<(i32, i64)>)) {
    let read = || BTreeSet::from_iter(world.read(topic).iter().map(|it| (it.partition, it.offset)));
    let before = read();
    removal(&before);
    let removed = &before - &read();
    for index in 0..world.plan.partitions {
        let offsets = removed
            .range((index, 0)..(index + 1, 0))
            .map(|(_, offset)| *offset);
        let fact = Fact::Removed {
            partition: Partition::new(topic, index),
            offsets: offsets.collect(),
            start: world.cluster.offsets(topic, index).start,
        };
        world.note(None, fact);
    }
}
