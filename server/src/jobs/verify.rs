//! Checking coded blocks against a manifest's hashes.

use std::sync::Arc;

use hearth_proto::{decode_coded_blocks, encode_case, v1};
use hearth_schemes::Result;
use hearth_schemes::hash::{Bisection, CodedBlock, Group, HashParameters, Hasher, SCALAR_BYTES};
use num_bigint::BigUint;

use super::{Job, hash, multiexp};
use crate::tasks::blocking;

/// Probes that are checked at once. Each has its own copy of the hashes.
const PROBES_AT_ONCE: usize = 128;

pub(crate) async fn verify_blocks(
    job: &Job,
    mut request: v1::VerifyBlocksRequest,
) -> Result<v1::VerifyBlocksResponse> {
    let parameters: HashParameters = request.parameters.take().unwrap_or_default().try_into()?;
    let hasher = job.hasher(parameters).await?;
    let order = hasher.group().q.clone();
    let started = blocking(move || {
        let (hashes, blocks) = decode_coded_blocks(&request, parameters.words as usize)?;
        Ok((hashes, blocks.len(), Bisection::new(&order, &blocks, request.singly)))
    });
    let (hashes, count, mut bisection) = started.await?;
    let Group { p, q, .. } = hasher.group();
    let membership =
        hashes.chunks(1).map(|hash| encode_case(p, hash, std::slice::from_ref(q))).collect();
    hasher.group().check_membership(&hashes, &multiexp::run_cases(job, membership).await?)?;

    loop {
        if let Some(polluted) = bisection.verdict() {
            job.compute.metrics.verified_blocks.increment(count as u64);
            return Ok(v1::VerifyBlocksResponse {
                polluted: polluted.iter().map(|&index| index as u32).collect(),
            });
        }
        let probes: Vec<_>;
        (probes, bisection) = blocking(move || Ok((bisection.probes(), bisection))).await?;
        let mut passed = Vec::new();
        for probes in probes.chunks(PROBES_AT_ONCE) {
            passed.extend(check(job, &hasher, &hashes, probes).await?);
        }
        bisection.record(passed.into_iter());
    }
}

/// Whether the hash of each block's words is the product of the hashes under its coefficients.
async fn check(
    job: &Job,
    hasher: &Arc<Hasher>,
    hashes: &[BigUint],
    blocks: &[CodedBlock],
) -> Result<Vec<bool>> {
    let case = |block: &CodedBlock| encode_case(&hasher.group().p, hashes, &block.coefficients);
    let cases = blocks.iter().map(case).collect();
    let words =
        v1::Integers::encode(blocks.iter().flat_map(|block| &block.words), SCALAR_BYTES).data;
    let (found, expected) = tokio::try_join!(
        hash::hash_blocks(job, hasher.clone(), words, SCALAR_BYTES),
        multiexp::run_cases(job, cases)
    )?;
    Ok(found.iter().zip(&expected).map(|(found, expected)| found == expected).collect())
}
