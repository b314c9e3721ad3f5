//! The ledger: one pass over a program that checks it and builds its graph.

use std::sync::Arc;

use super::lowering::RingGraph;
use super::{Disclosure, Evaluator, Lowering, MatrixUse, Options, Value, advice, dispatch};
use crate::ir::{Number, Program, Weights};
use crate::rlwe::{Context, KeyName, LedgerEntry};
use crate::{Reason, Refusal, Result};

/// A program that has passed the ledger.
pub struct Checked {
    pub(super) graph: RingGraph,
    pub(super) outputs: Vec<Value>,
    pub(super) matrices: Vec<MatrixUse>,
}

impl Checked {
    /// What the program's outputs would be.
    pub fn outputs(&self) -> impl Iterator<Item = &LedgerEntry> {
        self.outputs.iter().map(|value| &value.entry)
    }

    /// The evaluation keys that the program needs, in order.
    pub fn keys(&self) -> Vec<KeyName> {
        self.graph.keys(&self.output_nodes())
    }

    pub(super) fn output_nodes(&self) -> Vec<super::NodeId> {
        self.outputs.iter().flat_map(|value| value.nodes.iter().copied()).collect()
    }
}

/// Checks `program` on vectors with these entries. A result that might decrypt wrongly is refused,
/// unless the options ask for a warning.
pub fn check(
    context: &Context,
    program: &Program,
    inputs: &[&LedgerEntry],
    options: Options,
) -> Result<Checked> {
    let mut checker = Checker::new(context, inputs, options)?;
    let outcome = checker.run(program);
    let Some(refusal) = checker.violation.take().filter(|_| !options.warn) else { return outcome };
    let needs = checker.needs();
    // The advice runs the ledger again, so this graph is let go first.
    drop(checker);
    drop(outcome);
    Err(advice::explain(context, (program, options), inputs, refusal, needs))
}

/// What a whole program asks of its parameters.
pub(super) struct Needs {
    /// The longest chain of ciphertext products.
    pub depth: u32,
    /// The largest magnitude of any step's result.
    pub range: f64,
}

pub(super) struct Checker<'a> {
    lowering: Lowering<'a>,
    magnitudes: &'a [Option<f64>],
    inputs: Vec<Value>,
    steps: Vec<Value>,
    /// The refusal of the first step that might decrypt wrongly.
    pub violation: Option<Refusal>,
}

impl<'a> Checker<'a> {
    pub fn new(
        context: &'a Context,
        inputs: &[&LedgerEntry],
        options: Options<'a>,
    ) -> Result<Self> {
        let mut lowering = Lowering::new(context, options);
        lowering.hides = options.disclosure == Disclosure::ValuesWithoutOperands;
        let inputs = inputs.iter().enumerate().map(|(index, entry)| lowering.input(index, entry));
        Ok(Self {
            inputs: inputs.collect::<Result<_>>()?,
            lowering,
            magnitudes: options.magnitudes,
            steps: Vec::new(),
            violation: None,
        })
    }

    fn needs(&self) -> Needs {
        let entries = self.steps.iter().map(|value| &value.entry);
        Needs {
            depth: entries.clone().map(|entry| entry.depth).max().unwrap_or(0),
            range: entries.filter_map(|entry| entry.range).fold(0.0, f64::max),
        }
    }

    pub fn run(&mut self, program: &Program) -> Result<Checked> {
        program.check_size()?;
        self.steps.reserve(program.steps.len());
        for (index, step) in program.steps.iter().enumerate() {
            let locate = |refusal| step.locate(index, refusal);
            let known = self.magnitudes.get(index).copied().flatten().unwrap_or(f64::INFINITY);
            let value = dispatch(&mut self.lowering, step, &self.inputs, &self.steps);
            let value = value.map(|mut value| {
                value.entry.range = value.entry.range.map(|range| range.min(known));
                self.lowering.checked(value)
            });
            let value = self.note_violation(value, locate)?;
            self.steps.push(self.lowering.retain(value).map_err(locate)?);
        }
        let mut outputs = Vec::with_capacity(program.outputs.len());
        for &source in &program.outputs {
            let locate = |refusal| program.locate_output(source, refusal);
            let mut output = source.find(&self.inputs, &self.steps).cloned();
            if self.lowering.hides {
                output = output.and_then(|value| self.lowering.conceal(&value));
            }
            let output = self.note_violation(output, locate)?;
            outputs.push(self.lowering.retain(output).map_err(locate)?);
        }
        Ok(Checked {
            graph: std::mem::take(&mut self.lowering.graph),
            outputs,
            matrices: std::mem::take(&mut self.lowering.matrices),
        })
    }

