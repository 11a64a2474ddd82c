//! Times each codec at its default level, on JSON log lines, for a small batch and a full one.

use divan::counter::BytesCount;
use divan::{Bencher, black_box};
use ottla_bench::Payload;
use ottla_compression::Codec;

const CODECS: [Codec; 4] = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
const SIZES: [usize; 2] = [16_384, 1_000_000];

fn main() {
    divan::main();
}

#[divan::bench(args = CODECS, consts = SIZES)]
fn compress<const SIZE: usize>(bencher: Bencher, codec: Codec) {
    let (plain, mut compressed) = (log_lines(SIZE), Vec::new());
    let bencher = bencher.counter(BytesCount::new(SIZE));
    bencher.bench_local(|| {
        codec
            .compress(None, black_box(&plain), &mut compressed)
            .unwrap()
    });
}

#[divan::bench(args = CODECS, consts = SIZES)]
fn decompress<const SIZE: usize>(bencher: Bencher, codec: Codec) {
    let (plain, mut compressed, mut restored) = (log_lines(SIZE), Vec::new(), Vec::new());
    codec.compress(None, &plain, &mut compressed).unwrap();
    let bencher = bencher.counter(BytesCount::new(SIZE));
    bencher.bench_local(|| {
        codec
            .decompress(black_box(&compressed), &mut restored, SIZE)
            .unwrap()
    });
    assert!(restored == plain);
}

fn log_lines(size: usize) -> Vec<u8> {
    Payload::json().values().concat()[..size].to_vec()
}
