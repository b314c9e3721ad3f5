//! The diagonals of a published item or of a bootstrap, on the device. They are encoded once for each
//! set of parameters, level and scale, whichever keys then use them.

use std::sync::Arc;

use hearth_kernels::{Buffer, Device};
use hearth_schemes::circuits::{Encoding, ModelPlan};
use hearth_schemes::compile::Resident;
use hearth_schemes::rlwe::Context;
use hearth_schemes::{Refusal, Result, refusal};
use rayon::prelude::*;

use super::{Evaluation, Evaluator};
use crate::catalog::{Item, Loaded};
use crate::engine::{DiagonalsKey, DiagonalsSource};
use crate::session::RingContext;

/// One turn at planning encodes this many coefficients, so that other tenants' turns come between.
const COEFFICIENTS_IN_A_TURN: usize = 1 << 21;

/// One turn at planning encodes this many diagonals wholly on the host.
const DIAGONALS_IN_A_TURN: usize = 32;

/// Diagonals of `words` in all, from the cache or else from their `encoding`.
async fn cached(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    source: DiagonalsSource,
    words: usize,
    encoding: impl Future<Output = Result<Vec<Buffer>>>,
) -> Result<Arc<Vec<Buffer>>> {
    let parameters = evaluation.session.scheme.tables()?.context.parameters().clone();
    let key = DiagonalsKey { tenant: evaluation.caller.tenant, parameters, source };
    let bytes = size_of::<u64>() * words;
    let memory = &evaluator.compute.main.memory;
    let encoding = async {
        memory.limit_encodings(key.tenant, bytes);
        encoding.await
    };
    memory.diagonals.get(&key, bytes, encoding).await
}

/// Buffers of these `sizes`, which leave `spare_words` free beside what the program itself must.
async fn allocate(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    sizes: Vec<usize>,
    spare_words: usize,
) -> Result<Arc<Vec<Buffer>>> {
    let engine = &evaluator.compute.main;
    let headroom = engine.headroom(evaluation.caller.tenant) + size_of::<u64>() * spare_words;
    let allocate =
        move |device: &dyn Device| Ok(device.arena().allocate_leaving(&sizes, headroom)?);
    engine.with_device(allocate).await.map(Arc::new)
}

/// Diagonals of these `sizes`, each as `encode` gives it for its index.
async fn encode_on_host(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    sizes: Vec<usize>,
    encode: impl Fn(usize) -> Result<Vec<u64>> + Clone + Send + Sync + 'static,
) -> Result<Vec<Buffer>> {
    let diagonals = allocate(evaluator, evaluation, sizes, 0).await?;
    for first in (0..diagonals.len()).step_by(DIAGONALS_IN_A_TURN) {
        let encode = encode.clone();
        let diagonals = diagonals.clone();
        let turn = evaluator.planners.plan(&evaluation.session.account, move |device, _turn| {
            let indices = first..diagonals.len().min(first + DIAGONALS_IN_A_TURN);
            indices.into_par_iter().try_for_each(|index| {
                Ok(device.write(&diagonals[index], 0, bytemuck::cast_slice(&encode(index)?))?)
            })
        });
        turn.await?;
    }
    Ok(Arc::unwrap_or_clone(diagonals))
}

/// The diagonals that a bootstrap reads.
pub(super) async fn of_bootstrap(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    context: &Arc<Context>,
) -> Result<Arc<Vec<Buffer>>> {
    let sizes = context.bootstrapper()?.diagonal_words(context);
    let words = sizes.iter().sum();
    let context = context.clone();
    let encode = move |index| context.bootstrapper()?.encode_diagonal(&context, index);
    let encoding = encode_on_host(evaluator, evaluation, sizes, encode);
    cached(evaluator, evaluation, DiagonalsSource::Bootstrap, words, encoding).await
}

/// The diagonals of a published item that a plan reads.
pub(super) async fn of_item(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    tables: &Arc<RingContext>,
    resident: &Resident,
) -> Result<Arc<Vec<Buffer>>> {
    let named = |name: &str| {
        evaluation.items.iter().find(|item| item.description.name == name).ok_or_else(mismatch)
    };
    let words = resident.diagonal_words(&tables.context).iter().sum();
    match resident {
        Resident::Matrix(published, encoding) => {
            let item = named(&published.name)?;
            let source =
                DiagonalsSource::Matrix { item: item.residence.id, encoding: encoding.key() };
            let encoding = encode_matrix(evaluator, evaluation, tables, encoding, item);
            cached(evaluator, evaluation, source, words, encoding).await
        }
        Resident::Model(plan) => {
            let item = named(&plan.model.name)?;
            let source = DiagonalsSource::Model { item: item.residence.id };
            let encoding = encode_model(evaluator, evaluation, &tables.context, plan, item);
            cached(evaluator, evaluation, source, words, encoding).await
        }
    }
}

fn mismatch() -> Refusal {
    refusal!(Internal, "a plan reads an item that its program does not")
}

async fn encode_model(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    context: &Arc<Context>,
    plan: &Arc<ModelPlan>,
    item: &Item,
) -> Result<Vec<Buffer>> {
    let _memory = evaluator.planners.acquire(&evaluation.session.account, item.loaded_bytes())?;
    let Loaded::Model(weights) = item.load().await? else { return Err(mismatch()) };
    let sizes = plan.diagonal_words(context);
    let context = context.clone();
    let plan = plan.clone();
    let encode = move |index| plan.encode_diagonal(&context, &weights, index);
    let diagonals = encode_on_host(evaluator, evaluation, sizes, encode).await?;
    evaluator.compute.metrics.matrix_encodings.increment(1);
    Ok(diagonals)
}

async fn encode_matrix(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    tables: &Arc<RingContext>,
    encoding: &Arc<Encoding>,
    item: &Item,
) -> Result<Vec<Buffer>> {
    let engine = &evaluator.compute.main;
    let account = &evaluation.session.account;
    let count = encoding.count();
    let sizes = vec![encoding.words(&tables.context); count];
    let coefficients = COEFFICIENTS_IN_A_TURN.min(count * tables.context.degree());
    let diagonals = allocate(evaluator, evaluation, sizes, coefficients).await?;
    let _memory = evaluator.planners.acquire(account, item.loaded_bytes())?;
    let Loaded::Matrix(matrix) = item.load().await? else { return Err(mismatch()) };

    let turn = COEFFICIENTS_IN_A_TURN / tables.context.degree();
    for first in (0..count).step_by(turn) {
        let encoding = encoding.clone();
        let tables = tables.clone();
        let matrix = matrix.clone();
        let diagonals = diagonals.clone();
        let work = evaluator.planners.plan(account, move |device, _turn| {
            let indices = first..count.min(first + turn);
            encoding.load(&tables.context, &matrix, (device, &tables.ring), indices, &diagonals)
        });
        engine.scheduler.run(evaluation.caller, work.await?).await?;
    }
    evaluator.compute.metrics.matrix_encodings.increment(1);
    Ok(Arc::unwrap_or_clone(diagonals))
}
