//! Byte tables, which answer encrypted queries with one matrix product.
//!
//! A query is two automorphism keys, and a ring-LWE encryption of one weight for each row. Its answer is
//! the weighted sum of the rows, as one ring-LWE ciphertext for each *block* of [`DEGREE`] columns.
//!
//! The sum of the query's words is an LWE ciphertext for each column, whose mask is that column's *hint*.
//! Packing a block's into one depends on the query only through the keys, and linearly. So it is worked
//! out beforehand, as the block's *mask* and [`KEY_ROWS`] more rows, which the keys multiply.
//! `docs/lookup.md` has the steps.

mod table;
mod work;

use std::sync::LazyLock;

pub(crate) use self::table::Block;
pub use self::table::{Change, Geometry, Revision, Strip, Table};
pub(crate) use self::work::Task;
pub use self::work::{ScanShape, ScanWork};
use crate::ring::{Ntt, bit_reverse};

const LOG_DEGREE: u32 = 11;

/// The ring's degree, and the columns in a block.
pub const DEGREE: usize = 1 << LOG_DEGREE;

/// The ring's prime modulus.
pub const Q: u64 = (1 << Q_BITS) - 16383;

/// The bits of a key's coefficient in a query.
pub const Q_BITS: u32 = 50;

/// A key has one digit, which is a coefficient without this many low bits.
pub const DIGIT_BITS: u32 = 26;

/// The bits of a row's weight in a query.
pub const SELECTOR_BITS: u32 = 28;

/// The bits of a mask's coefficient in an answer.
pub const MASK_BITS: u32 = 18;

/// The Galois elements of a query's two keys.
pub const GALOIS: [usize; 2] = [5, 2 * DEGREE - 1];

/// The bytes that a 32-bit number is split into.
pub(crate) const PLANES: usize = 4;

/// The rows that the keys multiply: one for each plane of each coefficient.
pub const KEY_ROWS: usize = 2 * PLANES * DEGREE;

/// A table is written in strips of this many rows, and its height is a multiple of that.
pub const STRIP_ROWS: usize = 128;

/// The most queries in one pass. With so many, a GPU's tensor cores take as long as its memory.
pub const MAX_QUERIES: usize = 64;

pub(crate) const STRIP_BYTES: usize = STRIP_ROWS * DEGREE;

/// The tensor cores read *cores* of this many columns and rows.
pub(crate) const CORE_COLUMNS: usize = 8;
pub(crate) const CORE_ROWS: usize = 16;

/// The ring's transform.
#[allow(clippy::expect_used, reason = "the prime is a constant")]
pub static NTT: LazyLock<Ntt> =
    LazyLock::new(|| Ntt::new(Q, LOG_DEGREE).expect("Q has a transform"));

/// Where a byte lies in its block: by strip, by core down the strip's columns, and by column in a core.
#[inline(always)]
pub(crate) fn offset(row: usize, column: usize) -> usize {
    row / STRIP_ROWS * STRIP_BYTES
        + column / CORE_COLUMNS * CORE_COLUMNS * STRIP_ROWS
        + row % STRIP_ROWS / CORE_ROWS * CORE_COLUMNS * CORE_ROWS
        + column % CORE_COLUMNS * CORE_ROWS
        + row % CORE_ROWS
}

/// Lays out a strip, given the byte at each row and column.
#[inline(always)]
pub(crate) fn lay_out(strip: &mut [u8], byte: impl Fn(usize, usize) -> u8) {
    for first_row in (0..STRIP_ROWS).step_by(CORE_ROWS) {
        for column in 0..DEGREE {
            let line: [_; CORE_ROWS] = std::array::from_fn(|row| byte(first_row + row, column));
            strip[offset(first_row, column)..][..CORE_ROWS].copy_from_slice(&line);
        }
    }
}

/// Where position `index` of a(X^galois) is found in the transform of a(X).
pub fn permuted(index: usize, galois: usize) -> usize {
    let exponent = (2 * bit_reverse(index, LOG_DEGREE) + 1) * galois;
    bit_reverse(exponent / 2 % DEGREE, LOG_DEGREE)
}

/// Rounds `residue`·2^bits/Q, modulo 2^bits, in constant time. 2^50/Q is 1 + 2^-36, to 50 bits.
#[inline]
pub fn switch_modulus(residue: u64, bits: u32) -> u64 {
    let scaled = residue.wrapping_add(residue >> 36).wrapping_add(1 << (Q_BITS - bits - 1));
    scaled >> (Q_BITS - bits) & ((1 << bits) - 1)
}
