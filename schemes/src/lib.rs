//! The public half of each scheme: parameters, encoding, evaluation and the ledger.
//!
//! Nothing here touches a secret key. This crate is internal to Hearth and its interface may change
//! in any release.

#![forbid(unsafe_code)]

pub mod additive;
pub mod approximation;
pub mod circuits;
pub mod compile;
pub mod formula;
pub mod hash;
pub mod ir;
pub mod lookup;
pub mod matvec;
pub mod multiexp;
mod refusal;
pub mod retrieval;
pub mod rlwe;
mod system;
pub mod units;

pub use refusal::{Fault, Imprecision, Reason, Refusal, Result};
pub use system::{KeyParameters, System};
