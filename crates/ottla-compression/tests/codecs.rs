//! Each codec against its own output, against the other forms that clients write, and at its limit.

#![cfg(any(feature = "zstd", feature = "zstd-rust"))]

use std::assert_matches;

use ottla_compression::{Codec, Error};

const CODECS: [Codec; 4] = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

fn text(len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    let words = ["order ", "cart ", "refund ", "invoice ", "stock "];
    let endless = std::iter::repeat_with(|| words[rng.usize(..words.len())]);
    endless.flat_map(str::bytes).take(len).collect()
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(2).fill(&mut bytes);
    bytes
}

fn compress(codec: Codec, level: Option<i32>, input: &[u8]) -> Vec<u8> {
    let mut output = vec![1, 2, 3];
    codec.compress(level, input, &mut output).unwrap();
    output
}

fn decompress(codec: Codec, input: &[u8], limit: usize) -> Result<Vec<u8>, Error> {
    let mut output = vec![1, 2, 3];
    codec.decompress(input, &mut output, limit)?;
    Ok(output)
}

#[test]
fn every_codec_returns_what_it_was_given_at_exactly_the_limit() {
    for codec in CODECS {
        for input in [text(3), text(65_536), text(300_000), noise(200_000)] {
            let output = decompress(codec, &compress(codec, None, &input), input.len());
            assert!(output.unwrap() == input, "{codec}, {} bytes", input.len());
        }
    }
}

#[test]
fn one_byte_past_the_limit_is_refused() {
    for codec in CODECS {
        let result = decompress(codec, &compress(codec, None, &text(300_000)), 299_999);
        assert_matches!(result, Err(Error::TooLarge(299_999)), "{codec}");
    }
}

#[test]
fn the_limit_holds_whatever_the_size_of_the_buffer_and_bounds_its_growth() {
    let input = text(300_000);
    for codec in CODECS {
        let halves = input
            .chunks(150_000)
            .map(|half| compress(codec, None, half));
        let packed = match codec {
            Codec::Snappy => compress(codec, None, &input),
            _ => halves.collect::<Vec<_>>().concat(),
        };
        let result = codec.decompress(&packed, &mut Vec::with_capacity(1 << 20), 299_999);
        assert_matches!(result, Err(Error::TooLarge(_)), "{codec}");

        let mut output = Vec::new();
        codec.decompress(&packed, &mut output, 300_000).unwrap();
        assert_eq!(output.capacity(), 300_000, "{codec}");
    }
}

#[test]
fn codecs_have_kafkas_numbers_and_names() {
    let names = (0..8).filter_map(Codec::from_id).map(|it| it.to_string());
    assert!(names.eq(["none", "gzip", "snappy", "lz4", "zstd"]));
}

#[test]
fn a_higher_level_is_smaller() {
    let input = text(200_000);
    for (codec, low, high) in [(Codec::Gzip, 1, 9), (Codec::Zstd, -5, 12)] {
        let size = |level| compress(codec, Some(level), &input).len();
        assert!(size(high) < size(low), "{codec}");
    }
}

#[test]
fn several_frames_are_read_to_the_end() {
    let (first, second) = (text(70_000), noise(1000));
    for codec in [Codec::Gzip, Codec::Lz4, Codec::Zstd] {
        let frames = [
            compress(codec, None, &first),
            compress(codec, None, &second),
        ];
        let output = decompress(codec, &frames.concat(), 1 << 20).unwrap();
        assert!(output == [&first[..], &second].concat(), "{codec}");
    }
}

#[cfg(feature = "zstd")]
fn zstd_streamed(input: &[u8]) -> Vec<u8> {
    zstd::encode_all(input, 3).unwrap()
}

/// One byte repeated, in a frame that is written out by hand: a header with no size, and blocks of
/// the run-length type.
#[cfg(not(feature = "zstd"))]
fn zstd_streamed(input: &[u8]) -> Vec<u8> {
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x58];
    let mut blocks = input.chunks(128 << 10).peekable();
    while let Some(block) = blocks.next() {
        let header = (block.len() as u32) << 3 | 1 << 1 | u32::from(blocks.peek().is_none());
        frame.extend(&header.to_le_bytes()[..3]);
        frame.push(block[0]);
    }
    frame
}

#[test]
fn zstd_without_a_stated_size_is_read_and_limited() {
    let input = vec![b'a'; 3 << 20];
    let streamed = zstd_streamed(&input);
    assert!(decompress(Codec::Zstd, &streamed, 3 << 20).unwrap() == input);
    let result = decompress(Codec::Zstd, &streamed, 1 << 20);
    assert_matches!(result, Err(Error::TooLarge(_)));
}

#[test]
fn snappy_is_read_raw_and_with_any_framing_version() {
    let input = text(200_000);
    let raw = snap::raw::Encoder::new().compress_vec(&input).unwrap();
    assert!(decompress(Codec::Snappy, &raw, 1 << 20).unwrap() == input);

    let mut framed = compress(Codec::Snappy, None, &input);
    assert_eq!(&framed[..8], b"\x82SNAPPY\x00");
    framed[8..16].copy_from_slice(&[1, 0, 0, 0, 1, 0, 0, 0]);
    assert!(decompress(Codec::Snappy, &framed, 1 << 20).unwrap() == input);
}

#[test]
fn a_tiny_snappy_block_cannot_claim_much_memory() {
    for declared in [
        &[0xff, 0xff, 0xff, 0xff, 0x0f][..],
        &[0x80, 0x80, 0x80, 0x20],
    ] {
        let mut output = Vec::new();
        assert!(
            Codec::Snappy
                .decompress(declared, &mut output, 100 << 20)
                .is_err()
        );
        assert_eq!(output.capacity(), 0);
    }
}

#[test]
fn lz4_blocks_are_independent_and_64_kib() {
    let frame = compress(Codec::Lz4, None, &text(300_000));
    let (independent, block_size) = (frame[4] & 0x20 != 0, frame[5] >> 4);
    assert_eq!((independent, block_size), (true, 4));
}

#[test]
fn lz4_with_another_magic_or_with_a_dictionary_is_refused() {
    let (magic, flags) = (0, 4);
    for place in [magic, flags] {
        let mut frame = compress(Codec::Lz4, None, &text(1000));
        frame[place] ^= 1;
        assert!(decompress(Codec::Lz4, &frame, 1000).is_err());
    }
}

#[test]
fn data_cut_in_half_is_an_error() {
    for codec in CODECS {
        let whole = compress(codec, None, &text(50_000));
        assert!(
            decompress(codec, &whole[..whole.len() / 2], 1 << 20).is_err(),
            "{codec}"
        );
    }
}

#[test]
fn lz4_is_read_in_every_form_of_frame() {
    use std::io::Write;

    use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

    let input = [text(200_000), noise(70_000), vec![0; 900_000]].concat();
    let frames = [
        FrameInfo::new()
            .block_size(BlockSize::Max4MB)
            .content_checksum(true),
        FrameInfo::new()
            .block_size(BlockSize::Max64KB)
            .block_mode(BlockMode::Linked),
        FrameInfo::new()
            .block_checksums(true)
            .content_size(Some(input.len() as u64)),
    ];
    for frame in frames {
        let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
        encoder.write_all(&input).unwrap();
        let packed = encoder.finish().unwrap();
        assert!(decompress(Codec::Lz4, &packed, input.len()).unwrap() == input);
        let over = decompress(Codec::Lz4, &packed, input.len() - 1);
        assert_matches!(over, Err(Error::TooLarge(_)));
        assert!(decompress(Codec::Lz4, &packed[..packed.len() - 1], 1 << 30).is_err());
    }
}
