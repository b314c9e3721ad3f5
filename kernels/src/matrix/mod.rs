//! Big-integer matrices, held as residues under pairwise coprime 32-bit moduli.
//!
//! A product of such numbers is one product of words for each modulus, so a matrix times a vector
//! runs at the speed of memory. [`Rows`] are resident, and their methods describe the work; the
//! arithmetic in [`Basis`] and [`Kernel`] also serves the client.

mod basis;
mod expansion;
mod kernel;
mod rows;
mod tiles;
mod work;

pub use basis::{Basis, Divisor};
pub use expansion::{Seed, expand};
pub use kernel::Kernel;
pub use rows::{Combination, LoadedBasis, Rows};
pub use tiles::{Matrix, Placement};
pub(crate) use work::Task;
pub use work::{MatrixShape, MatrixWork};
