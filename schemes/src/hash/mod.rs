//! The homomorphic hash of Krohn, Freedman and Mazières: H(block) = ∏ g_k^(word k) mod p.

mod audit;
mod bisection;
mod coding;
mod group;
mod primality;
mod scalar;

pub use audit::Audit;
pub use bisection::{Bisection, MAX_VERIFIED_BLOCKS};
pub use coding::{CodedBlock, GENERATION_BLOCKS, Span};
pub use group::Group;
use hearth_kernels::DeviceKind;
use hearth_kernels::big::{
    Exponents, Moduli, MultiExpStrategy, PowerTable, Recorder, Residues, Split, Width,
};
pub use scalar::SCALAR_BYTES;

use crate::{Result, ensure, refusal};

/// Bytes in each big-endian word of a block.
pub const WORD_BYTES: usize = 32;

/// The sizes that the prime may have.
pub const BITS: std::ops::RangeInclusive<u32> = 512..=4096;

/// The numbers of words that a block may have.
pub const WORDS: std::ops::RangeInclusive<u32> = 1..=4096;

/// Smaller primes give under 112 bits of security.
const SECURE_BITS: u32 = 2048;

/// Everything that defines a hash. The group is derived from these, because whoever chooses the
/// generators can forge collisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HashParameters {
    /// Zero by default.
    pub seed: [u8; 32],
    /// The size of the prime, and so of each hash. 3072 by default.
    pub bits: u32,
    /// The 32-byte words in a block. 512 by default.
    pub words: u32,
}

impl Default for HashParameters {
    fn default() -> Self {
        Self { seed: [0; 32], bits: 3072, words: 512 }
    }
}

impl HashParameters {
    /// The input bytes that each hash covers.
    pub fn block_bytes(&self) -> usize {
        self.words as usize * WORD_BYTES
    }
}

/// Refuses sizes that are out of range, or weak without the opt-in.
pub fn check(parameters: &HashParameters, allow_insecure: bool) -> Result<()> {
    let HashParameters { bits, words, .. } = *parameters;
    for (name, value, range) in [("bits", bits, BITS), ("words", words, WORDS)] {
        let least = range.start();
        let most = range.end();
        ensure!(
            range.contains(&value),
            LimitExceeded,
            "{name} is {value}; it must be from {least} to {most}"
        );
    }
    ensure!(bits.is_multiple_of(8), InvalidInput, "bits is {bits}; it must be a multiple of 8");
    ensure!(
        allow_insecure || bits >= SECURE_BITS,
        Insecure,
        "a {bits}-bit hash is weak; use at least {SECURE_BITS} bits, or allow insecure parameters \
         on both client and server (--allow-insecure)"
    );
    Ok(())
}

/// A group's generators, prepared on a device.
pub struct Hasher {
    group: Group,
    table: PowerTable,
}

impl Hasher {
    /// The layout of at most `max_bytes` that hashes fastest on a `device`: subset products, or buckets
    /// if the table would be too small to pay.
    pub fn layout(
        parameters: &HashParameters,
        max_bytes: usize,
        device: DeviceKind,
    ) -> Result<MultiExpStrategy> {
        let width = Width::for_bits(parameters.bits.into())
            .ok_or_else(|| refusal!(LimitExceeded, "the hash is too wide"))?;
        // A table pays for itself over about as many bytes of input as it holds.
        let blocks = (max_bytes / parameters.block_bytes().max(16 << 10)) as u64;
        // Coded words are below q, which has one bit more than a plain word.
        let words = parameters.words as usize;
        let bits = 8 * WORD_BYTES + 1;
        let layout = MultiExpStrategy::cheapest(width, words, bits, blocks, max_bytes);
        Ok(layout.or_with_twins(device, parameters.bits.into(), blocks, max_bytes))
    }

    /// Uploads the generators, and prepares them.
    pub fn new(recorder: &mut Recorder, group: Group, layout: MultiExpStrategy) -> Result<Self> {
        let moduli = Moduli::for_bulk(recorder.device(), layout.width, group.p.clone())?;
        let generators = recorder.upload(&moduli, &group.generators)?;
        Ok(Self { table: recorder.table(&generators, 1, layout)?, group })
    }

    /// The group that it hashes in.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The device memory that each block needs while it is hashed.
    pub fn bytes_per_block(&self) -> usize {
        self.table.layout().instance_bytes() + self.group.generators.len() * SCALAR_BYTES
    }

    /// Hashes whole blocks, whose words have `word_bytes` each.
    pub fn hash(
        &self,
        recorder: &mut Recorder,
        blocks: &[u8],
        word_bytes: usize,
    ) -> Result<Residues> {
        let count = blocks.len() / (self.group.generators.len() * word_bytes);
        let words = Exponents::upload(recorder.device(), word_bytes, blocks)?;
        let hashes = recorder.powers(&self.table, &words, 0..count, Split::ForThroughput)?;
        Ok(recorder.from_montgomery(&hashes)?)
    }
}
