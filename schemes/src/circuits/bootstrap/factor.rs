//! The sparse factors of the Fourier transform that takes coefficients to slots, and of its inverse.
//!
//! Here slot k lies at the root to the power (−3)^k. Under Hearth's usual order, by powers of 3, X^(N/2)
//! is i in even slots and −i in odd ones, and the transform has no such factors. The two orders differ
//! only in that odd slots are conjugated. Coefficients stay in bit-reversed order both ways.

use std::f64::consts::TAU;
use std::ops::Range;

use num_complex::Complex64;

use crate::Result;
use crate::ir::Number;
use crate::rlwe::{Context, EvaluationKey, KeyName};

/// Some consecutive stages of butterflies, as one matrix.
pub(super) struct Factor {
    /// Its butterflies pair the slots that differ in one of these bits.
    pub bits: Range<u32>,
    /// Whether it belongs to CoeffsToSlots, which undoes the transform.
    pub is_inverse: bool,
    /// Whether it follows ModRaise, so that its keys also switch from the sparse secret.
    pub is_raised: bool,
    /// The most diagonals that share a giant step.
    pub most_baby_steps: i64,
    /// The limbs of its input.
    pub limbs: usize,
    /// What its diagonals are multiplied by.
    pub scale: f64,
    pub slots: usize,
}

impl Factor {
    /// The distance between its diagonals.
    fn stride(&self) -> i64 {
        1 << self.bits.start
    }

    /// The number of slots after which its diagonals repeat.
    fn period(&self) -> usize {
        1 << self.bits.end
    }

    /// Each word of an encoded diagonal stands for two to this power positions.
    pub fn diagonal_shift(&self) -> u32 {
        (self.slots / self.period()).ilog2()
    }

    /// The offsets of its diagonals, in strides. Those of the widest butterflies wrap around.
    pub fn offsets(&self) -> Range<i64> {
        let radix = 1 << self.bits.len();
        match self.period() == self.slots {
            true if self.is_raised => 0..radix,
            true => -radix / 2..radix / 2,
            false => 1 - radix..radix,
        }
    }

    pub fn baby_steps(&self) -> i64 {
        self.most_baby_steps.min(self.offsets().end)
    }

    /// The giant steps, in units of all the baby steps.
    pub fn giant_steps(&self) -> Range<i64> {
        let offsets = self.offsets();
        offsets.start.div_euclid(self.baby_steps())..offsets.end / self.baby_steps()
    }

    /// The Galois element that moves the slots this many `strides` left.
    pub fn galois(&self, strides: i64) -> u64 {
        let steps = (strides * self.stride()).rem_euclid(self.slots as i64) as u32;
        (-3i64).wrapping_pow(steps).rem_euclid(4 * self.slots as i64) as u64
    }

    /// The key of that move.
    pub fn key(&self, strides: i64) -> KeyName {
        let element = self.galois(strides) as u32;
        if self.is_raised {
            return EvaluationKey::FromSparse(element).into();
        }
        let key = match (strides * self.stride()).rem_euclid(self.slots as i64) as u32 {
            steps if steps % 2 == 0 => EvaluationKey::Rotation(steps),
            _ => EvaluationKey::Galois(element),
        };
        KeyName { key, primes: Some(self.limbs as u32) }
    }

    /// The keys of its baby steps, and one for each direction that giant steps take.
    pub fn keys(&self) -> impl Iterator<Item = KeyName> {
        let babies = i64::from(!self.is_raised)..self.baby_steps();
        let directions = [-1, 1].into_iter().filter(|step| self.giant_steps().contains(step));
        babies.chain(directions.map(|step| step * self.baby_steps())).map(|step| self.key(step))
    }

    /// The entry of the forward transform's factor, which is unitary.
    fn forward_entry(&self, row: usize, column: usize) -> Complex64 {
        let own_bits = self.period() - self.stride() as usize;
        if (row ^ column) & !own_bits != 0 {
            return Complex64::ZERO;
        }
        let turns = |bit: u32| {
            let order = 8i64 << bit;
            let exponent = (-3i64).wrapping_pow((row % (1 << bit)) as u32).rem_euclid(order);
            exponent as f64 / order as f64 + (row >> bit & 1) as f64 / 2.0
        };
        let turns: f64 = self.bits.clone().filter(|bit| column >> bit & 1 == 1).map(turns).sum();
        Complex64::from_polar((-0.5 * self.bits.len() as f64).exp2(), TAU * turns.fract())
    }

