//! A weighted sum as products of powers.
//!
//! These numbers fill a whole plaintext, which a Paillier session's 128-bit slots could not hold.

use hearth_schemes::additive::paillier::Level;
use hearth_schemes::ir::Number;
use hearth_schemes::{Result, ensure};
use num_bigint::BigUint;
use num_traits::Float;

use super::EncryptedNumber;
use crate::{Element, MultiExp};

/// Far past the exponent of any `f64`, or of a product of several.
const MAX_EXPONENT: u32 = 1 << 16;

/// One step holds every digit of any `f64` weight from 10^-22 up.
const EXPONENT_STEP: i32 = 32;

pub(super) struct Sum {
    pub added: MultiExp,
    /// Dividing by this once is far cheaper than raising to negative weights modulo n.
    pub subtracted: MultiExp,
    pub exponents: Exponents,
}

/// The powers of 16 that a sum's mantissa goes with.
pub(super) struct Exponents {
    /// The highest that is exact, which keeps the powers short. It depends on the weights.
    pub computed: i32,
    /// The result's, which anyone can read. It depends only on the numbers' exponents, and on the
    /// weights' in steps of [`EXPONENT_STEP`].
    pub published: i32,
}

/// Exactly ±`magnitude`·16^`exponent`.
struct Weight {
    is_negative: bool,
    magnitude: u128,
    exponent: i32,
}

impl Weight {
    fn new(number: Number) -> Result<Self> {
        let value = match number {
            Number::Integer(value) => {
                return Ok(Self {
                    is_negative: value < 0,
                    magnitude: value.unsigned_abs(),
                    exponent: 0,
                });
            }
            Number::Complex(value) => value,
        };
        ensure!(
            value.re.is_finite() && value.im == 0.0,
            InvalidInput,
            "a weight is not a finite real"
        );
        let (bits, power, sign) = value.re.integer_decode();
        if bits == 0 {
            return Self::new(Number::ZERO);
        }
        let odd = bits >> bits.trailing_zeros();
        let power = i32::from(power) + bits.trailing_zeros() as i32;
        let magnitude = u128::from(odd) << power.rem_euclid(4);
        Ok(Self { is_negative: sign < 0, magnitude, exponent: power.div_euclid(4) })
    }
}

impl Sum {
    pub fn new<T: Element>(
        level: &Level,
        terms: &[(&EncryptedNumber, T)],
        range: f64,
    ) -> Result<Self> {
        let ciphertexts: Vec<_> = terms.iter().map(|term| term.0.ciphertext.clone()).collect();
        level.check_ciphertexts(&ciphertexts, 0)?;
        let mut kept = Vec::new();
        for (ciphertext, &(number, weight)) in ciphertexts.into_iter().zip(terms) {
            let own = number.exponent;
            ensure!(
                own.unsigned_abs() <= MAX_EXPONENT,
                InvalidInput,
                "the exponent {own} is absurd"
            );
            let weight = Weight::new(weight.to_number())?;
            if weight.magnitude != 0 {
                kept.push(Term { ciphertext, exponent: own + weight.exponent, weight });
            }
        }

        let lowest_number = terms.iter().map(|(number, _)| number.exponent).min().unwrap_or(0);
        let ceiling = if T::IS_EXACT { 0 } else { -EXPONENT_STEP };
        let lowest_weight = kept.iter().map(|term| term.weight.exponent).fold(ceiling, i32::min);
        let published = lowest_number + lowest_weight.div_euclid(EXPONENT_STEP) * EXPONENT_STEP;
        let computed = kept.iter().map(|term| term.exponent).min().unwrap_or(published);
        check_room(level, &kept, range, published)?;

        let empty = MultiExp { modulus: level.modulus.clone(), bases: vec![], exponents: vec![] };
        let mut added = empty.clone();
        let mut subtracted = empty;
        for Term { ciphertext, exponent, weight } in kept {
            let side = if weight.is_negative { &mut subtracted } else { &mut added };
            side.bases.push(ciphertext);
            side.exponents.push(BigUint::from(weight.magnitude) << (4 * (exponent - computed)));
        }
        Ok(Self { added, subtracted, exponents: Exponents { computed, published } })
    }
}

/// A number with a weight that is not zero.
struct Term {
    ciphertext: BigUint,
    weight: Weight,
    /// The number's and the weight's, added.
    exponent: i32,
}

/// Refuses a sum of numbers up to `range` whose mantissa at `exponent` might overflow.
fn check_room(level: &Level, terms: &[Term], range: f64, exponent: i32) -> Result<()> {
    // Magnitudes are logarithms here, since they outgrow `f64`. A mantissa counts as at least 1,
    // which also bounds the powers.
    let bits = |term: &Term| {
        let own = term.exponent - term.weight.exponent;
        let mantissa = (range.log2() - 4.0 * f64::from(own)).max(0.0);
        mantissa + (term.weight.magnitude as f64).log2() + 4.0 * f64::from(term.exponent - exponent)
    };
    let needed = terms.iter().map(bits).fold(0.0, f64::max) + (terms.len().max(1) as f64).log2();
    // Mantissas decode up to n/3, which is more than this.
    let room = level.n.bits() - 3;
    ensure!(
        needed < room as f64,
        RangeExceeded,
        "with numbers up to {range:.1e} the result may need {:.0} bits, and the key holds {room}; \
         give a smaller bound on the numbers, or encrypt and weigh with less precision",
        needed.ceil()
    );
    Ok(())
}
