//! Times a few of a producer's records, from their send to their acknowledgement.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use fastrand::Rng;
use ottla::{Delivery, Result};

use super::percentiles::Percentiles;

/// A run of this many records or more has at least about this many timed.
const WANTED_SAMPLES: u64 = 1000;
const LONGEST_MEAN_GAP: u64 = 4096;

pub(super) struct Sampler {
    mean_gap: u64,
    rng: Rng,
    probes: VecDeque<Probe>,
    latencies: Percentiles,
}

struct Probe {
    sent: Instant,
    delivery: Delivery,
    woken: Arc<WakeTime>,
}

/// A waker that only notes the time. Waking a task for each timed record would add a wake-up to the
/// cost of most batches, and the task's wait for its turn to the latency.
#[derive(Default)]
struct WakeTime(OnceLock<Instant>);

impl Sampler {
    pub(super) fn new(records: u64) -> Self {
        Self {
            mean_gap: (records / WANTED_SAMPLES).clamp(1, LONGEST_MEAN_GAP),
            rng: Rng::new(),
            probes: VecDeque::new(),
            latencies: Percentiles::new(),
        }
    }

    /// How far the next timed record is from the last. A fixed gap could keep step with the
    /// batches, and time only the first record of each.
    pub(super) fn gap(&mut self) -> u64 {
        self.rng.u64(1..2 * self.mean_gap)
    }

    /// Starts to time a record. It fails if one that it has timed was not written.
    pub(super) fn time(&mut self, sent: Instant, delivery: Delivery) -> Result<()> {
        while let Some(woken) = self.probes.pop_front_if(|it| it.woken.0.get().is_some()) {
            self.check(woken)?;
        }
        self.check(Probe {
            sent,
            delivery,
            woken: Arc::default(),
        })
    }

    /// Call it once every record has its outcome.
    pub(super) fn finish(mut self) -> Result<Percentiles> {
        for probe in std::mem::take(&mut self.probes) {
            self.check(probe)?;
        }
        Ok(self.latencies)
    }

    fn check(&mut self, mut probe: Probe) -> Result<()> {
        let woken = std::mem::take(&mut probe.woken);
        let waker = Waker::from(Arc::clone(&probe.woken));
        match Pin::new(&mut probe.delivery).poll(&mut Context::from_waker(&waker)) {
            Poll::Pending => self.probes.push_back(probe),
            Poll::Ready(outcome) => {
                outcome?;
                let acknowledged = *woken.0.get_or_init(Instant::now);
                self.latencies.add(acknowledged - probe.sent);
            }
        }
        Ok(())
    }
}

impl Wake for WakeTime {
    fn wake(self: Arc<Self>) {
        self.0.get_or_init(Instant::now);
    }
}
