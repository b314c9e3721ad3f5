//! The schemes that only add, and multiply by plaintexts.
//!
//! This part matches lengths and reports what might decrypt wrongly. Each scheme keeps its own ledger
//! entries and chooses its own primitives.

pub mod lwe;
pub mod paillier;
mod plan;

use std::sync::Arc;

pub(crate) use plan::Builder;
pub use plan::{Operation, Plan, Stage};

use crate::circuits::conceal::CONCEALED_WARNING;
use crate::compile::{Allowance, Disclosure, Evaluator, NodeId, Options, dispatch};
use crate::ir::{Number, Program, Weights};
use crate::{Refusal, Result, ensure, refusal};

/// A vector's ledger entry. `Bounds` is the part that only its scheme understands.
#[derive(Clone, Debug, PartialEq)]
pub struct LedgerEntry<Bounds> {
    /// The number of values.
    pub length: usize,
    /// Whether it is a total, which combines with vectors of any length.
    pub repeated: bool,
    /// Why the values may be wrong, in a session that prefers warnings to refusals.
    pub warning: Option<Arc<str>>,
    /// What decides whether it decrypts.
    pub bounds: Bounds,
}

impl<Bounds> LedgerEntry<Bounds> {
    /// Refuses an empty vector, and a total that is not one value.
    pub(crate) fn check_length(&self, most: usize) -> Result<()> {
        let length = self.length;
        ensure!(length > 0, InvalidInput, "a vector needs at least one value");
        ensure!(
            length <= most,
            LimitExceeded,
            "the vector has {length} values; the limit is {most}"
        );
        ensure!(
            !self.repeated || length == 1,
            InvalidInput,
            "a repeated value has length 1, not {length}"
        );
        Ok(())
    }

    /// Passes a refusal on, or with `warn` keeps it as the warning.
    pub(crate) fn judge(&mut self, verdict: Result<()>, warn: bool) -> Result<()> {
        match verdict {
            Err(refusal) if warn => _ = self.warning.get_or_insert(refusal.message.into()),
            verdict => return verdict,
        }
        Ok(())
    }
}

/// A vector within a program.
#[derive(Clone)]
pub(crate) struct Value<Bounds> {
    pub node: NodeId,
    pub length: usize,
    pub bounds: Bounds,
}

type ValueOf<S> = Value<<S as Scheme>::Bounds>;

/// Operands arrive with equal lengths, except that one of length 1 is to be repeated.
pub(crate) trait Scheme {
    const NAME: &'static str;
    type Bounds: Clone;
    type Operation: Operation;

    fn builder(&mut self) -> &mut Builder<Self::Operation>;
    fn check_decrypts(&self, bounds: &Self::Bounds) -> Result<()>;
    fn add(&mut self, a: &ValueOf<Self>, b: &ValueOf<Self>) -> Result<ValueOf<Self>>;
    fn add_plain(&mut self, x: &ValueOf<Self>, values: &[Number]) -> Result<ValueOf<Self>>;
    fn scale(&mut self, x: &ValueOf<Self>, factor: Number) -> Result<ValueOf<Self>>;
    fn scale_each(&mut self, x: &ValueOf<Self>, factors: &[Number]) -> Result<ValueOf<Self>>;
    fn sum(&mut self, x: &ValueOf<Self>) -> Result<ValueOf<Self>>;
    /// `entries` are whole rows, each as long as `x`.
    fn matrix_product(&mut self, entries: &[Number], x: &ValueOf<Self>) -> Result<ValueOf<Self>>;
    /// An output, as the key's holder may see it.
    fn disclose(&mut self, x: ValueOf<Self>, disclosure: Disclosure) -> Result<ValueOf<Self>>;
}

/// A value, with what this part tracks.
#[derive(Clone)]
struct Tracked<Bounds> {
    node: NodeId,
    entry: LedgerEntry<Bounds>,
}

impl<Bounds: Clone> Tracked<Bounds> {
    fn value(&self) -> Value<Bounds> {
        Value { node: self.node, length: self.entry.length, bounds: self.entry.bounds.clone() }
    }

    /// A result that was computed from this, and inherits its warning.
    fn then(&self, Value { node, length, bounds }: Value<Bounds>, repeated: bool) -> Self {
        Self {
            node,
            entry: LedgerEntry { length, repeated, warning: self.entry.warning.clone(), bounds },
        }
    }

    fn check_length(&self, other: usize) -> Result<()> {
        let length = self.entry.length;
        ensure!(
            length == other || self.entry.repeated,
            InvalidInput,
            "the operands have {length} and {other} values; their lengths must be equal"
        );
        Ok(())
    }
}

/// An additive scheme, as what lowers a program's steps.
struct Additive<S>(S);

type TrackedOf<S> = Tracked<<S as Scheme>::Bounds>;

