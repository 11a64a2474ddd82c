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
    pub(super) lag: u64,
}

/// How a group is doing, in one partition or in several. The rates are offsets per second.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Trend {
    pub(super) read: f64,
    pub(super) written: f64,
    /// It is infinite if the lag is not shrinking.
    pub(super) seconds_to_catch_up: f64,
    lag: u64,
}

/// The recent samples of each group's partitions.
#[derive(Default)]
pub(super) struct History(BTreeMap<(String, Partition), VecDeque<Sample>>);

impl History {
    /// Takes in a sample, and gives the trend up to it if there is an earlier one.
    pub(super) fn record(
        &mut self,
        group: &str,
        partition: &Partition,
        new: Sample,
    ) -> Option<Trend> {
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
        let read = new.committed.unwrap_or(0) - oldest.committed.unwrap_or(0);
        let written = new.end - oldest.end;
        Some(Trend::new(
            read as f64 / seconds,
            written as f64 / seconds,
            new.lag,
        ))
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

impl Trend {
    /// Sums up partitions, each with the member that holds it. A member that has finished one
    /// partition turns to its next, but never helps another member.
    pub(super) fn of_group(partitions: Vec<(Option<&str>, Self)>) -> Self {
        let mut members: BTreeMap<_, Self> = BTreeMap::new();
        for (member, trend) in partitions {
            let share = members.entry(member).or_default();
            *share = share.and(trend);
        }
        let times = members.values().map(|share| share.seconds_to_catch_up);
        Self {
            seconds_to_catch_up: times.fold(0.0, f64::max),
            ..members.into_values().fold(Self::default(), Self::and)
        }
    }

    fn new(read: f64, written: f64, lag: u64) -> Self {
        let seconds_to_catch_up = match lag {
            0 => 0.0,
            _ => lag as f64 / (read - written).max(0.0),
        };
        Self {
            read,
            written,
            seconds_to_catch_up,
            lag,
        }
    }

    fn and(self, other: Self) -> Self {
        let lag = self.lag.saturating_add(other.lag);
        Self::new(self.read + other.read, self.written + other.written, lag)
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
                    lag: 0,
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
        let seconds = |read, written, lag| Trend::new(read, written, lag).seconds_to_catch_up;
        assert_eq!(seconds(30.0, 10.0, 100), 5.0);
        assert_eq!(seconds(10.0, 30.0, 100), f64::INFINITY);
        assert_eq!(seconds(0.0, 0.0, 100), f64::INFINITY);
        assert_eq!(seconds(0.0, 0.0, 0), 0.0);
    }

    #[test]
    fn a_group_takes_as_long_as_its_slowest_member() {
        let (busy, waiting) = (Trend::new(10.0, 0.0, 20), Trend::new(0.0, 0.0, 80));
        let group = |second| Trend::of_group(vec![(Some("a"), busy), (Some(second), waiting)]);
        assert_eq!(group("a").seconds_to_catch_up, 10.0);
        assert_eq!(
            (group("b").read, group("b").seconds_to_catch_up),
            (10.0, f64::INFINITY)
        );
    }
}
