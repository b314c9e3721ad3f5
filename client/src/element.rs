//! The types that vectors hold.

use hearth_kernels::secrecy::declassify;
use hearth_schemes::ir::{Interval, Number};
use hearth_schemes::rlwe::ckks::Domain;
use hearth_schemes::rlwe::{Encryption, Scheme};
use hearth_schemes::{Result, System, ensure};
use num_complex::Complex64;
use subtle::{ConditionallySelectable, ConstantTimeGreater};
use zeroize::Zeroizing;

use crate::ledger::{Range, Shape};
use crate::secret::{all, reveal};

/// A value that can be encrypted: `i64` or `i128` under the exact schemes, `f64` or [`Complex64`]
/// under CKKS, and any but the last under Paillier.
pub trait Element: sealed::Convert + Copy + Send + Sync + 'static {}

pub(crate) mod sealed {
    use super::Number;

    pub trait Convert: Sized {
        const IS_EXACT: bool;
        const IS_COMPLEX: bool;
        fn to_number(self) -> Number;
        fn from_number(number: Number) -> Self;

        /// Whether [`Self::from_number`] loses nothing of an integer.
        fn fits(number: Number) -> bool {
            !Self::IS_EXACT || Self::from_number(number).to_number() == number
        }
    }
}

macro_rules! element {
    ($type:ty, $is_exact:literal, $is_complex:literal, $variant:ident, |$number:ident| $convert:expr) => {
        impl Element for $type {}

        impl sealed::Convert for $type {
            const IS_EXACT: bool = $is_exact;
            const IS_COMPLEX: bool = $is_complex;

            fn to_number(self) -> Number {
                Number::$variant(self.into())
            }

            fn from_number($number: Number) -> Self {
                $convert
            }
        }
    };
}

element!(i64, true, false, Integer, |number| number.integer().unwrap_or(0) as i64);
element!(i128, true, false, Integer, |number| number.integer().unwrap_or(0));
element!(f64, false, false, Complex, |number| number.complex().re);
element!(Complex64, false, true, Complex, |number| number.complex());

pub(crate) fn check_type<T: Element>(system: &System) -> Result<()> {
    let (is_held, held) = match system {
        System::Ring(context) if context.scheme() == Scheme::Ckks => {
            (!T::IS_EXACT, "f64 or Complex64")
        }
        System::Ring(_) | System::Lwe(_) => (T::IS_EXACT, "i64 or i128"),
        System::Paillier(_) => (!T::IS_COMPLEX, "i64, i128 or f64"),
    };
    ensure!(
        is_held,
        InvalidInput,
        "{system} holds {held} values, not {}",
        std::any::type_name::<T>()
    );
    Ok(())
}

/// Values to encrypt, and what the server is told about them. Slices, arrays and vectors convert
/// to this.
///
/// By default their magnitude is private: it is sealed under the secret key, whose holder checks
/// every program. Values that others will compute on, or that a public key encrypts, need
/// [`Self::with_range`].
#[derive(Clone, Copy)]
pub struct Plaintext<'a, T> {
    values: &'a [T],
    range: Range,
    interval: Option<Interval>,
    modulus: Option<u8>,
}

impl<'a, T: Element> Plaintext<'a, T> {
    /// Values whose magnitude is private.
    pub fn new(values: &'a [T]) -> Self {
        Self { values, range: Range::Private, interval: None, modulus: None }
    }

    /// Declares that no magnitude exceeds `range`, and reveals nothing else.
    pub fn with_range(self, range: f64) -> Self {
        Self { range: Range::Declared(range), interval: None, ..self }
    }

    /// Declares that the values are real, and lie from `low` to `high`. CKKS fits functions to that.
    pub fn with_interval(self, low: f64, high: f64) -> Self {
        let interval = Interval { low, high };
        Self { range: Range::Declared(interval.magnitude()), interval: Some(interval), ..self }
    }

    /// Declares no range: arithmetic is modulo the plaintext modulus, and results are centred.
    pub fn wrapping(self) -> Self {
        Self { range: Range::Wrapping, interval: None, ..self }
    }

    /// Uses only the BFV plaintext modulus at `index`. By default a vector is held under all of
    /// them, and may grow to half of their product.
    pub fn under_modulus(self, index: u8) -> Self {
        Self { modulus: Some(index), ..self }
    }

