//! Exact numbers from and to decimal text.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, Zero};

use super::Rational;

/// Of a fraction whose decimals never end.
const SIGNIFICANT_DIGITS: i64 = 20;

/// `units` times ten to the power of `-places`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Decimal {
    /// The digits, without the point.
    pub units: i128,
    /// Digits after the point. The last of them is not zero.
    pub places: u32,
}

impl Decimal {
    /// The most places. Ten to this power fits `units`.
    pub const MAX_PLACES: u32 = 38;

    /// Reads text like `-12.50`, `.5` or `1.2e-3`. `None` also if it has over 38 digits or places.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_rounded(text, u32::MAX)
    }

    /// Reads text as [`Self::parse`] does, rounded to at most `places` decimals. A half goes to the
    /// even neighbour. The digits that are rounded away do not count against the limit.
    pub fn parse_rounded(text: &str, places: u32) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        if whole.len() + fraction.len() == 0 || !is_digits(whole) || !is_digits(fraction) {
            return None;
        }
        let fraction = fraction.trim_end_matches('0');
        let written_places = fraction.len() as i64 - i64::from(exponent.parse::<i16>().ok()?);
        let kept_places = written_places.min(places.into());
        let kept_digits = (whole.len() + fraction.len()) as i64 - (written_places - kept_places);
        let Ok(kept_digits) = usize::try_from(kept_digits) else { return Some(Self::default()) };

        let mut digits = whole.bytes().chain(fraction.bytes()).map(|byte| byte - b'0');
        let mut units = 0i128;
        for digit in digits.by_ref().take(kept_digits) {
            units = units.checked_mul(10)?.checked_add(digit.into())?;
        }
        let rounds_up = match digits.next() {
            Some(5) => units % 2 == 1 || digits.any(|digit| digit > 0),
            next => next > Some(5),
        };
        let units = units.checked_add(rounds_up.into())?;
        Self::reduced(if mantissa.starts_with('-') { -units } else { units }, kept_places)
    }

    /// `units` over ten to the power of `places`, with no trailing zeros among its decimals.
    fn reduced(mut units: i128, mut places: i64) -> Option<Self> {
        while places < 0 {
            units = units.checked_mul(10)?;
            places += 1;
        }
        while places > 0 && units % 10 == 0 {
            units /= 10;
            places -= 1;
        }
        (places <= Self::MAX_PLACES.into()).then_some(Self { units, places: places as u32 })
    }

    /// Its digits when it is written with `places` decimals, if that loses nothing.
    pub fn units_at(self, places: u32) -> Option<i128> {
        self.units.checked_mul(10i128.checked_pow(places.checked_sub(self.places)?)?)
    }
}

impl From<Decimal> for Rational {
    fn from(decimal: Decimal) -> Self {
        Self::new(decimal.units.into(), power_of_ten(decimal.places.into()))
    }
}

fn power_of_ten(exponent: i64) -> BigInt {
    BigInt::from(10).pow(exponent.max(0) as u32)
}

/// The places after which its decimals end, if they do.
fn terminating_places(value: &Rational) -> Option<i64> {
    let twos = value.denom().trailing_zeros().unwrap_or(0);
    let mut rest = value.denom() >> twos;
    let mut fives = 0;
    while (&rest % 5u8).is_zero() {
        (rest, fives) = (rest / 5, fives + 1);
    }
    (rest == 1.into()).then_some(twos.max(fives) as i64)
}

/// Decimal text with no exponent: exact if it can be, and otherwise to 20 significant digits.
pub fn to_text(value: &Rational) -> String {
    let numerator = value.numer().abs();
    let denominator = value.denom();
    let places = terminating_places(value).unwrap_or_else(|| {
        let digits = |number: &BigInt| number.to_string().len() as i64;
        let gap = digits(&numerator) - digits(denominator);
        let leads = &numerator * power_of_ten(-gap) >= denominator * power_of_ten(gap);
        SIGNIFICANT_DIGITS - gap - i64::from(leads)
    });
    let divisor = denominator * power_of_ten(-places);
    let rounded = (numerator * power_of_ten(places) * 2u8 + &divisor).div_floor(&(divisor * 2u8));
    let digits = (rounded * power_of_ten(-places)).to_string();
    let places = places.max(0) as usize;
    let digits = "0".repeat((places + 1).saturating_sub(digits.len())) + &digits;
    let (whole, fraction) = digits.split_at(digits.len() - places);
    let sign = if value.is_negative() { "-" } else { "" };
    let fraction = fraction.trim_end_matches('0');
    format!("{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })
}
