//! From expressions to a program.

use std::sync::Arc;

use foldhash::HashMap;
use hearth_proto::v1;
use hearth_proto::v1::operand::Kind;
use hearth_schemes::program::MAX_STEPS;
use hearth_schemes::{Refusal, Result, ensure, refusal};

use super::{Expr, Node, Place, Side};
use crate::Element;
use crate::lineage::Program;

/// Numbers steps so that each comes after its operands.
#[derive(Default)]
pub(crate) struct Compiler {
    program: Program,
    numbers: HashMap<*const Node, u32>,
}

impl Compiler {
    pub fn compile<T: Element>(outputs: &[Expr<T>]) -> Result<Arc<Program>> {
        let mut compiler = Self::default();
        compiler.numbers.reserve(outputs.len());
        compiler.program.steps.reserve(outputs.len());
        compiler.program.places.reserve(outputs.len());
        compiler.program.inputs.reserve(2 * outputs.len());
        compiler.program.outputs =
            outputs.iter().map(|output| compiler.output(output)).collect::<Result<_>>()?;
        Ok(compiler.program.into())
    }

    fn output<T: Element>(&mut self, output: &Expr<T>) -> Result<u32> {
        let root = match &output.0 {
            Side::Step(root) => root,
            Side::Invalid(refusal) => return Err(Refusal::clone(refusal)),
            _ => {
                return Err(refusal!(
                    InvalidInput,
                    "the expression is only a handle, so there is nothing to evaluate"
                ));
            }
        };
        // Each node comes with its own label, or else that of the nearest node that uses it.
        let mut path = vec![(root, root.label.get())];
        while let Some(&(node, label)) = path.last() {
            ensure!(
                self.program.steps.len() + path.len() <= MAX_STEPS,
                LimitExceeded,
                "the program has more than {MAX_STEPS} steps"
            );
            let unnumbered = node.sides.iter().flatten().find_map(|side| match side {
                Side::Step(operand) if !self.numbers.contains_key(&Arc::as_ptr(operand)) => {
                    Some(operand)
                }
                _ => None,
            });
            if let Some(operand) = unnumbered {
                path.push((operand, operand.label.get().or(label)));
                continue;
            }
            if !self.numbers.contains_key(&Arc::as_ptr(node)) {
                let [left, right] = node
                    .sides
                    .each_ref()
                    .map(|side| side.as_ref().map(|side| self.operand(side)).transpose());
                self.numbers.insert(Arc::as_ptr(node), self.program.steps.len() as u32);
                self.program.steps.push((node.finish)([left?, right?]).into());
                let place = label.cloned().map_or(Place::Caller(node.caller), Place::Label);
                self.program.places.push(place);
            }
            path.pop();
        }
        Ok(self.numbers[&Arc::as_ptr(root)])
    }

    fn operand(&mut self, side: &Side) -> Result<v1::Operand> {
        let kind = match side {
            Side::Input(remote) => Kind::Handle(self.program.read(&remote.lineage)),
            Side::Step(node) => Kind::Step(self.numbers[&Arc::as_ptr(node)]),
            Side::Constant(kind) => Kind::clone(kind),
            Side::Invalid(refusal) => return Err(Refusal::clone(refusal)),
        };
        Ok(kind.into())
    }
}
