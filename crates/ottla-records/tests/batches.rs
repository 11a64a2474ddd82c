//! The writer against the indexer, and the indexer against damaged batches.

use ottla_records::{BodyWriter, Error, HEADER_LEN, Header, Indexer, NewRecord, Stamp};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Field = Option<Vec<u8>>;

#[derive(Debug, Clone, Default, PartialEq)]
struct Sample {
    timestamp: i64,
    key: Field,
    value: Field,
    headers: Vec<(Vec<u8>, Field)>,
}

fn samples() -> impl Strategy<Value = Vec<Sample>> {
    let field = || option::of(vec(any::<u8>(), 0..150));
    let headers = vec((vec(any::<u8>(), 0..3), field()), 0..4);
    let sample = (0..i64::MAX, field(), field(), headers);
    let sample = sample.prop_map(|(timestamp, key, value, headers)| Sample {
        timestamp,
        key,
        value,
        headers,
    });
    vec(sample, 1..20)
}

fn write(samples: &[Sample], adjust: impl FnOnce(&mut Header)) -> Vec<u8> {
    let (mut writer, mut body) = (BodyWriter::default(), Vec::new());
    for sample in samples {
        let headers = sample.headers.iter();
        let headers: Vec<_> = headers.map(|(k, v)| (&k[..], v.as_deref())).collect();
        let (key, value) = (sample.key.as_deref(), sample.value.as_deref());
        let record = NewRecord::new(sample.timestamp, key, value, &headers);
        let before = body.len();
        writer.append(&mut body, &record);
        assert!(body.len() - before <= record.max_len());
    }
    let mut header = writer.header();
    adjust(&mut header);
    [&header.encode(&body)[..], &body].concat()
}

fn read(batch: &[u8]) -> Result<Vec<Sample>, Error> {
    let (header, len) = Header::parse(batch)?.ok_or(Error::Malformed("cut off"))?;
    let mut indexer = Indexer::new(&header, HEADER_LEN..len);
    let mut samples = Vec::new();
    while let Some(entry) = indexer.next(batch)? {
        let copy = &batch[entry.extent()];
        let entry = entry.rebased(entry.extent().start);
        let headers = entry.headers(copy);
        assert_eq!(headers.len(), headers.clone().count());
        samples.push(Sample {
            timestamp: entry.timestamp,
            key: entry.key(copy).map(Vec::from),
            value: entry.value(copy).map(Vec::from),
            headers: headers.map(|(k, v)| (k.into(), v.map(Vec::from))).collect(),
        });
    }
    Ok(samples)
}

fn at_times(times: &[i64]) -> Vec<Sample> {
    let sample = |&timestamp| Sample {
        timestamp,
        ..Sample::default()
    };
    times.iter().map(sample).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn records_come_back_with_nulls_repeats_and_times_that_go_backwards(samples in samples()) {
        let batch = write(&samples, |_| {});
        prop_assert_eq!(&batch[17..21], crc32c::crc32c(&batch[21..]).to_be_bytes());
        prop_assert_eq!(Header::verify(&batch), Ok(()));
        let (header, _) = Header::parse(&batch).unwrap().unwrap();
        prop_assert_eq!((header.base_offset, header.leader_epoch), (0, -1));
        prop_assert_eq!(Some(header.max_timestamp), samples.iter().map(|s| s.timestamp).max());
        prop_assert_eq!(read(&batch), Ok(samples));
    }

    #[test]
    fn a_changed_byte_fails_the_checksum_and_never_panics_the_indexer(
        samples in samples(),
        place in any::<prop::sample::Index>(),
        flip in 1..=u8::MAX,
    ) {
        let mut batch = write(&samples, |_| {});
        let place = 17 + place.index(batch.len() - 17);
        batch[place] ^= flip;
        prop_assert!(Header::verify(&batch).is_err());
        prop_assert!(read(&batch).map_or(0, |read| read.len()) <= samples.len());
    }
}

#[test]
fn log_append_time_replaces_every_records_own() {
    let batch = write(&at_times(&[5, 9]), |header| {
        header.log_append_time = true;
        header.max_timestamp = 700;
    });
    assert_eq!(read(&batch), Ok(at_times(&[700, 700])));
}

#[test]
fn a_batch_may_hold_any_number_of_records_that_its_bytes_can() {
    let many = at_times(&vec![0; 140_000]);
    assert_eq!(read(&write(&many, |_| {})).unwrap().len(), 140_000);
    assert!(read(&write(&at_times(&[1, 2]), |header| header.count = u32::MAX)).is_err());
    assert!(read(&write(&at_times(&[1, 2]), |header| header.count = 1)).is_err());
}

#[test]
fn an_offset_beyond_the_batch_is_refused() {
    let batch = write(&at_times(&[1, 2]), |header| header.last_offset_delta = 0);
    assert!(read(&batch).is_err());
}

#[test]
fn a_batch_whose_offsets_could_overflow_or_go_back_is_refused() {
    for (base_offset, last_offset_delta) in [(-1, 0), (i64::MAX - 1, i32::MAX), (0, -1)] {
        let batch = write(&at_times(&[1]), |header| {
            header.base_offset = base_offset;
            header.last_offset_delta = last_offset_delta;
        });
        assert!(Header::parse(&batch).is_err(), "{base_offset}");
    }
}

#[test]
fn a_length_that_ends_inside_the_header_is_refused() {
    let mut batch = write(&at_times(&[1]), |_| {});
    batch[8..12].copy_from_slice(&48_i32.to_be_bytes());
    assert!(Header::parse(&batch).is_err());
}

#[test]
fn a_header_count_that_the_record_has_no_bytes_for_is_refused() {
    let mut batch = write(&at_times(&[1]), |_| {});
    *batch.last_mut().unwrap() = 2;
    assert!(read(&batch).is_err());
}

#[test]
fn a_false_record_count_is_bounded_by_the_bytes() {
    let batch = write(&at_times(&[1, 1, 1]), |header| header.count = u32::MAX);
    let (header, len) = Header::parse(&batch).unwrap().unwrap();
    assert_eq!(Indexer::new(&header, HEADER_LEN..len).most_remaining(), 3);
}

#[test]
fn a_cut_off_batch_is_not_an_error() {
    let batch = write(&at_times(&[1]), |_| {});
    for len in 0..batch.len() {
        assert_eq!(Header::parse(&batch[..len]), Ok(None));
    }
}

#[test]
fn old_formats_are_refused_by_name() {
    let mut message = [0; 30];
    message[16] = 1;
    let error = Header::parse(&message).unwrap_err();
    assert!(error.to_string().contains("message format 1"));
}

#[test]
fn sequences_wrap_to_zero_inside_a_batch() {
    let stamp = Stamp {
        sequence: i32::MAX - 1,
        ..Stamp::NONE
    };
    assert_eq!(
        [1, 2, 5].map(|n| stamp.advanced(n).sequence),
        [i32::MAX, 0, 3]
    );
}
