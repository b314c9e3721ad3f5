//! The uniform polynomial that a seed stands for, in SEAL's half-size files.

use blake2b_simd::Params;
use hearth_schemes::{Result, refusal};
use shake::{ExtendableOutput, Shake256, Update, XofReader};

use super::frame::Reader;

const DIGEST_BYTES: usize = 64;
const BLOCK_BYTES: usize = 4096;

type Seed = [u8; 64];
type Block = [u8; BLOCK_BYTES];

fn blake2xb(seed: &Seed, counter: u64) -> Block {
    // BLAKE2X keeps the output's length in the upper half of the node offset.
    let length = (BLOCK_BYTES as u64) << 32;
    let root = Params::new().key(seed).node_offset(length).hash(&counter.to_le_bytes());
    let mut leaf = Params::new();
    leaf.fanout(0)
        .max_depth(0)
        .max_leaf_length(DIGEST_BYTES as u32)
        .inner_hash_length(DIGEST_BYTES);
    let mut block = [0; BLOCK_BYTES];
    for (index, part) in (0..).zip(block.chunks_exact_mut(DIGEST_BYTES)) {
        part.copy_from_slice(leaf.node_offset(length | index).hash(root.as_bytes()).as_bytes());
    }
    block
}

fn shake256(seed: &Seed, counter: u64) -> Block {
    let mut block = [0; BLOCK_BYTES];
    Shake256::default().chain(seed).chain(counter.to_le_bytes()).finalize_xof().read(&mut block);
    block
}

/// Reads a generator and its seed, and draws `degree` residues for each prime.
pub(super) fn expand(mut reader: Reader, primes: &[u64], degree: usize) -> Result<Vec<u64>> {
    let generate = match reader.byte()? {
        1 => blake2xb,
        2 => shake256,
        other => return Err(refusal!(Unsupported, "its seed is for unknown generator {other}")),
    };
    let seed = reader.array()?;
    reader.finish()?;
    let mut stream = (0..).flat_map(|counter| {
        let block = generate(&seed, counter);
        let words = block.as_chunks().0;
        std::array::from_fn::<_, { BLOCK_BYTES / 8 }, _>(|index| u64::from_le_bytes(words[index]))
    });
    // Replacements come from past the end of the first draw.
    let mut words: Vec<_> = stream.by_ref().take(primes.len() * degree).collect();
    for (limb, &prime) in words.chunks_exact_mut(degree).zip(primes) {
        let limit = u64::MAX - u64::MAX % prime - 1;
        for word in limb {
            if *word >= limit {
                *word = stream.find(|&word| word < limit).unwrap_or(0);
            }
            *word %= prime;
        }
    }
    Ok(words)
}
