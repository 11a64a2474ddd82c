use std::collections::BTreeMap;

use crate::ids::TopicPartition;
use crate::transactions::Verdict;

/// An offset that a group has committed.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Commit {
    /// The offset of the next record to read.
    pub offset: i64,
    /// The leader epoch of the last record read, or -1.
    pub leader_epoch: i32,
    /// The text stored with the offset.
    pub metadata: String,
}

impl Commit {
    pub(crate) fn new(offset: i64, leader_epoch: i32, metadata: Option<&str>) -> Self {
        Self {
            offset,
            leader_epoch,
            metadata: metadata.unwrap_or_default().to_owned(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Offsets {
    committed: BTreeMap<TopicPartition, Written>,
    /// The commits of open transactions, by producer id.
    pending: BTreeMap<i64, BTreeMap<TopicPartition, Written>>,
    writes: u64,
}

#[derive(Debug)]
struct Written {
    commit: Commit,
    /// Its place in the order of writing, which decides between a transaction and a plain commit.
    position: u64,
}

impl Offsets {
    pub(crate) fn write(
        &mut self,
        partition: TopicPartition,
        commit: Commit,
        producer_id: Option<i64>,
    ) {
        self.writes += 1;
        let store = match producer_id {
            Some(producer_id) => self.pending.entry(producer_id).or_default(),
            None => &mut self.committed,
        };
        store.insert(
            partition,
            Written {
                commit,
                position: self.writes,
            },
        );
    }

    pub(crate) fn end_transaction(&mut self, producer_id: i64, verdict: Verdict) {
        let pending = self.pending.remove(&producer_id).unwrap_or_default();
        if verdict == Verdict::Abort {
            return;
        }
        for (partition, written) in pending {
            if self
                .committed
                .get(&partition)
                .is_none_or(|old| old.position < written.position)
            {
                self.committed.insert(partition, written);
            }
        }
    }

    pub(crate) fn get(&self, partition: &TopicPartition) -> Option<&Commit> {
        self.committed.get(partition).map(|written| &written.commit)
    }

    pub(crate) fn is_pending(&self, partition: &TopicPartition) -> bool {
        self.pending
            .values()
            .any(|commits| commits.contains_key(partition))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&TopicPartition, &Commit)> {
        self.committed
            .iter()
            .map(|(partition, written)| (partition, &written.commit))
    }

    pub(crate) fn delete(&mut self, partition: &TopicPartition) {
        for store in self.pending.values_mut().chain([&mut self.committed]) {
            store.remove(partition);
        }
    }

    pub(crate) fn forget_topic(&mut self, topic: &str) {
        for store in self.pending.values_mut().chain([&mut self.committed]) {
            store.retain(|(name, _), _| name != topic);
        }
    }
}