/// Checks `program` on vectors with these entries, and lowers it.
pub(crate) fn lower<S: Scheme>(
    scheme: S,
    program: &Program,
    inputs: &[&LedgerEntry<S::Bounds>],
    options: Options,
) -> Result<Plan<S::Operation, S::Bounds>> {
    program.check_size()?;
    let mut scheme = Additive(scheme);
    let input = |&entry: &&LedgerEntry<_>| Tracked {
        node: scheme.0.builder().input(),
        entry: entry.clone(),
    };
    let inputs: Vec<_> = inputs.iter().map(input).collect();
    let mut steps = Vec::with_capacity(program.steps.len());
    for (index, step) in program.steps.iter().enumerate() {
        let locate = |refusal| step.locate(index, refusal);
        let mut result = dispatch(&mut scheme, step, &inputs, &steps).map_err(locate)?;
        let verdict = scheme.0.check_decrypts(&result.entry.bounds).map_err(locate);
        result.entry.judge(verdict, options.warn)?;
        steps.push(result);
        options.allowance.allow(scheme.0.builder().plain_bytes)?;
    }
    let mut outputs = Vec::with_capacity(program.outputs.len());
    for &source in &program.outputs {
        options.allowance.allow(scheme.0.builder().plain_bytes)?;
        let output =
            source.find(&inputs, &steps).and_then(|x| scheme.output(x, options.disclosure));
        let output = output.map_err(|refusal| program.locate_output(source, refusal))?;
        outputs.push((output.node, output.entry));
    }
    Ok(std::mem::take(scheme.0.builder()).finish(outputs))
}

impl<S: Scheme> Additive<S> {
    fn output(&mut self, x: &TrackedOf<S>, disclosure: Disclosure) -> Result<TrackedOf<S>> {
        let mut output = x.then(self.0.disclose(x.value(), disclosure)?, x.entry.repeated);
        if disclosure == Disclosure::ValuesWithoutOperands && output.entry.warning.is_some() {
            output.entry.warning = Some(CONCEALED_WARNING.into());
        }
        Ok(output)
    }

    fn no_products() -> Refusal {
        refusal!(
            Unsupported,
            "{} cannot multiply two ciphertexts; use bgv or bfv for exact products, or ckks",
            S::NAME
        )
    }

    fn no_such_step() -> Refusal {
        refusal!(Unsupported, "{} has no such step; bgv, bfv and ckks have", S::NAME)
    }
}

impl<S: Scheme> Evaluator for Additive<S> {
    type Value = TrackedOf<S>;

    fn add(&mut self, a: &Self::Value, b: &Self::Value, subtract: bool) -> Result<Self::Value> {
        b.check_length(a.entry.length).or_else(|_| a.check_length(b.entry.length))?;
        let b = &if subtract { self.scale(b, Number::Integer(-1))? } else { b.clone() };
        let total = self.0.add(&a.value(), &b.value())?;
        let warned = if a.entry.warning.is_some() { a } else { b };
        Ok(warned.then(total, a.entry.repeated && b.entry.repeated))
    }

    fn add_plain(&mut self, x: &Self::Value, values: &Arc<[Number]>) -> Result<Self::Value> {
        x.check_length(values.len())?;
        Ok(x.then(self.0.add_plain(&x.value(), values)?, false))
    }

    fn add_scalar(&mut self, x: &Self::Value, scalar: Number) -> Result<Self::Value> {
        Ok(x.then(self.0.add_plain(&x.value(), &[scalar])?, x.entry.repeated))
    }

    fn multiply(&mut self, _: &Self::Value, _: &Self::Value) -> Result<Self::Value> {
        Err(Self::no_products())
    }

    fn multiply_plain(&mut self, x: &Self::Value, values: &Arc<[Number]>) -> Result<Self::Value> {
        x.check_length(values.len())?;
        // Times a total, the values are a matrix of one column.
        let product = match x.entry.repeated {
            true => self.0.matrix_product(values, &x.value()),
            false => self.0.scale_each(&x.value(), values),
        };
        Ok(x.then(product?, false))
    }

    fn scale(&mut self, x: &Self::Value, scalar: Number) -> Result<Self::Value> {
        Ok(x.then(self.0.scale(&x.value(), scalar)?, x.entry.repeated))
    }

    fn dot_plain(&mut self, x: &Self::Value, weights: &Arc<[Number]>) -> Result<Self::Value> {
        x.check_length(weights.len())?;
        let products = x.then(self.0.matrix_product(weights, &x.value())?, false);
        self.sum(&products)
    }

    fn sum(&mut self, x: &Self::Value) -> Result<Self::Value> {
        Ok(x.then(self.0.sum(&x.value())?, true))
    }

    fn matrix_product(&mut self, weights: &Weights, x: &Self::Value) -> Result<Self::Value> {
        let Weights::Inline(matrix) = weights else {
            let name = S::NAME;
            return Err(refusal!(
                Unsupported,
                "{name} takes no published matrix; bgv, bfv and ckks do"
            ));
        };
        weights.check_columns(x.entry.length)?;
        Ok(x.then(self.0.matrix_product(&matrix.dense_entries()?, &x.value())?, false))
    }

    fn polynomial(&mut self, _: &[Number], _: &Self::Value) -> Result<Self::Value> {
        Err(Self::no_products())
    }

    fn rotate(&mut self, _: &Self::Value, _: i64) -> Result<Self::Value> {
        Err(Self::no_such_step())
    }

    fn rotate_rows(&mut self, _: &Self::Value, _: i64) -> Result<Self::Value> {
        Err(Self::no_such_step())
    }

    fn swap_rows(&mut self, _: &Self::Value) -> Result<Self::Value> {
        Err(Self::no_such_step())
    }

    fn drop_prime(&mut self, _: &Self::Value) -> Result<Self::Value> {
        Err(Self::no_such_step())
    }

    fn rescale(&mut self, _: &Self::Value, _: f64) -> Result<Self::Value> {
        Err(Self::no_such_step())
    }

    fn shrink(&mut self, x: &Self::Value) -> Result<Self::Value> {
        Ok(x.clone())
    }
}
