//! The key hashes of other clients. Each gives a number to take modulo the partition count.

/// Java's default, which librdkafka calls `murmur2`.
#[inline]
pub fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MIX: u32 = 0x5bd1_e995;

    let (words, tail) = key.as_chunks::<4>();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let mut word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        word ^= word >> 24;
        hash = hash.wrapping_mul(MIX) ^ word.wrapping_mul(MIX);
    }
    if !tail.is_empty() {
        let last = tail
            .iter()
            .rev()
            .fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ last).wrapping_mul(MIX);
    }
    hash ^= hash >> 13;
    hash = hash.wrapping_mul(MIX);
    hash ^= hash >> 15;
    hash & 0x7fff_ffff
}

/// librdkafka's default, which it calls `consistent`.
pub fn crc32(key: &[u8]) -> u32 {
    crc_fast::crc32_iso_hdlc(key)
}

/// Sarama's default, which librdkafka calls `fnv1a`.
pub fn fnv1a(key: &[u8]) -> u32 {
    const OFFSET_BASIS: u32 = 0x811c_9dc5;
    const PRIME: u32 = 0x0100_0193;

    let mut hash = OFFSET_BASIS;
    for byte in key {
        hash = (hash ^ u32::from(*byte)).wrapping_mul(PRIME);
    }
    (hash as i32).unsigned_abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn murmur2_gives_what_java_does() {
        let from_java: [(&[u8], i32); 5] = [
            (b"21", -973_932_308),
            (b"foobar", -790_332_482),
            (b"a-little-bit-long-string", -985_981_536),
            (b"abc", 479_470_107),
            (b"", 275_646_681),
        ];
        for (key, hash) in from_java {
            assert_eq!(murmur2(key), hash as u32 & 0x7fff_ffff);
        }
    }

    #[test]
    fn the_others_give_their_published_check_values() {
        assert_eq!(crc32(b"123456789"), 0xcbf4_3926);
        assert_eq!(fnv1a(b"foobar"), (0xbf9c_f968_u32 as i32).unsigned_abs());
    }
}
