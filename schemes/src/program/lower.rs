//! The ledger: one pass over a program that checks it and builds its graph.

use super::graph::Node;
use super::{Graph, Operand, Program, Source, Step, Value, advice};
use crate::rlwe::{Context, Entry, EvaluationKey, Number};
use crate::{Refusal, Result};

/// A program that has passed the ledger, as device primitives.
pub struct Plan {
    pub(super) nodes: Vec<Node>,
    pub(super) outputs: Vec<Value>,
    keys: Vec<EvaluationKey>,
}

impl Plan {
    /// The evaluation keys that it needs, in order.
    pub fn keys(&self) -> &[EvaluationKey] {
        &self.keys
    }

    /// What its outputs will be.
    pub fn outputs(&self) -> impl Iterator<Item = &Entry> {
        self.outputs.iter().map(|value| &value.entry)
    }
}

/// Checks `program` on vectors with these entries, and lowers it. A result that might decrypt
/// wrongly is refused; with `warn`, it carries a warning instead.
pub fn lower(context: &Context, program: &Program, inputs: &[&Entry], warn: bool) -> Result<Plan> {
    let mut pass = Pass::new(context, inputs)?;
    let outcome = pass.run(program);
    let Some(violation) = pass.violation.take().filter(|_| !warn) else { return outcome };
    let needed = pass.depth();
    // The advice lowers the program again, so its plaintexts are let go first.
    drop((pass, outcome));
    Err(advice::explain(context, program, inputs, violation, needed))
}

/// The first step that might decrypt wrongly.
pub(super) struct Violation {
    pub refusal: Refusal,
    pub depth: u32,
}

pub(super) struct Pass<'a> {
    graph: Graph<'a>,
    inputs: Vec<Value>,
    steps: Vec<Value>,
    pub violation: Option<Violation>,
}

impl<'a> Pass<'a> {
    pub fn new(context: &'a Context, inputs: &[&Entry]) -> Result<Self> {
        let mut graph = Graph::new(context);
        let inputs = inputs.iter().enumerate().map(|(index, entry)| graph.input(index, entry));
        Ok(Self {
            inputs: inputs.collect::<Result<_>>()?,
            graph,
            steps: Vec::new(),
            violation: None,
        })
    }

    fn depth(&self) -> u32 {
        self.steps.iter().map(|value| value.entry.depth).max().unwrap_or(0)
    }

    pub fn run(&mut self, program: &Program) -> Result<Plan> {
        program.check_size()?;
        self.steps.reserve(program.steps.len());
        self.graph.nodes.reserve(program.steps.len() + 1);
        for (index, step) in program.steps.iter().enumerate() {
            let locate = |refusal| step.locate(index, refusal);
            let mut value = self.step(step).map(|value| self.graph.checked(value)).map_err(locate);
            if let Some((refusal, depth)) = self.graph.violation.take() {
                let refusal = locate(refusal);
                if let Ok(value) = &mut value {
                    value.entry.warning.get_or_insert_with(|| refusal.message.as_str().into());
                }
                self.violation.get_or_insert(Violation { refusal, depth });
            }
            self.steps.push(self.graph.retain(value?).map_err(locate)?);
        }
        let mut outputs = Vec::with_capacity(program.outputs.len());
        for &source in &program.outputs {
            let output = self.value(source).and_then(|value| self.graph.retain(value));
            outputs.push(output.map_err(|refusal| refusal.at("an output"))?);
        }
        let mut keys: Vec<_> = self.graph.keys.keys().copied().collect();
        keys.sort_unstable();
        Ok(Plan { nodes: std::mem::take(&mut self.graph.nodes), outputs, keys })
    }

    fn value(&self, source: Source) -> Result<Value> {
        source.find(&self.inputs, &self.steps).cloned()
    }

    fn step(&mut self, step: &Step) -> Result<Value> {
        match step {
            Step::Add(a, b) => self.add(a, b, false),
            Step::Subtract(a, b) => self.add(a, b, true),
            Step::Multiply(a, b) => self.multiply(a, b),
            Step::Dot(a, b) => self.multiply(a, b).and_then(|product| self.graph.sum(&product)),
            &Step::Negate(x) => self.graph.scale(&self.value(x)?, Number::Integer(-1)),
            &Step::Rotate(x, steps) => self.graph.rotate(&self.value(x)?, steps),
            &Step::RotateRows(x, steps) => self.graph.rotate_rows(&self.value(x)?, steps),
            &Step::SwapRows(x) => self.graph.swap_rows(&self.value(x)?),
            &Step::Sum(x) => self.graph.sum(&self.value(x)?),
            Step::MatrixProduct(matrix, x) => self.graph.matrix_product(matrix, &self.value(*x)?),
            Step::Polynomial(coefficients, x) => {
                self.graph.polynomial(coefficients, &self.value(*x)?)
            }
            &Step::DropPrime(x) => {
                let value = self.value(x)?;
                self.graph.slot_rules()?.switch_modulus(&mut self.graph, &value)
            }
            &Step::Shrink(x) => match (self.value(x)?, self.graph.context.rules().slots()) {
                (value, Some(rules)) => rules.shrink(&mut self.graph, &value),
                (value, None) => Ok(value),
            },
        }
    }

    fn add(&mut self, a: &Operand, b: &Operand, subtract: bool) -> Result<Value> {
        let (source, other, reversed) = Operand::encrypted_first(a, b)?;
        let mut value = self.value(source)?;
        if subtract && reversed {
            value = self.graph.scale(&value, Number::Integer(-1))?;
        }
        let signed =
            |&number: &Number| if subtract && !reversed { number.negated() } else { number };
        match other {
            &Operand::Encrypted(source) => self.graph.add(&value, &self.value(source)?, subtract),
            Operand::Plain(values) => {
                self.graph.add_plain(&value, &values.iter().map(signed).collect::<Vec<_>>())
            }
            Operand::Scalar(scalar) => self.graph.add_scalar(&value, signed(scalar)),
        }
    }

    fn multiply(&mut self, a: &Operand, b: &Operand) -> Result<Value> {
        let (source, other, _) = Operand::encrypted_first(a, b)?;
        let value = self.value(source)?;
        match other {
            &Operand::Encrypted(source) => self.graph.multiply(&value, &self.value(source)?),
            Operand::Plain(values) => self.graph.multiply_plain(&value, values),
            &Operand::Scalar(scalar) => self.graph.scale(&value, scalar),
        }
    }
}
