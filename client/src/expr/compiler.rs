//! From expressions to a program.

use std::sync::Arc;

use foldhash::HashMap;
use hearth_schemes::ir::{MAX_STEPS, Source};
use hearth_schemes::{Refusal, Result, ensure, refusal};

use super::{Expr, Node, Place, Vector};
use crate::Element;
use crate::lineage::{Lineage, Program};

/// Numbers steps so that each comes after its operands.
#[derive(Default)]
pub(crate) struct Compiler {
    program: Program,
    steps: HashMap<*const Node, usize>,
    inputs: HashMap<*const Lineage, usize>,
}

impl Compiler {
    pub fn compile<T: Element>(outputs: &[Expr<T>]) -> Result<Program> {
        let mut compiler = Self::default();
        compiler.steps.reserve(outputs.len());
        compiler.program.ir.steps.reserve(outputs.len());
        compiler.program.places.reserve(outputs.len());
        compiler.program.ir.outputs =
            outputs.iter().map(|output| compiler.output(&output.0)).collect::<Result<_>>()?;
        Ok(compiler.program)
    }

    fn output(&mut self, output: &Vector) -> Result<Source> {
        let Some(root) = output.node() else {
            self.source(output)?;
            return Err(refusal!(
                InvalidInput,
                "the expression is only a handle, so there is nothing to evaluate"
            ));
        };
        // Each node comes with its own label, or else that of the nearest node that uses it.
        let mut path = vec![(root, root.label.get())];
        while let Some(&(node, label)) = path.last() {
            ensure!(
                self.program.ir.steps.len() + path.len() <= MAX_STEPS,
                LimitExceeded,
                "the program has more than {MAX_STEPS} steps"
            );
            let mut operands = node.step.vectors().filter_map(Vector::node);
            if let Some(operand) = operands.find(|&operand| !self.is_numbered(operand)) {
                path.push((operand, operand.label.get().or(label)));
                continue;
            }
            if !self.is_numbered(node) {
                let step = node.step.try_map(|vector| self.source(vector))?;
                self.steps.insert(Arc::as_ptr(node), self.program.ir.steps.len());
                self.program.ir.steps.push(step);
                let place = label.cloned().map_or(Place::Caller(node.caller), Place::Label);
                self.program.places.push(place);
            }
            path.pop();
        }
        self.source(output)
    }

    fn is_numbered(&self, node: &Arc<Node>) -> bool {
        self.steps.contains_key(&Arc::as_ptr(node))
    }

    /// What a step calls `vector`. If that is a step itself, it must have been numbered.
    fn source(&mut self, vector: &Vector) -> Result<Source> {
        Ok(match vector {
            Vector::Input(remote) => {
                let input = self.inputs.entry(Arc::as_ptr(&remote.lineage));
                Source::Input(*input.or_insert_with(|| self.program.read(&remote.lineage)))
            }
            &Vector::Placeholder(input) => Source::Input(input),
            Vector::Step(node) => Source::Step(self.steps[&Arc::as_ptr(node)]),
            Vector::Invalid(refusal) => return Err(Refusal::clone(refusal)),
        })
    }
}
