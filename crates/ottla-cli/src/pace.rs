//! Holding a sender to a rate.

use std::str::FromStr;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Records per second, or no limit.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Throughput(Option<f64>);

/// Releases a millisecond's records together, so that a record costs no timer and no clock read.
pub(crate) struct Pace {
    throughput: Throughput,
    start: Instant,
}

impl FromStr for Throughput {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<f64>() {
            Ok(-1.0) => Ok(Self(None)),
            Ok(rate) if rate.is_finite() && rate >= 0.001 => Ok(Self(Some(rate))),
            _ => Err("expected records per second, from 0.001, or -1 for no limit"),
        }
    }
}

impl Throughput {
    /// The rate as it was given.
    pub(crate) fn target(self) -> f64 {
        self.0.unwrap_or(-1.0)
    }
}

impl Pace {
    pub(crate) fn start(throughput: Throughput) -> Self {
        let start = Instant::now();
        Self { throughput, start }
    }

    /// Waits until the record after the first `sent` is due, and says how many are due by then.
    pub(crate) async fn release(&self, sent: u64) -> u64 {
        let Throughput(Some(rate)) = self.throughput else {
            return u64::MAX;
        };
        let millisecond = (sent as f64 * 1000.0 / rate).floor();
        sleep_until(self.start + Duration::from_millis(millisecond as u64)).await;
        let due = ((millisecond + 1.0) * rate / 1000.0).ceil() as u64;
        due.max(sent + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each group of records is released, in milliseconds, and how many are due by then.
    async fn releases(rate: &str) -> Vec<(u128, u64)> {
        let pace = Pace::start(rate.parse().unwrap());
        let (mut sent, mut releases) = (0, Vec::new());
        for _ in 0..3 {
            sent = pace.release(sent).await;
            releases.push((pace.start.elapsed().as_millis(), sent));
        }
        releases
    }

    #[tokio::test(start_paused = true)]
    async fn records_are_released_by_the_millisecond_at_any_rate() {
        assert_eq!(releases("20000").await, [(0, 20), (1, 40), (2, 60)]);
        assert_eq!(releases("1500").await, [(0, 2), (1, 3), (2, 5)]);
        assert_eq!(releases("3").await, [(0, 1), (333, 2), (666, 3)]);
        assert_eq!(releases("-1").await, [(0, u64::MAX); 3]);
    }
}
