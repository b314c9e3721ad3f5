//! What the lattice schemes share: parameters, encoding, the wire form and noise bounds.

mod bound;
mod context;
mod encoding;
mod entry;
mod key;
pub(crate) mod noise;
mod number;
mod op;
mod parameters;
mod presets;
mod slots;
mod wire;

pub use bound::{Bound, coarse_ceiling};
pub use context::Context;
pub use entry::{Encryption, Entry, Fill};
pub use key::EvaluationKey;
pub use noise::ERROR_BITS;
pub use number::Number;
pub(crate) use number::round_up;
pub(crate) use op::Op;
pub use parameters::{Parameters, Scheme};
pub use wire::WireFormat;
