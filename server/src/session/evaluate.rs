//! The one path that every program takes: the ledger, then memory, then the scheduler.

use std::sync::Arc;

use hearth_kernels::Device;
use hearth_proto::Handle;
use hearth_schemes::Result;
use hearth_schemes::program::{Plan, Program, Resources, Schedule, Step, lower};
use hearth_schemes::rlwe::Fill;

use super::{Object, Session};
use crate::compute::Compute;
use crate::scheduler::Caller;

/// A program that lowers to about this many operations takes well under a millisecond to plan.
const INLINE_OPERATIONS: usize = 512;

/// A program with its inputs in hand.
pub(crate) struct Evaluation {
    session: Arc<Session>,
    program: Program,
    inputs: Vec<Arc<Object>>,
}

impl Evaluation {
    pub fn new(session: Arc<Session>, program: Program, handles: &[Handle]) -> Result<Self> {
        Ok(Self { inputs: session.resolve(handles)?, session, program })
    }

    /// Runs the ledger.
    pub fn plan(&self) -> Result<Plan> {
        let entries: Vec<_> = self.inputs.iter().map(|object| &object.entry).collect();
        lower(self.session.context(), &self.program, &entries, self.session.terms.warn)
    }

    fn schedule(&self, device: &dyn Device) -> Result<Schedule> {
        let inputs: Vec<_> = self.inputs.iter().map(|object| &object.ciphertexts[..]).collect();
        let (context, ring) = (self.session.context(), &self.session.tables.ring);
        self.plan()?.bind(&Resources {
            context,
            device,
            ring,
            inputs: &inputs,
            keys: &self.session.keys(),
        })
    }

    /// Small programs are planned where they arrive, since a change of thread costs more.
    fn is_quick_to_plan(&self) -> bool {
        let widest = self.inputs.iter().map(|object| object.ciphertexts.len()).max().unwrap_or(1);
        let repeated = self.inputs.iter().any(|object| object.entry.fill == Fill::Repeated);
        self.program.steps.len() * widest <= INLINE_OPERATIONS
            && !repeated
            && self.program.steps.iter().all(Step::is_simple)
    }

    /// The outputs, which nobody else can see yet.
    pub async fn run(self, compute: &Compute, caller: Caller) -> Result<Vec<Object>> {
        let mut steps = [0; Step::NAMES.len()];
        self.program.steps.iter().for_each(|step| steps[step.kind()] += 1);
        let Schedule { stages, outputs } = if self.is_quick_to_plan() {
            { self }.schedule(&*compute.device)?
        } else {
            compute.plan(move |device| self.schedule(device)).await?
        };
        for stage in stages {
            compute.scheduler.run(caller, stage).await?;
        }
        let counts = compute.metrics.steps.iter().zip(steps).filter(|&(_, count)| count > 0);
        counts.for_each(|(counter, count)| counter.increment(count));
        Ok(outputs.into_iter().map(|(entry, ciphertexts)| Object { entry, ciphertexts }).collect())
    }
}
