//! Slices of big-number stages, as devices see them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;

use super::chain::Chain;
use super::{Index, Sort, Width};
use crate::device::chunks;
use crate::{Buffer, DeviceInfo, DeviceKind, SLICE, Slices, Work};

/// What a stage does. Mirrored in `cuda/big/slice.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Convert,
    Pair,
    Fold,
    Spread,
    Straus,
    Chunk,
    Sweep,
    Walk,
    Index,
    Sort,
}

impl Kind {
    /// The GPU threads that share an item.
    pub fn item_threads(self, width: Width) -> usize {
        match self {
            Self::Index => 1,
            Self::Sort => 512,
            _ => width.lanes,
        }
    }

    /// How many items the device works on at once.
    pub(super) fn concurrency(self, width: Width, device: &DeviceInfo) -> usize {
        match device.kind {
            DeviceKind::Cpu => device.threads,
            DeviceKind::Cuda => device.threads / self.item_threads(width),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Stage {
    Index(Index),
    Sort(Sort),
    Chain(Arc<dyn Chain>),
}

/// A stage's fields, as the GPU reads them.
pub(crate) type Parameters = [u32; 12];

pub(super) fn parameters<T: Pod>(stage: &T) -> Parameters {
    let mut words = Parameters::default();
    bytemuck::bytes_of_mut(&mut words)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(stage));
    words
}

/// How a GPU reduces a stage's products.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    /// A product drops every digit in turn.
    ByRows,
    /// A product folds its low half at once, as a product of byte matrices.
    OnTensorCores,
    /// A product drops half of the digits, because the table's twins have done the rest.
    WithTwins,
}

/// What must be equal for slices to share a launch. Moduli and counts may differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BigShape {
    pub(crate) kind: Kind,
    pub(crate) width: Width,
    pub(crate) reduction: Reduction,
}

impl BigShape {
    pub(crate) fn label(&self) -> &'static str {
        match self.kind {
            Kind::Convert => "convert",
            Kind::Pair => "pair",
            Kind::Fold => "fold",
            Kind::Spread => "spread",
            Kind::Straus => "subsets",
            Kind::Chunk => "chunk",
            Kind::Sweep => "sweep",
            Kind::Walk => "walk",
            Kind::Index => "index",
            Kind::Sort => "sort",
        }
    }
}

/// Some steps of some items of a stage.
#[derive(Clone)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub struct BigWork {
    pub(crate) shape: BigShape,
    pub(crate) stage: Stage,
    pub(crate) parameters: Parameters,
    pub(crate) items: Range<usize>,
    pub(crate) steps: Range<usize>,
    /// Consecutive items that share a modulus.
    pub(crate) per_modulus: usize,
    pub(crate) jobs: usize,
    pub(crate) moduli: Buffer,
    pub(crate) table: Buffer,
    pub(crate) input: Buffer,
    pub(crate) output: Buffer,
}

/// Gathering a digit, and sorting one, take about as long as this many digit products.
const GATHER_EFFORT: usize = 6;
const SORT_EFFORT: usize = 100;

impl BigWork {
    pub(crate) fn shape(&self) -> BigShape {
        self.shape
    }

    pub(crate) fn jobs(&self) -> usize {
        self.jobs
    }

    /// One step of one item, as a share of a fully busy device.
    fn step_seconds(&self, device: &DeviceInfo) -> f64 {
        let whole_product = self.shape.width.digit_products();
        let effort = match &self.stage {
            Stage::Index(index) => GATHER_EFFORT * index.group_size as usize,
            Stage::Sort(sort) => SORT_EFFORT * sort.words(),
            Stage::Chain(_) => match self.shape.reduction {
                Reduction::ByRows => whole_product,
                Reduction::OnTensorCores => whole_product * 7 / 8,
                Reduction::WithTwins => whole_product * 3 / 4,
            },
        };
        effort as f64 / device.digit_rate
    }

    pub(crate) fn cost(&self, device: &DeviceInfo) -> Duration {
        let steps = self.items.len() as f64 * self.steps.len() as f64;
        Duration::from_secs_f64(steps * self.step_seconds(device))
    }

    /// Cuts a whole stage into slices that last about [`SLICE`] on a busy device.
    pub(super) fn slices(self, device: &DeviceInfo) -> Slices {
        let budget = (SLICE.as_secs_f64() / self.step_seconds(device)) as usize;
        let at_once = self.shape.kind.concurrency(self.shape.width, device);
        let step_count = (budget / at_once).clamp(1, self.steps.len());
        let item_ranges = chunks(self.items.clone(), (budget / step_count).max(at_once));
        let cost = self.cost(device);
        let work = chunks(self.steps.clone(), step_count)
            .flat_map(move |steps| item_ranges.clone().map(move |items| (items, steps.clone())))
            .map(move |(items, steps)| Work::Big(Self { items, steps, ..self.clone() }));
        Slices::new(cost, work)
    }
}
