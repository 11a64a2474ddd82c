//! What a call about several things gives.

use std::collections::{BTreeMap, btree_map};
use std::ops::Deref;

use ottla_protocol::{Code, Failure, Kind};

use crate::{Error, ErrorKind, Outcome, Result};

/// A result for each thing that a call named. It reads as a map, in the order of its keys.
#[derive(Debug, Clone)]
#[must_use = "any of these results may be an error"]
pub struct Results<K, V = ()>(pub(super) BTreeMap<K, Result<V>>);

/// What every broker knows of something, of which some may not have answered.
#[derive(Debug, Clone)]
#[must_use = "the list may be incomplete"]
pub struct Listing<T> {
    pub(super) items: Vec<T>,
    pub(super) failures: Vec<Error>,
}

impl<K: Ord, V> Results<K, V> {
    /// Every value, or else the first error.
    pub fn all(self) -> Result<BTreeMap<K, V>> {
        let results = self.into_iter();
        results.map(|(key, result)| Ok((key, result?))).collect()
    }

    /// The result of a call that named one thing.
    pub fn one(mut self) -> Result<V> {
        let count = self.len();
        match self.0.pop_first() {
            Some((_, result)) if count == 1 => result,
            _ => {
                let message = format!("one result was expected, and the call has {count}");
                Err(Error::new(Failure::new(Kind::InvalidState, message)))
            }
        }
    }

    pub(super) fn successes(&self) -> impl Iterator<Item = (&K, &V)> {
        self.iter()
            .filter_map(|(key, result)| Some((key, result.as_ref().ok()?)))
    }

    pub(super) fn failed_with(&self, kind: ErrorKind) -> Vec<K>
    where
        K: Clone,
    {
        let failed = self.iter().filter(|(_, result)| is_of_kind(result, kind));
        failed.map(|(key, _)| key.clone()).collect()
    }

    pub(super) fn and_then<W>(self, mut next: impl FnMut(&K, V) -> Result<W>) -> Results<K, W> {
        let results = self.into_iter().map(|(key, result)| {
            let result = result.and_then(|value| next(&key, value));
            (key, result)
        });
        Results(results.collect())
    }

    /// The same under keys that the API may show.
    pub(super) fn by_name(self) -> Results<String, V>
    where
        K: ToString,
    {
        let results = self.into_iter();
        Results(results.map(|(key, it)| (key.to_string(), it)).collect())
    }
}

impl<K> Results<K> {
    /// A removal that finds nothing left, after an attempt that went unanswered, has succeeded.
    pub(super) fn gone_is_done(mut self, gone: &[Code]) -> Self {
        for result in self.0.values_mut() {
            if is_in_doubt(result)
                && let Err(error) = result
                && gone.iter().any(|code| error.code() == Some(code.code()))
            {
                *result = Ok(());
            }
        }
        self
    }
}

pub(super) fn is_in_doubt(result: &Result<()>) -> bool {
    result
        .as_ref()
        .is_err_and(|error| error.outcome() == Some(Outcome::Unknown))
}

pub(super) fn is_of_kind<V>(result: &Result<V>, kind: ErrorKind) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == kind)
}

impl<K, V> Deref for Results<K, V> {
    type Target = BTreeMap<K, Result<V>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> IntoIterator for Results<K, V> {
    type Item = (K, Result<V>);
    type IntoIter = btree_map::IntoIter<K, Result<V>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, K, V> IntoIterator for &'a Results<K, V> {
    type Item = (&'a K, &'a Result<V>);
    type IntoIter = btree_map::Iter<'a, K, Result<V>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<T> Listing<T> {
    /// The whole list, or else the error of the first broker whose part is missing.
    pub fn all(self) -> Result<Vec<T>> {
        self.failures.into_iter().next().map_or(Ok(self.items), Err)
    }

    /// What was learned, and an error for each broker whose part is missing.
    pub fn partial(self) -> (Vec<T>, Vec<Error>) {
        (self.items, self.failures)
    }
}
