//! Montgomery reduction as a product of byte matrices, for `cuda/big/tensor.cuh`.
//!
//! The low half of a product is congruent to the sum of its bytes times their places' weights modulo
//! m. With weights that include 2^52/R, one step of the usual reduction then completes the division.
//! A column's high word shares the weights of its low word, and its sum is shifted by 32 bits. So the
//! sum is below 2^48·m, and a product is below x·y/R + 17m/16.

use num_bigint::BigUint;

use super::Width;
use super::width::DIGIT_BITS;

/// A tile's row lies in four neighbouring lanes.
const ROW_LANES: usize = 4;
const WARP: usize = 32;

impl Width {
    /// Narrower numbers waste half of each tile and lose, and wider ones' matrix outgrows the cache.
    pub(crate) fn suits_tensor_cores(self) -> bool {
        self.lanes == ROW_LANES
    }
}

/// The matrix as `mma.m16n8k32` fragments, in the order that a warp reads them. There is none unless
/// R ≥ 8m, which keeps products below 2m.
pub(super) fn matrix(width: Width, modulus: &BigUint) -> Option<Vec<u64>> {
    if !width.suits_tensor_cores() || modulus.bits() >= width.max_bits() {
        return None;
    }
    let lane_digits = width.lane_digits;
    let lowest = (BigUint::from(1u8) << (DIGIT_BITS * (width.digits() - 1))).modinv(modulus)?;
    let mut weights = Vec::new();
    let columns =
        std::iter::successors(Some(lowest), |weight| Some((weight << DIGIT_BITS) % modulus));
    for weight in columns.take(width.digits()) {
        (0..4)
            .for_each(|byte| width.push_digits(&((&weight << (8 * byte)) % modulus), &mut weights));
    }

    // The digit of lane `to` that is the weight of a byte in a column of lane `from`.
    let weight = |(from, column, byte): (usize, usize, usize), (to, digit): (usize, usize)| {
        if column >= lane_digits {
            return 0;
        }
        let row = 4 * (from * lane_digits + column) + byte;
        weights[row * width.digits() + to * lane_digits + digit]
    };
    let mut fragments = Vec::new();
    for (digit, pair) in (0..lane_digits)
        .flat_map(|digit| (0..lane_digits.div_ceil(2)).map(move |pair| (digit, pair)))
    {
        // A thread loads its fragments of two tiles at once.
        for index in 0..4 * WARP {
            let (thread, tile) = (index / 2 % WARP, index / (2 * WARP) * 2 + index % 2);
            let (from, output) = (thread % ROW_LANES, thread / ROW_LANES);
            let entry = |k: usize| {
                let weight = weight((from, 2 * pair + k / 4, k % 4), (output / 2, digit));
                weight.to_le_bytes()[2 * tile + output % 2]
            };
            fragments.push(u64::from_le_bytes(std::array::from_fn(entry)));
        }
    }
    Some(fragments)
}
