//! A published matrix's diagonals on the device. They are encoded once for each set of parameters,
//! level and scale, whichever keys then use them.

use std::sync::Arc;

use hearth_kernels::Buffer;
use hearth_schemes::compile::MatrixUse;
use hearth_schemes::{Result, refusal};

use super::{Evaluation, Evaluator};
use crate::catalog::Item;
use crate::engine::DiagonalsKey;
use crate::session::RingContext;

/// One turn at planning encodes this many coefficients, so that other tenants' turns come between.
const COEFFICIENTS_IN_A_TURN: usize = 1 << 21;

/// The diagonals that a plan reads, from the cache or else newly encoded.
pub(super) async fn resident(
    evaluator: &Evaluator,
    evaluation: &Evaluation,
    tables: &Arc<RingContext>,
    matrix: &MatrixUse,
) -> Result<Arc<Vec<Buffer>>> {
    let item = evaluation.items.iter().find(|item| item.published.name == matrix.published.name);
    let item =
        item.ok_or_else(|| refusal!(Internal, "a plan reads a matrix that its program does not"))?;
    let key = DiagonalsKey {
        tenant: evaluation.caller.tenant,
        item: item.id,
        parameters: tables.context.parameters().clone(),
        encoding: matrix.encoding.key(),
    };
    let bytes = size_of::<u64>() * matrix.encoding.count() * matrix.encoding.words(&tables.context);
    let memory = &evaluator.compute.main.memory;
    let encoding = async {
        memory.limit_encodings(key.tenant, bytes);
        encode(evaluator, evaluation, tables, matrix, item).await
    };
    memory.diagonals.get(&key, bytes, encoding).await
}

async fn encode(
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
    // The coefficients of a turn, and the program itself, need memory beside the diagonals.
    let headroom = engine.headroom(evaluation.caller.tenant)
        + size_of::<u64>() * COEFFICIENTS_IN_A_TURN.min(count * tables.context.degree());
    let allocated =
        engine.with_device(move |device| Ok(device.arena().allocate_leaving(&sizes, headroom)?));
    let diagonals = Arc::new(allocated.await?);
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
