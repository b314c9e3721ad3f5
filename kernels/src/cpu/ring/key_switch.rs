//! The products of a polynomial's digits with a key, on the host.

use rayon::prelude::*;

use super::Job;
use crate::ring::Form;
use crate::ring::pass::{KeyProduct, Prologue};

impl Job<'_> {
    pub(super) fn key_product(&self, pass: &KeyProduct, slot: &mut [u64]) {
        let degree = self.ring.degree();
        let (first, second) = slot.split_at_mut(pass.target.basis.len() * degree);
        let outputs = first.par_chunks_exact_mut(degree).zip(second.par_chunks_exact_mut(degree));
        let scratch = || vec![0; pass.digit_count as usize * degree];
        outputs.enumerate().for_each_init(scratch, |digits, (index, (first, second))| {
            let prime = pass.target.basis.prime(index);
            let limb = pass.first_limb as usize + index;
            self.transform_digits(pass, limb, prime, digits);
            for (poly, out) in [first, second].into_iter().enumerate() {
                let key = |digit| pass.key.skip_limbs(digit * pass.key_digit_stride as usize);
                let keys = (0..).map(|digit| self.limb(key(digit), poly, pass.key_limb(limb)));
                let terms: Vec<_> = digits.chunks_exact(degree).zip(keys).collect();
                self.modulo(prime).sum_products(&terms, out);
                if limb < pass.prologue.limbs as usize {
                    self.add_prologue(&pass.prologue, [poly, limb, prime], out);
                }
            }
        });
    }

    /// Writes one limb of each digit's transform.
    fn transform_digits(&self, pass: &KeyProduct, limb: usize, prime: usize, digits: &mut [u64]) {
        let own_digit = (pass.transformed.count > 0 && limb < pass.data_limbs as usize)
            .then_some(limb / pass.digit_width as usize);
        for (digit, out) in digits.chunks_exact_mut(self.ring.degree()).enumerate() {
            if own_digit == Some(digit) {
                self.evaluate(pass.transformed, Form::Transformed, [0, limb, prime], out);
            } else if pass.digit_width == 1 {
                self.transform(self.limb(pass.digits, 0, digit), digit, prime, out);
            } else {
                self.transform(self.limb(pass.digits, digit, limb), prime, prime, out);
            }
        }
    }

    fn add_prologue(&self, prologue: &Prologue, place: [usize; 3], out: &mut [u64]) {
        let [poly, limb, prime] = place;
        let weights = &self.constants[prologue.weights as usize + 2 * limb..];
        let sum = out.to_vec();
        let mut weighted = vec![0; out.len()];
        self.evaluate(prologue.weighted, Form::Transformed, place, &mut weighted);
        let mut terms = vec![(&sum[..], 1), (&weighted, weights[0])];
        if poly < prologue.carried_polys as usize {
            terms.push((self.limb(prologue.carried, poly, limb), 1));
        }
        self.modulo(prime).sum_products(&terms, out);
        if poly == 0 {
            self.add_constant(prime, weights[1], out);
        }
    }
}
