//! Programs under Paillier and Damgård–Jurik.

use std::sync::Arc;

use hearth_kernels::big::{Moduli, Numbers, ProductTree};
use hearth_schemes::additive::Plan;
use hearth_schemes::additive::paillier::{Bounds, Context, Op, Powers, lower};
use hearth_schemes::{Result, refusal};

use super::{Pinned, linear};
use crate::compute::Compute;
use crate::planning::Planning;
use crate::scheduler::Caller;
use crate::session::{Object, PaillierVector};
use crate::state::State;

#[derive(Clone, Copy)]
pub(super) struct Runner<'a> {
    pub compute: &'a Compute,
    pub caller: Caller,
    pub context: &'a Arc<Context>,
    pub moduli: &'a Moduli,
}

pub(super) fn plan(
    pinned: &Pinned,
    context: &Context,
    planning: &Planning,
) -> Result<Plan<Op, Bounds>> {
    let entries = pinned.inputs(|object| Ok(&object.paillier()?.entry))?;
    lower(context, &pinned.program, &entries, pinned.options(Some(planning)))
}

pub(super) async fn run(pinned: Pinned, state: &State, runner: Runner<'_>) -> Result<Vec<Object>> {
    let inputs = pinned.inputs(|object| Ok(object.paillier()?.ciphertexts.clone()))?;
    let (context, account) = (runner.context.clone(), pinned.session.account.clone());
    let plan = state.plan(&account, move |_, planning| plan(&pinned, &context, &planning)).await?;
    let _room = state.claim_request_bytes(&account, plan.plain_bytes)?;
    let outputs =
        linear::run(plan, inputs, |operation, sources| runner.operate(operation, sources));
    let object = |(entry, ciphertexts)| Object::Paillier(PaillierVector { entry, ciphertexts });
    Ok(outputs.await?.into_iter().map(object).collect())
}

impl Runner<'_> {
    async fn operate(self, operation: Op, sources: Vec<Numbers>) -> Result<Numbers> {
        let Self { compute, caller, .. } = self;
        match operation {
            Op::Constant(plaintexts) => {
                let (context, moduli) = (self.context.clone(), self.moduli.clone());
                let embedded = compute.calculate(caller, move |calculation| {
                    let runs = plaintexts.chunk_by(|a, b| a == b);
                    let values = runs.flat_map(|run| {
                        std::iter::repeat_n(context.level.embed(&run[0]), run.len())
                    });
                    let values: Vec<_> = values.collect();
                    Ok(calculation.upload(&moduli, &values)?)
                });
                embedded.await
            }
            Op::Numbers(numbers) => {
                let moduli = self.moduli.clone();
                let uploaded = compute.calculate(caller, move |calculation| {
                    Ok(calculation.upload(&moduli, &numbers)?)
                });
                uploaded.await
            }
            Op::Product { repeat, count, .. } => {
                let product = compute.calculate(caller, move |calculation| {
                    Ok(calculation.multiply(
                        sources[0].cycled(),
                        sources[1].each_repeated(repeat),
                        count,
                    )?)
                });
                product.await
            }
            Op::Total(_) => {
                let count = sources[0].count();
                compute
                    .calculate(caller, move |calculation| Ok(calculation.fold(&sources[0], count)?))
                    .await
            }
            Op::Inverse(_) => self.invert(sources[0].clone()).await,
            Op::Powers(powers) => self.raise(powers, sources[0].clone()).await,
        }
    }

    async fn invert(self, numbers: Numbers) -> Result<Numbers> {
        let Self { compute, caller, .. } = self;
        let tree = compute
            .calculate(caller, move |calculation| Ok(ProductTree::new(calculation, &numbers)?));
        let tree = tree.await?;
        let inverses = compute.calculate(caller, move |calculation| {
            // Uploads are checked to be units, and so are all of their products.
            let root = tree.invert_root(calculation.device())?;
            Ok(tree.invert(
                calculation,
                root.ok_or_else(|| refusal!(Internal, "a ciphertext has no inverse"))?,
            )?)
        });
        inverses.await
    }

    async fn raise(self, powers: Powers, bases: Numbers) -> Result<Numbers> {
        let Self { compute, caller, .. } = self;
        let (layout, bytes) = powers.layout(&bases, compute.table_bytes());
        let (visit, _room) = (compute.visit(), compute.reserve(caller, bytes).await?);
        let split = visit.split();
        compute
            .calculate(caller, move |calculation| {
                powers.compute(calculation, &bases, layout, split)
            })
            .await
    }
}
