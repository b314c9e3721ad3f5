//! From a formula to a program that uses only the keys at hand.

use std::collections::{BTreeSet, HashMap};

use hearth_schemes::formula::{Formula, Kind, Rational, Term};
use hearth_schemes::rlwe::Number;
use hearth_schemes::{Reason, Result};
use num_traits::ToPrimitive;

use super::Context;
use crate::{Element, EvaluationKey, Expr, Operand};

#[derive(Clone)]
pub(super) enum Value<T> {
    /// One expression for each of a vector's ciphertexts.
    Parts(Vec<Expr<T>>),
    /// The same value in every slot.
    Total(Expr<T>),
}

impl<T: Element> Value<T> {
    fn map(&self, change: impl Fn(&Expr<T>) -> Expr<T>) -> Self {
        match self {
            Self::Parts(parts) => Self::Parts(parts.iter().map(change).collect()),
            Self::Total(total) => Self::Total(change(total)),
        }
    }

    fn zip(&self, other: &Self, combine: impl Fn(&Expr<T>, &Expr<T>) -> Expr<T>) -> Self {
        match (self, other) {
            (_, Self::Total(right)) => self.map(|left| combine(left, right)),
            (Self::Total(left), _) => other.map(|right| combine(left, right)),
            (Self::Parts(left), Self::Parts(right)) => {
                Self::Parts(left.iter().zip(right).map(|(a, b)| combine(a, b)).collect())
            }
        }
    }
}

pub(super) struct Translator<'a, T> {
    pub context: &'a Context,
    pub formula: &'a Formula,
    pub inputs: HashMap<&'a str, Value<T>>,
    /// The values in each ciphertext, which only TenSEAL records.
    pub lengths: Option<&'a [u32]>,
    pub used_keys: BTreeSet<EvaluationKey>,
}

