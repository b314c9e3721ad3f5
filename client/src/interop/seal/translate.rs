//! From a formula to a program.
//!
//! A constant factor is handed down the formula, to where it costs no level: into a mask, or onto a
//! factor that has a level to spare.

use std::cmp::Reverse;
use std::collections::HashMap;

use hearth_schemes::formula::{Formula, Kind, Rational, Term};
use hearth_schemes::ir::Number;
use hearth_schemes::{Reason, Result};
use num_traits::{One, ToPrimitive};

use super::slots::{Slots, add_up, whole};
use super::value::{Shape, Value};
use crate::expr::algebra::{Statistics, factors_of_power};
use crate::expr::fraction::to_float;
use crate::{Element, EvaluationKey, Expr};

/// A term's character in the formula, and its result.
pub(super) type Mark<T> = (usize, Expr<T>);

pub(super) struct Translator<'a, T> {
    pub slots: Slots<'a>,
    pub formula: &'a Formula,
    pub inputs: HashMap<&'a str, Value<T>>,
    /// The values in each of a vector's ciphertexts, which only TenSEAL records.
    pub lengths: Option<&'a [usize]>,
    /// In the order of their evaluation.
    pub marks: Vec<Mark<T>>,
}

impl<T: Element> Translator<'_, T> {
    pub fn translate(&mut self, term: &Term) -> Result<Value<T>> {
        self.times(term, &Rational::one())
    }

    /// The term times `factor`.
    fn times(&mut self, term: &Term, factor: &Rational) -> Result<Value<T>> {
        let at = term.at;
        let value = match &term.kind {
            Kind::Column(name) if self.inputs.contains_key(&name[..]) => {
                self.scale(at, &self.inputs[&name[..]], factor)?
            }
            Kind::Column(_) | Kind::Constant(_) => {
                let cause = "a ciphertext is needed here";
                return Err(self.formula.refuse(Reason::InvalidInput, at, cause));
            }
            Kind::Negate(x) => self.times(x, &-factor)?,
            Kind::Add(sides) => self.add_terms(at, sides, [factor, factor])?,
            Kind::Subtract(sides) => self.add_terms(at, sides, [factor, &-factor])?,
            Kind::Multiply(_) | Kind::Power(..) => self.product(at, &[term], factor)?,
            Kind::Rotate(x, steps) => self.rotate(at, x, *steps, factor)?,
            Kind::Sum(x) => self.translate(x).and_then(|x| self.sum(at, &x, factor))?,
            Kind::Dot(sides) => {
                let product = self.product(at, &sides.each_ref(), &Rational::one())?;
                self.sum(at, &product, factor)?
            }
            Kind::Mean(x) => self.translate(x).and_then(|x| self.at(at).mean(&x, factor))?,
            Kind::Variance(x) => {
                let x = self.translate(x)?;
                self.at(at).covariance(&x, &x, factor)?
            }
            Kind::Covariance(sides) => {
                let x = self.translate(&sides[0])?;
                let y = self.translate(&sides[1])?;
                self.at(at).covariance(&x, &y, factor)?
            }
        };
        let computed = value.parts.iter().filter(|part| !part.is_input());
        self.marks.extend(computed.map(|part| (at, part.clone())));
        Ok(value)
    }

    fn at(&self, at: usize) -> AtTerm<'_, T> {
        AtTerm { translator: self, at }
    }

    fn located<U>(&self, at: usize, outcome: Result<U>) -> Result<U> {
        outcome.map_err(|refusal| self.formula.refuse(refusal.reason, at, refusal.message))
    }

    fn scalar(&self, at: usize, constant: &Rational) -> Result<T> {
        let Some(&modulus) = self.slots.ring.parameters().plain_moduli.first() else {
            return Ok(T::from_number(Number::Complex(to_float(constant).into())));
        };
        let residue = (constant.numer() % modulus).to_i64().filter(|_| constant.is_integer());
        residue.map(whole).ok_or_else(|| {
            let cause = "bfv and bgv hold only integers, so divide after decrypting";
            self.formula.refuse(Reason::InvalidInput, at, cause)
        })
    }

    fn scale(&self, at: usize, x: &Value<T>, factor: &Rational) -> Result<Value<T>> {
        if factor.is_one() {
            return Ok(x.clone());
        }
        let scalar = self.scalar(at, factor)?;
        Ok(Value { range: x.range * to_float(factor).abs(), ..x.map(|x| x * scalar) })
    }

    /// `x`, in every slot if it is one value and `other` is a vector.
    fn broadcast(&self, at: usize, x: &Value<T>, other: &Value<T>) -> Result<Value<T>> {
        if (x.shape, other.shape) != (Shape::Leading, Shape::Vector) {
            return Ok(x.clone());
        }
        let repeated = self.located(at, self.slots.masked_total(&x.parts[0], 1, whole(1)))?;
        let parts = vec![repeated];
        Ok(Value {
            parts,
            shape: Shape::Repeated,
            depth: x.depth + 1,
            has_partial_sums: false,
            ..*x
        })
    }

    /// `x` with any partial sums cleared, since their products could overflow and spoil every slot.
    fn cleared(&self, x: Value<T>) -> Value<T> {
        if !x.has_partial_sums {
            return x;
        }
        let mut mask = vec![whole::<T>(0); self.slots.ring.slot_count()];
        mask[0] = whole(1);
        Value { depth: x.depth + 1, has_partial_sums: false, ..x.map(|x| x * &mask) }
    }

    fn add(&self, at: usize, x: &Value<T>, y: &Value<T>) -> Result<Value<T>> {
        let left = self.broadcast(at, x, y)?;
        let right = self.broadcast(at, y, x)?;
        Ok(left.zip(&right, |x, y| x + y, x.range + y.range))
    }

    fn multiply(&self, at: usize, x: &Value<T>, y: &Value<T>) -> Result<Value<T>> {
        if !self.slots.keys.contains(EvaluationKey::Relinearization) {
            let cause = "this product needs the relinearization keys";
            return Err(self.formula.refuse(Reason::MissingKey, at, cause));
        }
        let left = self.cleared(self.broadcast(at, x, y)?);
        let right = self.cleared(self.broadcast(at, y, x)?);
        let product = left.zip(&right, |x, y| x * y, x.range * y.range);
        Ok(Value { depth: product.depth + 1, ..product })
    }

    /// The sum of two terms, each times its factor.
    fn add_terms(
        &mut self,
        at: usize,
        sides: &[Term; 2],
        factors: [&Rational; 2],
    ) -> Result<Value<T>> {
        for (plain, encrypted) in [(0, 1), (1, 0)] {
            if let Kind::Constant(constant) = &sides[plain].kind {
                let constant = constant * factors[plain];
                let scalar = self.scalar(sides[plain].at, &constant)?;
                let x = self.times(&sides[encrypted], factors[encrypted])?;
                let range = x.range + to_float(&constant).abs();
                return Ok(Value { range, ..x.map(|x| x + scalar) });
            }
        }
        let left = self.times(&sides[0], factors[0])?;
        let right = self.times(&sides[1], factors[1])?;
        self.add(at, &left, &right)
    }

    /// Multiplies all the factors that lie within `terms`, the shallowest first.
    fn product(&mut self, at: usize, terms: &[&Term], factor: &Rational) -> Result<Value<T>> {
        let mut constant = factor.clone();
        let mut powers = Vec::new();
        let mut pending: Vec<_> = terms.iter().rev().copied().collect();
        while let Some(term) = pending.pop() {
            match &term.kind {
                Kind::Multiply(sides) => pending.extend(sides.iter().rev()),
                Kind::Constant(value) => constant *= value,
                Kind::Power(base, exponent) => powers.push((&**base, *exponent)),
                _ => powers.push((term, 1)),
            }
        }
        self.scalar(at, &constant)?;
        if let [(term, 1)] = powers[..] {
            return self.times(term, &constant);
        }

        let mut factors = Vec::new();
        for (base, exponent) in powers {
            let base = self.translate(base)?;
            factors.extend(factors_of_power(&base, exponent, |x, y| self.multiply(at, x, y))?);
        }
        loop {
            factors.sort_by_key(|factor| Reverse(factor.depth));
            let Some(mut shallowest) = factors.pop() else {
                let cause = "a ciphertext is needed here";
                return Err(self.formula.refuse(Reason::InvalidInput, at, cause));
            };
            let Some(next) = factors.pop() else { return self.scale(at, &shallowest, &constant) };
            if !T::IS_EXACT && shallowest.depth < next.depth {
                let constant = std::mem::replace(&mut constant, Rational::one());
                shallowest = self.scale(at, &shallowest, &constant)?;
            }
            factors.push(self.multiply(at, &shallowest, &next)?);
        }
    }

    fn rotate(&mut self, at: usize, x: &Term, steps: i64, factor: &Rational) -> Result<Value<T>> {
        let Some(lengths) = self.lengths else {
            let x = self.times(x, factor)?;
            if x.shape != Shape::Vector {
                return Ok(x);
            }
            let rotated = self.located(at, self.slots.rotate_rows(&x.parts[0], steps))?;
            return Ok(Value { parts: vec![rotated], ..x });
        };
        let x = self.translate(x)?;
        if x.shape != Shape::Vector {
            return self.scale(at, &x, factor);
        }
        let parts = self.slots.rotate_vector(&x.parts, lengths, steps, self.scalar(at, factor)?);
        let range = x.range * to_float(factor).abs();
        Ok(Value { parts: self.located(at, parts)?, range, depth: x.depth + 1, ..x })
    }

    fn sum(&self, at: usize, x: &Value<T>, factor: &Rational) -> Result<Value<T>> {
        if x.shape != Shape::Vector {
            return self.scale(at, x, factor);
        }
        let slots = self.slots;
        let slot_count = slots.ring.slot_count();
        let lengths = self.lengths.unwrap_or(std::slice::from_ref(&slot_count));
        let range = x.range * lengths.iter().sum::<usize>() as f64;
        let sum = |total, shape, depth| Value {
            parts: vec![total],
            shape,
            range,
            depth,
            has_partial_sums: false,
        };
        if lengths.iter().all(|&length| length == slot_count) {
            let total = self.located(at, slots.total(&add_up(&x.parts)))?;
            return self.scale(at, &sum(total, Shape::Repeated, x.depth), factor);
        }

        // Ciphertexts of one length are added first, so that they share their rotations.
        let parts: Vec<_> = x.parts.iter().cloned().zip(lengths).collect();
        let runs = parts.chunk_by(|a, b| a.1 == b.1).map(|run| {
            (add_up(&run.iter().map(|(part, _)| part.clone()).collect::<Vec<_>>()), *run[0].1)
        });
        // A mask would cost BFV as much as a product. In CKKS it carries the factor for free, and
        // nothing else could hide the partial sums.
        if T::IS_EXACT {
            let totals: Result<Vec<_>> =
                runs.map(|(part, length)| slots.leading_total(&part, length)).collect();
            let total = add_up(&self.located(at, totals)?);
            return self.scale(at, &sum(total, Shape::Leading, x.depth), factor);
        }
        let weight = self.scalar(at, factor)?;
        let totals: Result<Vec<_>> =
            runs.map(|(part, length)| slots.masked_total(&part, length, weight)).collect();
        let total = sum(add_up(&self.located(at, totals)?), Shape::Repeated, x.depth + 1);
        Ok(Value { range: range * to_float(factor).abs(), ..total })
    }
}

/// A translator at one character of its formula, which its refusals point to.
struct AtTerm<'a, T> {
    translator: &'a Translator<'a, T>,
    at: usize,
}

impl<T: Element> Statistics for AtTerm<'_, T> {
    type Value = Value<T>;

    fn add(&mut self, x: &Value<T>, y: &Value<T>) -> Result<Value<T>> {
        self.translator.add(self.at, x, y)
    }

    fn multiply(&mut self, x: &Value<T>, y: &Value<T>) -> Result<Value<T>> {
        self.translator.multiply(self.at, x, y)
    }

    /// A ciphertext has a value at every position, so the other one changes nothing.
    fn mean_beside(&mut self, x: &Value<T>, _: &Value<T>, weight: &Rational) -> Result<Value<T>> {
        let Self { translator, at } = *self;
        let count = match (x.shape, translator.lengths) {
            (Shape::Vector, Some(lengths)) => lengths.iter().sum::<usize>(),
            (Shape::Vector, None) => {
                let cause = "SEAL does not record how many slots hold values; divide a sum by that";
                return Err(translator.formula.refuse(Reason::Unsupported, at, cause));
            }
            _ => 1,
        };
        translator.sum(at, x, &(weight / Rational::from_integer(count.into())))
    }
}
