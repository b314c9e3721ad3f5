//! The operations of the ring schemes, each as primitives on ciphertexts and with its ledger entry.
//! What differs between those schemes is left to their rules.

mod arithmetic;
pub(crate) mod conceal;
mod diagonals;
mod linear_transform;
mod polynomial;
mod rotation;
mod sum;

pub use diagonals::{Encoding, EncodingKey};
