//! Programs under BGV, BFV, CKKS and YASHE. All of their memory is reserved before they start.

use hearth_kernels::Device;
use hearth_schemes::Result;
use hearth_schemes::program::{Plan, Resources, Schedule, Step, lower};
use hearth_schemes::rlwe::Fill;

use super::Evaluation;
use crate::compute::Compute;
use crate::scheduler::Caller;
use crate::session::{Object, RingVector, Tables};

/// A program that lowers to about this many operations takes well under a millisecond to plan.
const INLINE_OPERATIONS: usize = 512;

pub(super) fn plan(evaluation: &Evaluation, tables: &Tables) -> Result<Plan> {
    let entries = evaluation.inputs(|object| Ok(&object.ring()?.entry))?;
    lower(&tables.context, &evaluation.program, &entries, evaluation.session.terms.warn)
}

fn schedule(evaluation: Evaluation, device: &dyn Device) -> Result<Schedule> {
    let inputs = &evaluation.inputs(|object| Ok(&object.ring()?.ciphertexts[..]))?;
    let (tables, keys) = (evaluation.session.tables()?, &evaluation.session.keys());
    let Tables { context, ring } = tables;
    plan(&evaluation, tables)?.bind(&Resources { context, device, ring, inputs, keys })
}

/// Small programs are planned where they arrive, since a change of thread costs more.
fn is_quick_to_plan(Evaluation { program, inputs, .. }: &Evaluation) -> bool {
    let mut vectors = inputs.iter().flat_map(|object| object.ring());
    let widest = vectors.clone().map(|vector| vector.ciphertexts.len()).max().unwrap_or(1);
    program.steps.len() * widest <= INLINE_OPERATIONS
        && vectors.all(|vector| vector.entry.fill == Fill::Zeros)
        && program.steps.iter().all(Step::is_simple)
}

pub(super) async fn run(
    evaluation: Evaluation,
    compute: &Compute,
    caller: Caller,
) -> Result<Vec<Object>> {
    let Schedule { stages, outputs } = match is_quick_to_plan(&evaluation) {
        true => schedule(evaluation, &*compute.device)?,
        false => compute.plan(|device| schedule(evaluation, device)).await?,
    };
    for stage in stages {
        compute.scheduler.run(caller, stage).await?;
    }
    let object = |(entry, ciphertexts)| Object::Ring(RingVector { entry, ciphertexts });
    Ok(outputs.into_iter().map(object).collect())
}
