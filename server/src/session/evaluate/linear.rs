//! Running the plans of the linear schemes, stage by stage.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_proto::{Ledgered, v1};
use hearth_schemes::Result;
use hearth_schemes::additive::{Entry, Operation, Plan};

/// Operations of one program that run at once, and so can share launches.
const IN_FLIGHT: usize = 32;

pub(super) fn ledgers<Op, Bounds>(
    context: &impl Ledgered<Entry = Entry<Bounds>>,
    plan: &Plan<Op, Bounds>,
) -> Vec<v1::Ledger> {
    plan.outputs.iter().map(|(_, entry)| context.encode_ledger(entry)).collect()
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
) -> Result<Vec<(Entry<Bounds>, List)>> {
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
