//! Zigzag varints, which records use for every length and delta.

#[inline(always)]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

/// The encoded size of `value`. A branch is cheaper than counting bits, which is slow on AMD processors.
#[inline(always)]
pub(crate) fn len(value: i64) -> usize {
    match zigzag(value) {
        ..0x80 => 1,
        0x80..0x4000 => 2,
        wide => wide.ilog2() as usize / 7 + 1,
    }
}

/// Appends `value`. Each append reads the `Vec`'s length and capacity again, so two bytes go as one.
#[inline(always)]
pub(crate) fn put(output: &mut Vec<u8>, value: i64) {
    match zigzag(value) {
        narrow @ ..0x80 => output.push(narrow as u8),
        both @ 0x80..0x4000 => output.extend_from_slice(&[both as u8 | 0x80, (both >> 7) as u8]),
        wide => put_wide(output, wide),
    }
}

#[inline(never)]
fn put_wide(output: &mut Vec<u8>, mut rest: u64) {
    while rest >= 0x80 {
        output.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    output.push(rest as u8);
}

/// Reads the varint at `*at` and moves past it.
#[inline(always)]
pub(crate) fn get(bytes: &[u8], at: &mut usize) -> Option<i64> {
    let mut value = 0;
    let mut shift = 0;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((value >> 1) as i64 ^ -((value & 1) as i64));
        }
        shift += 7;
        if shift > 63 {
            return None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_round_trips_at_its_stated_length() {
        let edges =
            (0..63).flat_map(|bit| [(1 << bit) - 1, 1 << bit, -(1 << bit), -(1 << bit) - 1]);
        for value in edges.chain([i64::MIN, i64::MAX]) {
            let mut bytes = Vec::new();
            put(&mut bytes, value);
            assert_eq!(bytes.len(), len(value), "{value}");
            assert_eq!(get(&bytes, &mut 0), Some(value));
        }
    }

    #[test]
    fn an_endless_or_cut_off_varint_is_refused() {
        assert_eq!(get(&[0x80; 11], &mut 0), None);
        assert_eq!(get(&[0x80], &mut 0), None);
    }
}
