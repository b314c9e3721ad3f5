//! Arithmetic on arrays, value by value.

use hearth_schemes::formula::Rational;
use hearth_schemes::ir::Number;
use hearth_schemes::{Refusal, ensure};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::One;

use super::{Array, Denominator, PlainArray, Shape, Side};
use crate::expr::algebra::power;
use crate::expr::fraction::{common_unit, to_float, weight};
use crate::{Element, Expr, Result};

impl<T: Element> Array<T> {
    /// Every value with its sign changed.
    pub fn negate(&self) -> Self {
        self.derive(-&self.numerators, self.shape.clone())
    }

    /// The sum with `other`. It calls the server only if a common denominator would show a secret
    /// one: the plaintexts that would do so are then encrypted.
    pub async fn add(&self, other: Side<'_, T>) -> Result<Self> {
        let shape = self.common_shape(other)?;
        let encrypted;
        let other = match other {
            Side::Encrypted(array) => array,
            Side::Plain(plain) => {
                let unit = common_unit(&self.unit, &plain.unit);
                let plain = plain.in_unit(&unit)?;
                if self.secret.is_one() {
                    let own = self.in_unit(&unit, &self.secret).await?;
                    return Ok(own.derive(own.term(&shape)? + plain.addend(&shape), shape));
                }
                encrypted = self.encrypt(&plain, &shape).await?;
                &encrypted
            }
        };
        let unit = common_unit(&self.unit, &other.unit);
        let secret = self.secret.lcm(&other.secret);
        let left = self.in_unit(&unit, &secret).await?;
        let right = other.in_unit(&unit, &secret).await?;
        Ok(Self { secret, ..left.derive(left.term(&shape)? + right.term(&shape)?, shape) })
    }

    /// The product with `other`.
    pub fn multiply(&self, other: Side<T>) -> Result<Self> {
        let shape = self.common_shape(other)?;
        let is_one = |numerator: T| numerator.to_number().complex() == 1f64.into();
        let product = match other {
            Side::Encrypted(array) => self.factor(&shape)? * array.factor(&shape)?,
            Side::Plain(plain) if plain.as_scalar().is_some_and(is_one) => {
                return Self { shape, ..self.clone() }.over_both(other);
            }
            Side::Plain(plain) => self.factor(&shape)? * plain.factor(&shape),
        };
        self.derive(product, shape).over_both(other)
    }

    /// Every value to a power from 1 to 255.
    pub fn pow(&self, exponent: u32) -> Result<Self> {
        if exponent == 1 {
            return Ok(self.clone());
        }
        let numerators = power(&self.numerators, exponent, |a, b| Ok::<_, Refusal>(a * b))?;
        let product = self.derive(numerators, self.shape.clone());
        (1..exponent).try_fold(product, |product, _| product.over_both(Side::Encrypted(self)))
    }

    /// Every value over a `count`. Only the approximate schemes do any work for that.
    pub(super) fn divide(&self, count: usize) -> Result<Self> {
        let share = Rational::new(BigInt::one(), count.into());
        let divisor = match T::IS_EXACT {
            true => PlainArray::scalar(T::from_number(Number::ONE), share),
            false => {
                let number = Number::Complex(to_float(&share).into());
                PlainArray::scalar(T::from_number(number), Rational::one())
            }
        };
        self.multiply(Side::Plain(&divisor))
    }

    /// The shape of a result. It has gaps if every encrypted side with all of its values has those.
    pub(super) fn common_shape(&self, other: Side<T>) -> Result<Shape> {
        self.check_session(other)?;
        let dense = self.shape.common(other.shape())?;
        let mut sides = vec![&self.shape];
        if let Side::Encrypted(array) = other {
            sides.push(&array.shape);
        }
        sides.retain(|side| side.size() == dense.size());
        Ok(match sides[..] {
            [first, second] if !first.is_dense() && first.positions() != second.positions() => {
                dense
            }
            [first, ..] => first.padded(dense.lengths().len()),
            [] => dense,
        })
    }

    /// The numerators for a product that is laid out as `target`. A single value fills its gaps too.
    pub(super) fn factor(&self, target: &Shape) -> Result<Expr<T>> {
        match self.shape.size() == 1 && target.size() > 1 {
            // A total combines with vectors of any length.
            true => Ok(self.numerators.sum()),
            false => self.moved_to(target),
        }
    }

    /// The numerators for a sum that is laid out as `target`.
    fn term(&self, target: &Shape) -> Result<Expr<T>> {
        let numerators = self.factor(target)?;
        if self.shape.size() > 1 || target.is_dense() {
            return Ok(numerators);
        }
        let ones = PlainArray::scalar(T::from_number(Number::ONE), Rational::one());
        Ok(numerators * &ones.spread(target))
    }

    /// The same values, counted in a `unit` that divides their own and whose denominator has this
    /// `secret` factor.
    async fn in_unit(&self, unit: &Rational, secret: &BigInt) -> Result<Self> {
        let factor = (&self.unit / unit).to_integer();
        let one = PlainArray::scalar(weight(&factor)?, Rational::from(factor.clone()).recip());
        if factor.gcd(secret).is_one() {
            return self.multiply(Side::Plain(&one));
        }
        ensure!(
            self.is_in_a_ring(),
            Unsupported,
            "paillier cannot add these fractions without showing the server a denominator; round \
             them with decimals=, or use the default key"
        );
        self.multiply(Side::Encrypted(&self.encrypt(&one, &self.shape).await?))
    }

    /// A plaintext operand for arrays of this `shape`, encrypted so that the server cannot read it.
    async fn encrypt(&self, plain: &PlainArray<T>, shape: &Shape) -> Result<Self> {
        let handle = self.session.encrypt(&plain.spread(shape)).await?;
        let denominator =
            Denominator { value: plain.unit.denom().magnitude().clone(), ..Denominator::default() };
        let array = Self::new(&self.session, handle, shape.clone(), denominator)?;
        if shape.lengths().is_empty() { array.sum(None) } else { Ok(array) }
    }
}
