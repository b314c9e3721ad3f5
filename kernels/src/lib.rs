//! Batched arithmetic on CPUs and CUDA devices, with no cryptography in it.
//!
//! [`ring`], [`big`], [`matrix`] and [`scan`] describe [`Work`]; a [`Device`] runs it. Every device returns the same
//! bits. This crate is internal to Hearth and its interface may change in any release.

mod arena;
pub mod big;
pub mod bits;
mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod device;
mod error;
pub mod matrix;
pub mod ring;
pub mod scan;
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
mod scratch;
pub mod secrecy;

pub use arena::{Arena, Buffer};
pub use cpu::{CpuDevice, Simd};
pub use device::{Device, DeviceInfo, DeviceKind, Priority, SLICE, Shape, Slices, Stream, Work};
pub use error::{Error, Result};
pub use scratch::LargeScratch;
