//! Asking for one row of a keyed table, and finding an entry there. The server knows every row, so the time
//! that one takes to read must not depend on what it holds.

use hearth_kernels::scan::Q;
use hearth_kernels::secrecy::{declassify, sign_mask};
use hearth_schemes::Result;
use hearth_schemes::lookup::row::{
    CHECKSUM_BYTES, HEADER_BYTES, MAX_NAME_BYTES, NAME_LENGTH_BITS, checksum,
};
use zeroize::Zeroizing;

use super::reveal;
use super::scan::{Encryptor, OneTimeSecret, damaged};

/// All ones if two numbers below 2^63 are equal.
fn equal(a: u64, b: u64) -> u64 {
    sign_mask((a ^ b).wrapping_sub(1))
}

/// A query for the row of this `number`, and its secret.
pub(crate) fn select(encryptor: &Encryptor, number: usize) -> Result<(Vec<u8>, OneTimeSecret)> {
    encryptor.encrypt(|_, row| (Q / 256) & equal(row as u64, number as u64))
}

/// Where the value of the entry with this `name` starts among `entries`, and its length, which is 0 if there
/// is none. It tries every place, and the entries must be followed by room for a header and a name.
fn locate(entries: &[u8], name: &[u8]) -> [u64; 2] {
    let mut wanted = Zeroizing::new([0; MAX_NAME_BYTES]);
    wanted[..name.len()].copy_from_slice(name);
    let relevant = u128::MAX.checked_shr(8 * (MAX_NAME_BYTES - name.len()) as u32).unwrap_or(0);
    let mut next = 0u64;
    let mut start = 0;
    let mut length = 0;
    for (place, &[a, b, c, ref rest @ ..]) in
        (0..).zip(entries.array_windows::<{ HEADER_BYTES + MAX_NAME_BYTES }>())
    {
        let header = u64::from(u32::from_le_bytes([a, b, c, 0]));
        let name_length = (header % (1 << NAME_LENGTH_BITS)).wrapping_sub(1);
        let is_next = equal(place, next);
        let is_entry = is_next & !equal(a.into(), 0);
        let difference = (u128::from_le_bytes(*rest) ^ u128::from_le_bytes(*wanted)) & relevant;
        let difference =
            (difference >> 64) as u64 | difference as u64 | (name_length ^ name.len() as u64);
        let is_wanted = is_entry & !sign_mask(difference | difference.wrapping_neg());
        let value_start = (place + HEADER_BYTES as u64).wrapping_add(name_length);
        start |= is_wanted & value_start;
        length |= is_wanted & header >> NAME_LENGTH_BITS;
        next = next.wrapping_add(is_next & 1) & !is_entry
            | value_start.wrapping_add(header >> NAME_LENGTH_BITS) & is_entry;
    }
    [start, length]
}

/// Moves `bytes` down by a secret `distance`, one bit of that at a time.
fn shift(bytes: &mut [u8], distance: u64) {
    for bit in 0..=bytes.len().ilog2() {
        let mask = sign_mask(distance << (63 - bit)) as u8;
        let later = Zeroizing::new(bytes[1 << bit..].to_vec());
        bytes
            .iter_mut()
            .zip(later.iter())
            .for_each(|(byte, later)| *byte ^= (*byte ^ later) & mask);
    }
}

/// The row that has these `phases`.
pub(crate) fn bytes(phases: &[u32]) -> impl Iterator<Item = u8> {
    phases.iter().map(|phase| (phase.wrapping_add(1 << 23) >> 24) as u8)
}

/// The value that has this `name` in the row of this `number`, given its `phases`. It is empty if there is none.
pub(crate) fn find(phases: &[u32], number: usize, name: &[u8]) -> Result<Vec<u8>> {
    let mut row =
        Zeroizing::new(Vec::from_iter(bytes(phases).chain([0; HEADER_BYTES + MAX_NAME_BYTES])));
    let (stated, entries) = row.split_at_mut(CHECKSUM_BYTES);
    let stated = u64::from_le_bytes(std::array::from_fn(|index| stated[index]));
    let is_sound = stated == checksum(number as u64, entries);
    let [start, length] = locate(entries, name);
    shift(entries, start);
    if !reveal(is_sound) {
        return Err(damaged());
    }
    let mut length = [length as usize];
    declassify(&mut length);
    let mut value = entries[..length[0].min(entries.len())].to_vec();
    declassify(&mut value);
    Ok(value)
}

#[test]
fn an_entry_is_found_only_where_one_starts() {
    use hearth_schemes::lookup::row::{push_entry, with_checksum};

    let mut disguised = Vec::new();
    push_entry(&mut disguised, b"inner", b"no");
    let named: [(&[u8], &[u8]); 4] =
        [(b"", b"empty"), (b"a", &disguised), (b"a\0", &[0; 300]), (&[255; 16], b"last")];
    let mut entries = Vec::new();
    for (zeros, (name, value)) in named.into_iter().enumerate() {
        entries.resize(entries.len() + zeros, 0);
        push_entry(&mut entries, name, value);
    }
    let phases =
        Vec::from_iter(with_checksum(7, &entries).into_iter().map(|byte| u32::from(byte) << 24));
    for (name, value) in named.into_iter().chain([(&b"inner"[..], &[][..]), (&[255; 15], &[])]) {
        assert_eq!(find(&phases, 7, name).unwrap(), value);
    }
    for (phases, number) in [(&phases[..], 6), (&phases[..phases.len() - 1], 7), (&[0; 64], 0)] {
        assert_eq!(find(phases, number, b"a").unwrap_err().reason, crate::Reason::DataLoss);
    }
}
