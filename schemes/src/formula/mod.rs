//! Expressions over named columns, as people type them.

mod decimal;
mod names;
mod parser;

use num_bigint::BigInt;

pub use self::decimal::{Decimal, to_text};
pub use self::names::{Names, are_numbered, check_distinct, check_numbering, find_name, fold_name};
use crate::{Reason, Refusal, Result};

/// The most characters in an expression.
pub const MAX_LENGTH: usize = 2000;

/// The most operations, parentheses or calls that may lie one inside another.
pub const MAX_NESTING: usize = 64;

/// The largest power.
pub const MAX_POWER: u32 = 64;

/// An exact fraction.
pub type Rational = num_rational::Ratio<BigInt>;

/// An expression, with its text.
#[derive(Clone, Debug)]
pub struct Formula {
    text: String,
    /// Its outermost term.
    pub root: Term,
}

/// Part of a formula. Arithmetic on constants alone has been done already.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// The character of its name or operator, counted from 0.
    pub at: usize,
    /// What it computes.
    pub kind: Kind,
}

/// A division is a product with a constant.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Kind {
    Column(String),
    Constant(Rational),
    Negate(Box<Term>),
    Add(Box<[Term; 2]>),
    Subtract(Box<[Term; 2]>),
    Multiply(Box<[Term; 2]>),
    /// From 1 to [`MAX_POWER`].
    Power(Box<Term>, u32),
    /// To the left.
    Rotate(Box<Term>, i64),
    Sum(Box<Term>),
    Mean(Box<Term>),
    /// Of the population.
    Variance(Box<Term>),
    /// Of the population, over the rows that have both values.
    Covariance(Box<[Term; 2]>),
    Dot(Box<[Term; 2]>),
}

impl Formula {
    /// An error points at the character that is at fault.
    pub fn parse(text: &str) -> Result<Self> {
        parser::parse(text).map(|root| Self { text: text.into(), root })
    }

    /// As it was typed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Every mention of a column, in order, with its character.
    pub fn columns(&self) -> Vec<(usize, &str)> {
        let mut found = Vec::new();
        let mut pending = vec![&self.root];
        while let Some(term) = pending.pop() {
            if let Kind::Column(name) = &term.kind {
                found.push((term.at, &name[..]));
            }
            pending.extend(term.operands().iter().rev());
        }
        found
    }

    /// The call whose name starts at character `at`, as it was typed.
    pub fn call_text(&self, at: usize) -> String {
        let mut text = String::new();
        let mut depth = 0;
        let mut is_quoted = false;
        for char in self.text.chars().skip(at) {
            text.push(char);
            match char {
                '"' => is_quoted = !is_quoted,
                _ if is_quoted => {}
                '(' => depth += 1,
                ')' if depth == 1 => break,
                ')' => depth -= 1,
                _ => {}
            }
        }
        text
    }

    /// A refusal that shows the text, with a mark under character `at`.
    pub fn refuse(&self, reason: Reason, at: usize, cause: impl std::fmt::Display) -> Refusal {
        pointing(&self.text, reason, at, cause)
    }
}

impl Term {
    /// The terms that it is computed from.
    pub fn operands(&self) -> &[Self] {
        use Kind::*;
        match &self.kind {
            Column(_) | Constant(_) => &[],
            Add(sides) | Subtract(sides) | Multiply(sides) | Covariance(sides) | Dot(sides) => {
                &sides[..]
            }
            Negate(one) | Power(one, _) | Rotate(one, _) | Sum(one) | Mean(one) | Variance(one) => {
                std::slice::from_ref(one)
            }
        }
    }
}

/// A refusal that shows `text`, with a mark under character `at`.
pub fn pointing(text: &str, reason: Reason, at: usize, cause: impl std::fmt::Display) -> Refusal {
    const CONTEXT: usize = 40;
    let first = at.saturating_sub(CONTEXT);
    let shown = text.chars().skip(first).take(2 * CONTEXT);
    let shown: String = shown.map(|char| if char.is_control() { ' ' } else { char }).collect();
    let indent = " ".repeat(at - first);
    Refusal::new(reason, format!("{cause}, at character {}:\n  {shown}\n  {indent}^", at + 1))
}

#[cfg(test)]
mod tests;
