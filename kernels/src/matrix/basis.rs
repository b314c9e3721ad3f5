//! The moduli, and the way back from residues. No branch, address or division depends on a residue,
//! so the client may pass secrets. Mirrored in `cuda/matrix/basis.cuh`.

use bytemuck::{Pod, Zeroable};
use num_bigint::BigUint;
use num_traits::ToPrimitive;
use zeroize::Zeroizing;

use crate::secrecy::{sign_mask, trim};

/// One modulus of a [`Basis`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Divisor {
    value: u32,
    /// Of the product of the moduli before it.
    inverse: u32,
    /// ⌊(2^64 − 1)/value⌋, which makes Barrett's quotient at most one short.
    ratio: u64,
}

impl Divisor {
    /// The modulus itself.
    pub fn value(self) -> u32 {
        self.value
    }

    /// The residue of any word.
    #[inline]
    pub fn reduce(self, word: u64) -> u32 {
        let (value, quotient) = (self.value.into(), word.carrying_mul(self.ratio, 0).1);
        trim(word.wrapping_sub(quotient.wrapping_mul(value)), value) as u32
    }

    /// The residue of a·b + c.
    #[inline]
    pub fn multiply_add(self, a: u32, b: u32, c: u32) -> u32 {
        self.reduce(u64::from(a).wrapping_mul(b.into()).wrapping_add(c.into()))
    }

    /// The residue of `high`·2^32 + `low`.
    #[inline]
    pub fn append(self, high: u32, low: u32) -> u32 {
        self.reduce(u64::from(high) << 32 | u64::from(low))
    }

    /// The residue of a signed integer.
    pub fn reduce_signed(self, value: i128) -> u32 {
        let sign = value >> 127;
        let magnitude = (value ^ sign).wrapping_sub(sign);
        let residue = [96, 64, 32, 0]
            .iter()
            .fold(0, |high, shift| self.append(high, (magnitude >> shift) as u32));
        // The factor is 1 or −1.
        let factor = 1 + (self.value - 2) as u64 * (sign_mask(sign as u64) & 1);
        self.multiply_add(residue, factor as u32, 0)
    }
}

/// Pairwise coprime moduli, from 2 to 2^32 − 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Basis {
    divisors: Vec<Divisor>,
    /// For each divisor, the product of those before it, modulo each of those after it.
    weights: Vec<Vec<u32>>,
    product: BigUint,
}

impl Basis {
    /// The most moduli.
    pub const MAX_MODULI: usize = 64;

    /// There is none unless the moduli are as described, and from 1 to 64 in number.
    pub fn new(moduli: &[u32]) -> Option<Self> {
        if !(1..=Self::MAX_MODULI).contains(&moduli.len()) || moduli.iter().any(|&value| value < 2)
        {
            return None;
        }
        let (mut divisors, mut weights, mut product) = (Vec::new(), Vec::new(), BigUint::from(1u8));
        for (index, &value) in moduli.iter().enumerate() {
            let (inverse, ratio) =
                (product.modinv(&value.into())?.to_u32()?, u64::MAX / u64::from(value));
            divisors.push(Divisor { value, inverse, ratio });
            weights.push(
                moduli[index + 1..].iter().flat_map(|&later| (&product % later).to_u32()).collect(),
            );
            product *= value;
        }
        Some(Self { divisors, weights, product })
    }

    /// The moduli, in order.
    pub fn divisors(&self) -> &[Divisor] {
        &self.divisors
    }

    /// Their product.
    pub fn product(&self) -> &BigUint {
        &self.product
    }

    /// Replaces residues with the 32-bit words of the number below the product that has them, lowest
    /// first. Garner's mixed-radix digits come in between, so nothing is left to reduce.
    pub fn reconstruct(&self, words: &mut [u32]) {
        // The number that the digits so far make, modulo each later divisor.
        let mut partial = Zeroizing::new([0; Self::MAX_MODULI]);
        for (index, (divisor, weights)) in self.divisors.iter().zip(&self.weights).enumerate() {
            let missing = divisor.multiply_add(partial[index], divisor.value - 1, words[index]);
            words[index] = divisor.multiply_add(missing, divisor.inverse, 0);
            let later = partial.iter_mut().zip(&self.divisors).skip(index + 1).zip(weights);
            later.for_each(|((sum, divisor), &weight)| {
                *sum = divisor.multiply_add(words[index], weight, *sum)
            });
        }
        // Horner's rule. The value so far lies above the digit that is taken next.
        for (index, radix) in self.divisors.iter().enumerate().rev() {
            let mut carry = words[index];
            for place in index..words.len() {
                let high = words.get(place + 1).copied().unwrap_or(0);
                (words[place], carry) = high.carrying_mul(radix.value, carry);
            }
        }
    }
}
