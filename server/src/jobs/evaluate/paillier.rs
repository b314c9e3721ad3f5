//! Programs under Paillier and Damgård–Jurik.

use std::sync::Arc;

use hearth_kernels::big::{Moduli, Numbers, ProductTree};
use hearth_schemes::additive::paillier::{Context, Op, Powers, lower};
use hearth_schemes::{Result, refusal};

use super::{Evaluator, Pinned, additive};
use crate::engine::Compute;
use crate::engine::scheduler::Caller;
use crate::objects::{Object, PaillierVector};

#[derive(Clone, Copy)]
struct Runner<'a> {
    compute: &'a Compute,
    caller: Caller,
    context: &'a Arc<Context>,
    moduli: &'a Moduli,
}

pub(super) async fn run(
    evaluator: &Evaluator,
    pinned: Pinned,
    context: &Arc<Context>,
    moduli: &Moduli,
) -> Result<Vec<Object>> {
    let inputs = pinned.inputs(|object| Ok(object.paillier()?.ciphertexts.clone()))?;
    let runner =
        Runner { compute: &evaluator.compute, caller: pinned.evaluation.caller, context, moduli };
    let account = pinned.evaluation.session.account.clone();
    let planned_context = context.clone();
    let plan = evaluator.planners.plan(&account, move |_, planning| {
        let entries = pinned.inputs(|object| Ok(&object.paillier()?.entry))?;
        let options = pinned.evaluation.options(Some(&planning));
        lower(&planned_context, &pinned.evaluation.program, &entries, options)
    });
    let plan = plan.await?;
    let _room = evaluator.planners.claim(&account, plan.plain_bytes)?;
    let outputs =
        additive::run(plan, inputs, |operation, sources| runner.operate(operation, sources));
    let object = |(entry, ciphertexts)| Object::Paillier(PaillierVector { entry, ciphertexts });
    Ok(outputs.await?.into_iter().map(object).collect())
}

impl Runner<'_> {
    async fn operate(self, operation: Op, sources: Vec<Numbers>) -> Result<Numbers> {
        let Self { compute, caller, .. } = self;
        match operation {
            Op::Constant(plaintexts) => {
                let (context, moduli) = (self.context.clone(), self.moduli.clone());
                let embedded = compute.main.calculate(caller, move |calculation| {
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
                let uploaded = compute.main.calculate(caller, move |calculation| {
                    Ok(calculation.upload(&moduli, &numbers)?)
                });
                uploaded.await
            }
            Op::Product { repeat, count, .. } => {
                let product = compute.main.calculate(caller, move |calculation| {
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
                    .main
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
            .main
            .calculate(caller, move |calculation| Ok(ProductTree::new(calculation, &numbers)?));
        let tree = tree.await?;
        let inverses = compute.main.calculate(caller, move |calculation| {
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
        let (layout, bytes) = powers.layout(&bases, compute.main.memory.table_bytes());
        let visit = compute.visit();
        let _room = compute.main.memory.reserve(caller, bytes).await?;
        let split = visit.split();
        compute
            .main
            .calculate(caller, move |calculation| {
                powers.compute(calculation, &bases, layout, split)
            })
            .await
    }
}
