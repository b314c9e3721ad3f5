//! A weighted sum as products of powers.
//!
//! These numbers fill a whole plaintext, which a Paillier session's 128-bit slots could not hold.

use hearth_schemes::paillier::Level;
use hearth_schemes::rlwe::Number;
use hearth_schemes::{Result, ensure};
use num_bigint::BigUint;
use num_traits::Float;

use super::EncryptedNumber;
use crate::{Element, MultiExp};

/// Far past the exponent of any `f64`, or of a product of several.
const MAX_EXPONENT: u32 = 1 << 16;

pub(super) struct Sum {
    pub added: MultiExp,
    /// Dividing by this once is far cheaper than raising to negative weights modulo n.
    pub subtracted: Option<MultiExp>,
    pub exponent: i32,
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
        let (odd, power) =
            (bits >> bits.trailing_zeros(), i32::from(power) + bits.trailing_zeros() as i32);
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
            let (weight, own) = (Weight::new(weight.to_number())?, number.exponent);
            ensure!(
                own.unsigned_abs() <= MAX_EXPONENT,
                InvalidInput,
                "the exponent {own} is absurd"
            );
            if weight.magnitude != 0 {
                kept.push((ciphertext, own + weight.exponent, weight));
            }
        }
        let exponent = kept.iter().map(|term| term.1).min().unwrap_or(0);

        // Magnitudes are logarithms here, since they outgrow `f64`. A mantissa counts as at least 1,
        // which also bounds the powers.
        let bits = |&(_, combined, ref weight): &(_, i32, Weight)| {
            let mantissa = (range.log2() - 4.0 * f64::from(combined - weight.exponent)).max(0.0);
            mantissa + (weight.magnitude as f64).log2() + 4.0 * f64::from(combined - exponent)
        };
        let needed = kept.iter().map(bits).fold(0.0, f64::max) + (kept.len().max(1) as f64).log2();
        // Mantissas decode up to n/3, which is more than this.
        let room = level.n.bits() - 3;
        ensure!(
            needed < room as f64,
            RangeExceeded,
            "with numbers up to {range:e} the result may need {:.0} bits, and the key holds {room}; \
             declare a tighter range, or encrypt and weigh with less precision",
            needed.ceil()
        );

        let empty = MultiExp { modulus: level.modulus.clone(), bases: vec![], exponents: vec![] };
        let (mut added, mut subtracted) = (empty.clone(), empty);
        for (ciphertext, combined, weight) in kept {
            let side = if weight.is_negative { &mut subtracted } else { &mut added };
            side.bases.push(ciphertext);
            side.exponents.push(BigUint::from(weight.magnitude) << (4 * (combined - exponent)));
        }
        Ok(Self {
            added,
            subtracted: Some(subtracted).filter(|side| !side.bases.is_empty()),
            exponent,
        })
    }
}
