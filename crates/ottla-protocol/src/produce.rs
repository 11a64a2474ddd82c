//! The Produce request, written here because `kafka-protocol` would copy every batch into it.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::{ApiKey, ProduceRequest};

use crate::{Api, Failure, Frame, StrBytes, TopicPartition, Uuid, millis};

const FIRST_FLEXIBLE: i16 = 9;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

/// Below this, copying a body costs less than another entry in the vectored write.
const COPY_BELOW: usize = 2048;

/// One batch for each of some partitions that one broker leads.
#[derive(Debug, Clone)]
pub struct Produce {
    /// Set inside a transaction.
    pub transactional_id: Option<StrBytes>,
    /// 0, 1, or -1 for all.
    pub acks: i16,
    /// How long the broker may wait for replicas.
    pub timeout: Duration,
    /// The versions that the batches and the transaction allow.
    pub versions: RangeInclusive<i16>,
    /// The batches, with those of one topic next to each other.
    pub batches: Vec<ProduceBatch>,
}

/// A record batch and where it goes.
#[derive(Debug, Clone)]
pub struct ProduceBatch {
    /// The partition.
    pub place: TopicPartition,
    /// The topic's id, or nil if the broker's metadata has none.
    pub topic_id: Uuid,
    /// The batch's header, which differs between attempts if the producer's epoch does.
    pub header: [u8; 61],
    /// The batch's records, which never change.
    pub body: Bytes,
}

impl Produce {
    /// No request's own fields take more than this, apart from its client and transactional ids.
    pub const REQUEST_OVERHEAD: usize = 32;

    /// The most that a batch of `topic` adds to a request beyond its own header and body.
    pub fn batch_overhead(topic: &str) -> usize {
        topic.len().max(16) + 20
    }

    /// The versions that this request may be sent in.
    pub fn spoken(&self) -> RangeInclusive<i16> {
        let lacks_id = self.batches.iter().any(|batch| batch.topic_id.is_nil());
        let highest = match lacks_id {
            true => FIRST_WITH_TOPIC_IDS - 1,
            false => *ProduceRequest::SPOKEN.end(),
        };
        *self.versions.start()..=highest.min(*self.versions.end())
    }

    /// Encodes the request in `version`, without copying the large bodies.
    pub fn frame(&self, version: i16, client_id: &StrBytes) -> Result<Frame, Failure> {
        let mut frame = Frame::with_header(ApiKey::Produce, version, client_id)?;
        frame.expects_reply = self.acks != 0;
        let copied = self.batches.iter().map(|batch| {
            let framing = Self::batch_overhead(batch.place.topic.as_str()) + batch.header.len();
            match batch.body.len() {
                len @ ..COPY_BELOW => framing + len,
                _ => framing,
            }
        });
        frame.envelope.reserve(copied.sum());

        let mut writer = Writer { frame, version };
        writer.string(self.transactional_id.as_deref());
        writer.frame.envelope.put_i16(self.acks);
        writer.frame.envelope.put_i32(millis(self.timeout));
        let topics = self.batches.chunk_by(|a, b| a.place.topic == b.place.topic);
        writer.length(topics.clone().count());
        topics.for_each(|batches| writer.topic(batches));
        writer.end_struct();
        Ok(writer.frame)
    }
}

struct Writer {
    frame: Frame,
    version: i16,
}

impl Writer {
    fn topic(&mut self, batches: &[ProduceBatch]) {
        if self.version >= FIRST_WITH_TOPIC_IDS {
            self.frame
                .envelope
                .put_slice(batches[0].topic_id.as_bytes());
        } else {
            self.string(Some(batches[0].place.topic.as_str()));
        }
        self.length(batches.len());
        batches.iter().for_each(|batch| self.batch(batch));
        self.end_struct();
    }

    fn batch(&mut self, batch: &ProduceBatch) {
        self.frame.envelope.put_i32(batch.place.partition);
        self.length(batch.header.len() + batch.body.len());
        self.frame.envelope.put_slice(&batch.header);
        if batch.body.len() < COPY_BELOW {
            self.frame.envelope.put_slice(&batch.body);
        } else {
            let place = self.frame.envelope.len();
            self.frame.inserts.push((place, batch.body.clone()));
        }
        self.end_struct();
    }

