//! How many more products a vector can take.

use super::{Options, check};
use crate::ir::{Operand, Program, Source, Step};
use crate::rlwe::ckks::rescaled_limbs;
use crate::rlwe::{Context, LedgerEntry, Scheme};

impl Context {
    /// The products of ciphertexts that a vector's noise and levels leave room for, one after another and
    /// with no bootstrap. Its range may run out sooner.
    pub fn depth_left(&self, entry: &LedgerEntry) -> usize {
        if self.bootstraps() {
            return self.levels_left(entry).max(0) as usize;
        }
        if self.scheme() == Scheme::Ckks {
            return rescaled_limbs(self, entry) - 1;
        }
        let [a, b] = [Source::Input(0); 2].map(Operand::Encrypted);
        let square = Program { steps: vec![Step::Multiply(a, b)], outputs: vec![Source::Step(0)] };
        let squared = |entry: &LedgerEntry| {
            check(self, &square, &[entry], Options::default()).ok()?.outputs().next().cloned()
        };
        let small = LedgerEntry { length: 1, range: Some(0.0), ..entry.clone() };
        std::iter::successors(squared(&small), squared).count()
    }
}
