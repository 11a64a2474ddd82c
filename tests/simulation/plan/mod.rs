//! All that a seed decides before the run starts.

mod cast;
mod rules;
mod settings;
mod troubles;

use std::time::Duration;

use fastrand::Rng;
use ottla::Partition;
use ottla_testkit::Release;
use ottla_tests::seconds;

pub(crate) use self::cast::{Exit, Intake, Part, Role};
pub(crate) use self::troubles::append;
use self::troubles::{Broken, Trouble};

/// The topic that only the copiers write to. Everyone else uses the plan's `topics`.
pub(crate) const COPIES: &str = "copies";
/// A run has one loner, or members, or copiers. They keep their offsets here.
pub(crate) const GROUP: &str = "group";

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) weather: Weather,
    /// How long the troubles and the comings and goings last.
    pub(crate) length: Duration,
    /// Each way, in milliseconds.
    pub(crate) most_latency: u64,

    pub(crate) release: Release,
    pub(crate) brokers: i32,
    pub(crate) transaction_version: i16,
    pub(crate) first_producer_epoch: i16,
    pub(crate) topics: &'static [&'static str],
    pub(crate) partitions: i32,
    /// How many different keys the records have.
    pub(crate) keys: u8,
    pub(crate) group_protocol: &'static str,
    assignors: &'static str,
    pub(crate) has_static_members: bool,
    pub(crate) session_timeout: &'static str,

    /// Whether retention may pass a consumer's position.
    pub(crate) has_retention: bool,
    /// Whether a coordinator may remove a member whose session is alive. That member cannot know
    /// before its next heartbeat, and so overlaps with the next owner in any client.
    pub(crate) has_evictions: bool,
    pub(crate) broken: Option<Broken>,
    pub(crate) parts: Vec<Part>,
    pub(crate) troubles: Vec<Trouble>,
}

/// The milder it is, the more the checker can demand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weather {
    /// Nothing fails, but perhaps one partition. The others must be quick.
    Calm,
    /// Brief faults that no application should notice.
    Breezy,
    /// Outages and crashes that outlast the time-outs. What is reported must still be true.
    Stormy,
    /// Bytes of replies change. They have no checksum, so a reply may then be a plausible lie.
    Garbled,
}

impl Plan {
    pub(crate) fn draw(seed: u64) -> Self {
        use Release::{V2_4, V2_8, V3_9, V4_4};
        use Weather::{Breezy, Calm, Garbled, Stormy};

        let rng = &mut Rng::with_seed(seed);
        let weather = pick(
            rng,
            &[
                Calm, Breezy, Breezy, Stormy, Stormy, Stormy, Stormy, Garbled,
            ],
        );
        let release = pick(rng, &[V2_4, V2_8, V3_9, V4_4, V4_4, V4_4]);
        let is_rough = weather >= Stormy;
        let mut plan = Self {
            seed,
            weather,
            length: seconds(pick(rng, &[5, 10, 20, 40])),
            most_latency: pick(rng, &[0, 1, 5, 20]),
            release,
            brokers: pick(rng, &[1, 2, 3, 3, 3, 5]),
            transaction_version: pick(rng, &[1, 2, 2]),
            first_producer_epoch: pick(rng, &[0, 0, i16::MAX - 10]),
            topics: pick::<&[&str]>(rng, &[&["orders"], &["orders"], &["orders", "refunds"]]),
            partitions: rng.i32(1..=4),
            keys: pick(rng, &[3, 25]),
            group_protocol: if release == V4_4 && rng.bool() {
                "consumer"
            } else {
                "classic"
            },
            assignors: pick(rng, settings::ASSIGNORS),
            has_static_members: rng.u8(..5) == 0,
            session_timeout: if is_rough { "6000" } else { "45000" },
            has_retention: is_rough && rng.u8(..5) == 0,
            has_evictions: is_rough && rng.bool(),
            broken: None,
            parts: Vec::new(),
            troubles: Vec::new(),
        };
        plan.broken = Broken::draw(&plan, rng);
        plan.parts = Part::draw_all(&plan, rng);
        plan.troubles = Trouble::draw_all(&plan, rng);
        plan
    }

    pub(crate) fn is_mild(&self) -> bool {
        self.weather <= Weather::Breezy
    }

    pub(crate) fn all_partitions(&self) -> impl Iterator<Item = Partition> {
        let of = |topic| (0..self.partitions).map(move |index| Partition::new(topic, index));
        self.topics.iter().flat_map(of)
    }

    pub(crate) fn healthy_partitions(&self) -> Vec<Partition> {
        self.all_partitions()
            .filter(|partition| !self.is_broken(partition))
            .collect()
    }

    pub(crate) fn any_partition(&self, rng: &mut Rng) -> Partition {
        Partition::new(pick(rng, self.topics), rng.i32(0..self.partitions))
    }

    pub(crate) fn is_broken(&self, partition: &Partition) -> bool {
        self.broken
            .as_ref()
            .is_some_and(|broken| broken.partition == *partition)
    }

    pub(crate) fn has_copiers(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part.role, Role::Copier { .. }))
    }

    /// For how much longer the network keeps this part from the brokers.
    pub(crate) fn rest_of_outage(&self, part: usize, now: Duration) -> Duration {
        let outages = self
            .troubles
            .iter()
            .filter_map(|trouble| trouble.outage_of(part));
        let end = outages
            .filter(|outage| outage.contains(&now))
            .map(|outage| outage.end)
            .max();
        end.map_or(Duration::ZERO, |end| end - now)
    }
}

pub(crate) fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}