impl<T: Element> Translator<'_, T> {
    pub fn translate(&mut self, term: &Term) -> Result<Value<T>> {
        let at = term.at;
        match &term.kind {
            Kind::Column(name) if self.inputs.contains_key(&name[..]) => {
                Ok(self.inputs[&name[..]].clone())
            }
            Kind::Column(_) | Kind::Constant(_) => {
                Err(self.formula.refuse(Reason::InvalidInput, at, "a ciphertext is needed here"))
            }
            Kind::Negate(x) => Ok(self.translate(x)?.map(|x| -x)),
            Kind::Add(sides) => self.binary(sides, |x, y| x + y),
            Kind::Subtract(sides) => match &sides[0].kind {
                Kind::Constant(_) => self.binary(sides, |x, y| -x + y),
                _ => self.binary(sides, |x, y| x - y),
            },
            Kind::Multiply(sides) => self.product(at, sides),
            Kind::Power(x, exponent) => {
                self.translate(x).and_then(|x| self.power(at, &x, *exponent))
            }
            Kind::Rotate(..) if self.lengths.is_some_and(|lengths| lengths.len() > 1) => {
                let cause = "a vector that spans several ciphertexts cannot be rotated";
                Err(self.formula.refuse(Reason::Unsupported, at, cause))
            }
            Kind::Rotate(x, steps) => self.translate(x).and_then(|x| self.rotate(at, &x, *steps)),
            Kind::Sum(x) => self.translate(x).and_then(|x| self.sum(at, x)),
            Kind::Dot(sides) => self.product(at, sides).and_then(|x| self.sum(at, x)),
            Kind::Mean(x) => self.translate(x).and_then(|x| self.mean(at, x)),
            Kind::Variance(x) => {
                let x = self.translate(x)?;
                let (mean, square) = (self.mean(at, x.clone())?, self.power(at, &x, 2)?);
                Ok(self.mean(at, square)?.zip(&mean, |square, mean| square - mean.square()))
            }
            Kind::Covariance(sides) => {
                let joint = self.product(at, sides).and_then(|x| self.mean(at, x))?;
                let left = self.translate(&sides[0]).and_then(|x| self.mean(at, x))?;
                let right = self.translate(&sides[1]).and_then(|x| self.mean(at, x))?;
                Ok(joint.zip(&left.zip(&right, |x, y| x * y), |joint, apart| joint - apart))
            }
        }
    }

    /// `combine` gets the encrypted side first.
    fn binary(
        &mut self,
        [left, right]: &[Term; 2],
        combine: impl Fn(&Expr<T>, Operand<T>) -> Expr<T>,
    ) -> Result<Value<T>> {
        match [left, right] {
            [x, Term { at, kind: Kind::Constant(constant) }]
            | [Term { at, kind: Kind::Constant(constant) }, x] => {
                let scalar = self.scalar(*at, constant)?;
                Ok(self.translate(x)?.map(|x| combine(x, scalar.into())))
            }
            _ => {
                Ok(self.translate(left)?.zip(&self.translate(right)?, |x, y| combine(x, y.into())))
            }
        }
    }

    fn scalar(&self, at: usize, constant: &Rational) -> Result<T> {
        let refuse = |cause: &str| self.formula.refuse(Reason::InvalidInput, at, cause);
        if !T::IS_EXACT {
            let parts = constant.numer().to_f64().zip(constant.denom().to_f64());
            let real = parts.map_or(f64::NAN, |(numerator, denominator)| numerator / denominator);
            return Ok(T::from_number(Number::Complex(real.into())));
        }
        if !constant.is_integer() {
            return Err(refuse("bfv and bgv hold only integers, so divide after decrypting"));
        }
        let integer =
            constant.numer().to_i64().ok_or_else(|| refuse("a constant must fit 64 bits"))?;
        Ok(T::from_number(Number::Integer(integer.into())))
    }

    fn product(&mut self, at: usize, sides: &[Term; 2]) -> Result<Value<T>> {
        if !sides.iter().any(|side| matches!(side.kind, Kind::Constant(_))) {
            self.require(at, EvaluationKey::Relinearization)?;
        }
        self.binary(sides, |x, y| x * y)
    }

    /// Multiplies the squares from the lowest up, which gives the least depth.
    fn power(&mut self, at: usize, x: &Value<T>, exponent: u32) -> Result<Value<T>> {
        if exponent > 1 {
            self.require(at, EvaluationKey::Relinearization)?;
        }
        Ok(x.map(|x| {
            let squares = std::iter::successors(Some(x.clone()), |square| Some(square.square()));
            let factors = (0..u32::BITS).zip(squares).filter(|(bit, _)| exponent >> bit & 1 == 1);
            factors.map(|(_, factor)| factor).reduce(|a, b| a * b).unwrap_or_else(|| x.clone())
        }))
    }

    fn rotate(&mut self, at: usize, x: &Value<T>, steps: i64) -> Result<Value<T>> {
        let route =
            self.context.keys.route(self.context.ring.degree() / 2, steps).ok_or_else(|| {
                let cause = format!("this needs Galois keys that add up to a rotation by {steps}");
                self.formula.refuse(Reason::MissingKey, at, cause)
            })?;
        self.used_keys.extend(route.iter().copied().map(EvaluationKey::Rotation));
        Ok(x.map(|x| route.iter().fold(x.clone(), |x, &hop| x.rotate_rows(hop.into()))))
    }

    /// The server's own sum would insist on a key for every power of two.
    fn sum(&mut self, at: usize, x: Value<T>) -> Result<Value<T>> {
        let Value::Parts(mut parts) = x else { return Ok(x) };
        let slots = self.context.ring.slot_count();
        for (part, &length) in parts.iter_mut().zip(self.lengths.unwrap_or_default()) {
            // TenSEAL fills the spare slots with copies, which must not be counted.
            if (length as usize) < slots {
                let kept = |slot| whole::<T>((slot < length as usize).into());
                *part = &*part * &(0..slots).map(kept).collect::<Vec<_>>();
            }
        }
        let mut total =
            Value::Total(parts[1..].iter().fold(parts[0].clone(), |sum, part| sum + part));
        for bit in 0..self.context.ring.degree().ilog2() - 1 {
            total = total.zip(&self.rotate(at, &total, 1 << bit)?, |x, moved| x + moved);
        }
        if T::IS_EXACT {
            self.require(at, EvaluationKey::RowSwap)?;
            total = total.map(|x| x + x.swap_rows());
        }
        Ok(total)
    }

    fn mean(&mut self, at: usize, x: Value<T>) -> Result<Value<T>> {
        let count = match (&x, self.lengths) {
            (Value::Total(_), _) => return Ok(x),
            (_, Some(lengths)) => lengths.iter().map(|&length| u64::from(length)).sum::<u64>(),
            (_, None) => {
                let cause = "SEAL does not record how many slots hold values; divide a sum by that";
                return Err(self.formula.refuse(Reason::Unsupported, at, cause));
            }
        };
        let share = self.scalar(at, &Rational::new(1.into(), count.into()))?;
        Ok(self.sum(at, x)?.map(|total| total * share))
    }

    fn require(&mut self, at: usize, key: EvaluationKey) -> Result<()> {
        if !self.context.keys.0.contains_key(&key) {
            let cause = match key {
                EvaluationKey::Relinearization => "this product needs the relinearization keys",
                _ => "this needs the Galois key that swaps the rows, which SEAL makes for step 0",
            };
            return Err(self.formula.refuse(Reason::MissingKey, at, cause));
        }
        self.used_keys.insert(key);
        Ok(())
    }
}

pub(super) fn whole<T: Element>(value: i8) -> T {
    T::from_number(Number::Integer(value.into()))
}
