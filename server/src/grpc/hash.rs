//! Streamed hashing.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hearth_proto::v1;
use hearth_schemes::Result;
use hearth_schemes::hash::{self, HashParameters, Hasher, WORD_BYTES};
use num_bigint::BigUint;
use tonic::Streaming;

use super::{Call, broken};
use crate::tasks::spawned;

/// A stream is hashed in segments of at most this many bytes and blocks.
const SEGMENT_BYTES: usize = 4 << 20;
const SEGMENT_BLOCKS: usize = 4096;

/// Segments of one stream that run at once.
const IN_FLIGHT: usize = 16;

/// Cuts a stream of data into segments of whole blocks.
struct Segmenter {
    block_bytes: usize,
    segment_bytes: usize,
    partial: Vec<u8>,
}

impl Segmenter {
    /// `None` ends the stream, and pads the last block.
    fn feed(&mut self, data: Option<Bytes>) -> Vec<Bytes> {
        let Some(mut data) = data else {
            self.partial.resize(self.partial.len().next_multiple_of(self.block_bytes), 0);
            return self.take_whole_blocks(Bytes::new());
        };
        if !self.partial.is_empty() {
            let missing = data.len().min(self.block_bytes - self.partial.len());
            self.partial.extend_from_slice(&data.split_to(missing));
        }
        self.take_whole_blocks(data)
    }

    fn take_whole_blocks(&mut self, mut data: Bytes) -> Vec<Bytes> {
        let completed = (self.partial.len() == self.block_bytes)
            .then(|| std::mem::take(&mut self.partial).into());
        self.partial.extend_from_slice(&data.split_off(data.len() - data.len() % self.block_bytes));
        completed.into_iter().chain(hearth_proto::chunks(data, self.segment_bytes)).collect()
    }
}

pub(super) async fn hasher(
    call: &Call,
    parameters: Option<v1::HashParameters>,
) -> Result<(HashParameters, Arc<Hasher>)> {
    let parameters = parameters.unwrap_or_default().try_into()?;
    hash::check(&parameters, call.state.config.allow_insecure)?;
    Ok((parameters, call.state.hashers.get(&call.state.compute, call.caller, parameters).await?))
}

pub(super) async fn hash(
    call: Call,
    mut messages: Streaming<v1::HashRequest>,
) -> Result<impl Stream<Item = Result<v1::HashResponse>>> {
    let first = messages.message().await.map_err(broken)?.unwrap_or_default();
    let (data, given) = (call.charged(first.data), first.parameters);
    let (parameters, hasher) =
        call.state.with_room(call.caller.tenant, || hasher(&call, given.clone())).await?;

    let block_bytes = parameters.block_bytes();
    let fitting = call.state.compute.workspace_bytes() / IN_FLIGHT / hasher.bytes_per_block();
    let segment_bytes =
        block_bytes * (SEGMENT_BYTES / block_bytes).min(SEGMENT_BLOCKS).min(fitting).max(1);
    let mut segmenter = Segmenter { block_bytes, segment_bytes, partial: Vec::new() };
    let payer = call.clone();
    let rest = messages.map_ok(move |message| Some(payer.charged(message.data))).map_err(broken);
    let data = stream::iter([Ok(Some(data))]).chain(rest).chain(stream::iter([Ok(None)]));
    let segments =
        data.map_ok(move |data| stream::iter(segmenter.feed(data)).map(Ok)).try_flatten();
    let running = segments.map_ok(move |blocks| {
        spawned(hash_segment(call.clone(), hasher.clone(), parameters, blocks))
    });
    Ok(running.try_buffered(IN_FLIGHT))
}

async fn hash_segment(
    call: Call,
    hasher: Arc<Hasher>,
    parameters: HashParameters,
    blocks: Bytes,
) -> Result<v1::HashResponse> {
    let hashes = call
        .state
        .with_room(call.caller.tenant, || {
            hash_blocks(&call, hasher.clone(), blocks.clone(), WORD_BYTES)
        })
        .await?;
    call.state.compute.metrics.hashed_blocks.increment(hashes.len() as u64);
    Ok(v1::HashResponse {
        hashes: Some(v1::Integers::encode(&hashes, parameters.bits as usize / 8)),
    })
}

pub(super) async fn hash_blocks(
    call: &Call,
    hasher: Arc<Hasher>,
    blocks: Bytes,
    word_bytes: usize,
) -> Result<Vec<BigUint>> {
    let bytes =
        blocks.len() / word_bytes / hasher.group().generators.len() * hasher.bytes_per_block();
    let compute = &call.state.compute;
    let (_visit, _room) = (compute.visit(), compute.reserve(call.caller, bytes).await?);
    compute
        .fetch(call.caller, move |calculation| hasher.hash(calculation, &blocks, word_bytes))
        .await
}

#[test]
fn segments_are_the_padded_input_however_it_is_split() {
    let input: Vec<u8> = (1..=100).collect();
    for size in 1..=100 {
        let mut segmenter = Segmenter { block_bytes: 8, segment_bytes: 24, partial: Vec::new() };
        let messages = input.chunks(size).map(|chunk| Some(Bytes::copy_from_slice(chunk)));
        let segments: Vec<_> =
            messages.chain([None]).flat_map(|data| segmenter.feed(data)).collect();
        assert!(segments.iter().all(|segment| [8, 16, 24].contains(&segment.len())));
        assert_eq!(segments.concat(), [&input[..], &[0; 4]].concat());
    }
}
