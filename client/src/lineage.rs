//! How each result was made, so that it can be made again if the server loses it.
//!
//! A lineage does not keep its inputs on the server. An upload that has been released cannot be
//! brought back, and neither can what was made from it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use hearth_proto::v1;
use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::step::Operation;
use parking_lot::Mutex;

/// A longer chain of programs is forgotten, so that a loop does not fill the client's memory.
const MAX_DEPTH: usize = 64;

pub(crate) struct Lineage {
    /// It changes when the object is made again.
    pub handle: Mutex<Bytes>,
    /// Whether anything but other lineages refers to the object.
    pub is_held: AtomicBool,
    /// The program, and the step of it, that made the object.
    pub origin: Option<(Arc<Program>, u32)>,
}

impl Lineage {
    pub fn new(handle: Bytes, origin: Option<(Arc<Program>, u32)>) -> Arc<Self> {
        let origin = origin.filter(|(program, _)| program.depth <= MAX_DEPTH);
        Arc::new(Self { handle: handle.into(), is_held: true.into(), origin })
    }

    pub fn handle(&self) -> Bytes {
        self.handle.lock().clone()
    }
}

#[derive(Default)]
pub(crate) struct Program {
    pub steps: Vec<v1::Step>,
    pub outputs: Vec<u32>,
    /// Each with the handle that the steps name it by.
    pub inputs: Vec<(Bytes, Arc<Lineage>)>,
    depth: usize,
}

fn operands(operation: &mut Operation) -> [Option<&mut v1::Operand>; 2] {
    use Operation::*;
    match operation {
        Add(sides) | Subtract(sides) | Multiply(sides) | Dot(sides) => {
            [sides.left.as_mut(), sides.right.as_mut()]
        }
        Negate(operand) | SwapRows(operand) | DropPrime(operand) | Shrink(operand)
        | Sum(operand) => [Some(operand), None],
        Rotate(rotation) | RotateRows(rotation) => [rotation.operand.as_mut(), None],
        MatrixProduct(product) => [product.operand.as_mut(), None],
        Polynomial(polynomial) => [polynomial.operand.as_mut(), None],
    }
}

impl Program {
    /// Notes an input, and returns the handle to name it by.
    pub fn read(&mut self, input: &Arc<Lineage>) -> Bytes {
        self.depth =
            self.depth.max(input.origin.as_ref().map_or(0, |(program, _)| program.depth) + 1);
        let handle = input.handle();
        self.inputs.push((handle.clone(), input.clone()));
        handle
    }

    pub fn lineages(&self) -> Vec<Arc<Lineage>> {
        self.inputs.iter().map(|(_, input)| input.clone()).collect()
    }

    /// The request, with the handles that its inputs have now.
    pub fn request(&self) -> v1::EvaluateRequest {
        let changed = self.inputs.iter().filter(|(named, input)| *input.handle.lock() != named);
        let changed: HashMap<_, _> =
            changed.map(|(named, input)| (named, input.handle())).collect();
        let mut steps = self.steps.clone();
        for operand in
            steps.iter_mut().flat_map(|step| &mut step.operation).flat_map(operands).flatten()
        {
            if let Some(Kind::Handle(handle)) = &mut operand.kind
                && let Some(now) = changed.get(handle)
            {
                *handle = now.clone();
            }
        }
        v1::EvaluateRequest { steps, outputs: self.outputs.clone(), ..Default::default() }
    }
}
