//! Finding the polluted ones among coded blocks. A set is checked as one combination under fresh
//! secret weights, and halved if that fails. The caller does the exponentiations.

use std::ops::Range;

use num_bigint::BigUint;

use super::Group;
use super::coding::{CodedBlock, Row, combine};
use super::scalar::Scalar;
use crate::{Result, refusal};

/// The most coded blocks in one request.
pub const MAX_VERIFIED_BLOCKS: usize = 1024;

impl Group {
    /// Refuses unless every hash is reduced and its power, the q-th, is 1. Without this check, the
    /// negative of a hash would pass every other batch.
    pub fn check_membership(&self, hashes: &[BigUint], powers: &[BigUint]) -> Result<()> {
        let is_outside =
            |(hash, power): (_, &BigUint)| hash >= &self.p || *power != BigUint::from(1u8);
        let outsider = hashes.iter().zip(powers).position(is_outside);
        outsider.map_or(Ok(()), |index| Err(refusal!(InvalidInput, "hash {index} is not in the group, so the manifest is damaged or has other parameters")))
    }
}

/// The state of one search.
pub struct Bisection {
    order: BigUint,
    coefficients: usize,
    /// The blocks that are well formed, with their places in the request.
    rows: Vec<(usize, Row)>,
    suspects: Vec<Range<usize>>,
    polluted: Vec<usize>,
}

impl Bisection {
    /// Starts on blocks of one shape: with all of them as one set, or `singly`.
    pub fn new(order: &BigUint, blocks: &[CodedBlock], singly: bool) -> Self {
        let (canonical, polluted): (Vec<_>, _) =
            (0..blocks.len()).partition(|&index| blocks[index].is_canonical(order));
        let count = canonical.len();
        let size = if singly { 1 } else { blocks.len().max(1) };
        Self {
            order: order.clone(),
            coefficients: blocks.first().map_or(0, |block| block.coefficients.len()),
            rows: canonical.into_iter().map(|index| (index, blocks[index].to_row())).collect(),
            suspects: (0..count)
                .step_by(size)
                .map(|start| start..count.min(start + size))
                .collect(),
            polluted,
        }
    }

    /// One block to check for each suspect set. A polluted set passes with probability 2^-128.
    pub fn probes(&self) -> Vec<CodedBlock> {
        let probe = |set: &Range<usize>| {
            let weight = || {
                if set.len() == 1 {
                    Scalar::ONE
                } else {
                    Scalar::from_bytes(&rand::random::<[u8; 16]>())
                }
            };
            let terms: Vec<_> =
                self.rows[set.clone()].iter().map(|(_, row)| (weight(), row)).collect();
            CodedBlock::from_values(combine(&terms, &self.order), self.coefficients)
        };
        self.suspects.iter().map(probe).collect()
    }

    /// Takes whether each probe passed.
    pub fn record(&mut self, passed: impl Iterator<Item = bool>) {
        for (set, _) in
            std::mem::take(&mut self.suspects).into_iter().zip(passed).filter(|(_, passed)| !passed)
        {
            let middle = set.start + set.len() / 2;
            match set.len() {
                1 => self.polluted.push(self.rows[set.start].0),
                _ => self.suspects.extend([set.start..middle, middle..set.end]),
            }
        }
        self.polluted.sort_unstable();
    }

    /// The places of the polluted blocks in order, once no set is suspect.
    pub fn verdict(&self) -> Option<&[usize]> {
        self.suspects.is_empty().then_some(&self.polluted)
    }
}
