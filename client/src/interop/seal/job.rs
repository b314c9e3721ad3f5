//! A formula over its inputs, which the ledger judges here before anything is sent.

use std::sync::Arc;

use hearth_schemes::compile::{self, Options};
use hearth_schemes::formula::{Formula, Kind, Term};
use hearth_schemes::rlwe::{Context, Encryption, LedgerEntry};
use hearth_schemes::units::missing_bits;
use hearth_schemes::{Reason, Result};

use super::keys::KeySet;
use super::slots::{Slots, whole};
use super::translate::{Mark, Translator};
use super::value::{Shape, Value};
use crate::expr::Compiler;
use crate::{Element, Expr, Tolerance};

/// Up to here, arithmetic on whole ranges is exact.
const EXACT_FLOATS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

#[derive(Clone)]
pub(super) struct Job {
    pub ring: Arc<Context>,
    pub keys: KeySet,
    pub formula: Formula,
    pub inputs: Vec<Input>,
    /// The values in each of a vector's ciphertexts, which only TenSEAL records.
    pub lengths: Option<Vec<usize>>,
    /// The scale that a CKKS result should have.
    pub scale: f64,
    /// Whether the values are residues, whose ranges mean nothing.
    pub wraps: bool,
    pub tolerance: Tolerance,
}

#[derive(Clone)]
pub(super) struct Input {
    pub name: String,
    pub shape: Shape,
    pub range: f64,
    /// Whether its spare slots may hold CKKS values past `range`.
    pub has_partial_sums: bool,
    /// Each ciphertext as it is uploaded. BFV and BGV keep their range to themselves.
    pub uploads: Vec<(LedgerEntry, Encryption)>,
}

/// The last steps of a result, which leave it as its library expects.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Rescale(f64),
    DropPrimes(usize),
}

impl Ending {
    const NONE: Self = Self::DropPrimes(0);

    pub fn apply<T: Element>(self, result: &Expr<T>) -> Expr<T> {
        match self {
            Self::Rescale(scale) => result.rescale(scale),
            // A program needs a step, even if the formula is only a name.
            Self::DropPrimes(0) => result * whole::<T>(1),
            Self::DropPrimes(count) => (0..count).fold(result.clone(), |x, _| x.drop_prime()),
        }
    }
}

impl Job {
    /// The result, and each term's, from an expression for each upload in order.
    pub fn translate<T: Element>(
        &self,
        mut uploads: impl Iterator<Item = Expr<T>>,
    ) -> Result<(Value<T>, Vec<Mark<T>>)> {
        let top = self.ring.top_limbs();
        let inputs = self.inputs.iter().map(|input| {
            let depths = input.uploads.iter().map(|(entry, _)| match T::IS_EXACT {
                true => entry.depth.min(u16::MAX.into()),
                false => (top - entry.limbs) as u32,
            });
            let parts = uploads.by_ref().take(input.uploads.len()).collect();
            let depth = depths.max().unwrap_or(0);
            let Input { shape, range, has_partial_sums, .. } = *input;
            (&input.name[..], Value { parts, shape, range, depth, has_partial_sums })
        });
        let mut translator = Translator {
            slots: Slots { ring: &self.ring, keys: &self.keys },
            formula: &self.formula,
            inputs: inputs.collect(),
            lengths: self.lengths.as_deref(),
            marks: Vec::new(),
        };
        let result = translator.translate(&self.formula.root)?;
        Ok((result, translator.marks))
    }

    /// How each of the result's ciphertexts ends, if the result is sure to decrypt rightly. With `warn`
    /// it only has to decrypt.
    pub fn plan<T: Element>(&self, warn: bool) -> Result<Vec<Ending>> {
        let (result, mut marks) = self.translate((0..).map(Expr::<T>::placeholder))?;
        let root = self.formula.root.at;
        let first_output = marks.len();
        marks.extend(result.parts.iter().map(|part| (root, Ending::NONE.apply(part))));
        let entries = self.check(&marks, warn)?.split_off(first_output);
        let end = |(part, entry)| match T::IS_EXACT {
            true if warn => Ok(Ending::NONE),
            true => self.check_capacity(result.range, entry).map(|()| Ending::NONE),
            false => self.choose_ending(part, entry, result.range, warn),
        };
        result.parts.iter().zip(&entries).map(end).collect()
    }

    /// The entry of each expression. A refusal points at the first whose steps are at fault.
    fn check<T: Element>(&self, marks: &[Mark<T>], warn: bool) -> Result<Vec<LedgerEntry>> {
        let mut uploads = Vec::new();
        for Input { name, uploads: own, .. } in &self.inputs {
            for (entry, encryption) in own {
                let admitted = self.ring.admit(entry.clone(), *encryption, warn);
                uploads.push(admitted.map_err(|refusal| refusal.at(format_args!("{name:?}")))?);
            }
        }
        let exprs: Vec<_> = marks.iter().map(|(_, expr)| expr.clone()).collect();
        let program = Compiler::compile(&exprs)?;
        let inputs = Vec::from_iter(&uploads);
        let options = Options { warn, ..Options::default() };
        let checked =
            compile::check(&self.ring, &program.ir, &inputs, options).map_err(|refusal| {
                let Some(fault) = &refusal.fault else { return refusal };
                let mark =
                    program.output_steps().iter().position(|&step| step as usize >= fault.step);
                let at = mark.map_or(self.formula.root.at, |mark| marks[mark].0);
                self.formula.refuse(refusal.reason, at, &fault.cause)
            });
        Ok(checked?.outputs().cloned().collect())
    }

