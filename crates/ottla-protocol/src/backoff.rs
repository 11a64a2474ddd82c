//! Waiting between attempts.

use std::time::Duration;

use fastrand::Rng;

use crate::time::FOREVER;

/// A wait that doubles with each failure in a row, as in KIP-580.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    /// The wait after the first failure.
    pub initial: Duration,
    /// The longest wait, before jitter.
    pub max: Duration,
}

impl Backoff {
    /// The wait after `failures` failures in a row. It varies by a fifth either way, so that
    /// clients that failed together do not return together.
    pub fn delay(&self, failures: u32, rng: &mut Rng) -> Duration {
        let doublings = failures.saturating_sub(1).min(20);
        let ceiling = self.max.max(self.initial).min(FOREVER);
        let base = self.initial.saturating_mul(1 << doublings).min(ceiling);
        // A wait of zero would make a refusing broker a busy loop.
        base.mul_f64(0.8 + 0.4 * rng.f64())
            .max(Duration::from_millis(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_maximum_with_jitter() {
        let backoff = Backoff {
            initial: Duration::from_millis(100),
            max: Duration::from_secs(1),
        };
        let mut rng = Rng::with_seed(1);
        for (failures, base) in [(1, 100), (2, 200), (4, 800), (5, 1000), (u32::MAX, 1000)] {
            let waits: Vec<_> = (0..50)
                .map(|_| backoff.delay(failures, &mut rng).as_millis())
                .collect();
            let allowed = base * 8 / 10..=base * 12 / 10;
            assert!(waits.iter().all(|wait| allowed.contains(wait)), "{waits:?}");
            assert!(waits.iter().any(|wait| *wait != waits[0]));
        }
    }
}
