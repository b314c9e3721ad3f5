//! YASHE over x^4096 + 1, with q = 2^127 − 1, t = 2^10 and 32-bit digits.
//!
//! **It is broken.** Attacks on overstretched NTRU apply from q ≈ 2^22 at this degree, so it has no
//! security level. It has no slots either: a vector is a polynomial's coefficients, and a product
//! is that of the polynomials.

use hearth_kernels::ring::mersenne::{DIGIT_BITS, DIGITS};

use crate::compile::{Lowering, Rules, SlotRules, Value};
use crate::ir::round_up;
use crate::rlwe::noise::random_norm;
use crate::rlwe::{Bound, Context, Encryption, LedgerEntry, Op, Parameters, Scheme};
use crate::{Result, ensure};

/// N.
pub const DEGREE: usize = 4096;

/// t.
pub const PLAIN_MODULUS: u64 = 1 << 10;

/// The difference of two 128-bit popcounts.
const ERROR_VARIANCE: f64 = 64.0;

pub(crate) struct Yashe;

pub(crate) fn parameters() -> Parameters {
    Parameters { plain_moduli: vec![PLAIN_MODULUS], ..Parameters::empty(Scheme::Yashe, DEGREE) }
}

pub(crate) fn check(given: &Parameters, allow_insecure: bool) -> Result<()> {
    ensure!(
        *given == parameters(),
        InvalidInput,
        "yashe has one parameter set: degree 4096, plaintext modulus 1024 and no primes"
    );
    ensure!(
        allow_insecure,
        Insecure,
        "yashe is broken, and kept only for research; use bfv, or allow insecure parameters on both \
         client and server (--allow-insecure)"
    );
    Ok(())
}

/// The norms of an error, of t·g and of the secret f = t·f′ + 1.
fn norms(context: &Context) -> [f64; 3] {
    let scaled_secret = PLAIN_MODULUS as f64 * context.noise.secret;
    [random_norm(context.noise.degree, ERROR_VARIANCE), scaled_secret, scaled_secret + 1.0]
}

fn invariant(noise: f64) -> Bound {
    Bound::from(noise) * PLAIN_MODULUS as f64 / Bound::from_bits(127.0)
}

pub(crate) fn add(lowering: &mut Lowering, a: &Value, b: &Value, subtract: bool) -> Result<Value> {
    let length = a.entry.length.max(b.entry.length);
    let noise = a.entry.noise + b.entry.noise;
    lowering.build(a, LedgerEntry { length, noise, ..a.entry.clone() }, |lowering, index, _| {
        lowering.op(Op::MersenneAdd { subtract }, &[a.nodes[index], b.nodes[index]])
    })
}

/// Corrects a product's length and range, since each coefficient is a sum of products.
pub(crate) fn convolve(product: &mut LedgerEntry, a: &LedgerEntry, b: &LedgerEntry) {
    product.length = (a.length + b.length - 1).min(DEGREE);
    product.range = product.range.map(|range| round_up(range * a.length.min(b.length) as f64));
}

impl Rules for Yashe {
    fn fresh_noise(&self, context: &Context, _: &LedgerEntry, _: Encryption) -> Bound {
        let [error, scaled_secret, secret] = norms(context);
        invariant(secret * (context.noise.degree / 2.0 + error) + scaled_secret * error)
    }

    fn budget(&self, _: &Context, entry: &LedgerEntry) -> f64 {
        -1.0 - entry.noise.bits()
    }

    fn multiply(&self, lowering: &mut Lowering, a: &Value, b: &Value) -> Result<Value> {
        let [error, scaled_secret, secret] = norms(lowering.context);
        let uniform = lowering.context.noise.uniform;
        let digits = DIGITS as f64 * f64::from(DIGIT_BITS).exp2() * uniform;
        let noise = (a.entry.noise + b.entry.noise) * (PLAIN_MODULUS as f64 * secret * uniform)
            + a.entry.noise * b.entry.noise
            + invariant(secret * secret * uniform + digits * error * (secret + scaled_secret));
        lowering
            .product([a, b], LedgerEntry { noise, ..a.entry.clone() }, |_, _| Op::MersenneMultiply)
    }

    fn slots(&self) -> Option<&dyn SlotRules> {
        None
    }
}
