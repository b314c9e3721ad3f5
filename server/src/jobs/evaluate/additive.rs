//! Running the plans of the additive schemes, stage by stage.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_proto::Ledgered;
use hearth_schemes::Result;
use hearth_schemes::additive::{LedgerEntry, Operation, Plan};

use super::{DryRun, Evaluation};

/// Operations of one program that run at once, and so can share launches.
const IN_FLIGHT: usize = 32;

/// The outputs of the plan that `lower` gives for the entries of the evaluation's inputs.
pub(super) fn dry_run<Op, Bounds>(
    evaluation: &Evaluation,
    context: &impl Ledgered<LedgerEntry = LedgerEntry<Bounds>>,
    lower: impl FnOnce(&[&LedgerEntry<Bounds>]) -> Result<Plan<Op, Bounds>>,
) -> Result<DryRun> {
    let plan = lower(&Vec::from_iter(&evaluation.entries(context)?))?;
    let outputs = plan.outputs.iter().map(|(_, entry)| context.encode_ledger(entry));
    Ok(DryRun { outputs: outputs.collect(), ..DryRun::default() })
}

/// `operate` is given each operation with its sources, in their order.
pub(super) async fn run<
    Op: Operation,
    Bounds,
    List: Clone,
    Operating: Future<Output = Result<List>>,
>(
    plan: Plan<Op, Bounds>,
    inputs: Vec<List>,
    operate: impl Fn(Op, Vec<List>) -> Operating,
) -> Result<Vec<(LedgerEntry<Bounds>, List)>> {
    let mut lists: HashMap<_, _> = inputs.into_iter().enumerate().collect();
    for stage in plan.stages {
        let mut operations = Vec::new();
        for (node, operation) in stage.operations {
            let sources = operation.sources().map(|source| lists[&source].clone()).collect();
            let operating = operate(operation, sources);
            operations.push(async move { operating.await.map(|list| (node, list)) });
        }
        stage.spent.iter().for_each(|node| drop(lists.remove(node)));
        let made: Vec<_> =
            stream::iter(operations).buffer_unordered(IN_FLIGHT).try_collect().await?;
        lists.extend(made);
    }
    Ok(plan.outputs.into_iter().map(|(node, entry)| (entry, lists[&node].clone())).collect())
}
