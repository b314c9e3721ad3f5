//! Multi-exponentiation, over a request's own bases or over registered ones.

use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_kernels::big::{Exponents, Recorder};
use hearth_proto::v1::multi_exp_request::{Case, Registered};
use hearth_proto::{chunks, decode_cases};
use hearth_schemes::Result;
use hearth_schemes::multiexp::{self, Bases, Piece};
use num_bigint::BigUint;

use super::Job;
use crate::tasks::blocking;

/// Pieces of one request that run at once.
const IN_FLIGHT: usize = 16;

/// The product of powers of each case, over its own bases.
pub(crate) async fn run_cases(job: &Job, cases: Vec<Case>) -> Result<Vec<BigUint>> {
    let piece_bytes = 2 * job.compute.main.memory.table_bytes();
    let pieces = blocking(move || multiexp::plan(decode_cases(&cases)?, piece_bytes)).await?;
    let mut results = vec![BigUint::ZERO; pieces.iter().map(|piece| piece.positions.len()).sum()];
    let running = stream::iter(pieces).map(|piece| run_piece(job, piece));
    let mut finished = running.buffer_unordered(IN_FLIGHT);
    while let Some(piece) = finished.try_next().await? {
        piece.into_iter().for_each(|(position, result)| results[position] = result);
    }
    Ok(results)
}

async fn run_piece(job: &Job, mut piece: Piece) -> Result<Vec<(usize, BigUint)>> {
    let in_flight = job.compute.in_flight();
    let positions = std::mem::take(&mut piece.positions);
    let engine = in_flight.engine(piece.layout, [positions.len(); 2], piece.bytes());
    let _memory = engine.memory.reserve(job.caller, piece.bytes()).await?;
    let split = in_flight.split();
    let results = engine.fetch(job.caller, move |recorder| piece.compute(recorder, split));
    Ok(positions.into_iter().zip(results.await?).collect())
}

/// The product of powers of each case, over registered `bases`.
pub(crate) async fn run_registered(
    job: &Job,
    bases: Bases,
    request: Registered,
) -> Result<Vec<BigUint>> {
    let compute = &job.compute;
    let exponents = request.exponents.unwrap_or_default();
    let first = request.first_base as usize;
    let end = if request.base_count == 0 {
        bases.shape.count
    } else {
        first + request.base_count as usize
    };
    let width = exponents.width as usize;
    exponents.check()?;
    let cases = bases.shape.check_use(&(first..end), exponents.count(), width)?;

    let (layout, table_bytes) =
        bases.layout(end - first, cases, width, compute.main.memory.table_bytes());
    let case_bytes = layout.bases * width;
    let mut results = Vec::new();
    let running_bytes = layout.instance_bytes() + case_bytes;
    let at_once = (2 * compute.main.memory.table_bytes() / running_bytes).clamp(1, cases);
    let in_flight = compute.in_flight();
    let _memory =
        compute.main.memory.reserve(job.caller, table_bytes + at_once * running_bytes).await?;
    let prepared = move |recorder: &mut Recorder| bases.table(recorder, layout, first);
    let table = compute.main.calculate(job.caller, prepared).await?;
    for bytes in chunks(exponents.data, at_once * case_bytes) {
        let table = table.clone();
        let split = in_flight.split();
        let products = compute.main.fetch(job.caller, move |recorder| {
            let exponents = Exponents::upload(recorder.device(), width, &bytes)?;
            let products =
                recorder.powers(&table, &exponents, 0..bytes.len() / case_bytes, split)?;
            Ok(recorder.from_montgomery(&products)?)
        });
        results.extend(products.await?);
    }
    Ok(results)
}
