//! Programs under BGV over LWE.

use std::sync::Arc;

use hearth_schemes::Result;
use hearth_schemes::linear::Plan;
use hearth_schemes::lwe::{Bounds, Context, Op, lower};

use super::{Evaluation, linear};
use crate::compute::Compute;
use crate::scheduler::Caller;
use crate::session::{LweVector, Object};

pub(super) fn plan(evaluation: &Evaluation, context: &Context) -> Result<Plan<Op, Bounds>> {
    let entries = evaluation.inputs(|object| Ok(&object.lwe()?.entry))?;
    lower(context, &evaluation.program, &entries, evaluation.session.terms.warn)
}

pub(super) async fn run(
    evaluation: Evaluation,
    context: &Arc<Context>,
    compute: &Compute,
    caller: Caller,
) -> Result<Vec<Object>> {
    let (inputs, planned) =
        (evaluation.inputs(|object| Ok(object.lwe()?.ciphertexts.clone()))?, context.clone());
    let plan = compute.plan(move |_| plan(&evaluation, &planned)).await?;
    let outputs = linear::run(plan, inputs, |operation, sources| {
        let context = context.clone();
        compute.run(caller, move |device| operation.start(device, &context, sources))
    });
    let object = |(entry, ciphertexts)| Object::Lwe(LweVector { entry, ciphertexts });
    Ok(outputs.await?.into_iter().map(object).collect())
}
