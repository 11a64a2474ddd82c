//! A broker's rules for idempotent writes.

use std::collections::BTreeMap;

use ottla_protocol::messages::ProduceResponse;
use ottla_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use ottla_protocol::{Code, Produce, ProduceBatch};
use ottla_records::{Header, Indexer, Stamp};

const REMEMBERED_BATCHES: usize = 5;

#[derive(Default)]
pub(crate) struct Logs(BTreeMap<i32, Log>);

#[derive(Default)]
struct Log {
    /// Each record's number.
    records: Vec<usize>,
    /// Each batch's stamp, record count and offset.
    batches: Vec<(Stamp, u32, i64)>,
}

impl Logs {
    pub(crate) fn append(&mut self, request: &Produce) -> ProduceResponse {
        reply(request, |batch| {
            let log = self.0.entry(batch.place.partition).or_default();
            log.append(batch)
        })
    }

    /// Each record's partition and offset. A log must be in order, and so has no record twice.
    pub(crate) fn places(&self) -> BTreeMap<usize, (i32, i64)> {
        let mut places = BTreeMap::new();
        for (partition, Log { records, .. }) in &self.0 {
            assert!(records.is_sorted_by(|a, b| a < b), "{records:?}");
            for (number, offset) in records.iter().zip(0..) {
                places.insert(*number, (*partition, offset));
            }
        }
        places
    }
}

impl Log {
    fn append(&mut self, batch: &ProduceBatch) -> Result<i64, Code> {
        let bytes = [&batch.header[..], &batch.body].concat();
        let (header, _) = Header::parse(&bytes).unwrap().unwrap();
        if let Some(offset) = self.find_or_admit(header.stamp, header.count)? {
            return Ok(offset);
        }
        let offset = self.records.len() as i64;
        self.batches.push((header.stamp, header.count, offset));
        let mut body = Vec::new();
        let decompressed = header.codec.decompress(&batch.body, &mut body, usize::MAX);
        decompressed.unwrap();
        let mut indexer = Indexer::new(&header, 0..body.len());
        while let Some(entry) = indexer.next(&body).unwrap() {
            let number = entry.value(&body).unwrap().first_chunk().unwrap();
            self.records.push(usize::from_be_bytes(*number));
        }
        Ok(offset)
    }

    /// The offset of a batch that was written before.
    fn find_or_admit(&self, stamp: Stamp, count: u32) -> Result<Option<i64>, Code> {
        if stamp == Stamp::NONE {
            return Ok(None);
        }
        let own = self
            .batches
            .iter()
            .rev()
            .filter(|(known, ..)| known.producer_id == stamp.producer_id);
        let Some(&(last, last_count, _)) = own.clone().next() else {
            return Ok(None);
        };
        if stamp.epoch < last.epoch {
            return Err(Code::InvalidProducerEpoch);
        }
        let mut remembered = own.take(REMEMBERED_BATCHES);
        if let Some((.., offset)) = remembered.find(|known| (known.0, known.1) == (stamp, count)) {
            return Ok(Some(*offset));
        }
        let starts_an_epoch = stamp.epoch > last.epoch && stamp.sequence == 0;
        match starts_an_epoch || stamp == last.advanced(last_count) {
            true => Ok(None),
            false => Err(Code::OutOfOrderSequenceNumber),
        }
    }
}

pub(crate) fn reply(
    request: &Produce,
    mut outcome: impl FnMut(&ProduceBatch) -> Result<i64, Code>,
) -> ProduceResponse {
    let answers = request.batches.iter().map(|batch| {
        let answer = PartitionProduceResponse::default().with_index(batch.place.partition);
        let answer = match outcome(batch) {
            Ok(offset) => answer.with_base_offset(offset),
            Err(code) => answer.with_error_code(code.code()),
        };
        TopicProduceResponse::default()
            .with_topic_id(batch.topic_id)
            .with_partition_responses(vec![answer])
    });
    ProduceResponse::default().with_responses(answers.collect())
}
