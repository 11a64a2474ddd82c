//! Record batches with their checksums repaired, through the parser and through a consumer.

use std::hint::black_box;
use std::time::Duration;

use ottla::{BoxError, Client, Start};
use ottla_protocol::messages::FetchResponse;
use ottla_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, PartitionData,
};
use ottla_protocol::{Encodable, TopicName};
use ottla_records::{HEADER_LEN, Header, Indexer};
use ottla_testkit::{Action, Api, Cluster, When};

use crate::round_trip::{Sample, write};
use crate::{CODECS, on_a_paused_clock};

const TOPIC: &str = "orders";
/// The last that names topics.
const FETCH_VERSION: i16 = 12;
const ABORTED_PRODUCER: i64 = 7;
const MAX_DECOMPRESSED: usize = 1 << 20;
/// A consumer takes far longer than the parser, so only one input in this many is given to one.
const CONSUMED_ONE_IN: u32 = 16;
const CHECKSUM: std::ops::Range<usize> = 17..21;

pub fn run(input: &[u8]) {
    let mut batches = input.to_vec();
    let mut rest = &mut batches[..];
    while let Ok(Some(len)) = Header::whole_batch_len(rest) {
        let batch = rest.split_off_mut(..len).unwrap();
        let checksum = crc32c::crc32c(&batch[CHECKSUM.end..]);
        batch[CHECKSUM].copy_from_slice(&checksum.to_be_bytes());
        let _ = parse(batch);
    }
    if crc32c::crc32c(input).is_multiple_of(CONSUMED_ONE_IN) {
        on_a_paused_clock(consume(batches)).unwrap();
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let samples: &[Sample] = &[
        (
            5,
            Some(b"order-7"),
            Some(b"paid"),
            vec![(b"trace", Some(b"ab12")), (b"empty", None)],
        ),
        (3, None, None, Vec::new()),
    ];
    let abort: &[Sample] = &[(9, Some(&[0; 4]), Some(&[0; 6]), Vec::new())];
    let transactional = |base_offset, control| {
        move |header: &mut Header| {
            (header.base_offset, header.control) = (base_offset, control);
            (header.transactional, header.stamp.producer_id) = (true, ABORTED_PRODUCER);
        }
    };
    let log = |codec| {
        let plain = write(samples, codec, |_| {});
        let aborted = write(samples, codec, transactional(2, false));
        let marker = write(abort, CODECS[0], transactional(4, true));
        let committed = write(samples, codec, transactional(5, false));
        [plain.clone(), [plain, aborted, marker, committed].concat()]
    };
    CODECS.into_iter().flat_map(log).collect()
}

fn parse(batch: &[u8]) -> Result<(), BoxError> {
    let (header, _) = Header::parse(batch)?.expect("the batch is whole");
    Header::verify(batch).unwrap();
    let mut body = Vec::new();
    header
        .codec
        .decompress(&batch[HEADER_LEN..], &mut body, MAX_DECOMPRESSED)?;
    let mut indexer = Indexer::new(&header, 0..body.len());
    while let Some(entry) = indexer.next(&body)? {
        assert!((header.base_offset..header.end_offset()).contains(&entry.offset));
        black_box((
            entry.key(&body),
            entry.value(&body),
            entry.headers(&body).count(),
        ));
    }
    Ok(())
}

/// Whatever the batches say, offsets rise.
async fn consume(batches: Vec<u8>) -> ottla::Result<()> {
    let cluster = Cluster::builder()
        .max_version(Api::Fetch, FETCH_VERSION)
        .in_memory();
    cluster.create_topic(TOPIC, 1);
    cluster.inject(
        When::request(Api::Fetch),
        Action::ReplyBody(reply_with(batches)),
    );
    let consumer = Client::connect(cluster.config()).await?.consumer();
    let consumer = consumer
        .max_decompressed_batch_bytes(MAX_DECOMPRESSED)
        .max_poll_records(3);
    let mut consumer = consumer.assign_topic(TOPIC, Start::Offset(0)).build()?;

    let mut last = -1;
    while let Ok(Some(records)) = consumer.poll().within(Duration::from_millis(1)).await {
        for record in &records {
            assert!(record.offset() > last);
            last = record.offset();
            assert!(record.headers().eq(record.to_owned().headers()));
            black_box((record.timestamp(), record.key(), record.value()));
        }
        records.done();
    }
    Ok(())
}

fn reply_with(batches: Vec<u8>) -> Vec<u8> {
    let aborted = AbortedTransaction::default().with_producer_id(ABORTED_PRODUCER.into());
    let partition = PartitionData::default()
        .with_aborted_transactions(Some(vec![aborted]))
        .with_records(Some(batches.into()));
    let topic = FetchableTopicResponse::default()
        .with_topic(TopicName::new(TOPIC).to_wire())
        .with_partitions(vec![partition]);
    let mut body = Vec::new();
    let response = FetchResponse::default().with_responses(vec![topic]);
    response.encode(&mut body, FETCH_VERSION).unwrap();
    body
}
