//! Reading what `hearth hash` printed.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use hearth_client::{BigUint, HashParameters};
use hearth_schemes::hash::{self, GENERATION_BLOCKS, Group};
use hearth_schemes::units::exact_size;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::input::{parse_numbers, parse_seed, read_json};

const SHAPE: &str = "the manifest that `hearth hash` prints";

#[derive(Deserialize)]
#[serde(expecting = "a manifest")]
struct Document {
    seed: String,
    bits: u32,
    words: u32,
    length: u64,
    hashes: Vec<Box<RawValue>>,
}

pub struct Manifest {
    pub parameters: HashParameters,
    /// The group's order, derived here and never taken from anyone.
    pub order: BigUint,
    pub length: u64,
    hashes: Vec<BigUint>,
}

impl Manifest {
    pub async fn read(path: &Path, allow_insecure: bool) -> anyhow::Result<Self> {
        let document = read_json(path, SHAPE).await?;
        Self::check(document, allow_insecure).with_context(|| path.display().to_string())
    }

    fn check(document: Document, allow_insecure: bool) -> anyhow::Result<Self> {
        let Document { seed, bits, words, length, hashes } = document;
        let parameters = HashParameters {
            seed: parse_seed(seed.trim()).map_err(|cause| anyhow!(cause))?,
            bits,
            words,
        };
        hash::check(&parameters, allow_insecure)?;
        let blocks = length.div_ceil(parameters.block_bytes() as u64);
        ensure!(
            hashes.len() as u64 == blocks,
            "it has {} hashes, but {} make {blocks} blocks",
            hashes.len(),
            exact_size(length)
        );
        Ok(Self {
            order: Group::derive_order(&parameters)?,
            hashes: parse_numbers("hash", &hashes)?,
            parameters,
            length,
        })
    }

    /// Each generation's hashes.
    pub fn generations(&self) -> std::slice::Chunks<'_, BigUint> {
        self.hashes.chunks(GENERATION_BLOCKS)
    }

    /// The bytes of the file that a generation holds, without padding.
    pub fn generation_bytes(&self, generation: usize) -> usize {
        let whole = (GENERATION_BLOCKS * self.parameters.block_bytes()) as u64;
        whole.min(self.length - generation as u64 * whole) as usize
    }
}
