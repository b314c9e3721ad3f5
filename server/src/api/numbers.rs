//! The calls on big numbers: hashing, verifying, multi-exponentiation, matrix products and retrieval.

use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hearth_proto::v1;
use hearth_schemes::hash::HashParameters;
use hearth_schemes::{Result, ensure};
use tonic::Streaming;

use super::{Call, broken};
use crate::jobs::{hash, matvec, multiexp, retrieve, verify};

/// How often a stream that is held back looks at its tenant's queued work.
const BACKLOG_INTERVAL: Duration = Duration::from_millis(20);

/// Admits one more message of a stream. A refusal ends the stream, so one whose tenant has too much
/// work queued is first held back, for up to `stall_seconds`.
async fn readmit(call: &Call) -> Result<()> {
    let patience = Duration::from_secs(call.state.config.stall_seconds.into());
    let started = Instant::now();
    loop {
        call.identity.confirm_token(&call.state)?;
        match call.state.check_backlog(&call.identity.account) {
            Err(_) if started.elapsed() < patience => tokio::time::sleep(BACKLOG_INTERVAL).await,
            outcome => return outcome,
        }
    }
}

pub(super) async fn hash(
    call: Call,
    mut messages: Streaming<v1::HashRequest>,
) -> Result<impl Stream<Item = Result<v1::HashResponse>>> {
    let first = messages.message().await.map_err(broken)?.unwrap_or_default();
    let parameters: HashParameters = first.parameters.unwrap_or_default().try_into()?;
    let job = call.job();
    let evictor = call.state.evictor.clone();
    let first = stream::iter([Ok(call.charged(first.data))]);
    let later = messages.map_err(broken).and_then(move |message| {
        let data = call.charged(message.data);
        let call = call.clone();
        async move { readmit(&call).await.map(|()| data) }
    });
    let hashes = hash::hash(job, evictor, parameters, first.chain(later)).await?;
    Ok(hashes.map_ok(move |hashes| v1::HashResponse {
        hashes: Some(v1::Integers::encode(&hashes, parameters.bits as usize / 8)),
    }))
}

pub(super) async fn verify_blocks(
    call: Call,
    request: v1::VerifyBlocksRequest,
) -> Result<v1::VerifyBlocksResponse> {
    verify::verify_blocks(&call.job(), request).await
}

pub(super) async fn multi_exp(
    call: Call,
    request: v1::MultiExpRequest,
) -> Result<v1::MultiExpResponse> {
    let job = call.job();
    let results = match request.registered {
        None => multiexp::run_cases(&job, request.cases).await?,
        Some(registered) => {
            ensure!(
                request.cases.is_empty(),
                InvalidInput,
                "a request has cases or registered bases, not both"
            );
            let bases = call.pin(&registered.handle).await?.bases()?.clone();
            multiexp::run_registered(&job, bases, registered).await?
        }
    };
    job.compute.metrics.multi_exps.increment(results.len() as u64);
    Ok(v1::MultiExpResponse { results: Some(v1::Integers::encode(&results, 0)) })
}

pub(super) async fn mat_vec(call: Call, request: v1::MatVecRequest) -> Result<v1::MatVecResponse> {
    let object = call.pin(&request.handle).await?;
    let vectors = request.vectors.unwrap_or_default();
    let products = matvec::mat_vec(&call.job(), object.matrix()?, vectors).await?;
    Ok(v1::MatVecResponse { products: Some(products) })
}

pub(super) async fn retrieve(
    call: Call,
    request: v1::RetrieveRequest,
) -> Result<v1::RetrieveResponse> {
    let object = call.pin(&request.handle).await?;
    let answer = retrieve::retrieve(&call.job(), &object, request).await?;
    Ok(v1::RetrieveResponse { ciphertexts: Some(answer) })
}
