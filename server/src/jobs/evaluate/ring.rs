//! Programs under BGV, BFV, CKKS and YASHE. Each is compiled once, and bound once its memory is free.
//! All of that memory is reserved before it starts.

use std::sync::Arc;

use futures_util::future::{OptionFuture, try_join_all};
use hearth_kernels::{Buffer, Device};
use hearth_proto::Ledgered;
use hearth_schemes::compile::{
    Allowance, AvailableKeys, Checked, Options, Plan, Resources, Schedule, check, fingerprint,
};
use hearth_schemes::ir::Step;
use hearth_schemes::rlwe::{Context, Fill, KeyName, LedgerEntry, missing_keys};
use hearth_schemes::units::size;
use hearth_schemes::{Result, ensure};

use super::{DryRun, Evaluation, Evaluator, Pinned, diagonals, guards};
use crate::engine::clock;
use crate::engine::turns::Share;
use crate::jobs::planning::Planning;
use crate::objects::{Object, RingVector, StoredObject};
use crate::session::{Name, RingContext};

/// This many primitives take well under a millisecond to plan, or to bind. That is done where the
/// request arrives, since a change of thread costs more.
const QUICK_PRIMITIVES: usize = 512;

/// The keys that are brought back to the device side by side.
const RELOADS_AT_ONCE: usize = 16;

/// What a plan depends on, beside its program.
struct Setting {
    entries: Vec<LedgerEntry>,
    keys: Vec<KeyName>,
}

impl Setting {
    fn of(evaluation: &Evaluation, context: &Context) -> Result<Self> {
        evaluation.items.iter().try_for_each(|item| item.check_parameters(context.parameters()))?;
        let mut entries = evaluation.entries(context)?;
        if entries.iter().any(|entry| entry.guards > 0) {
            let guards = evaluation.guards();
            let repeated =
                entries.iter_mut().enumerate().filter(|(input, _)| !guards.needs(*input));
            repeated.for_each(|(_, entry)| entry.guards = 0);
        }
        Ok(Self { entries, keys: evaluation.session.keys() })
    }

    fn options<'a>(
        &'a self,
        evaluation: &Evaluation,
        planning: Option<&'a Planning>,
    ) -> Options<'a> {
        let keys = AvailableKeys { names: &self.keys, routes: evaluation.routes };
        Options { keys, ..evaluation.options(planning) }
    }

    /// A caller who must upload keys anyway is asked for each rotation's own, and routed over none.
    fn check(
        &self,
        evaluation: &Evaluation,
        context: &Context,
        planning: Option<&Planning>,
    ) -> Result<Checked> {
        let entries = Vec::from_iter(&self.entries);
        let mut options = self.options(evaluation, planning);
        let checked = check(context, &evaluation.program, &entries, options)?;
        checked.outputs().take(1).try_for_each(|output| guards::check_size(output.guards))?;
        let has_all = || checked.keys().iter().all(|key| self.keys.binary_search(key).is_ok());
        if !evaluation.routes || has_all() {
            return Ok(checked);
        }
        drop(checked);
        options.keys.routes = false;
        check(context, &evaluation.program, &entries, options)
    }

    fn is_quick_to_plan(&self, evaluation: &Evaluation, context: &Context) -> bool {
        let steps = &evaluation.program.steps;
        let widest = self.entries.iter().map(|entry| context.ciphertext_count(entry)).max();
        let may_route = |step: &Step| evaluation.routes && step.is_a_rotation();
        steps.len() * widest.unwrap_or(1) <= QUICK_PRIMITIVES
            && !evaluation.privacy.conceals()
            && !self.entries.iter().any(|entry| context.may_bootstrap(entry, steps.len()))
            && self.entries.iter().all(|entry| entry.fill == Fill::Zeros)
            && steps.iter().all(|step| step.is_simple() && !may_route(step))
    }
}

