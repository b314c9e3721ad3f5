//! Streamed hashing.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hearth_schemes::Result;
use hearth_schemes::hash::{HashParameters, Hasher, WORD_BYTES};
use num_bigint::BigUint;

use super::Job;
use crate::objects::Evictor;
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

/// The hashes of each segment of a stream of `data`, in order.
pub(crate) async fn hash(
    job: Job,
    evictor: Arc<Evictor>,
    parameters: HashParameters,
    data: impl Stream<Item = Result<Bytes>>,
) -> Result<impl Stream<Item = Result<Vec<BigUint>>>> {
    let hasher = evictor.with_free_memory(job.caller.tenant, || job.hasher(parameters)).await?;
    let block_bytes = parameters.block_bytes();
    let fitting = job.compute.main.memory.workspace_bytes() / IN_FLIGHT / hasher.bytes_per_block();
    let segment_bytes =
        block_bytes * (SEGMENT_BYTES / block_bytes).min(SEGMENT_BLOCKS).min(fitting).max(1);
    let mut segmenter = Segmenter { block_bytes, segment_bytes, partial: Vec::new() };
    let data = data.map_ok(Some).chain(stream::iter([Ok(None)]));
    let segments =
        data.map_ok(move |data| stream::iter(segmenter.feed(data)).map(Ok)).try_flatten();
    let running = segments.map_ok(move |blocks| {
        spawned(hash_segment(job.clone(), evictor.clone(), hasher.clone(), blocks))
    });
    Ok(running.try_buffered(IN_FLIGHT))
}

async fn hash_segment(
    job: Job,
    evictor: Arc<Evictor>,
    hasher: Arc<Hasher>,
    blocks: Bytes,
) -> Result<Vec<BigUint>> {
    let attempt = || hash_blocks(&job, hasher.clone(), blocks.clone(), WORD_BYTES);
    let hashes = evictor.with_free_memory(job.caller.tenant, attempt).await?;
    job.compute.metrics.hashed_blocks.increment(hashes.len() as u64);
    Ok(hashes)
}

pub(crate) async fn hash_blocks(
    job: &Job,
    hasher: Arc<Hasher>,
    blocks: Bytes,
    word_bytes: usize,
) -> Result<Vec<BigUint>> {
    let bytes =
        blocks.len() / word_bytes / hasher.group().generators.len() * hasher.bytes_per_block();
    let compute = &job.compute;
    let _in_flight = compute.in_flight();
    let _memory = compute.main.memory.reserve(job.caller, bytes).await?;
    compute.main.fetch(job.caller, move |recorder| hasher.hash(recorder, &blocks, word_bytes)).await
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
