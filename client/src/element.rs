//! The types that vectors hold.

use hearth_kernels::secrecy::declassify;
use hearth_proto::v1;
use hearth_schemes::rlwe::{Number, Scheme};
use hearth_schemes::{Result, System, ensure, refusal};
use num_complex::Complex64;
use subtle::{ConditionallySelectable, ConstantTimeGreater};
use zeroize::Zeroizing;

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

/// Plaintext operands, as the server takes them.
pub(crate) fn to_message<T: Element>(values: &[T]) -> Result<v1::Plain> {
    let mut plain = v1::Plain::default();
    for value in values {
        match value.to_number() {
            Number::Integer(value) => {
                let wide = |_| {
                    refusal!(
                        LimitExceeded,
                        "a plaintext operand must fit 64 bits, and {value} does not"
                    )
                };
                plain.integers.push(value.try_into().map_err(wide)?);
            }
            Number::Complex(value) => {
                plain.reals.push(value.re);
                plain.imaginary.push(value.im);
            }
        }
    }
    if plain.imaginary.iter().all(|&part| part == 0.0) {
        plain.imaginary.clear();
    }
    Ok(plain)
}

#[derive(Clone, Copy)]
enum Range {
    FromValues,
    Declared(f64),
    Wrapping,
}

/// Values to encrypt, and what the server is told about them. Slices, arrays and vectors convert
/// to this.
///
/// The server needs a bound on the values to refuse results that would wrap around. By default it
/// learns their largest magnitude, rounded up to a power of two.
#[derive(Clone, Copy)]
pub struct Plaintext<'a, T> {
    values: &'a [T],
    range: Range,
    modulus: Option<u8>,
}

impl<'a, T: Element> Plaintext<'a, T> {
    /// Values with the default range.
    pub fn new(values: &'a [T]) -> Self {
        Self { values, range: Range::FromValues, modulus: None }
    }

    /// Declares that no magnitude exceeds `range`, and reveals nothing else.
    pub fn with_range(self, range: f64) -> Self {
        Self { range: Range::Declared(range), ..self }
    }

    /// Declares no range: arithmetic is modulo the plaintext modulus, and results are centred.
    pub fn wrapping(self) -> Self {
        Self { range: Range::Wrapping, ..self }
    }

    /// Uses only the BFV plaintext modulus at `index`. By default a vector is held under all of
    /// them, and may grow to half of their product.
    pub fn under_modulus(self, index: u8) -> Self {
        Self { modulus: Some(index), ..self }
    }

    /// Copies the values and settles their range.
    pub(crate) fn prepare(self) -> Result<Prepared> {
        let numbers =
            Zeroizing::new(self.values.iter().map(|value| value.to_number()).collect::<Vec<_>>());
        let largest = largest_magnitude(&numbers);
        ensure!(largest.is_finite(), InvalidInput, "a value is not finite, or is too large");
        let range = match self.range {
            Range::FromValues => Some(power_of_two_above(largest)),
            Range::Declared(range) => {
                ensure!(
                    largest <= range,
                    RangeExceeded,
                    "a value lies outside the declared range of ±{range}"
                );
                Some(range)
            }
            Range::Wrapping => {
                ensure!(
                    T::IS_EXACT,
                    InvalidInput,
                    "only integers wrap around; fractions need a range"
                );
                None
            }
        };
        let moduli = self.modulus.map(|index| 1u8.checked_shl(index.into()).unwrap_or(0));
        Ok(Prepared { numbers, is_exact: T::IS_EXACT, range, moduli })
    }
}

/// A [`Plaintext`] that owns its values, and wipes them.
pub(crate) struct Prepared {
    pub numbers: Zeroizing<Vec<Number>>,
    pub is_exact: bool,
    pub range: Option<f64>,
    pub moduli: Option<u8>,
}

/// Finds the maximum without a branch on any one value. NaN comes out as NaN.
fn largest_magnitude(numbers: &[Number]) -> f64 {
    // Non-negative floats are ordered as their bits are.
    let key = |number: &Number| match *number {
        Number::Integer(value) => ((value ^ value >> 127).wrapping_sub(value >> 127)) as u128,
        Number::Complex(value) => value.norm_sqr().sqrt().abs().to_bits().into(),
    };
    let larger = |a: u128, b: u128| u128::conditional_select(&a, &b, b.ct_gt(&a));
    let mut largest = [numbers.iter().map(key).fold(0, larger)];
    // It is about to be rounded up and told to the server, or compared with a declared range.
    declassify(&mut largest);
    let [largest] = largest;
    match numbers.first() {
        Some(Number::Complex(_)) => f64::from_bits(largest as u64),
        // The conversion may have rounded down.
        _ if (largest as f64 as u128) < largest => (largest as f64).next_up(),
        _ => largest as f64,
    }
}

/// At least `value`, and 1 for zero.
fn power_of_two_above(value: f64) -> f64 {
    const FRACTION: u64 = (1 << 52) - 1;
    if value == 0.0 { 1.0 } else { f64::from_bits((value.to_bits() + FRACTION) & !FRACTION) }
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
fn the_default_range_is_the_next_power_of_two() {
    let exact = |values: &[i128]| Plaintext::new(values).prepare().unwrap().range.unwrap();
    assert_eq!([exact(&[0]), exact(&[3, -4]), exact(&[-5, 1])], [1.0, 4.0, 8.0]);
    assert_eq!([exact(&[(1 << 100) + 1]), exact(&[i128::MIN])], [2f64.powi(101), 2f64.powi(127)]);
    let approximate = |values: &[f64]| Plaintext::new(values).prepare().map(|p| p.range.unwrap());
    assert_eq!(approximate(&[0.1, -0.3]), Ok(0.5));
    assert!(approximate(&[1.0, f64::NAN]).is_err());
}