    /// Keeps the first violation, and puts the latest step's on its value as a warning. A step that
    /// has run out of primes has no value, and is a violation too.
    fn note_violation(
        &mut self,
        value: Result<Value>,
        locate: impl Fn(Refusal) -> Refusal,
    ) -> Result<Value> {
        let mut value = value.map_err(&locate);
        if let Some(refusal) = self.lowering.violation.take().map(&locate) {
            if let Ok(value) = &mut value {
                value.entry.warning.get_or_insert_with(|| refusal.message.as_str().into());
            }
            self.violation.get_or_insert(refusal);
        }
        value.inspect_err(|refusal| {
            if refusal.reason == Reason::NoiseExhausted {
                self.violation.get_or_insert_with(|| refusal.clone());
            }
        })
    }
}

/// The ring schemes' operations are in [`circuits`](crate::circuits), and in each scheme's rules.
impl Evaluator for Lowering<'_> {
    type Value = Value;

    fn add(&mut self, a: &Value, b: &Value, subtract: bool) -> Result<Value> {
        Lowering::add(self, a, b, subtract)
    }

    fn add_plain(&mut self, x: &Value, values: &Arc<[Number]>) -> Result<Value> {
        Lowering::add_plain(self, x, values)
    }

    fn add_scalar(&mut self, x: &Value, scalar: Number) -> Result<Value> {
        Lowering::add_scalar(self, x, scalar)
    }

    fn multiply(&mut self, a: &Value, b: &Value) -> Result<Value> {
        Lowering::multiply(self, a, b)
    }

    fn multiply_plain(&mut self, x: &Value, values: &Arc<[Number]>) -> Result<Value> {
        Lowering::multiply_plain(self, x, values)
    }

    fn scale(&mut self, x: &Value, scalar: Number) -> Result<Value> {
        Lowering::scale(self, x, scalar)
    }

    fn dot_plain(&mut self, x: &Value, weights: &Arc<[Number]>) -> Result<Value> {
        Lowering::dot_plain(self, x, weights)
    }

    fn sum(&mut self, x: &Value) -> Result<Value> {
        Lowering::sum(self, x)
    }

    fn matrix_product(&mut self, weights: &Weights, x: &Value) -> Result<Value> {
        self.linear_transform(weights, x)
    }

    fn polynomial(&mut self, coefficients: &[Number], x: &Value) -> Result<Value> {
        Lowering::polynomial(self, coefficients, x)
    }

    fn rotate(&mut self, x: &Value, steps: i64) -> Result<Value> {
        Lowering::rotate(self, x, steps)
    }

    fn rotate_rows(&mut self, x: &Value, steps: i64) -> Result<Value> {
        Lowering::rotate_rows(self, x, steps)
    }

    fn swap_rows(&mut self, x: &Value) -> Result<Value> {
        Lowering::swap_rows(self, x)
    }

    fn drop_prime(&mut self, x: &Value) -> Result<Value> {
        self.slot_rules()?.switch_modulus(self, x)
    }

    fn rescale(&mut self, x: &Value, scale: f64) -> Result<Value> {
        self.slot_rules()?.rescale_to(self, x, scale)
    }

    fn shrink(&mut self, x: &Value) -> Result<Value> {
        self.context.rules().slots().map_or(Ok(x.clone()), |rules| rules.shrink(self, x))
    }
}
