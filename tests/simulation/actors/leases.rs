//! The records that a consumer holds, and all that it can do with them.

use ottla::{Partition, Receipt, RecordRef, Records};

use super::Actor;
use crate::history::{Fact, Handed, id_of};

#[derive(Default)]
pub(super) struct Leases {
    held: Vec<Lease>,
    polls: u32,
}

enum Lease {
    Borrowed { records: Records, poll: u32 },
    Owned(Handed, Receipt),
}

impl Leases {
    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn add(&mut self, actor: &Actor, records: Records) {
        self.polls += 1;
        for record in &records {
            actor.note(Fact::Delivered(
                handed(&record, self.polls),
                id_of(record.value()),
            ));
        }
        self.held.push(Lease::Borrowed {
            records,
            poll: self.polls,
        });
    }

    pub(super) fn finish_all(&mut self, actor: &Actor) {
        self.held.drain(..).for_each(|lease| lease.finish(actor));
    }

    /// Finishes, drops or divides any one lease.
    pub(super) fn settle_one(&mut self, actor: &mut Actor) {
        let Some(index) = actor.rng.choice(0..self.held.len()) else {
            return;
        };
        match (actor.rng.u8(..12), self.held.swap_remove(index)) {
            (0, lease) => lease.abandon(actor),
            (1..5, Lease::Borrowed { records, poll }) => self.divide(actor, records, poll),
            (_, lease) => lease.finish(actor),
        }
    }

    fn divide(&mut self, actor: &mut Actor, mut records: Records, poll: u32) {
        let lease = |records| Lease::Borrowed { records, poll };
        let place = actor.rng.usize(..=records.len());
        match actor.rng.u8(..4) {
            0 => self
                .held
                .extend(records.by_partition().into_iter().map(lease)),
            1 => self
                .held
                .extend([lease(records.split_off(place)), lease(records)]),
            2 => {
                let all = Vec::from_iter(records.iter().map(|record| handed(&record, poll)));
                let receipts = records.into_owned().into_iter().map(|(_, receipt)| receipt);
                let owned = all.into_iter().zip(receipts);
                self.held
                    .extend(owned.map(|(handed, receipt)| Lease::Owned(handed, receipt)));
            }
            _ => {
                if let Some(record) = records.iter().nth(place) {
                    actor.world.note_commits();
                    actor.note(Fact::Done(handed(&record, poll)));
                    record.done();
                }
                self.held.push(lease(records));
            }
        }
    }
}

impl Lease {
    fn finish(self, actor: &Actor) {
        // A commit that has passed these records can be seen for the last time now.
        actor.world.note_commits();
        self.note_each(actor, Fact::Done);
        match self {
            Self::Borrowed { records, .. } => records.done(),
            Self::Owned(_, receipt) => receipt.done(),
        }
    }

    fn abandon(self, actor: &Actor) {
        self.note_each(actor, Fact::Dropped);
    }

    fn note_each(&self, actor: &Actor, fact: fn(Handed) -> Fact) {
        match self {
            Self::Borrowed { records, poll } => {
                records
                    .iter()
                    .for_each(|record| actor.note(fact(handed(&record, *poll))));
            }
            Self::Owned(handed, _) => actor.note(fact(handed.clone())),
        }
    }
}

fn handed(record: &RecordRef<'_>, poll: u32) -> Handed {
    let partition = Partition::new(record.topic(), record.partition());
    Handed {
        partition,
        offset: record.offset(),
        poll,
    }
}
