//! The public half of each scheme: parameters, encoding, evaluation and the ledger.
//!
//! Nothing here touches a secret key. This crate is internal to Hearth and its interface may change
//! in any release.

#![forbid(unsafe_code)]

mod bfv;
mod bgv;
pub mod ckks;
pub mod formula;
pub mod hash;
pub mod linear;
pub mod lwe;
pub mod matvec;
pub mod multiexp;
pub mod paillier;
pub mod program;
mod refusal;
pub mod retrieval;
pub mod rlwe;
mod system;
pub mod units;
pub mod yashe;

pub use refusal::{Fault, Imprecision, Reason, Refusal, Result};
pub use system::{KeyParameters, System};
