//! The sizes that numbers are padded to, and their digits.

use num_bigint::BigUint;

pub(crate) const DIGIT_BITS: usize = 52;
pub(crate) const DIGIT_MASK: u64 = (1 << DIGIT_BITS) - 1;

/// A number's size, as the GPU lanes that share it and the digits that each holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Width {
    pub(crate) lanes: usize,
    pub(crate) lane_digits: usize,
}

impl Width {
    /// Every width, narrowest first. Kernels are compiled for each.
    pub const ALL: [Self; 12] = [
        Self::new(1, 10),
        Self::new(2, 10),
        Self::new(2, 15),
        Self::new(4, 10),
        Self::new(4, 15),
        Self::new(8, 10),
        Self::new(8, 15),
        Self::new(16, 10),
        Self::new(16, 13),
        Self::new(16, 15),
        Self::new(32, 10),
        Self::new(32, 15),
    ];

    const fn new(lanes: usize, lane_digits: usize) -> Self {
        Self { lanes, lane_digits }
    }

    /// The narrowest width for a modulus of `bits` bits.
    pub fn for_bits(bits: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|width| bits <= width.max_bits())
    }

    /// The largest modulus. With R > 4m, products of values below 2m stay below 2m.
    pub fn max_bits(self) -> u64 {
        (self.digits() * DIGIT_BITS - 2) as u64
    }

    /// Digits in a number, one to a word.
    pub fn digits(self) -> usize {
        self.lanes * self.lane_digits
    }

    /// Appends the digits of `value`, which must fit, least significant first.
    pub(crate) fn push_digits(self, value: &BigUint, digits: &mut Vec<u64>) {
        let mut words = value.iter_u64_digits();
        let (mut pending, mut pending_bits) = (0u128, 0);
        digits.extend((0..self.digits()).map(|_| {
            if pending_bits < DIGIT_BITS {
                pending |= u128::from(words.next().unwrap_or(0)) << pending_bits;
                pending_bits += 64;
            }
            let digit = pending as u64 & DIGIT_MASK;
            (pending, pending_bits) = (pending >> DIGIT_BITS, pending_bits - DIGIT_BITS);
            digit
        }));
    }
}

pub(crate) fn from_digits(digits: &[u64]) -> BigUint {
    let mut words = Vec::with_capacity(2 * digits.len());
    let (mut pending, mut pending_bits) = (0u128, 0);
    for &digit in digits {
        pending |= u128::from(digit) << pending_bits;
        pending_bits += DIGIT_BITS;
        while pending_bits >= 32 {
            words.push(pending as u32);
            (pending, pending_bits) = (pending >> 32, pending_bits - 32);
        }
    }
    words.push(pending as u32);
    BigUint::new(words)
}
