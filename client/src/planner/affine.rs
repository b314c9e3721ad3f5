//! Fractions on top of encrypted integers.
//!
//! Constants stay in the clear for as long as they can, so a division costs the server nothing and
//! rounds nothing.

use hearth_schemes::formula::Rational;
use hearth_schemes::{ensure, refusal};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, ToPrimitive, Zero};

use super::Refusable;
use super::column::Unit;
use crate::Expr;

/// Keeps arithmetic on constants quick.
const MAX_BITS: u64 = 1 << 14;

/// `factor` times an encrypted number, plus `offset`.
#[derive(Clone)]
pub(super) struct Affine<T> {
    /// Absent just when the factor is zero.
    pub encrypted: Option<Encrypted<T>>,
    pub factor: Rational,
    pub offset: Rational,
}

#[derive(Clone)]
pub(super) struct Encrypted<T> {
    pub expr: Expr<T>,
    /// About its largest magnitude. The ledger has the last word.
    pub range: f64,
    /// One value stands for every row, as in `0*y + sum(x)`.
    pub is_single: bool,
}

pub(super) fn check_size(number: &Rational) -> Refusable<()> {
    ensure!(
        number.numer().bits().max(number.denom().bits()) <= MAX_BITS,
        LimitExceeded,
        "its numbers grow past {MAX_BITS} bits"
    );
    Ok(())
}

/// The largest fraction that both are whole multiples of, with the sign of the first.
fn common_unit(a: &Rational, b: &Rational) -> Rational {
    Rational::new(a.numer().gcd(b.numer()) * a.numer().signum(), a.denom().lcm(b.denom()))
}

fn scalar<T: Unit>(weight: &Rational) -> Refusable<(T, f64)> {
    let weight = weight.to_integer();
    let converted = T::from_weight(&weight).zip(weight.abs().to_f64());
    converted.ok_or_else(|| {
        refusal!(
            RangeExceeded,
            "bringing its terms to one denominator takes a factor of {} bits, which is too large; \
             use fewer decimals, or the scheme ckks",
            weight.bits()
        )
    })
}

impl<T: Unit> Encrypted<T> {
    fn times(&self, weight: &Rational) -> Refusable<Self> {
        if weight.is_one() {
            return Ok(self.clone());
        }
        let (weight, magnitude) = scalar::<T>(weight)?;
        Ok(Self { expr: &self.expr * weight, range: self.range * magnitude, ..*self })
    }
}

impl<T: Unit> Affine<T> {
    pub fn constant(offset: Rational) -> Self {
        Self { encrypted: None, factor: Rational::zero(), offset }
    }

    pub fn new(encrypted: Encrypted<T>, factor: Rational) -> Self {
        Self { encrypted: Some(encrypted), factor, offset: Rational::zero() }
    }

    /// Whether every row has the same value.
    pub fn is_single(&self) -> bool {
        self.encrypted.as_ref().is_none_or(|encrypted| encrypted.is_single)
    }

    pub fn map(&self, change: impl FnOnce(&Encrypted<T>) -> Encrypted<T>) -> Self {
        Self { encrypted: self.encrypted.as_ref().map(change), ..self.clone() }
    }

    pub fn add(&self, other: &Self) -> Refusable<Self> {
        let offset = &self.offset + &other.offset;
        let (Some(a), Some(b)) = (&self.encrypted, &other.encrypted) else {
            let either = if self.encrypted.is_some() { self } else { other };
            return Ok(Self { offset, ..either.clone() });
        };
        let factor = common_unit(&self.factor, &other.factor);
        let (a, weight) = (a.times(&(&self.factor / &factor))?, &other.factor / &factor);
        let b = b.times(&weight.abs())?;
        let expr = if weight.is_negative() { a.expr - b.expr } else { a.expr + b.expr };
        let encrypted =
            Encrypted { expr, range: a.range + b.range, is_single: a.is_single && b.is_single };
        Ok(Self { encrypted: Some(encrypted), factor, offset })
    }

    pub fn multiply(&self, other: &Self) -> Refusable<Self> {
        let product = match (self.folded_for(other)?, other.folded_for(self)?) {
            (Some((a, a_factor)), Some((b, b_factor))) => Self::new(
                Encrypted {
                    expr: a.expr * b.expr,
                    range: a.range * b.range,
                    is_single: a.is_single && b.is_single,
                },
                a_factor * b_factor,
            ),
            _ if other.encrypted.is_none() => self.scaled(&other.offset),
            _ => other.scaled(&self.offset),
        };
        check_size(&product.factor).and(check_size(&product.offset)).map(|()| product)
    }

    fn scaled(&self, by: &Rational) -> Self {
        let encrypted = self.encrypted.clone().filter(|_| !by.is_zero());
        Self { encrypted, factor: &self.factor * by, offset: &self.offset * by }
    }

    /// The same with no offset, if both it and `other` are encrypted.
    fn folded_for(&self, other: &Self) -> Refusable<Option<(Encrypted<T>, Rational)>> {
        let Some(encrypted) = self.encrypted.as_ref().filter(|_| other.encrypted.is_some()) else {
            return Ok(None);
        };
        let factor = common_unit(&self.factor, &self.offset);
        let mut folded = encrypted.times(&(&self.factor / &factor))?;
        if !self.offset.is_zero() {
            let (offset, magnitude) = scalar::<T>(&(&self.offset / &factor))?;
            folded =
                Encrypted { expr: folded.expr + offset, range: folded.range + magnitude, ..folded };
        }
        Ok(Some((folded, factor)))
    }

    /// The total of a vector with this many rows.
    pub fn sum(&self, rows: u32) -> Self {
        if self.is_single() {
            return self.scaled(&BigInt::from(rows).into());
        }
        let total = |x: &Encrypted<T>| Encrypted {
            expr: x.expr.sum(),
            range: x.range * f64::from(rows),
            is_single: true,
        };
        Self { offset: &self.offset * BigInt::from(rows), ..self.map(total) }
    }
}
