//! The ledger: one pass over a program that checks it and builds its graph.

use super::graph::Node;
use super::{Disclosure, Graph, Operand, Options, Program, Source, Step, Value, advice};
use crate::rlwe::{Context, Entry, EvaluationKey, Number};
use crate::{Reason, Refusal, Result};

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

/// What the ledger says of a program.
pub struct Checked {
    /// What its outputs would be.
    pub outputs: Vec<Entry>,
    /// The evaluation keys that it needs, in order.
    pub keys: Vec<EvaluationKey>,
}

/// Checks `program` on vectors with these entries, and lowers it. A result that might decrypt
/// wrongly is refused, unless the options ask for a warning.
pub fn lower(
    context: &Context,
    program: &Program,
    inputs: &[&Entry],
    options: Options,
) -> Result<Plan> {
    judge(Graph::new(context), program, inputs, options)
}

/// Runs only the ledger. It encodes just the plaintext factors of the exact schemes, for their norms.
pub fn check(
    context: &Context,
    program: &Program,
    inputs: &[&Entry],
    options: Options,
) -> Result<Checked> {
    let Plan { outputs, keys, .. } = judge(Graph::dry(context), program, inputs, options)?;
    Ok(Checked { outputs: outputs.into_iter().map(|value| value.entry).collect(), keys })
}

fn judge<'a>(
    graph: Graph<'a>,
    program: &Program,
    inputs: &[&Entry],
    options: Options<'a>,
) -> Result<Plan> {
    let context = graph.context;
    let mut pass = Pass::new(graph, inputs)?;
    let outcome = pass.run(program, options);
    let Some(refusal) = pass.violation.take().filter(|_| !options.warn) else { return outcome };
    let needs = pass.needs();
    // The advice runs the ledger again, so the plaintexts are let go first.
    drop((pass, outcome));
    Err(advice::explain(context, (program, options), inputs, refusal, needs))
}

/// What a whole program asks of its parameters.
pub(super) struct Needs {
    /// The longest chain of ciphertext products.
    pub depth: u32,
    /// The largest magnitude of any step's result.
    pub range: f64,
}

pub(super) struct Pass<'a> {
    graph: Graph<'a>,
    inputs: Vec<Value>,
    steps: Vec<Value>,
    /// The refusal of the first step that might decrypt wrongly.
    pub violation: Option<Refusal>,
}

impl<'a> Pass<'a> {
    pub fn new(mut graph: Graph<'a>, inputs: &[&Entry]) -> Result<Self> {
        let inputs = inputs.iter().enumerate().map(|(index, entry)| graph.input(index, entry));
        Ok(Self {
            inputs: inputs.collect::<Result<_>>()?,
            graph,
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

    pub fn run(&mut self, program: &Program, options: Options<'a>) -> Result<Plan> {
        program.check_size()?;
        self.graph.allowance = options.allowance;
        self.graph.hides = options.disclosure == Disclosure::ValuesWithoutOperands;
        self.steps.reserve(program.steps.len());
        self.graph.nodes.reserve(program.steps.len() + 1);
        for (index, step) in program.steps.iter().enumerate() {
            let locate = |refusal| step.locate(index, refusal);
            let known = options.magnitudes.get(index).copied().flatten().unwrap_or(f64::INFINITY);
            let value = self.step(step).map(|mut value| {
                value.entry.range = value.entry.range.map(|range| range.min(known));
                self.graph.checked(value)
            });
            let value = self.note_violation(value, locate)?;
            self.steps.push(self.graph.retain(value).map_err(locate)?);
        }
        let mut outputs = Vec::with_capacity(program.outputs.len());
        for &source in &program.outputs {
            let locate = |refusal| program.locate_output(source, refusal);
            let mut output = self.value(source);
            if self.graph.hides {
                output = output.and_then(|value| self.graph.conceal(&value));
            }
            let output = self.note_violation(output, locate)?;
            outputs.push(self.graph.retain(output).map_err(locate)?);
        }
        let mut keys: Vec<_> = self.graph.keys.keys().copied().collect();
        keys.sort_unstable();
        Ok(Plan { nodes: std::mem::take(&mut self.graph.nodes), outputs, keys })
    }

    /// Keeps the first violation, and puts the latest step's on its value as a warning. A step that
    /// has run out of primes has no value, and is a violation too.
    fn note_violation(
        &mut self,
        value: Result<Value>,
        locate: impl Fn(Refusal) -> Refusal,
    ) -> Result<Value> {
        let mut value = value.map_err(&locate);
        if let Some(refusal) = self.graph.violation.take().map(&locate) {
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

    fn value(&self, source: Source) -> Result<Value> {
        source.find(&self.inputs, &self.steps).cloned()
    }

    fn step(&mut self, step: &Step) -> Result<Value> {
        match step {
            Step::Add(a, b) => self.add(a, b, false),
            Step::Subtract(a, b) => self.add(a, b, true),
            Step::Multiply(a, b) => self.multiply(a, b),
            Step::Dot(a, b) => self.dot(a, b),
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
            &Step::Rescale(x, scale) => {
                let value = self.value(x)?;
                self.graph.slot_rules()?.rescale_to(&mut self.graph, &value, scale)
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

    fn dot(&mut self, a: &Operand, b: &Operand) -> Result<Value> {
        match Operand::encrypted_first(a, b)? {
            // A guest's unit must not show the sum of its weights.
            (source, Operand::Plain(weights), _)
                if self.graph.is_approximate() && !self.graph.hides =>
            {
                self.graph.weighted_sum(&self.value(source)?, weights)
            }
            _ => self.multiply(a, b).and_then(|product| self.graph.sum(&product)),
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
