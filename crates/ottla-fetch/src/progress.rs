//! How far the application has come in one partition.

use std::collections::VecDeque;
use std::ops::Range;

use ottla_protocol::Position;

use crate::offset_set::OffsetSet;

/// Every offset from the start on is pending, leased or done. Offsets without a record, such as
/// markers and compacted ones, go from pending straight to done.
#[derive(Debug, Clone)]
pub(crate) struct Progress {
    pending: OffsetSet,
    leased: OffsetSet,
    /// The first offset that has never been delivered.
    frontier: i64,
    /// Each leader epoch, from the first position that follows one of its records.
    epochs: VecDeque<(i64, i32)>,
}

impl Progress {
    pub(crate) fn new(start: &Position, end: Option<i64>) -> Self {
        let mut pending = OffsetSet::default();
        pending.insert(start.offset..end.unwrap_or(i64::MAX));
        Self {
            pending,
            leased: OffsetSet::default(),
            frontier: start.offset,
            epochs: VecDeque::from([(start.offset, start.leader_epoch)]),
        }
    }

    /// The offsets to deliver next. `None` once a bounded partition has reached its end.
    pub(crate) fn window(&self) -> Option<Range<i64>> {
        self.pending.first()
    }

    /// Where reading goes on.
    pub(crate) fn position(&self) -> Position {
        self.position_at(self.window().map_or(self.frontier, |window| window.start))
    }

    /// The furthest that reading has come.
    pub(crate) fn frontier(&self) -> Position {
        self.position_at(self.frontier)
    }

    /// The end of the unbroken prefix of done offsets.
    pub(crate) fn committable(&self) -> Position {
        let unfinished = [self.pending.first(), self.leased.first()];
        let first = unfinished
            .into_iter()
            .flatten()
            .map(|range| range.start)
            .min();
        self.position_at(first.unwrap_or(self.frontier))
    }

    pub(crate) fn first_leased(&self) -> Option<i64> {
        self.leased.first().map(|leased| leased.start)
    }

    /// Notes that reading has passed these offsets, which end in a batch of `leader_epoch`.
    pub(crate) fn pass(&mut self, offsets: Range<i64>, leader_epoch: i32) {
        if offsets.end > self.frontier {
            self.note_epoch(offsets.end, leader_epoch);
            self.frontier = offsets.end;
        }
        self.pending.remove(offsets, drop);
    }

    /// Notes that the application holds these offsets. Call it before [`Progress::pass`].
    pub(crate) fn lease(&mut self, offsets: Range<i64>, leader_epoch: i32) {
        // The offsets that were jumped over may already belong to this epoch. Under the one before,
        // a position behind them would lie past that epoch's end, and look truncated.
        let follows_gap = offsets.start > self.frontier;
        self.note_epoch(offsets.start + i64::from(!follows_gap), leader_epoch);
        self.frontier = self.frontier.max(offsets.end);
        self.leased.insert(offsets);
    }

    /// Delivers nothing from `end` on.
    pub(crate) fn end_at(&mut self, end: i64) {
        self.pending.remove(end..i64::MAX, drop);
    }

    pub(crate) fn finish(&mut self, offsets: Range<i64>) {
        self.leased.remove(offsets, drop);
    }

    /// Makes those of the offsets that are still leased pending again, and gives the first.
    pub(crate) fn abandon(&mut self, offsets: Range<i64>) -> Option<i64> {
        let mut first = None;
        self.leased.remove(offsets, |unfinished| {
            first.get_or_insert(unfinished.start);
            self.pending.insert(unfinished);
        });
        first
    }

    fn note_epoch(&mut self, from: i64, leader_epoch: i32) {
        let is_news = |&(last, known): &(i64, i32)| from > last && leader_epoch != known;
        if !self.epochs.back().is_some_and(is_news) {
            return;
        }
        let needed_from = self.committable().offset;
        while let Some(&(next, _)) = self.epochs.get(1)
            && next <= needed_from
        {
            self.epochs.pop_front();
        }
        self.epochs.push_back((from, leader_epoch));
    }

    fn position_at(&self, offset: i64) -> Position {
        let known = self.epochs.iter().rfind(|(from, _)| *from <= offset);
        Position::in_epoch(offset, known.map_or(-1, |(_, epoch)| *epoch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delivered(runs: &[(Range<i64>, i32)], passed: i64) -> Progress {
        let mut progress = Progress::new(&Position::at(0), None);
        for (offsets, epoch) in runs {
            progress.lease(offsets.clone(), *epoch);
        }
        progress.pass(0..passed, runs[runs.len() - 1].1);
        progress
    }

    #[test]
    fn only_the_unbroken_prefix_is_committable_with_the_epoch_before_it() {
        let mut progress = delivered(&[(0..5, 1), (5..9, 2)], 10);
        progress.finish(5..9);
        progress.finish(1..5);
        assert_eq!(progress.committable(), Position::at(0));
        progress.finish(0..1);
        assert_eq!(progress.committable(), Position::in_epoch(10, 2));

        let mut progress = delivered(&[(0..5, 1), (5..9, 2)], 9);
        progress.finish(0..5);
        assert_eq!(progress.committable(), Position::in_epoch(5, 1));
    }

    #[test]
    fn only_unfinished_offsets_are_delivered_again() {
        let mut progress = delivered(&[(0..9, 1)], 9);
        progress.finish(3..4);
        assert_eq!(progress.abandon(0..6), Some(0));
        assert_eq!(progress.window(), Some(0..3));
        progress.pass(0..3, 1);
        assert_eq!(progress.window(), Some(4..6));
        progress.pass(4..6, 1);
        assert_eq!(progress.window(), Some(9..i64::MAX));
        assert_eq!(progress.committable().offset, 6);
    }
}
