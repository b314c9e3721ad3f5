//! The passes of hoisted rotations on the host.

use std::borrow::Cow;

use bytemuck::cast_slice;
use rayon::prelude::*;

use super::Job;
use crate::ring::Limbs;
use crate::ring::pass::{DiagonalSums, Polys, StepRecord, SumRecord};

/// The positions of a block. All of its baby steps then stay in a core's cache.
const BLOCK: usize = 512;

const ONES: [u64; BLOCK] = [1; BLOCK];

/// One block of both polynomials of a pair.
type PairBlock = [[u64; BLOCK]; 2];

/// Consecutive positions of one limb.
#[derive(Clone, Copy)]
struct Block {
    limb: usize,
    start: usize,
    arithmetic: Limbs,
}

impl Job<'_> {
    pub(super) fn diagonal_sums(&self, pass: &DiagonalSums, outputs: &mut [&mut [u64]]) {
        let poly_words = pass.target.basis.len() * self.ring.degree();
        let mut blocks: Vec<_> = (0..poly_words / BLOCK).map(|_| Vec::new()).collect();
        for output in outputs {
            let (first, second) = output.split_at_mut(poly_words);
            let parts = first.chunks_exact_mut(BLOCK).zip(second.chunks_exact_mut(BLOCK));
            for (block, (first, second)) in blocks.iter_mut().zip(parts) {
                block.push([first, second]);
            }
        }
        let steps: &[StepRecord] = self.records(pass.steps, pass.step_count);
        let sums: &[SumRecord] = self.records(pass.sums, pass.sum_count);
        let permutations: Vec<_> = steps.par_iter().map(|step| self.permutation(step)).collect();
        let scratch = || vec![[[0; BLOCK]; 2]; steps.len()];
        blocks.into_par_iter().enumerate().for_each_init(scratch, |rotated, (index, outputs)| {
            let block = self.block(pass, index);
            for (number, rotated) in rotated.iter_mut().enumerate() {
                self.baby_step(pass, steps[number], &permutations[number], block, rotated);
            }
            for (&sum, output) in sums.iter().zip(outputs) {
                self.diagonal_sum(pass, sum, block, rotated, output);
            }
        });
    }

    /// The `count` records of two words each that start at the constant `offset`.
    fn records<Record: bytemuck::Pod>(&self, offset: u32, count: u32) -> &[Record] {
        cast_slice(&self.constants[offset as usize..][..2 * count as usize])
    }

    /// The position that a baby step reads for each of its own. It is empty if the step moves nothing.
    fn permutation(&self, step: &StepRecord) -> Vec<u32> {
        let count = if step.rotates == 0 { 0 } else { self.ring.degree() };
        (0..count).map(|index| self.ring.permuted_index(index, step.galois.into()) as u32).collect()
    }

    fn block(&self, pass: &DiagonalSums, index: usize) -> Block {
        let limb = index * BLOCK / self.ring.degree();
        let prime = pass.target.basis.prime(limb);
        Block { limb, start: index * BLOCK % self.ring.degree(), arithmetic: self.modulo(prime) }
    }

    fn baby_step(
        &self,
        pass: &DiagonalSums,
        step: StepRecord,
        permutation: &[u32],
        block: Block,
        out: &mut PairBlock,
    ) {
        let Block { limb, start, arithmetic } = block;
        let pair = Polys { slot: step.slot, offset: 0, stride: pass.data_limbs };
        let special = limb.checked_sub(pass.data_limbs as usize);
        let special_product = || self.constants[pass.special_product as usize + limb];
        if step.rotates == 0 {
            for (poly, out) in out.iter_mut().enumerate() {
                match special {
                    Some(_) => out.fill(0),
                    None => arithmetic.sum_products(
                        &[(&self.limb(pair, poly, limb)[start..], special_product())],
                        out,
                    ),
                }
            }
            return;
        }

        // An automorphism maps each aligned block to an aligned block.
        let places = &permutation[start..][..BLOCK];
        let permuted = |limb: &[u64]| -> Vec<u64> {
            let source = &limb[places[0] as usize / BLOCK * BLOCK..][..BLOCK];
            places.iter().map(|&place| source[place as usize % BLOCK]).collect()
        };
        let digits = Polys { slot: step.slot + 1, offset: 0, stride: pass.target.basis.limbs };
        let digits: Vec<_> = (0..pass.digit_count as usize)
            .map(|digit| permuted(self.limb(digits, digit, limb)))
            .collect();
        let key_stride = step.key_limbs + pass.target.basis.limbs - pass.data_limbs;
        let key = Polys { slot: step.slot + 2, offset: 0, stride: key_stride };
        let key_limb = special.map_or(limb, |special| step.key_limbs as usize + special);
        let addend = (special.is_none())
            .then(|| [permuted(self.limb(pair, 0, limb)), vec![special_product(); BLOCK]]);
        for (poly, out) in out.iter_mut().enumerate() {
            let keys = (0..).map(|digit| &self.limb(key, 2 * digit + poly, key_limb)[start..]);
            let mut terms: Vec<_> = digits.iter().map(|digit| &digit[..]).zip(keys).collect();
            if let (0, Some([first, factor])) = (poly, &addend) {
                terms.push((first, factor));
            }
            arithmetic.sum_products(&terms, out);
        }
    }

    fn diagonal_sum(
        &self,
        pass: &DiagonalSums,
        sum: SumRecord,
        block: Block,
        rotated: &[PairBlock],
        output: [&mut [u64]; 2],
    ) {
        let diagonal = |term: u32| {
            if pass.is_weighted == 0 {
                return Cow::from(&ONES[..]);
            }
            let words = self.slots[sum.first_diagonal as usize + term as usize];
            let start = block.limb * self.ring.degree() + block.start;
            match pass.diagonal_shift {
                0 => Cow::from(&words[start..]),
                shift => (start..start + BLOCK).map(|position| words[position >> shift]).collect(),
            }
        };
        let diagonals: Vec<_> = (0..sum.steps.count_ones()).map(diagonal).collect();
        for (poly, out) in output.into_iter().enumerate() {
            let steps = (0..rotated.len()).filter(|step| sum.steps >> step & 1 == 1);
            let pair = |(step, diagonal): (usize, _)| (&rotated[step][poly][..], diagonal);
            let terms = steps.zip(diagonals.iter().map(Cow::as_ref)).map(pair);
            block.arithmetic.sum_products(&Vec::from_iter(terms), out);
        }
    }
}
