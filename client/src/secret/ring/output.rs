//! CKKS output that does not give the key away.
//!
//! A raw decryption is exactly c0 + c1·s, so with its ciphertext it gives s (Li and Micciancio, ePrint
//! 2020/1533). Noise as large as the tracked error is added, and the sum is rounded. The noise is a
//! function of the key, c1 and the ledger entry, so that repeats cannot be averaged.

use hearth_schemes::ckks::TAIL;
use hearth_schemes::rlwe::{Context, Entry, Fill, Number};
use num_complex::Complex64;

use super::Refusable;
use crate::ciphertext::Packed;
use crate::secret::derived::Prf;
use crate::secret::sample::Sampler;

/// Adding this to a float of less than a third of it rounds that to a whole number.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

/// Adds the noise to the decrypted `values` of `packed`, and rounds them to a power of ten.
pub(in crate::secret) fn blur(
    context: &Context,
    prf: &Prf,
    packed: &Packed,
    entry: &Entry,
    values: &mut [Number],
) -> Refusable<()> {
    let Some(error) = context.raw_error(entry) else { return Ok(()) };
    let mut sampler = Sampler::from_seed(&prf.at(b"output noise", inputs(context, packed, entry)?));
    // Powers of ten from 1 up are exact, which keeps 0.1 from coming out as 0.10000000000000002.
    let exponent = error.log10().floor().clamp(-300.0, 300.0) as i32;
    let multiplier = 10f64.powi(exponent.max(0));
    let divisor = 10f64.powi((-exponent).max(0));
    let steps_in_one = divisor / multiplier;
    let mut blurred = |part: f64| {
        let steps = (part + sampler.gaussian() * (error / TAIL)) * steps_in_one;
        (steps + ROUNDER - ROUNDER) * multiplier / divisor
    };
    for value in values {
        let Complex64 { re, im } = value.complex();
        *value = Number::Complex(Complex64::new(blurred(re), blurred(im)));
    }
    Ok(())
}

/// What the noise is a function of. It leaves out the level, which a download may lower.
fn inputs(context: &Context, packed: &Packed, entry: &Entry) -> Refusable<Vec<Vec<u8>>> {
    let figures = [
        entry.length as f64,
        f64::from(u8::from(entry.fill == Fill::Repeated)),
        entry.scale,
        entry.range.unwrap_or(0.0),
        entry.noise.bits(),
        entry.estimate.slot,
    ];
    let mut inputs = vec![figures.map(f64::to_le_bytes).concat()];
    let format = context.ciphertext_format(entry.limbs, packed.seeded)?;
    for piece in &packed.pieces {
        let words = format.unpack(piece)?;
        let first_limb_of_c1 = &words[words.len() / 2..][..context.degree()];
        inputs.push(first_limb_of_c1.iter().flat_map(|word| word.to_le_bytes()).collect());
    }
    Ok(inputs)
}
