//! Programs under BGV, BFV, CKKS and YASHE. All of their memory is reserved before they start.

use std::collections::HashMap;

use hearth_kernels::{Buffer, Device};
use hearth_schemes::Result;
use hearth_schemes::compile::{self, Checked, Plan, Resources, Schedule};
use hearth_schemes::ir::Step;
use hearth_schemes::rlwe::{Entry, EvaluationKey, Fill};

use super::Pinned;
use crate::planning::Planning;
use crate::scheduler::Caller;
use crate::session::slot::clock;
use crate::session::{Name, Object, RingVector, Session, Tables};
use crate::state::State;

/// A program that lowers to about this many operations takes well under a millisecond to plan.
const INLINE_OPERATIONS: usize = 512;

type Keys = HashMap<EvaluationKey, Buffer>;

fn entries(pinned: &Pinned) -> Result<Vec<&Entry>> {
    pinned.inputs(|object| Ok(&object.ring()?.entry))
}

pub(super) fn check(pinned: &Pinned, planning: &Planning) -> Result<Checked> {
    let context = &pinned.session.scheme.tables()?.context;
    program::check(context, &pinned.program, &entries(pinned)?, pinned.options(Some(planning)))
}

fn plan(pinned: &Pinned, planning: Option<&Planning>) -> Result<Plan> {
    let context = &pinned.session.scheme.tables()?.context;
    program::lower(context, &pinned.program, &entries(pinned)?, pinned.options(planning))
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

fn bind(
    pinned: &Pinned,
    plan: Plan,
    keys: &Keys,
    device: &dyn Device,
    headroom: usize,
) -> Result<Schedule> {
    let inputs = &pinned.inputs(|object| Ok(&object.ring()?.ciphertexts[..]))?;
    let Tables { context, ring } = &**pinned.session.scheme.tables()?;
    plan.bind(&Resources { context, device, ring, inputs, keys, headroom })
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
    let compute = &state.compute;
    if is_quick_to_plan(&pinned) {
        let plan = plan(&pinned, None)?;
        let keys = pin_keys(&pinned.session, plan.keys(), state, caller).await?;
        return bind(&pinned, plan, &keys, &*compute.device, compute.headroom(caller.tenant));
    }
    // The plan holds its plaintexts on the host, so it keeps its turn until it is bound.
    let session = pinned.session.clone();
    let planned = state.plan(&session.account, move |_, planning| {
        Ok((plan(&pinned, Some(&planning))?, pinned, planning))
    });
    let (plan, pinned, planning) = planned.await?;
    let keys = pin_keys(&session, plan.keys(), state, caller).await?;
    let headroom = compute.headroom(caller.tenant);
    let bound = compute.with_device(move |device| {
        bind(&pinned, plan, &keys, device, headroom).inspect(|_| drop(planning))
    });
    bound.await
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
