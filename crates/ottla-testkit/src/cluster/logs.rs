use std::ops::Range;

use ottla::Compression;

use super::Cluster;
use super::topics::find_topic;
use crate::log::{Batch, Isolation};
use crate::state::topics::Topic;
use crate::{SeedRecord, StoredBatch, StoredRecord};

/// # Logs
impl Cluster {
    /// Appends records as one uncompressed batch, whatever its size, and returns their offsets.
    pub fn seed(
        &self,
        topic: &str,
        partition: i32,
        records: impl IntoIterator<Item = impl Into<SeedRecord>>,
    ) -> Range<i64> {
        self.seed_compressed(topic, partition, Compression::None, records)
    }

    /// Appends records as one compressed batch, and returns their offsets.
    ///
    /// # Panics
    ///
    /// If the codec's feature is off.
    pub fn seed_compressed(
        &self,
        topic: &str,
        partition: i32,
        compression: Compression,
        records: impl IntoIterator<Item = impl Into<SeedRecord>>,
    ) -> Range<i64> {
        let records: Vec<SeedRecord> = records.into_iter().map(Into::into).collect();
        if records.is_empty() {
            let end = self.offsets(topic, partition).end;
            return end..end;
        }
        self.append(
            topic,
            partition,
            Batch::of_records(&records, compression, self.now()),
        )
    }

    /// Appends bytes that fetches serve unchecked, such as a malformed batch or a message of an old
    /// format. They take up `offsets` offsets, and the first of those replaces their first eight
    /// bytes. [`records`](Self::records) leaves them out.
    ///
    /// # Panics
    ///
    /// If `offsets` is less than 1.
    pub fn append_raw(
        &self,
        topic: &str,
        partition: i32,
        bytes: &[u8],
        offsets: i32,
    ) -> Range<i64> {
        assert!(offsets >= 1, "raw bytes must take up an offset");
        self.append(topic, partition, Batch::opaque(bytes, offsets))
    }

    /// Damages the batch that holds `offset`, so that it fails its checksum.
    ///
    /// # Panics
    ///
    /// If no batch holds it.
    pub fn corrupt_batch(&self, topic: &str, partition: i32, offset: i64) {
        let found =
            self.change_partition(topic, partition, |partition| partition.log.corrupt(offset));
        assert!(
            found,
            "no batch of `{topic}` partition {partition} holds offset {offset}"
        );
    }

    /// What a `read_committed` consumer would get from a topic, by partition and then by offset.
    pub fn records(&self, topic: &str) -> Vec<StoredRecord> {
        self.read_topic(topic, Isolation::ReadCommitted)
    }

    /// Like [`records`](Self::records), with those of open and aborted transactions.
    pub fn all_records(&self, topic: &str) -> Vec<StoredRecord> {
        self.read_topic(topic, Isolation::ReadUncommitted)
    }

    /// Waits until the topic exists and [`records`](Self::records) has at least `count`.
    pub async fn wait_for_records(&self, topic: &str, count: usize) -> Vec<StoredRecord> {
        let filled = self.shared().wait_for(|state| {
            let topic = state.topics.get(topic)?;
            // Offsets bound the count, and spare decoding the topic after every request.
            let logs = topic.partitions.iter().map(|partition| &partition.log);
            let offsets: i64 = logs.map(|log| log.end() - log.start()).sum();
            let records =
                (offsets as usize >= count).then(|| records_of(topic, Isolation::ReadCommitted))?;
            (records.len() >= count).then_some(records)
        });
        filled.await
    }

    /// The headers of a partition's batches, with transaction markers.
    pub fn batches(&self, topic: &str, partition: i32) -> Vec<StoredBatch> {
        self.read_partition(topic, partition, |partition| {
            partition
                .log
                .batches()
                .iter()
                .map(Batch::describe)
                .collect()
        })
    }

    /// The offsets at which a partition's log starts and ends.
    pub fn offsets(&self, topic: &str, partition: i32) -> Range<i64> {
        self.read_partition(topic, partition, |partition| {
            partition.log.start()..partition.log.end()
        })
    }

    /// Moves the start of a log up to `offset`, as retention or `DeleteRecords` does.
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) {
        self.change_partition(topic, partition, |partition| {
            partition.log.delete_before(offset)
        });
    }

    /// Deletes the oldest batches that are beyond the topic's `retention.ms` or `retention.bytes`.
    pub fn apply_retention(&self, topic: &str) {
        self.control(|state, now| {
            let topic = find_topic(state, topic);
            let max_age = topic.configs.number("retention.ms");
            let max_bytes = topic.configs.number("retention.bytes");
            for partition in &mut topic.partitions {
                partition.log.apply_retention(max_age, max_bytes, now);
            }
        });
    }

    /// Keeps only the last committed record of each key. As in Kafka, this leaves gaps in the
    /// offsets, batches that end before their last offset, and some empty batches.
    pub fn compact(&self, topic: &str) {
        self.control(|state, _| {
            for partition in &mut find_topic(state, topic).partitions {
                partition.log.compact();
            }
        });
    }

    /// Loses the batch that holds `offset` and all after it, and starts a new leader epoch, as an
    /// unclean election does.
    pub fn truncate(&self, topic: &str, partition: i32, offset: i64) {
        self.change_partition(topic, partition, |partition| {
            partition.log.truncate(offset);
            partition.elect(partition.leader());
        });
    }

    /// Makes every partition forget its producers' epochs and sequences, as
    /// `producer.id.expiration.ms` does. A producer with an open transaction is kept.
    pub fn forget_producers(&self) {
        self.control(|state, _| {
            state
                .topics
                .partitions_mut()
                .for_each(|partition| partition.log.producers.forget());
        });
    }

    fn append(&self, topic: &str, partition: i32, batch: Batch) -> Range<i64> {
        self.change_partition(topic, partition, |partition| {
            partition.log.append(batch)..partition.log.end()
        })
    }

    fn read_topic(&self, topic: &str, isolation: Isolation) -> Vec<StoredRecord> {
        records_of(find_topic(&mut self.shared().state(), topic), isolation)
    }
}

fn records_of(topic: &Topic, isolation: Isolation) -> Vec<StoredRecord> {
    let partitions = (0..).zip(&topic.partitions);
    partitions
        .flat_map(|(index, partition)| partition.log.records(index, isolation))
        .collect()
}
