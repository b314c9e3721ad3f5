//! Multi-exponentiation, over a request's own bases or over registered ones.

use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_kernels::big::{Calculation, Exponents};
use hearth_proto::v1::multi_exp_request::{Case, Registered};
use hearth_proto::{chunks, decode_cases, v1};
use hearth_schemes::multiexp::{self, Piece};
use hearth_schemes::{Result, ensure};
use num_bigint::BigUint;

use super::Call;
use crate::tasks::blocking;

/// Pieces of one request that run at once.
const IN_FLIGHT: usize = 16;

pub(super) async fn multi_exp(
    call: Call,
    request: v1::MultiExpRequest,
) -> Result<v1::MultiExpResponse> {
    let results = match request.registered {
        None => run_cases(&call, request.cases).await?,
        Some(registered) => {
            ensure!(
                request.cases.is_empty(),
                InvalidInput,
                "a request has cases or registered bases, not both"
            );
            run_registered(&call, registered).await?
        }
    };
    call.state.compute.metrics.multi_exps.increment(results.len() as u64);
    Ok(v1::MultiExpResponse { results: Some(v1::Integers::encode(&results, 0)) })
}

pub(super) async fn run_cases(call: &Call, cases: Vec<Case>) -> Result<Vec<BigUint>> {
    let piece_bytes = 2 * call.state.compute.table_bytes();
    let pieces = blocking(move || multiexp::plan(decode_cases(&cases)?, piece_bytes)).await?;
    let mut results = vec![BigUint::ZERO; pieces.iter().map(|piece| piece.positions.len()).sum()];
    let running = stream::iter(pieces).map(|piece| run_piece(call, piece));
    let mut finished = running.buffer_unordered(IN_FLIGHT);
    while let Some(piece) = finished.try_next().await? {
        piece.into_iter().for_each(|(position, result)| results[position] = result);
    }
    Ok(results)
}

async fn run_piece(call: &Call, mut piece: Piece) -> Result<Vec<(usize, BigUint)>> {
    let (visit, positions) = (call.state.compute.visit(), std::mem::take(&mut piece.positions));
    let engine = visit.engine(piece.layout, [positions.len(); 2], piece.bytes());
    let (_room, split) = (engine.reserve(call.caller, piece.bytes()).await?, visit.split());
    let results = engine.fetch(call.caller, move |calculation| piece.compute(calculation, split));
    Ok(positions.into_iter().zip(results.await?).collect())
}

async fn run_registered(call: &Call, request: Registered) -> Result<Vec<BigUint>> {
    let (compute, bases) = (&call.state.compute, call.pin(&request.handle).await?.bases()?.clone());
    let (exponents, first) = (request.exponents.unwrap_or_default(), request.first_base as usize);
    let end = if request.base_count == 0 {
        bases.shape.count
    } else {
        first + request.base_count as usize
    };
    let width = exponents.width as usize;
    exponents.check()?;
    let cases = bases.shape.check_use(&(first..end), exponents.count(), width)?;

    let (layout, table_bytes) = bases.layout(end - first, cases, width, compute.table_bytes());
    let (case_bytes, mut results) = (layout.bases * width, Vec::new());
    let running_bytes = layout.instance_bytes() + case_bytes;
    let at_once = (2 * compute.table_bytes() / running_bytes).clamp(1, cases);
    let (visit, _room) = (
        compute.visit(),
        compute.reserve(call.caller, table_bytes + at_once * running_bytes).await?,
    );
    let prepared = move |calculation: &mut Calculation| bases.table(calculation, layout, first);
    let table = compute.calculate(call.caller, prepared).await?;
    for bytes in chunks(exponents.data, at_once * case_bytes) {
        let (table, split) = (table.clone(), visit.split());
        let products = compute.fetch(call.caller, move |calculation| {
            let exponents = Exponents::upload(calculation.device(), width, &bytes)?;
            let products =
                calculation.powers(&table, &exponents, 0..bytes.len() / case_bytes, split)?;
            Ok(calculation.leave(&products)?)
        });
        results.extend(products.await?);
    }
    Ok(results)
}
