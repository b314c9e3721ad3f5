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

    /// Whether a GPU has a walk over twins at this width. Measured on Hopper: it loses where lanes are
    /// longer, and gains nothing over the tensor cores.
    pub(crate) fn suits_twins(self) -> bool {
        self.lane_digits == 10 && !self.suits_tensor_cores()
    }

    /// Whether a table under a modulus of `bits` bits may have twins. With R > 16m, a product by an
    /// entry and its twin stays below 4m, and any other product of such values is below 2m again.
    pub fn allows_twins(self, bits: u64) -> bool {
        self.suits_twins() && bits <= self.max_bits() - 2
    }

    /// Digits in a number, one to a word.
    pub fn digits(self) -> usize {
        self.lanes * self.lane_digits
    }

    /// The memory of one number.
    pub fn bytes(self) -> usize {
        8 * self.digits()
    }

    /// The work in one Montgomery product.
    pub(super) fn digit_products(self) -> usize {
        2 * self.digits().pow(2)
    }

    /// Appends the digits of `value`, which must fit, least significant first.
    pub(crate) fn push_digits(self, value: &BigUint, digits: &mut Vec<u64>) {
        let start = digits.len();
        digits.resize(start + self.digits(), 0);
        unpack(value.iter_u64_digits(), &mut digits[start..]);
    }
}

/// Fills `digits` from 64-bit limbs, and with zeros once those run out.
#[inline]
pub(super) fn unpack(limbs: impl IntoIterator<Item = u64>, digits: &mut [u64]) {
    let (mut limbs, mut pending, mut pending_bits) = (limbs.into_iter(), 0, 0);
    for digit in digits {
        if pending_bits < DIGIT_BITS {
            let limb = limbs.next().unwrap_or(0);
            *digit = (pending | limb << pending_bits) & DIGIT_MASK;
            pending = limb >> (DIGIT_BITS - pending_bits);
            pending_bits += 64 - DIGIT_BITS;
        } else {
            *digit = pending & DIGIT_MASK;
            (pending, pending_bits) = (pending >> DIGIT_BITS, pending_bits - DIGIT_BITS);
        }
    }
}

/// The same from big-endian bytes.
pub(super) fn unpack_bytes(bytes: &[u8], digits: &mut [u64]) {
    for (digit, bit) in digits.iter_mut().zip((0..).step_by(DIGIT_BITS)) {
        let upper = &bytes[..bytes.len().saturating_sub(bit / 8)];
        let short = || upper.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let word = upper.last_chunk().map_or_else(short, |&last| u64::from_be_bytes(last));
        *digit = word >> (bit % 8) & DIGIT_MASK;
    }
}

/// Writes `digits`·2^`shift` over `limbs`, which must be zero and long enough. The shift is under 64.
#[inline]
pub(super) fn pack(digits: &[u64], shift: usize, limbs: &mut [u64]) {
    let (mut limbs, mut pending, mut pending_bits) = (limbs.iter_mut(), 0, shift);
    for &digit in digits {
        pending |= digit << pending_bits;
        if pending_bits + DIGIT_BITS < 64 {
            pending_bits += DIGIT_BITS;
        } else if let Some(limb) = limbs.next() {
            *limb = std::mem::replace(&mut pending, digit >> (64 - pending_bits));
            pending_bits -= 64 - DIGIT_BITS;
        }
    }
    limbs.take(1).for_each(|limb| *limb = pending);
}

pub(crate) fn from_digits(digits: &[u64]) -> BigUint {
    let mut limbs = vec![0; (digits.len() * DIGIT_BITS).div_ceil(64)];
    pack(digits, 0, &mut limbs);
    BigUint::new(limbs.iter().flat_map(|&limb| [limb as u32, (limb >> 32) as u32]).collect())
}
