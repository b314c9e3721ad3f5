//! Programs for the schemes that only add, and multiply by plaintexts.
//!
//! This part reads the steps, matches lengths and reports what might decrypt wrongly. Each scheme
//! keeps its own ledger entries and chooses its own primitives.

mod graph;

use std::sync::Arc;

pub(crate) use graph::Graph;
pub use graph::{Node, Operation, Plan, Stage};

use crate::program::{
    Allowance, CONCEALED_WARNING, Disclosure, Matrix, Operand, Options, Program, Source, Step,
};
use crate::rlwe::Number;
use crate::{Refusal, Result, ensure, refusal};

/// A vector's ledger entry. `Bounds` is the part that only its scheme understands.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry<Bounds> {
    /// The number of values.
    pub length: usize,
    /// Whether it is a total, which combines with vectors of any length.
    pub repeated: bool,
    /// Why the values may be wrong, in a session that prefers warnings to refusals.
    pub warning: Option<Arc<str>>,
    /// What decides whether it decrypts.
    pub bounds: Bounds,
}

impl<Bounds> Entry<Bounds> {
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
    pub node: Node,
    pub length: usize,
    pub bounds: Bounds,
}

type ValueOf<S> = Value<<S as Scheme>::Bounds>;

/// Operands arrive with equal lengths, except that one of length 1 is to be repeated.
pub(crate) trait Scheme {
    const NAME: &'static str;
    type Bounds: Clone;
    type Operation: Operation;

    fn graph(&mut self) -> &mut Graph<Self::Operation>;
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
    node: Node,
    entry: Entry<Bounds>,
}

impl<Bounds: Clone> Tracked<Bounds> {
    fn value(&self) -> Value<Bounds> {
        Value { node: self.node, length: self.entry.length, bounds: self.entry.bounds.clone() }
    }

