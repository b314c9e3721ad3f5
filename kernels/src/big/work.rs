//! One slice of a big-number computation, as devices see it.

use std::ops::Range;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use super::Width;
use crate::{Buffer, DeviceInfo};

/// What a slice does. Each has its own meaning for the *items* that run in parallel, and for the
/// *steps* that each item takes in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    /// Bases to table entries. Step 0 writes entries 0 and 1 of every group, and step k + 1 writes
    /// those in (2^k, 2^(k+1)]; an item is one entry.
    Tabulate,
    /// Big-endian exponents to entry indices. An item is one row of one group of one instance.
    Index,
    /// Indices to partial products. An item is one part of one instance; a row's steps are its
    /// squarings, then one product for each of the part's groups.
    Walk,
    /// Partial products to a plain residue. An item is one instance, and a step one part.
    Fold,
}

/// What must be equal for slices to share a launch. Moduli and counts may differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BigShape {
    pub(crate) stage: Stage,
    pub(crate) width: Width,
}

impl BigShape {
    pub(crate) fn label(&self) -> &'static str {
        match self.stage {
            Stage::Tabulate => "tabulate",
            Stage::Index => "index",
            Stage::Walk => "walk",
            Stage::Fold => "fold",
        }
    }
}

/// Mirrored in `cuda/big/slice.cuh`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Dimensions {
    /// Instance i uses table and modulus i mod `tables`.
    pub tables: u32,
    pub bases: u32,
    pub group_size: u32,
    pub window: u32,
    pub groups: u32,
    pub exponent_bytes: u32,
    pub rows: u32,
    /// Part p of an instance takes groups p, p + parts, and so on.
    pub parts: u32,
}

impl Dimensions {
    pub fn index_bits(&self) -> usize {
        (self.group_size * self.window) as usize
    }

    pub fn steps_per_row(&self) -> usize {
        (self.window + self.groups.div_ceil(self.parts)) as usize
    }
}

/// A slice of the work of a `Table` or of `Powers`. Slices must run in the order given.
#[derive(Clone)]
pub struct BigWork {
    pub(crate) shape: BigShape,
    pub(crate) dimensions: Dimensions,
    pub(crate) items: Range<usize>,
    pub(crate) steps: Range<usize>,
    pub(crate) jobs: usize,
    /// One record for each table.
    pub(crate) moduli: Buffer,
    pub(crate) table: Buffer,
    pub(crate) input: Buffer,
    pub(crate) output: Buffer,
}

/// Gathering an exponent bit takes about as long as this many digit products.
const BIT_EFFORT: usize = 3;

impl BigWork {
    pub(crate) fn shape(&self) -> BigShape {
        self.shape
    }

    pub(crate) fn jobs(&self) -> usize {
        self.jobs
    }

    /// One step of one item, as a share of a fully busy device.
    pub(super) fn step_seconds(&self, device: &DeviceInfo) -> f64 {
        let effort = match self.shape.stage {
            Stage::Index => BIT_EFFORT * self.dimensions.index_bits(),
            _ => 2 * self.shape.width.digits().pow(2),
        };
        effort as f64 / device.digit_rate
    }

    pub(crate) fn cost(&self, device: &DeviceInfo) -> Duration {
        let steps = self.items.len() as f64 * self.steps.len() as f64;
        Duration::from_secs_f64(steps * self.step_seconds(device))
    }
}