    fn string(&mut self, text: Option<&str>) {
        match (text, self.version >= FIRST_FLEXIBLE) {
            (None, true) => self.varint(0),
            (None, false) => self.frame.envelope.put_i16(-1),
            (Some(text), true) => self.varint(text.len() + 1),
            (Some(text), false) => self.frame.envelope.put_i16(text.len() as i16),
        }
        self.frame.envelope.put_slice(text.unwrap_or("").as_bytes());
    }

    /// The length of an array or of a byte field.
    fn length(&mut self, length: usize) {
        if self.version >= FIRST_FLEXIBLE {
            self.varint(length + 1);
        } else {
            self.frame.envelope.put_i32(length as i32);
        }
    }

    fn end_struct(&mut self) {
        if self.version >= FIRST_FLEXIBLE {
            self.varint(0);
        }
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.frame.envelope.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.frame.envelope.put_u8(value as u8);
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};

    use super::*;
    use crate::{TopicName, by_topic};

    fn sample(transactional_id: Option<StrBytes>) -> Produce {
        let batch = |topic: &str, partition, size| ProduceBatch {
            place: TopicPartition::new(TopicName::new(topic), partition),
            topic_id: Uuid::from_u128(topic.len() as u128),
            header: [partition as u8; 61],
            body: vec![0xAB; size].into(),
        };
        Produce {
            transactional_id,
            acks: -1,
            timeout: Duration::from_secs(30),
            versions: ProduceRequest::SPOKEN,
            batches: vec![
                batch("orders", 0, 10),
                batch("orders", 7, 70_000),
                batch(&"x".repeat(249), 1, COPY_BELOW),
            ],
        }
    }

    fn by_the_crate(produce: &Produce) -> ProduceRequest {
        let partitions = produce.batches.iter().map(|batch| {
            let data = PartitionProduceData::default()
                .with_index(batch.place.partition)
                .with_records(Some([&batch.header[..], &batch.body].concat().into()));
            ((batch.place.topic.to_wire(), batch.topic_id), data)
        });
        let topics = by_topic(partitions).into_iter().map(|((name, id), data)| {
            TopicProduceData::default()
                .with_name(name)
                .with_topic_id(id)
                .with_partition_data(data)
        });
        ProduceRequest::default()
            .with_transactional_id(produce.transactional_id.clone().map(Into::into))
            .with_acks(-1)
            .with_timeout_ms(30_000)
            .with_topic_data(topics.collect())
    }

    #[test]
    fn every_version_matches_the_crate_and_stays_within_the_stated_overhead() {
        for version in ProduceRequest::SPOKEN {
            for produce in [sample(None), sample(Some("tx".into()))] {
                let client_id = "id".into();
                let ours = produce.frame(version, &client_id).unwrap();
                let ours = ours.into_pieces(3).concat();
                let theirs = Frame::new(by_the_crate(&produce), version, &client_id).unwrap();
                assert!(ours == theirs.into_pieces(3).concat(), "version {version}");

                let batches = produce.batches.iter().map(|batch| {
                    Produce::batch_overhead(batch.place.topic.as_str()) + 61 + batch.body.len()
                });
                assert!(ours.len() <= Produce::REQUEST_OVERHEAD + 4 + batches.sum::<usize>());
            }
        }
    }

    #[test]
    fn a_topic_without_an_id_is_sent_by_name() {
        let mut produce = sample(None);
        assert_eq!(produce.spoken(), 3..=13);
        produce.batches[2].topic_id = Uuid::nil();
        assert_eq!(produce.spoken(), 3..=12);
    }

    #[test]
    fn only_small_bodies_are_copied() {
        let produce = sample(None);
        let pieces = produce.frame(13, &"id".into()).unwrap().into_pieces(0);
        let is_shared = |body: &Bytes| pieces.iter().any(|piece| piece.as_ptr() == body.as_ptr());
        let shared = produce.batches.iter().map(|batch| is_shared(&batch.body));
        assert_eq!(Vec::from_iter(shared), [false, true, true]);
    }
}
