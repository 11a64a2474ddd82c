//! A set of offsets, kept as ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// Ranges that neither overlap nor touch, keyed by their ends: taking from the front of a range,
/// which is what reading does, then changes no key.
#[derive(Debug, Clone, Default)]
pub(crate) struct OffsetSet {
    start_by_end: BTreeMap<i64, i64>,
}

impl OffsetSet {
    pub(crate) fn first(&self) -> Option<Range<i64>> {
        self.start_by_end
            .first_key_value()
            .map(|(end, start)| *start..*end)
    }

    pub(crate) fn insert(&mut self, mut range: Range<i64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&end, &start)) = self.start_by_end.range(range.start..).next()
            && start <= range.end
        {
            self.start_by_end.remove(&end);
            range = range.start.min(start)..range.end.max(end);
        }
        self.start_by_end.insert(range.end, range.start);
    }

    /// Removes `range`, and passes each part of it that was in the set to `removed`.
    pub(crate) fn remove(&mut self, range: Range<i64>, mut removed: impl FnMut(Range<i64>)) {
        if range.is_empty() {
            return;
        }
        while let Some((&end, start)) = self.start_by_end.range_mut(range.start + 1..).next()
            && *start < range.end
        {
            let old_start = std::mem::replace(start, range.end);
            if end <= range.end {
                self.start_by_end.remove(&end);
            }
            if old_start < range.start {
                self.start_by_end.insert(range.start, old_start);
            }
            removed(old_start.max(range.start)..end.min(range.end));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_agrees_with_a_set_of_single_offsets(
            steps in prop::collection::vec((any::<bool>(), 0..40_i64, 0..8_i64), 1..40),
        ) {
            let (mut set, mut model) = (OffsetSet::default(), BTreeSet::new());
            for (is_insert, start, len) in steps {
                let range = start..start + len;
                if is_insert {
                    set.insert(range.clone());
                    model.extend(range);
                } else {
                    let mut removed = Vec::new();
                    set.remove(range.clone(), |part| removed.extend(part));
                    prop_assert_eq!(removed, range.filter(|offset| model.remove(offset)).collect::<Vec<_>>());
                }
                let ranges = set.start_by_end.iter().map(|(end, start)| *start..*end);
                prop_assert!(ranges.clone().flatten().eq(model.iter().copied()));
                prop_assert!(ranges.clone().zip(ranges.skip(1)).all(|(a, b)| a.end < b.start));
            }
        }
    }
}
