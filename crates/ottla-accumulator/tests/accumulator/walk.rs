//! Any order of sends, replies, failures and time. In the end each record's outcome must agree with
//! the log. The fuzz target lets its input choose the order.

use fastrand::Rng;
use ottla_accumulator::{Receipt, Settings};
use ottla_protocol::{Code, Outcome, Produce};

use super::rig::{MILLISECOND, Rig, SECOND, connection_reset, settings};

/// Each error, and whether the batches are written all the same.
const ERRORS: [(Code, bool); 7] = [
    (Code::NotLeaderOrFollower, false),
    (Code::NotLeaderOrFollower, true),
    (Code::RequestTimedOut, true),
    (Code::NotEnoughReplicas, false),
    (Code::MessageTooLarge, false),
    (Code::InvalidRecord, false),
    (Code::UnknownProducerId, false),
];

struct Walk {
    rig: Rig,
    /// The producer has given up on these, and they may still arrive.
    strays: Vec<Produce>,
    /// By the records' numbers.
    receipts: Vec<Receipt>,
}

/// Takes the settings from the first generator and one step from each of the others. Gives the
/// number of records that reached the log.
pub(crate) fn walk(mut choices: impl Iterator<Item = Rng>) -> usize {
    let settings = choose_settings(&mut choices.next().unwrap_or(Rng::with_seed(0)));
    let delivery_timeout = settings.delivery_timeout;
    let mut walk = Walk {
        rig: Rig::new(settings),
        strays: Vec::new(),
        receipts: Vec::new(),
    };
    for mut rng in choices {
        walk.step(&mut rng);
        walk.rig.poll();
    }
    walk.rig.now += delivery_timeout;
    walk.rig.poll();
    walk.check()
}

impl Walk {
    fn step(&mut self, rng: &mut Rng) {
        let rig = &mut self.rig;
        match (rng.u8(..20), rig.in_flight.front()) {
            (0..8, _) => {
                let queued = rig.queue(rng.u32(..2), rng.usize(..160));
                self.receipts.extend(queued.ok());
            }
            (8..13, Some(_)) => rig.acknowledge(),
            (13 | 14, Some(request)) => {
                let (code, is_written) = rng.choice(ERRORS).unwrap();
                if is_written {
                    rig.logs.append(&request.produce);
                }
                rig.refuse(code);
            }
            (15, _) => {
                for request in rig.in_flight.drain(..) {
                    let reset = Err(connection_reset());
                    rig.dispatcher.on_produced(request.id, reset, rig.now);
                    self.strays.push(request.produce);
                }
            }
            (16, _) if !self.strays.is_empty() => {
                let stray = self.strays.remove(rng.usize(..self.strays.len()));
                rig.logs.append(&stray);
            }
            (17, _) => rig.now += MILLISECOND * rng.u32(..6000),
            _ => rig.now += MILLISECOND * rng.u32(..200),
        }
    }

    fn check(mut self) -> usize {
        let late = self.rig.in_flight.drain(..).map(|request| request.produce);
        for request in self.strays.drain(..).chain(late) {
            self.rig.logs.append(&request);
        }
        let places = self.rig.logs.places();
        for (number, mut receipt) in self.receipts.into_iter().enumerate() {
            let place = places.get(&number).copied();
            match receipt.try_take().expect("the send has not ended") {
                Ok(written) => assert_eq!(place, written.offset.map(|at| (written.partition, at))),
                Err(failure) => {
                    let is_true = place.is_none() || failure.outcome() == Some(Outcome::Unknown);
                    assert!(is_true, "record {number} is at {place:?}: {failure:?}");
                }
            }
        }
        assert_eq!(self.rig.intake.budget().lent(), 0);
        places.len()
    }
}

fn choose_settings(rng: &mut Rng) -> Settings {
    Settings {
        gapless: rng.u8(..8) == 0,
        batch_size: rng.choice([0, 400, 1 << 20]).unwrap(),
        linger: MILLISECOND * rng.choice([0, 100]).unwrap(),
        buffer_memory: rng.choice([4000, 1 << 20]).unwrap(),
        max_buffered_records: rng.choice([None, Some(8)]).unwrap(),
        max_in_flight: rng.usize(1..8),
        delivery_timeout: 10 * SECOND,
        retries: rng.choice([1, u32::MAX]).unwrap(),
        ..settings()
    }
}

#[test]
fn every_outcome_agrees_with_the_log() {
    let mut written = 0;
    for seed in 0..500 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        written += walk(std::iter::repeat_with(|| rng.fork()).take(300));
    }
    assert!(written > 10_000, "only {written} records were written");
}
