//! Numbers of any width, packed into little-endian 64-bit words from the least significant bit up.

/// Appends `values` of `bits` bits each. Together they must fill whole words.
#[inline]
pub fn pack(values: impl IntoIterator<Item = u64>, bits: u32, bytes: &mut Vec<u8>) {
    let mut pending = 0u128;
    let mut pending_bits = 0;
    for value in values {
        pending |= u128::from(value) << pending_bits;
        pending_bits += bits;
        if pending_bits >= 64 {
            bytes.extend((pending as u64).to_le_bytes());
            pending >>= 64;
            pending_bits -= 64;
        }
    }
}

/// The values of `bits` bits each that fill the whole words of `bytes`.
#[inline]
pub fn unpack(bytes: &[u8], bits: u32) -> impl ExactSizeIterator<Item = u64> {
    let mut words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let mut pending = 0u128;
    let mut pending_bits = 0;
    (0..64 * words.len() / bits as usize).map(move |_| {
        if pending_bits < bits {
            pending |= u128::from(words.next().unwrap_or(0)) << pending_bits;
            pending_bits += 64;
        }
        let value = pending as u64 & u64::MAX >> (64 - bits);
        pending >>= bits;
        pending_bits -= bits;
        value
    })
}
