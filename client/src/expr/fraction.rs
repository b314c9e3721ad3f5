//! Exact fractions on top of encrypted integers. Only numerators are encrypted: each counts some
//! rational *unit*, which stays in the clear. So a division costs the server nothing, and rounds
//! nothing.

use hearth_schemes::formula::Rational;
use hearth_schemes::ir::Number;
use hearth_schemes::{Result, ensure, refusal};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive};

use crate::Element;

/// Keeps arithmetic on constants quick.
pub(crate) const MAX_BITS: u64 = 1 << 14;

/// Refuses a fraction that has grown past [`MAX_BITS`].
pub(crate) fn check_size(number: &Rational) -> Result<()> {
    ensure!(
        number.numer().bits().max(number.denom().bits()) <= MAX_BITS,
        LimitExceeded,
        "its numbers grow past {MAX_BITS} bits"
    );
    Ok(())
}

/// The largest unit that both are whole multiples of, with the sign of the first.
pub(crate) fn common_unit(a: &Rational, b: &Rational) -> Rational {
    Rational::new(a.numer().gcd(b.numer()) * a.numer().signum(), a.denom().lcm(b.denom()))
}

/// The scalar that brings a numerator to a common unit, given as the `integer` that it is.
pub(crate) fn weight<T: Element>(integer: &BigInt) -> Result<T> {
    let number = match T::IS_EXACT {
        true => integer.to_i128().map(Number::Integer),
        false => integer.to_f64().filter(|x| x.is_finite()).map(|x| Number::Complex(x.into())),
    };
    number.filter(|&number| T::fits(number)).map(T::from_number).ok_or_else(|| {
        refusal!(
            RangeExceeded,
            "bringing its terms to one denominator takes a factor of {} bits, which is too large; \
             use fewer decimals, or the scheme ckks",
            integer.bits()
        )
    })
}

/// The float that is nearest to a fraction, but for rounding.
pub(crate) fn to_float(fraction: &Rational) -> f64 {
    // Both parts may be past a float's range, so only the top bits of each are read.
    let top = |part: &BigInt| {
        let shift = part.bits().saturating_sub(64);
        ((part >> shift).to_f64().unwrap_or(0.0), shift as f64)
    };
    let (numerator, numerator_shift) = top(fraction.numer());
    let (denominator, denominator_shift) = top(fraction.denom());
    numerator / denominator * (numerator_shift - denominator_shift).exp2()
}
