//! How each result was made, so that the client can run its own ledger, and can make the result
//! again if the server loses it.
//!
//! A lineage does not keep its inputs on the server. An upload that has been released cannot be
//! brought back, and neither can what was made from it.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::step::Operation;
use hearth_proto::{decode_program, v1};
use hearth_schemes::program::Step;
use hearth_schemes::{Refusal, Result};
use parking_lot::Mutex;

use crate::expr::Place;
use crate::ledger::{Checked, OwnEntry, Rules};

/// A longer chain of programs is forgotten, so that a loop does not fill the client's memory.
const MAX_DEPTH: usize = 64;

pub(crate) struct Lineage {
    /// It changes when the object is made again.
    pub handle: Mutex<Bytes>,
    /// Whether anything but other lineages refers to the object.
    pub is_held: AtomicBool,
    pub origin: Option<Origin>,
    /// What was known when the object was made or opened. A registered object has an empty entry.
    pub entry: OwnEntry,
}

/// The program that made an object, and which of its outputs that was.
#[derive(Clone)]
pub(crate) struct Origin {
    pub program: Arc<Program>,
    pub output: usize,
}

impl Lineage {
    pub fn new(handle: Bytes, origin: Option<Origin>, entry: OwnEntry) -> Arc<Self> {
        let origin = origin.filter(|origin| origin.program.depth <= MAX_DEPTH);
        Arc::new(Self { handle: handle.into(), is_held: true.into(), origin, entry })
    }

    /// The vector's entry by this client's own reckoning. A result that the server has checked is
    /// checked here only now, so that programs whose results are never decrypted cost nothing.
    pub fn own_entry(&self, rules: &Rules) -> Result<OwnEntry> {
        match &self.origin {
            Some(origin) if !self.entry.is_private() && !self.entry.ledger.concealed => {
                Ok(origin.program.checked(rules)?.outputs[origin.output].clone())
            }
            _ => Ok(self.entry.clone()),
        }
    }

    pub fn handle(&self) -> Bytes {
        self.handle.lock().clone()
    }
}

#[derive(Default)]
pub(crate) struct Program {
    pub steps: Vec<v1::Step>,
    /// Where the caller wrote each step.
    pub places: Vec<Place>,
    pub outputs: Vec<u32>,
    /// Each with the handle that the steps name it by.
    pub inputs: Vec<(Bytes, Arc<Lineage>)>,
    depth: usize,
    checked: OnceLock<Result<Checked>>,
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
        Rescale(rescale) => [rescale.operand.as_mut(), None],
    }
}

impl Program {
    /// Notes an input, and returns the handle to name it by.
    pub fn read(&mut self, input: &Arc<Lineage>) -> Bytes {
        self.depth =
            self.depth.max(input.origin.as_ref().map_or(0, |origin| origin.program.depth) + 1);
        let handle = input.handle();
        self.inputs.push((handle.clone(), input.clone()));
        handle
    }

    pub fn lineages(&self) -> Vec<Arc<Lineage>> {
        self.inputs.iter().map(|(_, input)| input.clone()).collect()
    }

    /// Whether it reads a private range, so that the server cannot check it.
    pub fn is_private(&self) -> bool {
        self.inputs.iter().any(|(_, input)| input.entry.is_private())
    }

    /// What the client's own ledger says of it.
    pub fn checked(&self, rules: &Rules) -> Result<&Checked> {
        // Checking uses the thread pool, whose threads must not block here; a race only repeats work.
        let checked = self.checked.get().unwrap_or_else(|| {
            let checked = self.check(rules, |input| input.own_entry(rules));
            self.checked.get_or_init(|| checked)
        });
        checked.as_ref().map_err(Refusal::clone)
    }

    /// Runs the ledger on the entries that `entry` gives for the inputs.
    pub fn check(
        &self,
        rules: &Rules,
        mut entry: impl FnMut(&Lineage) -> Result<OwnEntry>,
    ) -> Result<Checked> {
        let (program, handles) = decode_program(self.steps.clone(), &self.outputs)?;
        let named: HashMap<_, _> =
            self.inputs.iter().map(|(name, input)| (&name[..], input)).collect();
        let inputs = handles.iter().map(|handle| entry(named[&handle.to_be_bytes()[..]]));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        rules.check(&program, &inputs).map_err(|refusal| self.locate(refusal))
    }

    /// Names the step at fault by where the caller wrote it.
    pub fn locate(&self, refusal: Refusal) -> Refusal {
        refusal.reworded(|fault| {
            let operation =
                Step::NAMES.iter().find(|name| fault.place.ends_with(&format!("({name})")));
            if let Some((place, operation)) = self.places.get(fault.step).zip(operation) {
                fault.place = place.describe(operation);
            }
        })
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