    fn entry(&self, row: usize, column: usize) -> Complex64 {
        match self.is_inverse {
            true => self.forward_entry(column, row).conj(),
            false => self.forward_entry(row, column),
        }
    }

    /// One period of the diagonal at `offset`, moved right by its giant step, which later moves it back.
    fn diagonal(&self, offset: i64) -> Vec<Complex64> {
        let baby = offset.rem_euclid(self.baby_steps());
        let moved = |slot: usize, strides: i64| {
            (slot as i64 + strides * self.stride()).rem_euclid(self.slots as i64) as usize
        };
        (0..self.period())
            .map(|slot| self.entry(moved(slot, baby - offset), moved(slot, baby)))
            .collect()
    }

    /// The indices of the primes of its extended polynomials.
    fn primes(&self, context: &Context) -> impl Iterator<Item = usize> + use<> {
        let parameters = context.parameters();
        let special = if self.is_raised { 1 } else { parameters.special_primes.len() };
        (0..self.limbs).chain((parameters.primes.len()..).take(special))
    }

    /// The length of an encoded diagonal.
    pub fn diagonal_words(&self, context: &Context) -> usize {
        (self.primes(context).count() * context.degree()) >> self.diagonal_shift()
    }

    /// The diagonal at `offset` as an extended polynomial, with one word for each run of equal ones.
    pub fn encode(&self, context: &Context, offset: i64) -> Result<Vec<u64>> {
        let in_usual_order = |(slot, value): (usize, &Complex64)| {
            Number::Complex(if slot % 2 == 0 { *value } else { value.conj() })
        };
        let diagonal = self.diagonal(offset);
        let values: Vec<_> =
            diagonal.iter().cycle().take(self.slots).enumerate().map(in_usual_order).collect();
        context.encode_periodic(&values, self.scale, self.primes(context), self.diagonal_shift())
    }
}

#[cfg(test)]
mod tests {
    use hearth_kernels::ring::bit_reverse;

    use super::*;

    const SLOTS: usize = 64;

    /// Applies a factor as the circuit does: baby steps, products with its diagonals, and giant steps.
    fn apply(bits: Range<u32>, is_inverse: bool, vector: &[Complex64]) -> Vec<Complex64> {
        let is_raised = is_inverse && bits.end == SLOTS.ilog2();
        let most_baby_steps = if is_raised { 64 } else { 2 };
        let factor = Factor {
            bits,
            is_inverse,
            is_raised,
            most_baby_steps,
            limbs: 1,
            scale: 1.0,
            slots: SLOTS,
        };
        let at = |slot: i64| slot.rem_euclid(SLOTS as i64) as usize;
        let mut result = vec![Complex64::ZERO; SLOTS];
        for offset in factor.offsets() {
            let giant = offset.div_euclid(factor.baby_steps());
            assert!(factor.giant_steps().contains(&giant));
            let baby = offset - giant * factor.baby_steps();
            for (slot, weight) in (0..SLOTS as i64).zip(factor.diagonal(offset).iter().cycle()) {
                result[at(slot - (offset - baby) * factor.stride())] +=
                    weight * vector[at(slot + baby * factor.stride())];
            }
        }
        result
    }

    #[test]
    fn the_factors_evaluate_a_polynomial_at_its_slots_and_their_inverses_undo_that() {
        let coefficient = |degree: usize| ((degree * degree + 3) % 17) as f64 - 8.0;
        let packed = |index| {
            let degree = bit_reverse(index, SLOTS.ilog2());
            Complex64::new(coefficient(degree), coefficient(degree + SLOTS))
        };
        let packed: Vec<_> = (0..SLOTS).map(packed).collect();
        let slots =
            [0..2, 2..4, 4..6].into_iter().fold(packed.clone(), |x, bits| apply(bits, false, &x));
        for (slot, found) in slots.iter().enumerate() {
            let exponent = (-3i64).wrapping_pow(slot as u32).rem_euclid(4 * SLOTS as i64);
            let root = Complex64::cis(TAU * exponent as f64 / (4 * SLOTS) as f64);
            let value = (0..2 * SLOTS).rfold(Complex64::ZERO, |sum, k| sum * root + coefficient(k));
            assert!((found * (SLOTS as f64).sqrt() - value).norm() < 1e-9, "slot {slot}");
        }
        let back = [3..6, 2..3, 0..2].into_iter().fold(slots, |x, bits| apply(bits, true, &x));
        assert!(back.iter().zip(packed).all(|(found, expected)| (found - expected).norm() < 1e-10));
    }
}
