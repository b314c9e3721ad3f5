//! Programs under BGV over LWE.

use std::sync::Arc;

use hearth_schemes::Result;
use hearth_schemes::additive::Plan;
use hearth_schemes::additive::lwe::{Bounds, Context, Op, lower};

use super::{Pinned, linear};
use crate::planning::Planning;
use crate::scheduler::Caller;
use crate::session::{LweVector, Object};
use crate::state::State;

pub(super) fn plan(
    pinned: &Pinned,
    context: &Context,
    planning: &Planning,
) -> Result<Plan<Op, Bounds>> {
    let entries = pinned.inputs(|object| Ok(&object.lwe()?.entry))?;
    lower(context, &pinned.program, &entries, pinned.options(Some(planning)))
}

pub(super) async fn run(
    pinned: Pinned,
    context: &Arc<Context>,
    state: &State,
    caller: Caller,
) -> Result<Vec<Object>> {
    let (compute, account) = (&state.compute, pinned.session.account.clone());
    let (inputs, planned) =
        (pinned.inputs(|object| Ok(object.lwe()?.ciphertexts.clone()))?, context.clone());
    let plan = state.plan(&account, move |_, planning| plan(&pinned, &planned, &planning)).await?;
    let _room = state.claim_request_bytes(&account, plan.plain_bytes)?;
    let outputs = linear::run(plan, inputs, |operation, sources| {
        let context = context.clone();
        compute.run(caller, move |device| operation.start(device, &context, sources))
    });
    let object = |(entry, ciphertexts)| Object::Lwe(LweVector { entry, ciphertexts });
    Ok(outputs.await?.into_iter().map(object).collect())
}
