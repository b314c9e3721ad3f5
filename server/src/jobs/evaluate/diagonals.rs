//! The diagonals of a published matrix or of a bootstrap, on the device. They are encoded once for each
//! set of parameters, level and scale, whichever keys then use them.

use std::sync::Arc;

use hearth_kernels::{Buffer, Device};
use hearth_schemes::compile::MatrixUse;
use hearth_schemes::rlwe::Context;
use hearth_schemes::{Result, refusal};
use rayon::prelude::*;

use super::{Evaluation, Evaluator};
use crate::catalog::Item;
use crate::engine::{DiagonalsKey, DiagonalsSource};
use crate::session::RingContext;

/// One turn at planning encodes this many coefficients, so that other tenants' turns come between.
const COEFFICIENTS_IN_A_TURN: usize = 1 << 21;

/// One turn at planning encodes this many of a bootstrap's diagonals.
const BOOTSTRAP_DIAGONALS_IN_A_TURN: usize = 16;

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

/// The diagonals that a bootstrap reads.
pub(super) async fn of_bootstrap(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    context: &Arc<Context>,
) -> Result<Arc<Vec<Buffer>>> {
    let sizes = context.bootstrapper()?.diagonal_words(context);
    let words = sizes.iter().sum();
    let encoding = async {
        let diagonals = allocate(evaluator, evaluation, sizes, 0).await?;
        for first in (0..diagonals.len()).step_by(BOOTSTRAP_DIAGONALS_IN_A_TURN) {
            let context = context.clone();
            let diagonals = diagonals.clone();
            let turn =
                evaluator.planners.plan(&evaluation.session.account, move |device, _turn| {
                    let bootstrapper = context.bootstrapper()?;
                    let indices = first..diagonals.len().min(first + BOOTSTRAP_DIAGONALS_IN_A_TURN);
                    indices.into_par_iter().try_for_each(|index| {
                        let words = bootstrapper.encode_diagonal(&context, index)?;
                        Ok(device.write(&diagonals[index], 0, bytemuck::cast_slice(&words))?)
                    })
                });
            turn.await?;
        }
        Ok(Arc::unwrap_or_clone(diagonals))
    };
    cached(evaluator, evaluation, DiagonalsSource::Bootstrap, words, encoding).await
}

/// The diagonals of a published matrix that a plan reads.
pub(super) async fn of_matrix(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    tables: &Arc<RingContext>,
    matrix: &MatrixUse,
) -> Result<Arc<Vec<Buffer>>> {
    let item = evaluation.items.iter().find(|item| item.published.name == matrix.published.name);
    let item =
        item.ok_or_else(|| refusal!(Internal, "a plan reads a matrix that its program does not"))?;
    let source = DiagonalsSource::Matrix { item: item.id, encoding: matrix.encoding.key() };
    let words = matrix.encoding.count() * matrix.encoding.words(&tables.context);
    let encoding = encode_matrix(evaluator, evaluation, tables, matrix, item);
    cached(evaluator, evaluation, source, words, encoding).await
}

async fn encode_matrix(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    tables: &Arc<RingContext>,
    MatrixUse { encoding, .. }: &MatrixUse,
    item: &Item,
) -> Result<Vec<Buffer>> {
    let engine = &evaluator.compute.main;
    let account = &evaluation.session.account;
    let count = encoding.count();
    let sizes = vec![encoding.words(&tables.context); count];
    let coefficients = COEFFICIENTS_IN_A_TURN.min(count * tables.context.degree());
    let diagonals = allocate(evaluator, evaluation, sizes, coefficients).await?;
    let _memory = evaluator.planners.acquire(account, item.loaded_bytes())?;
    let matrix = item.load().await?;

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