    /// A result that was computed from this, and inherits its warning.
    fn then(&self, Value { node, length, bounds }: Value<Bounds>, repeated: bool) -> Self {
        Self {
            node,
            entry: Entry { length, repeated, warning: self.entry.warning.clone(), bounds },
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

struct Pass<S: Scheme> {
    scheme: S,
    inputs: Vec<Tracked<S::Bounds>>,
    steps: Vec<Tracked<S::Bounds>>,
}

/// Checks `program` on vectors with these entries, and lowers it.
pub(crate) fn lower<S: Scheme>(
    mut scheme: S,
    program: &Program,
    inputs: &[&Entry<S::Bounds>],
    options: Options,
) -> Result<Plan<S::Operation, S::Bounds>> {
    program.check_size()?;
    let input = |&entry: &&Entry<_>| Tracked { node: scheme.graph().input(), entry: entry.clone() };
    let mut pass = Pass { inputs: inputs.iter().map(input).collect(), scheme, steps: Vec::new() };
    for (index, step) in program.steps.iter().enumerate() {
        let locate = |refusal| step.locate(index, refusal);
        let mut result = pass.step(step).map_err(locate)?;
        let verdict = pass.scheme.check_decrypts(&result.entry.bounds).map_err(locate);
        result.entry.judge(verdict, options.warn)?;
        pass.steps.push(result);
        options.allowance.allow(pass.scheme.graph().plain_bytes)?;
    }
    let outputs = program.outputs.iter().map(|&source| {
        options.allowance.allow(pass.scheme.graph().plain_bytes)?;
        let output = pass.output(source, options.disclosure);
        let Tracked { node, entry } =
            output.map_err(|refusal| program.locate_output(source, refusal))?;
        Ok((node, entry))
    });
    let outputs = outputs.collect::<Result<_>>()?;
    Ok(std::mem::take(pass.scheme.graph()).finish(outputs))
}

impl<S: Scheme> Pass<S> {
    fn step(&mut self, step: &Step) -> Result<Tracked<S::Bounds>> {
        let find = |source: &Source| source.find(&self.inputs, &self.steps).cloned();
        match step {
            Step::Add(a, b) => self.add(a, b, false),
            Step::Subtract(a, b) => self.add(a, b, true),
            Step::Multiply(a, b) => self.multiply(a, b, false),
            Step::Dot(a, b) => self.multiply(a, b, true),
            Step::Negate(x) => self.negate(&find(x)?),
            Step::Sum(x) => self.sum(&find(x)?),
            Step::Shrink(x) => find(x),
            Step::MatrixProduct(matrix, x) => self.matrix_product(matrix, &find(x)?),
            Step::Polynomial(..) => Err(Self::no_products()),
            _ => Err(refusal!(Unsupported, "{} has no such step; bgv, bfv and ckks have", S::NAME)),
        }
    }

    fn output(&mut self, source: Source, disclosure: Disclosure) -> Result<Tracked<S::Bounds>> {
        let x = source.find(&self.inputs, &self.steps)?;
        let mut output = x.then(self.scheme.disclose(x.value(), disclosure)?, x.entry.repeated);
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

    fn negate(&mut self, x: &Tracked<S::Bounds>) -> Result<Tracked<S::Bounds>> {
        Ok(x.then(self.scheme.scale(&x.value(), Number::Integer(-1))?, x.entry.repeated))
    }

    fn sum(&mut self, x: &Tracked<S::Bounds>) -> Result<Tracked<S::Bounds>> {
        Ok(x.then(self.scheme.sum(&x.value())?, true))
    }

    fn add(&mut self, a: &Operand, b: &Operand, subtract: bool) -> Result<Tracked<S::Bounds>> {
        let (source, other, reversed) = Operand::encrypted_first(a, b)?;
        let mut x = source.find(&self.inputs, &self.steps)?.clone();
        if subtract && reversed {
            x = self.negate(&x)?;
        }
        let signed =
            |&number: &Number| if subtract && !reversed { number.negated() } else { number };
        match other {
            Operand::Encrypted(source) => {
                let mut y = source.find(&self.inputs, &self.steps)?.clone();
                y.check_length(x.entry.length).or_else(|_| x.check_length(y.entry.length))?;
                if subtract {
                    y = self.negate(&y)?;
                }
                let total = self.scheme.add(&x.value(), &y.value())?;
                let repeated = x.entry.repeated && y.entry.repeated;
                Ok(if x.entry.warning.is_some() { x } else { y }.then(total, repeated))
            }
            Operand::Plain(values) => {
                x.check_length(values.len())?;
                let values: Vec<_> = values.iter().map(signed).collect();
                Ok(x.then(self.scheme.add_plain(&x.value(), &values)?, false))
            }
            Operand::Scalar(value) => {
                Ok(x.then(self.scheme.add_plain(&x.value(), &[signed(value)])?, x.entry.repeated))
            }
        }
    }

    fn multiply(&mut self, a: &Operand, b: &Operand, then_sum: bool) -> Result<Tracked<S::Bounds>> {
        let (source, other, _) = Operand::encrypted_first(a, b)?;
        let x = source.find(&self.inputs, &self.steps)?.clone();
        let product = match other {
            Operand::Encrypted(_) => return Err(Self::no_products()),
            &Operand::Scalar(factor) => {
                x.then(self.scheme.scale(&x.value(), factor)?, x.entry.repeated)
            }
            Operand::Plain(factors) => {
                x.check_length(factors.len())?;
                // Times a total, the factors are a matrix of one column; in a dot product, of one row.
                let product = match x.entry.repeated || then_sum {
                    true => self.scheme.matrix_product(factors, &x.value()),
                    false => self.scheme.scale_each(&x.value(), factors),
                };
                x.then(product?, false)
            }
        };
        if then_sum { self.sum(&product) } else { Ok(product) }
    }

    fn matrix_product(
        &mut self,
        matrix: &Matrix,
        x: &Tracked<S::Bounds>,
    ) -> Result<Tracked<S::Bounds>> {
        matrix.check(x.entry.length)?;
        Ok(x.then(self.scheme.matrix_product(&matrix.entries, &x.value())?, false))
    }
}
