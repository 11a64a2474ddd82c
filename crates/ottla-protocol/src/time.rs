//! Arithmetic on deadlines and durations that cannot overflow.

use std::time::{Duration, Instant};

/// Far enough to mean never, and near enough for every platform's `Instant` and tokio's timer.
pub(crate) const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// `start + wait`, where a wait such as `Duration::MAX` means never instead of a panic.
pub fn after(start: Instant, wait: Duration) -> Instant {
    start + wait.min(FOREVER)
}

/// The first of the deadlines that are set.
pub fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}

/// A duration as requests carry it.
pub fn millis(duration: Duration) -> i32 {
    i32::try_from(duration.as_millis()).unwrap_or(i32::MAX)
}

/// A duration from a request, where a negative one means no wait.
pub(crate) fn from_millis(millis: i32) -> Duration {
    Duration::from_millis(u64::try_from(millis).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_waits_do_not_overflow() {
        let now = Instant::now();
        assert!(after(now, Duration::MAX) > now + Duration::from_secs(1 << 25));
        assert_eq!(millis(Duration::MAX), i32::MAX);
    }
}
