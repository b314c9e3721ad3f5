//! The operations of the ring schemes, each as primitives on ciphertexts and with its ledger entry.
//! What differs between those schemes is left to their rules.

mod arithmetic;
pub(crate) mod bootstrap;
mod combination;
mod comparison;
pub(crate) mod conceal;
mod diagonals;
mod function;
mod guard;
mod linear_transform;
mod model;
mod polynomial;
mod rotation;
mod series;
mod sum;

pub use bootstrap::{Bootstrapper, SPARSE_WEIGHT};
pub use diagonals::{Encoding, EncodingKey};
pub use guard::{GUARD_LIMBS, GUARD_SCALE, MAX_GUARDS};
pub use model::{LayerNoise, LayerPlan, ModelPlan, OUTPUT_RANGE, fitted_interval};