pub(super) fn dry_run(
    evaluation: &Evaluation,
    context: &Context,
    planning: &Planning,
) -> Result<DryRun> {
    let checked = Setting::of(evaluation, context)?.check(evaluation, context, Some(planning))?;
    let outputs = checked.outputs().map(|entry| context.encode_ledger(entry));
    let keys = checked.keys();
    let key_bytes = keys.iter().map(|&key| context.key_bytes(key)).sum::<Result<_>>()?;
    Ok(DryRun { outputs: outputs.collect(), keys, key_bytes, bootstraps: checked.bootstraps() })
}

/// The program's plan, from its tenant's cache or else newly compiled.
async fn plan(
    evaluator: &Evaluator,
    evaluation: &Arc<Evaluation>,
    context: &Arc<Context>,
) -> Result<Arc<Plan>> {
    let account = &evaluation.session.account;
    let metrics = &evaluator.compute.metrics;
    let setting = Setting::of(evaluation, context)?;
    let entries = Vec::from_iter(&setting.entries);
    let mut fingerprint =
        fingerprint(context, &evaluation.program, &entries, setting.options(evaluation, None));
    // An outsider shares no plan, or a quick answer would confirm its guess at another's program.
    let outsider = evaluation.session.allotment.outsider.unwrap_or(0);
    fingerprint.iter_mut().for_each(|fingerprint| fingerprint.extend(outsider.to_le_bytes()));
    if let Some(plan) = fingerprint.as_ref().and_then(|known| account.plans.get(known)) {
        metrics.reused_plans.increment(1);
        return Ok(plan);
    }
    let plan = if setting.is_quick_to_plan(evaluation, context) {
        setting.check(evaluation, context, None)?.compile(context)?
    } else {
        let evaluation = evaluation.clone();
        let context = context.clone();
        let compiled = evaluator.planners.plan(account, move |_, planning| {
            setting.check(&evaluation, &context, Some(&planning))?.compile(&context)
        });
        compiled.await?
    };
    metrics.compiled_plans.increment(1);
    let plan = Arc::new(plan);
    fingerprint.into_iter().for_each(|fingerprint| account.plans.insert(fingerprint, plan.clone()));
    Ok(plan)
}

/// The plan's keys, on the device. It refuses, naming them, if the session lacks any.
async fn pin_keys(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    plan: &Plan,
) -> Result<Vec<Arc<Object>>> {
    let session = &evaluation.session;
    let mut found = Vec::with_capacity(plan.keys().len());
    let mut missing = Vec::new();
    for &name in plan.keys() {
        match session.lookup(Name::Key(name)).await? {
            Some(stored) => found.push((name, stored)),
            None => missing.push(name),
        }
    }
    if !missing.is_empty() {
        return Err(missing_keys(&missing));
    }
    let mut keys = Vec::with_capacity(found.len());
    for some in found.chunks(RELOADS_AT_ONCE) {
        let pins: Vec<_> = some.iter().map(|key| pin_key(evaluator, evaluation, key)).collect();
        keys.extend(try_join_all(pins).await?);
    }
    Ok(keys)
}

async fn pin_key(
    evaluator: &Evaluator,
    Evaluation { session, caller, .. }: &Evaluation,
    (name, stored): &(KeyName, Arc<StoredObject>),
) -> Result<Arc<Object>> {
    stored.touch(clock());
    let pinned = stored.pin(&evaluator.compute, session, *caller).await;
    pinned.map_err(|refusal| refusal.at(format_args!("the {name} key")))
}

/// Waits for the session's turn on the device, since a plan that bootstraps has gigabytes of keys.
async fn take_turn(
    evaluator: &Evaluator,
    Evaluation { session, caller, .. }: &Evaluation,
    context: &Context,
    plan: &Plan,
) -> Result<Share> {
    let memory = &evaluator.compute.main.memory;
    // Its parts would each fit, and would only evict each other.
    let needed = plan.device_bytes(context)?;
    ensure!(
        needed <= memory.budget(),
        OutOfCapacity,
        "the program needs {} of device memory at once, and this server has {}; raise its `memory` \
         setting",
        size(needed),
        size(memory.budget())
    );
    Ok(memory.turns.join(&session.seat, caller.tenant, plan.key_bytes(context)?).await)
}

