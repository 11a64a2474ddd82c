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
