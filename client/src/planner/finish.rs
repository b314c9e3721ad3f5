//! From decrypted outputs to answers.

use std::collections::HashMap;

use hearth_proto::files::Layout;
use hearth_proto::v1;
use hearth_schemes::formula::{Rational, to_text};
use hearth_schemes::{Refusal, refusal};
use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};
use rayon::prelude::*;

use super::affine::{Affine, check_size};
use super::circuit::{Circuit, Gate, Wire};
use super::column::Unit;
use super::fit::fit;
use super::layout::{complete_rows, count_rows};
use super::program::{Output, Program, inverse_count, locate, placeholders};
use super::{Cells, Choice, Mask, Refusable};
use crate::error::blocking;
use crate::{Ciphertext, Result, SecretKey, Tolerance};

/// Numbers are decimal text with no exponent. They are exact, except that a fraction whose decimals
/// never end has 20 significant digits, and that CKKS comes with an error bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// Of an expression whose columns are all inside aggregates.
    Single(String),
    /// One for each row, with none where a cell was empty. Contributions leave such rows out.
    Rows(Vec<Option<String>>),
}

/// The answer to one expression.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// As it was typed.
    pub expression: String,
    /// The answer.
    pub value: Value,
    /// The most rows that any part of it left out for having an empty cell.
    pub rows_left_out: u64,
    /// The parts of it that left rows out. Any other part used every row.
    pub omissions: Vec<Omission>,
    /// Under CKKS, how far the answer may be from the true one, by the ledger's estimate.
    pub error_bound: Option<String>,
}

/// The rows that one part of an expression left out, for having an empty cell.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Omission {
    /// An aggregate, or a whole row-wise expression, as it was typed.
    pub part: String,
    /// The number of rows.
    pub count: u64,
    /// Their indices in the table. Contributions do not say which they were.
    pub rows: Vec<usize>,
}

/// The true value is within `error` of `value`.
#[derive(Clone, Default)]
struct Estimate {
    value: Rational,
    error: Rational,
}

impl Estimate {
    fn exact(value: Rational) -> Self {
        Self { value, error: Rational::zero() }
    }

    fn times(&self, other: &Self) -> Self {
        let error =
            (self.value.abs() + &self.error) * &other.error + other.value.abs() * &self.error;
        Self { value: &self.value * &other.value, error }
    }
}

/// Drops the digits that an error makes meaningless.
struct Rounding {
    step: Option<Rational>,
}

impl Rounding {
    /// An error is rarely as large as its figure, so about three digits past its first are kept.
    fn new(error: &Rational) -> Self {
        let bits = error.numer().bits() as f64 - error.denom().bits() as f64;
        let exponent = (bits * std::f64::consts::LOG10_2).floor() as i32 - 3;
        Self { step: (!error.is_zero()).then(|| Rational::from(BigInt::from(10)).pow(exponent)) }
    }

    fn text(&self, value: &Rational) -> String {
        self.step
            .as_ref()
            .map_or_else(|| to_text(value), |step| to_text(&((value / step).round() * step)))
    }

    /// It covers the rounding too, and has two or three digits.
    fn bound(&self, error: &Rational) -> Option<Rational> {
        let (step, coarse) = self.step.as_ref().map(|step| (step, step * BigInt::from(100)))?;
        Some(((error + step) / &coarse).ceil() * coarse)
    }
}

/// The nearest float, for a fraction that is not negative.
fn to_float(fraction: &Rational) -> f64 {
    // Both parts may be past a float's range, so only the top bits of each are read.
    let top = |part: &BigInt| {
        let shift = part.bits().saturating_sub(64);
        ((part >> shift).to_f64().unwrap_or(0.0), shift as f64)
    };
    let (numerator, numerator_shift) = top(fraction.numer());
    let (denominator, denominator_shift) = top(fraction.denom());
    numerator / denominator * (numerator_shift - denominator_shift).exp2()
}

/// One output's values, and the bound on the error of each.
type Opened = (Vec<Rational>, Rational);

