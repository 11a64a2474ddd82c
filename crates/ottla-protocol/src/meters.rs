//! Counting what a producer or a consumer does, in all and of late.

use std::time::{Duration, Instant};

/// What is recent covers between one and two of these.
const WINDOW: Duration = Duration::from_secs(10);

/// `N` quantities, each known by its index.
#[derive(Debug, Clone)]
pub struct Meters<const N: usize> {
    current: [Tally; N],
    previous: [Tally; N],
    earlier: [Tally; N],
    /// Unset until the first [`Meters::advance`].
    times: Option<Times>,
}

#[derive(Debug, Clone, Copy)]
struct Times {
    previous_from: Instant,
    current_from: Instant,
    now: Instant,
}

/// Some observations of one quantity. Times are in microseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Tally {
    pub count: u64,
    pub sum: u64,
    pub max: u64,
}

/// One quantity, as of the last [`Meters::advance`].
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    /// Since the start.
    pub total: Tally,
    /// Over `period`.
    pub recent: Tally,
    /// The last ten to twenty seconds, or less at the start.
    pub period: Duration,
}

impl<const N: usize> Meters<N> {
    /// Takes in the time. Observations count as made at the last time that was given.
    pub fn advance(&mut self, now: Instant) {
        let times = self.times.get_or_insert(Times {
            previous_from: now,
            current_from: now,
            now,
        });
        times.now = now.max(times.now);
        let windows = (times.now - times.current_from).as_secs() / WINDOW.as_secs();
        if windows == 0 {
            return;
        }
        times.current_from += Duration::from_secs(windows * WINDOW.as_secs());
        times.previous_from = times.current_from - WINDOW;
        for _ in 0..windows.min(2) {
            self.earlier = std::array::from_fn(|at| self.earlier[at].and(self.previous[at]));
            self.previous = std::mem::replace(&mut self.current, [Tally::default(); N]);
        }
    }

    /// The last time that was given.
    pub fn now(&self) -> Option<Instant> {
        self.times.map(|times| times.now)
    }

    /// Counts one observation.
    #[inline]
    pub fn add(&mut self, quantity: impl Into<usize>, value: usize) {
        let (count, sum, max) = (1, value as u64, value as u64);
        let tally = &mut self.current[quantity.into()];
        *tally = tally.and(Tally { count, sum, max });
    }

    /// Counts one observation of a time.
    #[inline]
    pub fn add_time(&mut self, quantity: impl Into<usize>, time: Duration) {
        self.add(quantity, time.as_micros().try_into().unwrap_or(usize::MAX));
    }

    /// What has been observed of one quantity.
    pub fn read(&self, quantity: impl Into<usize>) -> Reading {
        let at = quantity.into();
        let recent = self.previous[at].and(self.current[at]);
        let period = self.times.map(|times| times.now - times.previous_from);
        Reading {
            total: self.earlier[at].and(recent),
            recent,
            period: period.unwrap_or_default(),
        }
    }
}

impl<const N: usize> Default for Meters<N> {
    fn default() -> Self {
        let nothing = [Tally::default(); N];
        Self {
            current: nothing,
            previous: nothing,
            earlier: nothing,
            times: None,
        }
    }
}

impl Tally {
    #[inline]
    fn and(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum.saturating_add(other.sum),
            max: self.max.max(other.max),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn observations_stop_being_recent_and_stay_in_the_total() {
        let (mut meters, start) = (Meters::<1>::default(), Instant::now());
        let mut recent_at = |second, value| {
            meters.advance(start + Duration::from_secs(second));
            meters.add(0_usize, value);
            let reading = meters.read(0_usize);
            let (recent, period) = (reading.recent, reading.period.as_secs());
            (reading.total.sum, recent.sum, recent.max, period)
        };
        assert_eq!(recent_at(0, 100), (100, 100, 100, 0));
        assert_eq!(recent_at(15, 10), (110, 110, 100, 15));
        assert_eq!(recent_at(22, 1), (111, 11, 10, 12));
        assert_eq!(recent_at(3605, 2), (113, 2, 2, 15));
    }

    #[test]
    fn times_are_counted_in_microseconds() {
        let mut meters = Meters::<1>::default();
        meters.add_time(0_usize, Duration::from_millis(2));
        meters.add_time(0_usize, Duration::from_millis(1));
        let Tally { count, sum, max } = meters.read(0_usize).total;
        assert_eq!((count, sum, max), (2, 3000, 2000));
    }
}