    /// Only the result must fit the plain modulus. What wraps on the way there comes back.
    fn check_capacity(&self, range: f64, entry: &LedgerEntry) -> Result<()> {
        let capacity = self.ring.capacity(entry);
        let rounded_up = if range < EXACT_FLOATS { range } else { range * (1.0 + 1e-12) };
        if self.wraps || rounded_up <= capacity as f64 {
            return Ok(());
        }
        let reach = if range < 1e9 { format!("{range:.0}") } else { format!("{range:.1e}") };
        let cause = format!(
            "values may reach {reach} and would wrap around, since the plain modulus holds \
             magnitudes up to {capacity}"
        );
        Err(self.formula.refuse(Reason::RangeExceeded, self.formula.root.at, cause))
    }

    /// Brings a CKKS result to the inputs' scale where that is needed and can be done.
    ///
    /// SEAL's users expect the scale of a product, or of a rescaled one. TenSEAL adds only at its own
    /// scale, and silently takes any other for that after a product. So a vector that cannot have it
    /// is left with no level for a product.
    fn choose_ending<T: Element>(
        &self,
        part: &Expr<T>,
        entry: &LedgerEntry,
        range: f64,
        warn: bool,
    ) -> Result<Ending> {
        let exact = Ending::Rescale(self.scale);
        let is_near = |power| (entry.scale / self.scale.powi(power) - 1.0).abs() < 0.01;
        let [preferred, fallback] = match self.lengths {
            Some(_) => [exact, Ending::DropPrimes(entry.limbs - 1)],
            None if is_near(1) || is_near(2) => [Ending::NONE, exact],
            None => [exact, Ending::NONE],
        };
        let attempt = |ending: Ending| Ok((ending, self.error_of(ending.apply(part), warn)?));
        let presumed = if may_cancel(&self.formula.root) { range.min(1.0) } else { range };
        let check = |error| self.tolerance.check(error, presumed + error);
        let outcome: Result<_> = match attempt(preferred) {
            Ok(first) if check(first.1).is_ok() => Ok(first),
            Ok(first) => {
                Ok(attempt(fallback).ok().filter(|next| next.1 < first.1).unwrap_or(first))
            }
            Err(_) => attempt(fallback),
        };
        let (ending, error) = outcome?;
        match check(error) {
            Err(imprecision) if !warn => {
                let at = self.formula.root.at;
                let mut refusal = self.formula.refuse(Reason::Imprecise, at, imprecision);
                refusal.imprecision = Some(imprecision);
                Err(refusal)
            }
            _ => Ok(ending),
        }
    }

    /// The likely error of a CKKS result. One whose scale SEAL would not decode is refused.
    fn error_of<T: Element>(&self, result: Expr<T>, warn: bool) -> Result<f64> {
        let root = self.formula.root.at;
        let entry = self.check(&[(root, result)], warn)?.remove(0);
        let primes = &self.ring.parameters().primes[..entry.limbs];
        let modulus_bits: f64 = primes.iter().map(|&prime| (prime as f64).log2()).sum();
        let missing = (entry.scale.log2() + 1.0 - modulus_bits).ceil();
        if missing > 0.0 {
            let missing = missing_bits(missing);
            let cause = format!("the modulus runs out, by {missing}, for the result's scale");
            return Err(self.formula.refuse(Reason::NoiseExhausted, root, cause));
        }
        Ok(self.ring.error_estimate(&entry).unwrap_or(f64::INFINITY))
    }
}

/// Whether a term takes a difference of products, as a variance does. Its range then says nothing
/// of its values, and its error grows with the range.
fn may_cancel(term: &Term) -> bool {
    match &term.kind {
        Kind::Variance(_) | Kind::Covariance(_) => true,
        Kind::Subtract(sides) if sides.iter().all(|side| degree(side) > 1) => true,
        _ => term.operands().iter().any(may_cancel),
    }
}

/// A term's degree as a polynomial in the inputs.
fn degree(term: &Term) -> u32 {
    let degrees = term.operands().iter().map(degree);
    match term.kind {
        Kind::Column(_) => 1,
        Kind::Multiply(_) | Kind::Dot(_) | Kind::Covariance(_) => {
            degrees.fold(0, u32::saturating_add)
        }
        Kind::Variance(_) => degrees.sum::<u32>().saturating_mul(2),
        Kind::Power(_, power) => degrees.sum::<u32>().saturating_mul(power),
        _ => degrees.max().unwrap_or(0),
    }
}