fn mismatch() -> Refusal {
    refusal!(InvalidInput, "the results do not match their expressions")
}

/// A result's values, and the ledger entry that they were checked against.
type Decrypted<T> = (Vec<T>, v1::Ledger);

fn open<T: Unit>(output: &Output<T>, result: Option<Decrypted<T>>) -> Refusable<Opened> {
    let Affine { factor, offset, .. } = &output.value;
    let Some((numbers, ledger)) = result else {
        return Ok((vec![offset.clone(); output.length], Rational::zero()));
    };
    let error = ledger.error_estimate.map_or(Some(Rational::zero()), f64::to_rational);
    let values = numbers.par_iter().map(|number| Some(number.to_rational()? * factor + offset));
    let values = values.collect::<Option<Vec<_>>>().and_then(|values| match &values[..] {
        [value] if output.value.is_single() => Some(vec![value.clone(); output.length]),
        _ => (values.len() == output.length).then_some(values),
    });
    let sound = values.zip(error).filter(|_| ledger.warning.is_empty());
    sound.map(|(values, error)| (values, error * factor.abs())).ok_or_else(mismatch)
}

/// What a program was built from.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub circuit: &'a Circuit,
    pub layouts: &'a [Layout],
    /// The table, which says where the empty rows were, unless it was made of contributions.
    pub cells: Option<&'a Cells>,
}

impl Run<'_> {
    /// Decrypts the program's `results`, and works out the answers.
    pub async fn finish<T: Unit>(
        self,
        key: &SecretKey,
        results: Vec<Ciphertext<T>>,
        tolerance: Tolerance,
    ) -> Result<Vec<Outcome>> {
        let Self { circuit, layouts, cells } = self;
        let program = Program::<T>::new(circuit, &placeholders(layouts), false)?;
        if results.len() != program.encrypted().count() {
            return Err(mismatch().into());
        }
        let key = key.clone();
        // The tolerance is for the answers, which may be far more or less precise than these.
        let decrypt = move |result| {
            Ok((key.decrypt_within(&result, Tolerance::ANY)?, key.own_ledger(&result)?))
        };
        let decrypted: Vec<_> =
            blocking(move || results.into_iter().map(decrypt).collect()).await?;
        let mut decrypted = decrypted.into_iter();
        let mut opened = HashMap::<_, Opened>::new();
        for (&wire, outputs) in &program.outputs {
            let (values, error) = opened.entry(wire).or_default();
            for output in outputs {
                let result = output.value.encrypted.as_ref().and_then(|_| decrypted.next());
                let (more, other_error) = open(output, result)?;
                values.extend(more);
                *error = other_error.max(error.clone());
            }
        }
        let finisher = Finisher { circuit, layouts, opened, cells, tolerance };
        let outcome = |formula| finisher.outcome(formula).map_err(locate(circuit, formula));
        Ok((0..circuit.roots.len()).map(outcome).collect::<Refusable<_>>()?)
    }
}

struct Finisher<'a> {
    circuit: &'a Circuit,
    layouts: &'a [Layout],
    opened: HashMap<Wire, Opened>,
    cells: Option<&'a Cells>,
    tolerance: Tolerance,
}