    /// Copies the values, for a key of this kind to encrypt.
    pub(crate) fn prepare(self, encryption: Encryption) -> Result<Prepared> {
        let numbers =
            Zeroizing::new(self.values.iter().map(|value| value.to_number()).collect::<Vec<_>>());
        let largest = largest_magnitude(&numbers);
        ensure!(largest < f64::MAX.sqrt(), InvalidInput, "a value is not finite, or is too large");
        self.interval.map(|interval| check_interval(&numbers, interval)).transpose()?;
        match self.range {
            Range::Private => ensure!(
                encryption == Encryption::SecretKey,
                InvalidInput,
                "a public key cannot keep the values' magnitude private; declare a bound on it with \
                 Plaintext::with_range"
            ),
            Range::Declared(range) => ensure!(
                largest <= range,
                RangeExceeded,
                "a value lies outside the declared range of ±{range}"
            ),
            Range::Wrapping => ensure!(
                T::IS_EXACT,
                InvalidInput,
                "only integers wrap around; fractions need a range"
            ),
        }
        let domain = match (self.interval, self.range) {
            (Some(interval), _) => Some(Domain::Real(interval)),
            (_, Range::Declared(range)) if T::IS_COMPLEX => Some(Domain::Complex(range)),
            (_, Range::Declared(range)) => Some(Domain::Real(Interval::symmetric(range))),
            _ => None,
        };
        let shape = Shape {
            domain,
            length: numbers.len(),
            is_exact: T::IS_EXACT,
            largest,
            range: self.range,
            moduli: self.modulus.map(|index| 1u8.checked_shl(index.into()).unwrap_or(0)),
            encryption,
        };
        Ok(Prepared { numbers, shape })
    }
}

/// A [`Plaintext`] that owns its values, and wipes them.
pub(crate) struct Prepared {
    pub numbers: Zeroizing<Vec<Number>>,
    pub shape: Shape,
}

/// Refuses numbers that are not all in `interval`, without a branch on any one.
fn check_interval(numbers: &[Number], interval: Interval) -> Result<()> {
    interval.check()?;
    let Interval { low, high } = interval;
    let least = low.ceil() as i128;
    let most = high.floor() as i128;
    let is_inside = |number: &Number| match *number {
        Number::Integer(value) => (least <= value) & (value <= most),
        Number::Complex(value) => (low <= value.re) & (value.re <= high) & (value.im == 0.0),
    };
    let declared = if low == -high { format!("±{high}") } else { format!("{low} to {high}") };
    ensure!(
        reveal(all(numbers.iter().map(is_inside))),
        RangeExceeded,
        "a value lies outside the declared range of {declared}"
    );
    Ok(())
}

/// Finds the maximum without a branch on any one value. NaN comes out as NaN.
pub(crate) fn largest_magnitude(numbers: &[Number]) -> f64 {
    match largest_scaled(numbers, 1.0) {
        // The square of a magnitude has overflowed.
        f64::INFINITY => largest_scaled(numbers, 2f64.powi(-600)) * 2f64.powi(600),
        largest => largest,
    }
}

/// The largest magnitude, with any complex numbers multiplied by `factor`.
fn largest_scaled(numbers: &[Number], factor: f64) -> f64 {
    // Non-negative floats are ordered as their bits are.
    let key = |number: &Number| match *number {
        Number::Integer(value) => ((value ^ value >> 127).wrapping_sub(value >> 127)) as u128,
        Number::Complex(value) => (value * factor).norm_sqr().sqrt().abs().to_bits().into(),
    };
    let larger = |a: u128, b: u128| u128::conditional_select(&a, &b, b.ct_gt(&a));
    let mut largest = [numbers.iter().map(key).fold(0, larger)];
    // The ledger and the tolerance decide by it.
    declassify(&mut largest);
    let [largest] = largest;
    match numbers.first() {
        Some(Number::Complex(_)) => f64::from_bits(largest as u64),
        // The conversion may have rounded down.
        _ if (largest as f64 as u128) < largest => (largest as f64).next_up(),
        _ => largest as f64,
    }
}

impl<'a, T: Element> From<&'a [T]> for Plaintext<'a, T> {
    fn from(values: &'a [T]) -> Self {
        Self::new(values)
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Plaintext<'a, T> {
    fn from(values: &'a [T; N]) -> Self {
        Self::new(values)
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Plaintext<'a, T> {
    fn from(values: &'a Vec<T>) -> Self {
        Self::new(values)
    }
}

#[test]
fn the_largest_magnitude_is_never_rounded_down() {
    fn largest<T: Element>(values: &[T]) -> Result<f64> {
        Ok(Plaintext::new(values).prepare(Encryption::SecretKey)?.shape.largest)
    }
    assert_eq!([largest(&[0i64]), largest(&[3i64, -4])], [Ok(0.0), Ok(4.0)]);
    assert_eq!(largest(&[(1i128 << 100) + 1]), Ok(2f64.powi(100).next_up()));
    assert_eq!(largest(&[i128::MIN]), Ok(2f64.powi(127)));
    assert_eq!(largest(&[0.1, -0.3]), Ok(0.3));
    assert!(largest(&[1.0, f64::NAN]).is_err());
    assert_eq!(largest_magnitude(&[Number::Complex(1e200.into())]), 1e200);
}
