//! The transforms in doubles, two stages to a pass.

use std::array::from_fn;

use bytemuck::{cast, cast_slice_mut};

use crate::ring::float::{FloatModulus, to_float};
use crate::ring::{Factor, Modulus};

const LANES: usize = 8;

/// The roots are centred, so a product with a value within B·p is within (1/2 + B/8)·p, for B ≤ 4.
pub(super) struct VectorNtt {
    prime: FloatModulus,
    roots: Vec<f64>,
    inverse_roots: Vec<f64>,
}

impl VectorNtt {
    pub fn new(modulus: Modulus, tables: [&[Factor]; 2]) -> Option<Self> {
        let prime = FloatModulus::new(modulus)?;
        let [roots, inverse_roots] = tables
            .map(|table| table.iter().map(|root| modulus.centre(root.value) as f64).collect());
        Some(Self { prime, roots, inverse_roots })
    }

    /// Between passes, values are within 3p.
    #[inline(always)]
    pub fn forward(&self, limb: &mut [u64]) {
        let (prime, stages) = (self.prime, limb.len().ilog2());
        let butterfly = |x: f64, y, root| {
            let product = prime.multiply(y, root);
            (x + product, x - product)
        };
        let values = enter(limb);
        if stages % 2 == 1 {
            for_each_pair(values, |x, y| butterfly(x, y, self.roots[1]));
        }
        for stage in (stages % 2..stages).step_by(2) {
            for_each_four(values, &self.roots, stage, |[a, b, c, d], outer, [low, high]| {
                let ((a, c), (b, d)) =
                    (butterfly(prime.reduce(a), c, outer), butterfly(b, d, outer));
                let ((a, b), (c, d)) = (butterfly(a, b, low), butterfly(c, d, high));
                [a, b, c, d]
            });
        }
        for word in limb {
            *word = prime.to_word(prime.reduce(cast(*word)));
        }
    }

    /// Between passes, values are within p. The `scale` is centred.
    #[inline(always)]
    pub fn inverse(&self, limb: &mut [u64], scale: i64) {
        let (prime, stages) = (self.prime, limb.len().ilog2());
        let butterfly = |x: f64, y: f64, root| (x + y, prime.multiply(x - y, root));
        let values = enter(limb);
        for stage in (stages % 2..stages).step_by(2).rev() {
            for_each_four(
                values,
                &self.inverse_roots,
                stage,
                |[a, b, c, d], outer, [low, high]| {
                    let ((a, b), (c, d)) = (butterfly(a, b, low), butterfly(c, d, high));
                    let ((a, c), (b, d)) = (butterfly(a, c, outer), butterfly(b, d, outer));
                    [prime.reduce(a), prime.reduce(b), c, d]
                },
            );
        }
        if stages % 2 == 1 {
            for_each_pair(values, |x, y| butterfly(x, y, self.inverse_roots[1]));
        }
        for word in limb {
            *word = prime.to_word(prime.multiply(cast(*word), scale as f64));
        }
    }
}

#[inline(always)]
fn enter(limb: &mut [u64]) -> &mut [f64] {
    for word in &mut *limb {
        *word = cast(to_float(*word));
    }
    cast_slice_mut(limb)
}

#[inline(always)]
fn for_each_pair(values: &mut [f64], butterfly: impl Fn(f64, f64) -> (f64, f64)) {
    let (low, high) = values.split_at_mut(values.len() / 2);
    for (x, y) in low.as_chunks_mut::<LANES>().0.iter_mut().zip(high.as_chunks_mut().0) {
        in_lanes([x, y], |[x, y]| butterfly(x, y).into());
    }
}

/// Applies `stage` and the next to each four values that they mix, given the root of the first and
/// the two of the second.
#[inline(always)]
fn for_each_four(
    values: &mut [f64],
    roots: &[f64],
    stage: u32,
    mix: impl Fn([f64; 4], f64, [f64; 2]) -> [f64; 4],
) {
    let roots = roots[1 << stage..].iter().zip(roots[2 << stage..].as_chunks().0);
    // In the last pass the lanes take a block each.
    match values.len() >> (stage + 2) {
        1 => {
            for (block, (&outer, &inner)) in values.as_chunks_mut().0.iter_mut().zip(roots) {
                *block = mix(*block, outer, inner);
            }
        }
        4 => for_each_block::<4>(values, 4, roots, mix),
        quarter => for_each_block::<LANES>(values, quarter, roots, mix),
    }
}

#[inline(always)]
fn for_each_block<'a, const WIDTH: usize>(
    values: &mut [f64],
    quarter: usize,
    roots: impl Iterator<Item = (&'a f64, &'a [f64; 2])>,
    mix: impl Fn([f64; 4], f64, [f64; 2]) -> [f64; 4],
) {
    let (vectors, quarter) = (values.as_chunks_mut::<WIDTH>().0, quarter / WIDTH);
    for (block, (&outer, &inner)) in vectors.chunks_exact_mut(4 * quarter).zip(roots) {
        let (low, high) = block.split_at_mut(2 * quarter);
        let ((a, b), (c, d)) = (low.split_at_mut(quarter), high.split_at_mut(quarter));
        for ((a, b), (c, d)) in a.iter_mut().zip(b).zip(c.iter_mut().zip(d)) {
            in_lanes([a, b, c, d], |four| mix(four, outer, inner));
        }
    }
}

/// It works on copies, so that the compiler need not fear an overlap.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn in_lanes<const COUNT: usize, const WIDTH: usize>(
    vectors: [&mut [f64; WIDTH]; COUNT],
    mix: impl Fn([f64; COUNT]) -> [f64; COUNT],
) {
    let mut copies: [_; COUNT] = from_fn(|index| *vectors[index]);
    for lane in 0..WIDTH {
        let mixed = mix(from_fn(|index| copies[index][lane]));
        (0..COUNT).for_each(|index| copies[index][lane] = mixed[index]);
    }
    (0..COUNT).for_each(|index| *vectors[index] = copies[index]);
}