impl Finisher<'_> {
    fn outcome(&self, formula: usize) -> Refusable<Outcome> {
        let root = self.circuit.roots[formula];
        let (value, error) = match self.circuit.masks[root] {
            0 => {
                let Estimate { value, error } = self.single(root)?;
                self.check_precision(std::slice::from_ref(&value), &error)?;
                (Value::Single(Rounding::new(&error).text(&value)), error)
            }
            _ => {
                let (values, error) = &self.opened[&root];
                self.check_precision(values, error)?;
                (Value::Rows(self.rows(root)), error.clone())
            }
        };
        let omissions = self.omissions(formula)?;
        Ok(Outcome {
            expression: self.circuit.formulas[formula].text().into(),
            value,
            rows_left_out: omissions.iter().map(|omission| omission.count).max().unwrap_or(0),
            omissions,
            error_bound: Rounding::new(&error).bound(&error).as_ref().map(to_text),
        })
    }

    /// Refuses values whose `error`, as it would be reported, is past the tolerance.
    fn check_precision(&self, values: &[Rational], error: &Rational) -> Refusable<()> {
        let Some(error) = Rounding::new(error).bound(error) else { return Ok(()) };
        let error = to_float(&error);
        let largest =
            values.par_iter().map(|value| to_float(&value.abs())).reduce(|| 0.0, f64::max);
        self.tolerance.check(error, largest).map_err(|imprecision| {
            let is_shared = self.cells.is_none();
            imprecision.refusal(
                match fit(self.circuit.clone(), self.layouts, is_shared, Choice::Exact) {
                    Ok(_) if is_shared => "A new key of the scheme `exact` would have no error",
                    Ok(_) => "The scheme `exact` has no error",
                    Err(_) => "",
                },
            )
        })
    }

    fn omissions(&self, formula: usize) -> Refusable<Vec<Omission>> {
        let Circuit { aggregates, formulas, masks, roots, .. } = self.circuit;
        let aggregates = aggregates.iter().filter(|aggregate| aggregate.formula == formula);
        let parts = aggregates.map(|aggregate| (&aggregate.text[..], aggregate.columns));
        let row_wise = (formulas[formula].text(), masks[roots[formula]]);
        let mut omissions = Vec::<Omission>::new();
        for (part, columns) in parts.chain([row_wise]) {
            let count = count_rows(self.circuit, self.layouts, 0)?
                - count_rows(self.circuit, self.layouts, columns)?;
            if count > 0 && omissions.iter().all(|known| known.part != part) {
                let rows = self.incomplete_rows(columns);
                omissions.push(Omission { part: part.into(), count, rows });
            }
        }
        Ok(omissions)
    }

    fn incomplete_rows(&self, columns: Mask) -> Vec<usize> {
        let complete = self.cells.map(|cells| complete_rows(cells, columns)).unwrap_or_default();
        (0..complete.len()).filter(|&row| !complete[row]).collect()
    }

    fn rows(&self, root: Wire) -> Vec<Option<String>> {
        let (values, error) = &self.opened[&root];
        let rounding = Rounding::new(error);
        let texts: Vec<_> = values.par_iter().map(|value| Some(rounding.text(value))).collect();
        let Some(cells) = self.cells else { return texts };
        let (complete, mut texts) =
            (complete_rows(cells, self.circuit.masks[root]), texts.into_iter());
        complete
            .into_iter()
            .map(|is_complete| is_complete.then(|| texts.next()?).flatten())
            .collect()
    }

    fn single(&self, root: Wire) -> Refusable<Estimate> {
        let mut known = HashMap::<Wire, Estimate>::new();
        for wire in self.circuit.outer_cone(root) {
            let estimate = match &self.circuit.gates[wire] {
                Gate::Constant(value) => Estimate::exact(value.clone()),
                &Gate::Count(set) => Estimate::exact(
                    BigInt::from(count_rows(self.circuit, self.layouts, set)?).into(),
                ),
                &Gate::InverseCount(set) => {
                    Estimate::exact(inverse_count(count_rows(self.circuit, self.layouts, set)?)?)
                }
                Gate::Add(a, b) => {
                    let (a, b) = (&known[a], &known[b]);
                    Estimate { value: &a.value + &b.value, error: &a.error + &b.error }
                }
                Gate::Multiply(a, b) => known[a].times(&known[b]),
                // All else in a single value is a sum.
                _ => {
                    let (values, error) = &self.opened[&wire];
                    Estimate { value: values[0].clone(), error: error.clone() }
                }
            };
            check_size(&estimate.value).and(check_size(&estimate.error))?;
            known.insert(wire, estimate);
        }
        Ok(known.remove(&root).unwrap_or_default())
    }
}