/// All that a plan reads, on the device.
struct Operands {
    pinned: Pinned,
    keys: Vec<Arc<Object>>,
    matrices: Vec<Arc<Vec<Buffer>>>,
    bootstrap_diagonals: Option<Arc<Vec<Buffer>>>,
    headroom: usize,
}

impl Operands {
    fn bind(
        &self,
        plan: &Plan,
        device: &dyn Device,
        allowance: Option<&dyn Allowance>,
    ) -> Result<Schedule> {
        let Self { pinned, headroom, .. } = self;
        let keys = &Vec::from_iter(self.keys.iter().filter_map(|key| key.key().cloned()));
        let RingContext { context, ring } = &**pinned.evaluation.session.scheme.tables()?;
        let inputs = &pinned.inputs(|object| Ok(&object.ring()?.ciphertexts[..]))?;
        let matrices = &Vec::from_iter(self.matrices.iter().map(|diagonals| &diagonals[..]));
        plan.bind(&Resources {
            context,
            device,
            ring,
            inputs,
            keys,
            matrices,
            bootstrap_diagonals: self.bootstrap_diagonals.as_deref().map_or(&[], Vec::as_slice),
            headroom: *headroom,
            allowance,
        })
    }
}

async fn bind(
    evaluator: &Evaluator,
    pinned: Pinned,
    plan: &Arc<Plan>,
    tables: &Arc<RingContext>,
) -> Result<Schedule> {
    let engine = &evaluator.compute.main;
    let evaluation = pinned.evaluation.clone();
    let keys = pin_keys(evaluator, &evaluation, plan).await?;
    let mut matrices = Vec::new();
    for matrix in plan.matrices() {
        matrices.push(Box::pin(diagonals::of_item(evaluator, &evaluation, tables, matrix)).await?);
    }
    let encoded = || Box::pin(diagonals::of_bootstrap(evaluator, &evaluation, &tables.context));
    let bootstrap_diagonals =
        OptionFuture::from((plan.bootstraps() > 0).then(encoded)).await.transpose()?;
    let headroom = engine.headroom(evaluation.caller.tenant);
    let operands = Operands { pinned, keys, matrices, bootstrap_diagonals, headroom };
    if !plan.has_plaintexts() && plan.primitives() <= QUICK_PRIMITIVES {
        return operands.bind(plan, &*engine.device, None);
    }
    let plan = plan.clone();
    let bound = evaluator.planners.plan(&evaluation.session.account, move |device, planning| {
        operands.bind(&plan, device, Some(&planning))
    });
    bound.await
}

pub(super) async fn run(
    evaluator: &Evaluator,
    evaluation: &Arc<Evaluation>,
    tables: &Arc<RingContext>,
) -> Result<Vec<Object>> {
    let plan = plan(evaluator, evaluation, &tables.context).await?;
    let is_large = plan.primitives() > QUICK_PRIMITIVES;
    let acquire = || evaluator.planners.acquire(&evaluation.session.account, plan.host_bytes());
    let _memory = is_large.then(acquire).transpose()?;
    let turn = || take_turn(evaluator, evaluation, &tables.context, &plan);
    let share = OptionFuture::from((plan.bootstraps() > 0).then(turn)).await.transpose()?;
    let bound = evaluator.attempt(evaluation, |pinned| bind(evaluator, pinned, &plan, tables));
    let Schedule { stages, outputs, scratch: _scratch } = bound.await?;
    evaluator.compute.main.scheduler.run_stages(evaluation.caller, stages).await?;
    share.into_iter().for_each(Share::finish);
    let object = |(entry, ciphertexts)| Object::Ring(RingVector { entry, ciphertexts });
    Ok(outputs.into_iter().map(object).collect())
}
