//! Weighted sums of products and pairs, on the host.

use std::borrow::Cow;

use super::Job;
use crate::ring::Form;
use crate::ring::pass::{Combine, Polys, Term};

impl Job<'_> {
    pub(super) fn combine(&self, pass: &Combine, slot: &mut [u64]) {
        let products = pass.products as usize;
        let pairs = pass.pairs as usize;
        let operand = |index: usize| Polys {
            slot: pass.first_slot + index as u32,
            offset: 0,
            stride: self.constants[pass.strides as usize + index] as u32,
        };
        self.for_each_limb(pass.target, slot, |poly, limb, prime, out| {
            let product = |index: usize| {
                let mut words = vec![0; out.len()];
                let tensor = Term::tensor(operand(2 * index), operand(2 * index + 1));
                self.evaluate(tensor, Form::Transformed, [poly, limb, prime], &mut words);
                Cow::Owned(words)
            };
            let mut limbs: Vec<Cow<[u64]>> = (0..products).map(product).collect();
            if poly < 2 {
                let pair = |index| self.limb(operand(2 * products + index), poly, limb).into();
                limbs.extend((0..pairs).map(pair));
            }

            let row = pass.weights as usize + 2 * (products + pairs + 1) * limb;
            let half_length = out.len() / 2;
            for (half, out) in out.chunks_exact_mut(half_length).enumerate() {
                let weight = |term: usize| self.constants[row + 2 * term + half];
                let halves = limbs.iter().map(|limb| &limb[half * half_length..]);
                let terms: Vec<_> = halves.zip((0..).map(weight)).collect();
                self.modulo(prime).sum_products(&terms, out);
                if poly == 0 {
                    self.add_constant(prime, weight(products + pairs), out);
                }
            }
        });
    }

    /// Adds one residue to every position.
    pub(super) fn add_constant(&self, prime: usize, constant: u64, out: &mut [u64]) {
        let modulus = self.ring.modulus(prime);
        if constant != 0 {
            out.iter_mut().for_each(|word| *word = modulus.add(*word, constant));
        }
    }
}
