//! Who takes part in a run, and when they come and go.

use std::time::Duration;

use fastrand::Rng;
use ottla::Order;
use ottla_testkit::Release;
use ottla_tests::{millis, seconds};

use super::settings::Settings;
use super::{Plan, pick};

/// A service's instance, which may be restarted several times.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) role: Role,
    pub(crate) settings: Settings,
    pub(crate) first_start: Duration,
    pub(crate) restarts: Vec<Restart>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Sends in every way that there is.
    Producer,
    /// Writes transactions, and ends them in every way.
    Transactor,
    /// Assigns itself every partition, and seeks and pauses.
    Loner(Intake),
    /// Shares the partitions with the other members.
    Member(Intake),
    /// A member that is turned into a worker.
    Worker(Order),
    /// Copies every record exactly once, alone or as a member.
    Copier { subscribes: bool },
}

/// How a consumer asks for records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intake {
    Events,
    Polls,
    Streams,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Restart {
    pub(crate) after: Duration,
    pub(crate) exit: Exit,
    pub(crate) downtime: Duration,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Exit {
    Close,
    /// Everything is dropped at whichever await point it has reached.
    Drop,
    Crash,
    /// It crashes only after its successor has run for a while.
    Zombie,
}

impl Part {
    pub(super) fn draw_all(plan: &Plan, rng: &mut Rng) -> Vec<Self> {
        let roles = Role::draw_all(plan, rng);
        roles
            .into_iter()
            .map(|role| Self::draw(role, plan, rng))
            .collect()
    }

    pub(crate) fn commits_automatically(&self) -> bool {
        self.settings.is_on("enable.auto.commit") || matches!(self.role, Role::Worker(_))
    }

    fn draw(role: Role, plan: &Plan, rng: &mut Rng) -> Self {
        let exits: &[Exit] = match role {
            // Dropping a worker cancels its handlers, whose records are then handled again.
            Role::Worker(_) if plan.is_mild() => &[Exit::Close],
            _ if plan.is_mild() => &[Exit::Close, Exit::Drop],
            Role::Transactor | Role::Copier { .. } => {
                &[Exit::Close, Exit::Drop, Exit::Crash, Exit::Zombie]
            }
            _ => &[Exit::Close, Exit::Drop, Exit::Crash],
        };
        let first_start = plan.length * pick(rng, &[0, 0, 1, 3]) / 8;
        let (mut time, mut restarts) = (first_start, Vec::new());
        loop {
            let restart = Restart {
                after: millis(rng.u64(..plan.length.as_millis() as u64)),
                exit: pick(rng, exits),
                downtime: seconds(pick(rng, &[0, 0, 2, 8])),
            };
            time += restart.after + restart.downtime;
            if time > plan.length {
                break;
            }
            restarts.push(restart);
        }
        Self {
            role,
            settings: Settings::draw(plan, rng),
            first_start,
            restarts,
        }
    }
}

impl Role {
    /// A few at a time, so that a seed is cheap.
    fn draw_all(plan: &Plan, rng: &mut Rng) -> Vec<Self> {
        let mut roles = Vec::new();
        for _ in 0..pick(rng, &[0, 1, 1, 2]) {
            roles.push(pick(
                rng,
                &[Self::Producer, Self::Producer, Self::Transactor],
            ));
        }
        // Only events tell of a reset, without which the checker would lose track.
        let intakes: &[Intake] = match plan.has_retention {
            true => &[Intake::Events],
            false => &[Intake::Events, Intake::Events, Intake::Polls],
        };
        match rng.u8(..10) {
            0 if !roles.is_empty() => {}
            1 if !plan.has_retention => roles.push(Self::Loner(Intake::Streams)),
            2 | 3 => roles.push(Self::Loner(pick(rng, intakes))),
            // A group cannot fence a transaction's offsets before Kafka 2.5.
            4 | 5 if plan.release > Release::V2_4 => {
                let copiers = rng.usize(1..=2);
                let subscribes = copiers > 1 || rng.bool();
                roles.extend(vec![Self::Copier { subscribes }; copiers]);
            }
            6 | 7 => {
                let order = pick(
                    rng,
                    &[Order::Key, Order::Key, Order::Partition, Order::Unordered],
                );
                roles.extend(vec![Self::Worker(order); rng.usize(1..=3)]);
            }
            _ => roles.extend((0..rng.u8(1..=4)).map(|_| Self::Member(pick(rng, intakes)))),
        }
        roles
    }

    pub(crate) fn reads(self) -> bool {
        !matches!(self, Self::Producer | Self::Transactor)
    }

    pub(crate) fn subscribes(self) -> bool {
        matches!(
            self,
            Self::Member(_) | Self::Worker(_) | Self::Copier { subscribes: true }
        )
    }

    pub(crate) fn is_transactional(self) -> bool {
        matches!(self, Self::Transactor | Self::Copier { .. })
    }
}
