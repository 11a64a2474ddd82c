//! How fast groups read and their partitions grow, from the offsets seen over time.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use ottla::Partition;

/// Members commit only every few seconds, so over one interval most would seem to stand still.
const WINDOW: Duration = Duration::from_secs(30);

/// Where a group and a partition stood.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub(super) time: Instant,
    pub(super) committed: Option<i64>,
    pub(super) end: i64,
}

/// Offsets per second.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Rates {
    pub(super) read: f64,
    pub(super) written: f64,
}

/// The recent samples of each group's partitions.
#[derive(Default)]
pub(super) struct History(BTreeMap<(String, Partition), VecDeque<Sample>>);

impl History {
    /// Takes in a sample, and gives the rates up to it if there is an earlier one.
    pub(super) fn record(
        &mut self,
        group: &str,
        partition: &Partition,
        new: Sample,
    ) -> Option<Rates> {
        let key = (group.to_owned(), partition.clone());
        let samples = self.0.entry(key).or_default();
        if samples.back().is_some_and(|last| !last.leads_to(&new)) {
            samples.clear();
        }
        while samples
            .get(1)
            .is_some_and(|it| new.time - it.time >= WINDOW)
        {
            samples.pop_front();
        }
        let oldest = samples.front().copied();
        samples.push_back(new);

        let oldest = oldest?;
        let seconds = (new.time - oldest.time).as_secs_f64();
        Some(Rates {
            read: (new.committed.unwrap_or(0) - oldest.committed.unwrap_or(0)) as f64 / seconds,
            written: (new.end - oldest.end) as f64 / seconds,
        })
    }

    /// Forgets the groups and partitions that have long been gone.
    pub(super) fn prune(&mut self, now: Instant) {
        let is_recent = |last: &Sample| now - last.time < WINDOW;
        self.0
            .retain(|_, samples| samples.back().is_some_and(is_recent));
    }
}

impl Sample {
    /// After a reset, a first commit, or in a new topic of the same name, nothing tells how much
    /// was read in between.
    fn leads_to(&self, next: &Self) -> bool {
        self.committed.is_some() == next.committed.is_some()
            && self.committed <= next.committed
            && self.end <= next.end
    }
}

impl Rates {
    /// How many seconds it takes to make up `lag`. It is infinite if the lag is not shrinking.
    pub(super) fn seconds_to_catch_up(self, lag: u64) -> f64 {
        match lag {
            0 => 0.0,
            _ => lag as f64 / (self.read - self.written).max(0.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rates at the last of some samples, each of which is seconds, the commit and the end.
    fn rates_after(samples: impl IntoIterator<Item = (u64, i64, i64)>) -> Option<(f64, f64)> {
        let (mut history, start) = (History::default(), Instant::now());
        let rates = samples.into_iter().map(|(seconds, committed, end)| {
            let time = start + Duration::from_secs(seconds);
            let committed = Some(committed);
            history.record(
                "g",
                &Partition::new("t", 0),
                Sample {
                    time,
                    committed,
                    end,
                },
            )
        });
        Vec::from_iter(rates).pop()?.map(|it| (it.read, it.written))
    }

    #[test]
    fn rates_span_the_gaps_between_commits() {
        assert_eq!(rates_after([(0, 0, 100)]), None);
        let samples = [(0, 0, 100), (2, 0, 104), (4, 50, 108), (10, 50, 120)];
        assert_eq!(rates_after(samples), Some((5.0, 2.0)));
    }

    #[test]
    fn what_happened_before_the_window_is_forgotten() {
        let burst = (1..=40).map(|seconds| (seconds, 9000 + seconds as i64, 9999));
        assert_eq!(
            rates_after([(0, 0, 9999)].into_iter().chain(burst)),
            Some((1.0, 0.0))
        );
        assert_eq!(rates_after([(0, 0, 0), (100, 100, 200)]), Some((1.0, 2.0)));
    }

    #[test]
    fn a_reset_starts_the_measurement_again() {
        assert_eq!(rates_after([(0, 50, 90), (1, 0, 90)]), None);
        assert_eq!(
            rates_after([(0, 50, 90), (1, 0, 90), (2, 7, 90)]),
            Some((7.0, 0.0))
        );
    }

    #[test]
    fn only_a_group_that_gains_catches_up() {
        let seconds = |read, written, lag| Rates { read, written }.seconds_to_catch_up(lag);
        assert_eq!(seconds(30.0, 10.0, 100), 5.0);
        assert_eq!(seconds(10.0, 30.0, 100), f64::INFINITY);
        assert_eq!(seconds(0.0, 0.0, 100), f64::INFINITY);
        assert_eq!(seconds(0.0, 0.0, 0), 0.0);
    }
}
