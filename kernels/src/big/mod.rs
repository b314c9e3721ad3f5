//! Products of powers modulo large odd numbers, in Montgomery form on 52-bit digits.
//!
//! A [`Recorder`] records stages over resident [`Numbers`], and cuts them into slices so that
//! other work can run in between. Almost every stage is a set of chains of products, which
//! `chain.rs` and `walk.rs` define for both devices. A [`MultiExpStrategy`] says how a product of powers is
//! computed, and its cost model picks one.

#[cfg(target_arch = "x86_64")]
mod adx;
pub(crate) mod chain;
mod exponents;
#[cfg(target_arch = "x86_64")]
mod ifma;
mod inversion;
mod montgomery;
mod numbers;
mod powers;
mod recorder;
mod reduction;
mod secret;
mod split;
mod strategy;
mod walk;
mod width;
mod work;

pub use exponents::Exponents;
pub(crate) use exponents::{Index, Sort};
pub use inversion::ProductTree;
pub use montgomery::Montgomery;
pub(crate) use montgomery::{Constant, multiply};
pub use numbers::{Moduli, Numbers, Residues};
pub use powers::PowerTable;
pub use recorder::{Recorder, Selection};
pub use secret::{SecretModulus, SecretResidue};
pub use split::Split;
pub use strategy::{Method, MultiExpStrategy};
pub use width::Width;
#[cfg(feature = "cuda")]
pub(crate) use work::Parameters;
pub use work::{BigShape, BigWork};
pub(crate) use work::{Kind, Reduction, Stage};
