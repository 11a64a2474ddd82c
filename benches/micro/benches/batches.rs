//! Times the batch writer, the checksum and the indexer, on batches of about 1 MB.

use divan::counter::{BytesCount, ItemsCount};
use divan::{Bencher, black_box};
use ottla_records::{BodyWriter, HEADER_LEN, Header, Indexer, NewRecord, RecordHeader};

const BATCH_BYTES: usize = 1_000_000;
const VALUE_SIZES: [usize; 4] = [10, 100, 1024, 100 << 10];
const HEADERS: [RecordHeader<'_>; 2] = [
    (b"trace", Some(b"0af7651916cd43dd")),
    (b"schema", Some(b"17")),
];

/// What a batch's records are like.
struct Shape {
    key: Option<&'static [u8]>,
    value: Vec<u8>,
    headers: &'static [RecordHeader<'static>],
}

fn main() {
    divan::main();
}

#[divan::bench(args = VALUE_SIZES)]
fn write(bencher: Bencher, size: usize) {
    time_writing(bencher, &Shape::plain(size));
}

#[divan::bench]
fn write_with_key_and_headers(bencher: Bencher) {
    time_writing(bencher, &Shape::with_key_and_headers());
}

#[divan::bench(args = VALUE_SIZES)]
fn index(bencher: Bencher, size: usize) {
    time_indexing(bencher, &Shape::plain(size));
}

#[divan::bench]
fn index_with_key_and_headers(bencher: Bencher) {
    time_indexing(bencher, &Shape::with_key_and_headers());
}

#[divan::bench]
fn checksum(bencher: Bencher) {
    let batch = Shape::plain(100).batch();
    let bencher = bencher.counter(BytesCount::of_slice(&batch));
    bencher.bench_local(|| Header::verify(black_box(&batch)).unwrap());
}

fn time_writing(bencher: Bencher, shape: &Shape) {
    let mut body = Vec::with_capacity(4 * BATCH_BYTES);
    let bencher = bencher.counter(ItemsCount::new(shape.count()));
    bencher.bench_local(|| shape.write(black_box(&mut body)));
}

fn time_indexing(bencher: Bencher, shape: &Shape) {
    let batch = shape.batch();
    let bencher = bencher.counter(ItemsCount::new(shape.count()));
    bencher.bench_local(|| {
        let (header, len) = Header::parse(black_box(&batch)).unwrap().unwrap();
        let mut indexer = Indexer::new(&header, HEADER_LEN..len);
        let mut count = 0;
        while let Some(entry) = indexer.next(&batch).unwrap() {
            black_box(entry.value(&batch));
            count += 1;
        }
        assert_eq!(count, shape.count());
    });
}

impl Shape {
    fn plain(size: usize) -> Self {
        Self {
            key: None,
            value: vec![b'x'; size],
            headers: &[],
        }
    }

    fn with_key_and_headers() -> Self {
        Self {
            key: Some(b"order-1234"),
            headers: &HEADERS,
            ..Self::plain(100)
        }
    }

    fn count(&self) -> usize {
        BATCH_BYTES / self.value.len()
    }

    fn write(&self, body: &mut Vec<u8>) -> Header {
        body.clear();
        let mut writer = BodyWriter::default();
        for _ in 0..self.count() {
            let shape = black_box(self);
            let record = NewRecord::new(1, shape.key, Some(&shape.value), shape.headers);
            writer.append(body, &record);
        }
        writer.header()
    }

    fn batch(&self) -> Vec<u8> {
        let mut body = Vec::new();
        let header = self.write(&mut body);
        [&header.encode(&body)[..], &body].concat()
    }
}
