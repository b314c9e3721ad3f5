//! Products of powers modulo large odd numbers, in Montgomery form on 52-bit digits.
//!
//! A [`Table`] holds, for each group of bases, the products of their small powers. [`Powers`] walks
//! the exponents from the top, multiplying in one entry per group and window. That is Straus's
//! method; with one-bit windows the entries are the subset products. Both are computed in slices
//! over resident state, so other work can run in between.

#[cfg(target_arch = "x86_64")]
mod ifma;
mod layout;
mod montgomery;
mod powers;
mod width;
mod work;

pub use layout::Layout;
pub use montgomery::Montgomery;
pub(crate) use montgomery::multiply;
pub use powers::{Powers, Table};
pub use width::Width;
pub use work::{BigShape, BigWork};
pub(crate) use work::{Dimensions, Stage};
