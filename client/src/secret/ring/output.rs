//! CKKS output that does not give the key away.
//!
//! A raw decryption is exactly c0 + c1·s, so with its ciphertext it gives s (Li and Micciancio, ePrint
//! 2020/1533). Noise as large as the tracked error is added, and the sum is rounded. The noise is a
//! function of the key, c1 and its own size. So a repeat gives the same output. Sums and products with
//! plaintext constants keep c1, and give one sample for each larger size: averaging all of those
//! removes under half of the noise.

use hearth_schemes::ir::Number;
use hearth_schemes::rlwe::ckks::TAIL;
use hearth_schemes::rlwe::{Context, LedgerEntry};
use num_complex::Complex64;

use super::Refusable;
use crate::ciphertext::Packed;
use crate::secret::derived::Prf;
use crate::secret::sample::Sampler;

/// Adding this to a float of less than a third of it rounds that to a whole number.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

/// The noise takes only this many sizes for each doubling, so that like ledger entries share one.
const SIZES_IN_A_BIT: f64 = 4.0;

/// Adds the noise to the decrypted `values` of `packed`, and rounds them to a power of ten.
pub(in crate::secret) fn blur(
    context: &Context,
    prf: &Prf,
    packed: &Packed,
    entry: &LedgerEntry,
    values: &mut [Number],
) -> Refusable<()> {
    let Some(error) = context.raw_error(entry) else { return Ok(()) };
    let size = ((error * entry.scale).log2() * SIZES_IN_A_BIT).floor();
    let deviation = (size / SIZES_IN_A_BIT).exp2() / entry.scale / TAIL;
    let mut inputs = vec![size.to_le_bytes().to_vec()];
    inputs.extend(first_limbs_of_c1(context, packed, entry)?);
    let mut sampler = Sampler::from_seed(&prf.at(b"output noise", inputs));
    // Powers of ten from 1 up are exact, which keeps 0.1 from coming out as 0.10000000000000002.
    let exponent = error.log10().floor().clamp(-300.0, 300.0) as i32;
    let multiplier = 10f64.powi(exponent.max(0));
    let divisor = 10f64.powi((-exponent).max(0));
    let steps_in_one = divisor / multiplier;
    let mut blurred = |part: f64| {
        let steps = (part + sampler.gaussian() * deviation) * steps_in_one;
        (steps + ROUNDER - ROUNDER) * multiplier / divisor
    };
    for value in values {
        let Complex64 { re, im } = value.complex();
        *value = Number::Complex(Complex64::new(blurred(re), blurred(im)));
    }
    Ok(())
}

/// The first limb of each ciphertext's c1, which is the same at every level.
fn first_limbs_of_c1(
    context: &Context,
    packed: &Packed,
    entry: &LedgerEntry,
) -> Refusable<Vec<Vec<u8>>> {
    let format = context.ciphertext_format(entry.limbs, packed.seeded)?;
    let first_limb = |piece| {
        let words = format.unpack(piece)?;
        let limb = &words[words.len() / 2..][..context.degree()];
        Ok(limb.iter().flat_map(|word| word.to_le_bytes()).collect())
    };
    packed
        .pieces
        .iter()
        .take(context.ciphertext_count(entry))
        .map(|piece| first_limb(&piece[..]))
        .collect()
}
