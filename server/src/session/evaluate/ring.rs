//! Programs under BGV, BFV, CKKS and YASHE. All of their memory is reserved before they start.

use std::collections::HashMap;

use hearth_kernels::{Buffer, Device};
use hearth_schemes::Result;
use hearth_schemes::program::{Plan, Resources, Schedule, Step, lower};
use hearth_schemes::rlwe::{EvaluationKey, Fill};

use super::Pinned;
use crate::scheduler::Caller;
use crate::session::slot::clock;
use crate::session::{Name, Object, RingVector, Session, Tables};
use crate::state::State;

/// A program that lowers to about this many operations takes well under a millisecond to plan.
const INLINE_OPERATIONS: usize = 512;

type Keys = HashMap<EvaluationKey, Buffer>;

pub(super) fn plan(pinned: &Pinned) -> Result<Plan> {
    let entries = pinned.inputs(|object| Ok(&object.ring()?.entry))?;
    lower(&pinned.session.scheme.tables()?.context, &pinned.program, &entries, pinned.options())
}

/// Those of the keys that the session has.
async fn pin_keys(
    session: &Session,
    wanted: &[EvaluationKey],
    state: &State,
    caller: Caller,
) -> Result<Keys> {
    let mut keys = Keys::new();
    for &key in wanted {
        let Some(slot) = session.lookup(Name::Key(key)).await? else { continue };
        slot.touch(clock());
        let object = slot
            .pin(state, session, caller)
            .await
            .map_err(|refusal| refusal.at(format_args!("the {key} key")))?;
        keys.extend(object.key().map(|buffer| (key, buffer.clone())));
    }
    Ok(keys)
}

fn bind(pinned: &Pinned, plan: Plan, keys: &Keys, device: &dyn Device) -> Result<Schedule> {
    let inputs = &pinned.inputs(|object| Ok(&object.ring()?.ciphertexts[..]))?;
    let Tables { context, ring } = &**pinned.session.scheme.tables()?;
    plan.bind(&Resources { context, device, ring, inputs, keys })
}

/// Small programs are planned where they arrive, since a change of thread costs more.
fn is_quick_to_plan(Pinned { program, privacy, inputs, .. }: &Pinned) -> bool {
    let mut vectors = inputs.iter().flat_map(|object| object.ring());
    let widest = vectors.clone().map(|vector| vector.ciphertexts.len()).max().unwrap_or(1);
    program.steps.len() * widest <= INLINE_OPERATIONS
        && !privacy.conceals()
        && vectors.all(|vector| vector.entry.fill == Fill::Zeros)
        && program.steps.iter().all(Step::is_simple)
}

pub(super) async fn schedule(pinned: Pinned, state: &State, caller: Caller) -> Result<Schedule> {
    if is_quick_to_plan(&pinned) {
        let plan = plan(&pinned)?;
        let keys = pin_keys(&pinned.session, plan.keys(), state, caller).await?;
        return bind(&pinned, plan, &keys, &*state.compute.device);
    }
    // The plan holds its plaintexts on the host, so it keeps its turn until it is bound.
    let (turn, session) = (state.compute.planning_turn().await, pinned.session.clone());
    let planned = state.compute.with_device(move |_| Ok((plan(&pinned)?, pinned, turn)));
    let (plan, pinned, turn) = planned.await?;
    let keys = pin_keys(&session, plan.keys(), state, caller).await?;
    state
        .compute
        .with_device(move |device| bind(&pinned, plan, &keys, device).inspect(|_| drop(turn)))
        .await
}

pub(super) async fn run(
    Schedule { stages, outputs }: Schedule,
    state: &State,
    caller: Caller,
) -> Result<Vec<Object>> {
    state.compute.scheduler.run_stages(caller, stages).await?;
    let object = |(entry, ciphertexts)| Object::Ring(RingVector { entry, ciphertexts });
    Ok(outputs.into_iter().map(object).collect())
}
