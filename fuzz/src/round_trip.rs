//! Whatever records the writer is given, the reader gives back.

use arbitrary::Unstructured;
use ottla_records::{BodyWriter, Codec, HEADER_LEN, Header, Indexer, NewRecord, RecordHeader};

use crate::{CODECS, choose};

/// A timestamp, a key, a value and headers.
pub(crate) type Sample<'a> = (
    i64,
    Option<&'a [u8]>,
    Option<&'a [u8]>,
    Vec<RecordHeader<'a>>,
);

pub fn run(input: &[u8]) {
    let Ok((codec, mut samples)) = Unstructured::new(input).arbitrary::<(u8, Vec<Sample>)>() else {
        return;
    };
    if samples.is_empty() {
        return;
    }
    // A send refuses a negative time.
    samples
        .iter_mut()
        .for_each(|(timestamp, ..)| *timestamp &= i64::MAX);
    let batch = write(&samples, choose(&CODECS, codec), |_| {});

    let (header, len) = Header::parse(&batch).unwrap().unwrap();
    assert_eq!(len, batch.len());
    Header::verify(&batch).unwrap();
    let mut body = Vec::new();
    header
        .codec
        .decompress(&batch[HEADER_LEN..], &mut body, usize::MAX)
        .unwrap();
    let mut indexer = Indexer::new(&header, 0..body.len());
    for (offset, sample) in (0..).zip(samples) {
        let entry = indexer.next(&body).unwrap().unwrap();
        let headers = entry.headers(&body).collect();
        assert_eq!(
            (
                entry.timestamp,
                entry.key(&body),
                entry.value(&body),
                headers
            ),
            sample
        );
        assert_eq!(entry.offset, offset);
    }
    assert!(indexer.next(&body).unwrap().is_none());
}

pub(crate) fn write(samples: &[Sample], codec: Codec, adjust: impl FnOnce(&mut Header)) -> Vec<u8> {
    let (mut writer, mut body, mut packed) = (BodyWriter::default(), Vec::new(), Vec::new());
    for (timestamp, key, value, headers) in samples {
        let (record, before) = (
            NewRecord::new(*timestamp, *key, *value, headers),
            body.len(),
        );
        writer.append(&mut body, &record);
        assert!(body.len() - before <= record.max_len());
    }
    codec.compress(None, &body, &mut packed).unwrap();
    let mut header = Header {
        codec,
        ..writer.header()
    };
    adjust(&mut header);
    [&header.encode(&packed)[..], &packed].concat()
}
