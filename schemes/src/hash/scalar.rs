//! Linear combinations modulo a group's 257-bit order.

use num_bigint::BigUint;

/// Bytes in a coded word or coefficient.
pub const SCALAR_BYTES: usize = 33;

/// Five digits hold 33 bytes, and leave room in 128 bits to sum 2^19 products without carrying.
const DIGIT_BITS: usize = 53;
const DIGITS: usize = 5;

/// The most products that a [`Sum`] takes between reductions.
pub(super) const MAX_TERMS: usize = 1 << 19;

/// A number below 2^265.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Scalar([u64; DIGITS]);

impl Scalar {
    pub const ZERO: Self = Self([0; DIGITS]);
    pub const ONE: Self = Self([1, 0, 0, 0, 0]);

    /// From at most [`SCALAR_BYTES`] big-endian bytes.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut padded = [0; SCALAR_BYTES + 2];
        padded.iter_mut().zip(bytes.iter().rev()).for_each(|(to, &from)| *to = from);
        Self(std::array::from_fn(|index| {
            let byte = index * DIGIT_BITS / 8;
            let bit = index * DIGIT_BITS % 8;
            u64::from_le_bytes(std::array::from_fn(|offset| padded[byte + offset])) >> bit
                & ((1 << DIGIT_BITS) - 1)
        }))
    }

    /// `value` must be below 2^264.
    pub fn new(value: &BigUint) -> Self {
        Self::from_bytes(&value.to_bytes_be())
    }

    pub fn value(self) -> BigUint {
        horner(self.0.map(u128::from))
    }
}

fn horner<const N: usize>(columns: [u128; N]) -> BigUint {
    columns.iter().rfold(BigUint::ZERO, |sum, &column| (sum << DIGIT_BITS) + column)
}

/// A sum of products, column by column.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum([u128; 2 * DIGITS - 1]);

impl Sum {
    #[inline]
    pub fn add_product(&mut self, a: Scalar, b: Scalar) {
        for (i, &a) in a.0.iter().enumerate() {
            for (column, &b) in self.0[i..].iter_mut().zip(&b.0) {
                *column += u128::from(a) * u128::from(b);
            }
        }
    }

    pub fn reduce(&self, order: &BigUint) -> BigUint {
        horner(self.0) % order
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #[test]
            fn sums_of_products_match_big_integers(
                pairs in vec([vec(any::<u8>(), 0..=33), vec(any::<u8>(), 33)], 0..9),
            ) {
                let order = (BigUint::from(1u8) << 256) + 297u32;
                let mut sum = Sum::default();
    let mut expected = BigUint::ZERO;
                for [a, b] in &pairs {
                    prop_assert_eq!(Scalar::from_bytes(b).value(), BigUint::from_bytes_be(b));
                    sum.add_product(Scalar::from_bytes(a), Scalar::from_bytes(b));
                    expected += BigUint::from_bytes_be(a) * BigUint::from_bytes_be(b);
                }
                prop_assert_eq!(sum.reduce(&order), expected % &order);
            }
        }

    #[test]
    fn the_most_terms_of_the_largest_values_do_not_overflow() {
        let largest = Scalar::from_bytes(&[0xff; SCALAR_BYTES]);
        let mut sum = Sum::default();
        (0..MAX_TERMS).for_each(|_| sum.add_product(largest, largest));
        assert_eq!(horner(sum.0), largest.value().pow(2) * MAX_TERMS);
    }
}
