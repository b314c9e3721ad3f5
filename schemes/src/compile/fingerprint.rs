//! Telling whether two programs compile to one plan.

use std::hash::{Hash, Hasher};

use super::{Disclosure, Options};
use crate::ir::Program;
use crate::rlwe::{Context, LedgerEntry};

/// A program with more plaintext values takes longer to encode than to plan.
const MAX_PLAIN_VALUES: usize = 1 << 14;

/// Keeps all that is hashed, so that equal fingerprints can never be chance.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

/// Bytes that hold all that a plan depends on. There are none if the plan
/// must not be cached: a guest's, since a quick answer would confirm a guess at its operands, or one
/// that has many plaintext values.
pub fn fingerprint(
    context: &Context,
    program: &Program,
    inputs: &[&LedgerEntry],
    options: Options,
) -> Option<Vec<u8>> {
    let Options { warn, disclosure, magnitudes, keys, allowance: _ } = options;
    let is_cacheable = disclosure != Disclosure::ValuesWithoutOperands
        && magnitudes.is_empty()
        && program.plain_values() <= MAX_PLAIN_VALUES;
    is_cacheable.then(|| {
        let mut transcript = Transcript(Vec::with_capacity(64 * (8 + program.steps.len())));
        (context.parameters(), program, inputs, warn, disclosure, keys).hash(&mut transcript);
        transcript.0
    })
}
