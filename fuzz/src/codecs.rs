//! A codec, a limit, and bytes to decompress under it and to compress.

use crate::{CODECS, choose};

const LIMITS: [usize; 5] = [1 << 20, 70_000, 1000, 1, 0];

pub fn run(input: &[u8]) {
    let [codec, limit, bytes @ ..] = input else {
        return;
    };
    let (codec, limit) = (choose(&CODECS, *codec), choose(&LIMITS, *limit));
    let (mut plain, mut packed) = (Vec::new(), Vec::new());
    let _ = codec.decompress(bytes, &mut plain, limit);
    // Even on failure. A vector may double as it grows.
    assert!(plain.len() <= limit && plain.capacity() <= 2 * limit + 64);

    codec.compress(None, bytes, &mut packed).unwrap();
    match codec.decompress(&packed, &mut plain, limit) {
        Ok(()) => assert_eq!(plain, bytes),
        Err(error) => assert!(bytes.len() > limit, "{error}"),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for codec in CODECS {
        for repeats in [0, 1, 100, 5000] {
            let (plain, mut packed) = ("order 7 is paid; ".repeat(repeats), Vec::new());
            codec.compress(None, plain.as_bytes(), &mut packed).unwrap();
            seeds.push([&[codec as u8, 0], &packed[..packed.len().min(5000)]].concat());
        }
    }
    seeds
}
