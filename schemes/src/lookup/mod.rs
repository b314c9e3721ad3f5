//! The public half of private lookup and similarity search: what their byte tables hold.
//!
//! [`hearth_kernels::scan`] multiplies a table by encrypted weights. A *keyed table* has a row of entries for
//! each hash of a key, and a query weighs one row. An *index* has a column for each vector, and a query
//! weighs the rows of the nearest clusters by its own coordinates.

pub mod clusters;
pub mod index;
pub mod keyed;
pub mod row;
pub mod vectors;

use std::borrow::Cow;

use hearth_kernels::scan::{DEGREE, DIGIT_BITS, Geometry, KEY_ROWS, MASK_BITS, Q, SELECTOR_BITS};
use rayon::prelude::*;

use crate::rlwe::expand_seed;

/// What a table's public polynomials are derived from.
pub type Seed = [u8; 32];

/// An error is the difference of two popcounts of this many bits.
pub const ERROR_BITS: u32 = 21;

/// A table of text to publish, or to put in a published one.
pub trait Records: Send + Sync + 'static {
    /// The columns' names.
    fn columns(&self) -> &[String];

    /// The number of records.
    fn count(&self) -> usize;

    /// The text of one `record` in one `column`.
    fn cell(&self, record: usize, column: usize) -> Cow<'_, str>;
}

impl Records for Box<dyn Records> {
    fn columns(&self) -> &[String] {
        (**self).columns()
    }

    fn count(&self) -> usize {
        (**self).count()
    }

    fn cell(&self, record: usize, column: usize) -> Cow<'_, str> {
        (**self).cell(record, column)
    }
}

/// The transforms of a table's public polynomials. Number i is expanded from the seed, then the table's
/// `body_bits` as a byte, and then i as two little-endian bytes.
pub fn polynomials(seed: &Seed, geometry: Geometry) -> Vec<u64> {
    let polynomial = |index: usize| {
        let own = [seed, &[geometry.body_bits as u8][..], &(index as u16).to_le_bytes()].concat();
        expand_seed(&own, &[Q - 1], DEGREE)
    };
    (0..geometry.polynomials()).into_par_iter().flat_map_iter(polynomial).collect()
}

/// The deviation of a column's noise before its body is rounded, where the modulus is 2^32. The column's
/// bytes have this `squared_norm`. Roundings and digits are taken to be uniform.
pub fn noise_deviation(squared_norm: f64) -> f64 {
    let degree = DEGREE as f64;
    let uniform = |width: f64| width * width / 12.0;
    let rounded_to = |bits: u32| uniform(f64::from(32 - bits).exp2());
    let error = f64::from(ERROR_BITS) / 2.0;
    let secret = 2.0 / 3.0;
    let digit = f64::from(DIGIT_BITS).exp2();
    let key_switch = degree * (uniform(Q as f64 / digit) * error + uniform(digit) * secret);
    let packing = degree * key_switch * (32f64.exp2() / Q as f64).powi(2);
    let mask = degree * rounded_to(MASK_BITS) * secret;
    let selector = squared_norm * rounded_to(SELECTOR_BITS);
    let keys = KEY_ROWS as f64 * uniform(256.0) * rounded_to(32);
    (packing + mask + selector + keys).sqrt()
}

#[test]
fn the_worst_table_fails_less_often_than_one_time_in_2_to_the_128() {
    let margin = f64::from((1 << 23) - (1 << (31 - keyed::BODY_BITS)));
    let deviations = margin / noise_deviation((keyed::MAX_HEIGHT << 14) as f64);
    let failure = 2.0 * keyed::MAX_WIDTH as f64 * (-deviations * deviations / 2.0).exp();
    assert!((-170.0..-128.0).contains(&failure.log2()), "{}", failure.log2());
}
