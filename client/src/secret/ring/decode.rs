//! From phases to values.

use hearth_kernels::ring::{Conversion, Modulus};
use hearth_schemes::Result;
use hearth_schemes::ir::Number;
use hearth_schemes::rlwe::{Context, LedgerEntry, Scheme};
use num_complex::Complex64;
use zeroize::Zeroizing;

use super::Words;
use crate::secret::check::{Decrypted, all};

/// Rewrites one limb of residues for each prime as mixed-radix digits (Garner). With each digit
/// read as centred, d0 + q0·(d1 + q1·(…)) is the centred value.
fn to_mixed_radix(limbs: &mut [&mut [u64]], primes: &[Modulus]) {
    for (index, &source) in primes.iter().enumerate() {
        let (done, later) = limbs.split_at_mut(index + 1);
        for (limb, &prime) in later.iter_mut().zip(&primes[index + 1..]) {
            let divisor = prime.factor(prime.invert(source.value()));
            for (value, &digit) in limb.iter_mut().zip(done[index].iter()) {
                *value = prime.scale(prime.subtract(*value, prime.lift(digit, source)), divisor);
            }
        }
    }
}

/// The centred digits at one position with their radices, most significant first.
fn digits<'a>(
    limbs: &'a [&mut [u64]],
    primes: &'a [Modulus],
    position: usize,
) -> impl Iterator<Item = (i64, u64)> + 'a {
    limbs
        .iter()
        .zip(primes)
        .rev()
        .map(move |(limb, prime)| (prime.centre(limb[position]), prime.value()))
}

/// Whether `multiple` times a phase leaves this much budget: no coefficient is past Q/2^(budget + 1).
fn has_budget(phase: &[u64], primes: &[Modulus], multiple: u64, budget: f64) -> bool {
    const ROUNDING: f64 = 1e-6;
    let mut noise = Zeroizing::new(phase.to_vec());
    let mut limbs: Vec<_> = noise.chunks_exact_mut(phase.len() / primes.len()).collect();
    for (limb, prime) in limbs.iter_mut().zip(primes) {
        let factor = prime.factor(prime.reduce(multiple));
        limb.iter_mut().for_each(|value| *value = prime.scale(*value, factor));
    }
    to_mixed_radix(&mut limbs, primes);
    let bits = |prime: &Modulus| (prime.value() as f64).log2();
    let mut bound_bits = primes.iter().map(bits).sum::<f64>() - 1.0 - budget + ROUNDING;
    all(limbs.iter().zip(primes).map(|(limb, prime)| {
        // The lower digits are worth less than half of one of these.
        let most = (bound_bits.exp2() + 0.5).min(prime.value() as f64) as i64;
        bound_bits -= bits(prime);
        all(limb
            .iter()
            .map(|&digit| prime.centre(digit))
            .map(|digit| (-most <= digit) & (digit <= most)))
    }))
}

/// BGV's values are the phase modulo t, over the correction factor. BFV's are round(t·phase/Q),
/// which modulo t is −[t·phase]_Q/Q.
pub(super) fn exact(
    context: &Context,
    entry: &LedgerEntry,
    phases: Vec<Words>,
) -> Result<Decrypted> {
    let primes = context.ring()?.moduli(0..entry.limbs);
    let mut plain_moduli = Vec::new();
    let mut residues = Vec::new();
    let mut is_sound = true;
    for (index, phases) in entry.modulus_indices().zip(phases.chunks(context.chunk_count(entry))) {
        let plain = context.plain_modulus(index)?;
        let (before, after) = match context.scheme() {
            Scheme::Bfv => (plain.value(), plain.negate(plain.invert(plain.product_of(&primes)))),
            _ => (1, plain.invert(entry.correction)),
        };
        let conversion = Conversion::new(&primes, &[plain], |_| before, |_| after);
        let mut slots = Zeroizing::new(Vec::with_capacity(phases.len() * context.degree()));
        for phase in phases {
            is_sound &= has_budget(phase, &primes, before, context.noise_budget(entry));
            let mut poly = Zeroizing::new(vec![0; context.degree()]);
            conversion.apply(phase, &mut poly);
            slots.extend_from_slice(&context.decode_residues(&mut poly, index)?);
        }
        plain_moduli.push(plain);
        residues.push(slots);
    }

    let mut limbs: Vec<_> = residues.iter_mut().map(|slots| &mut slots[..]).collect();
    to_mixed_radix(&mut limbs, &plain_moduli);
    let value = |position| {
        let horner = |sum: i128, (digit, radix): (i64, u64)| {
            sum.wrapping_mul(radix.into()).wrapping_add(digit.into())
        };
        Number::Integer(digits(&limbs, &plain_moduli, position).fold(0, horner))
    };
    let slots = (0..context.chunk_count(entry) * context.slot_count()).map(value);
    Ok(Decrypted { slots: Zeroizing::new(slots.collect()), is_sound })
}

pub(super) fn approximate(
    context: &Context,
    entry: &LedgerEntry,
    phases: Vec<Words>,
) -> Result<Decrypted> {
    let primes = context.ring()?.moduli(0..entry.limbs);
    let mut numbers = Zeroizing::new(Vec::with_capacity(phases.len() * context.slot_count()));
    for mut phase in phases {
        let mut limbs: Vec<_> = phase.chunks_exact_mut(context.degree()).collect();
        to_mixed_radix(&mut limbs, &primes);
        let unit = entry.scale.recip();
        let coefficient = |position| {
            let horner =
                |sum: f64, (digit, radix): (i64, u64)| sum * radix as f64 + digit as f64 * unit;
            digits(&limbs, &primes, position).fold(0.0, horner)
        };
        let coefficients =
            Zeroizing::new((0..context.degree()).map(coefficient).collect::<Vec<_>>());
        let slots = context.decode_complex(&coefficients)?;
        numbers.extend(slots.iter().map(|&[re, im]| Number::Complex(Complex64::new(re, im))));
    }
    Ok(Decrypted { slots: numbers, is_sound: true })
}
