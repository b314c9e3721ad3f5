//! What every back end offers: memory, and streams that run batches of work.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::big::{BigShape, BigWork};
use crate::error::require;
use crate::matrix::{MatrixShape, MatrixWork};
use crate::ring::{LoadedRing, Ring, RingShape, RingWork};
use crate::scan::{ScanShape, ScanWork};
use crate::{Arena, Buffer, Error, LargeScratch, Result};

/// Long primitives are cut into work of about this length, so that others never wait longer.
pub const SLICE: Duration = Duration::from_millis(4);

/// Work that must run in the order given, unless its maker says otherwise. Lists join by collecting.
pub struct Slices {
    work: Box<dyn Iterator<Item = Work> + Send>,
    cost: Duration,
}

impl Slices {
    pub(crate) fn new(cost: Duration, work: impl Iterator<Item = Work> + Send + 'static) -> Self {
        Self { work: Box::new(work), cost }
    }

    /// The expected share of a fully busy device, of all that there was to begin with.
    pub fn cost(&self) -> Duration {
        self.cost
    }
}

impl Iterator for Slices {
    type Item = Work;

    fn next(&mut self) -> Option<Work> {
        self.work.next()
    }
}

impl FromIterator<Self> for Slices {
    fn from_iter<Lists: IntoIterator<Item = Self>>(lists: Lists) -> Self {
        let lists: Vec<_> = lists.into_iter().collect();
        Self::new(lists.iter().map(Self::cost).sum(), lists.into_iter().flatten())
    }
}

pub(crate) fn chunks(
    range: Range<usize>,
    size: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let size = size.max(1);
    range.clone().step_by(size).map(move |start| start..range.end.min(start.saturating_add(size)))
}

/// A processor and its memory.
pub trait Device: Send + Sync {
    /// What this device is and how fast.
    fn info(&self) -> &DeviceInfo;

    /// The device's memory.
    fn arena(&self) -> &Arena;

    /// Host memory that the device can reach, for what is too large to be resident.
    fn host_arena(&self) -> &Arena;

    /// Copies `bytes` into `buffer`, starting at byte `offset`, and waits.
    fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<()>;

    /// Copies some words of `buffer` to the host, and waits.
    fn read_part(&self, buffer: &Buffer, words: Range<usize>) -> Result<Vec<u64>>;

    /// Makes a ring's tables and kernels resident.
    fn load_ring(&self, ring: Arc<Ring>) -> Result<Arc<LoadedRing>>;

    /// Opens a stream. Streams run concurrently with each other and with copies.
    fn stream(&self, priority: Priority) -> Result<Box<dyn Stream>>;

    /// Makes sure that a job whose temporaries take `words` words can run while the result is held, even if
    /// the memory fills up. Nothing need be held if every stream has that much room of its own.
    fn reserve_scratch(&self, _words: usize) -> Result<Option<Arc<LargeScratch>>> {
        Ok(None)
    }

    /// Copies all of `buffer` to the host.
    fn read(&self, buffer: &Buffer) -> Result<Vec<u64>> {
        self.read_part(buffer, 0..buffer.words())
    }

    /// Copies `words` into a new buffer.
    fn upload(&self, words: &[u64]) -> Result<Buffer> {
        let buffer = self.arena().allocate(words.len())?;
        self.write(&buffer, 0, bytemuck::cast_slice(words))?;
        Ok(buffer)
    }
}

/// A queue of launches, owned by one thread.
pub trait Stream: Send {
    /// Runs batches of ring operations one after another. Those of a batch have one shape, and share
    /// their launches. Returns the device time.
    fn run_ring(&mut self, batches: &[Vec<&RingWork>]) -> Result<Duration>;

    /// Runs big-number slices of one shape in a shared launch. Returns the device time.
    fn run_big(&mut self, batch: &[&BigWork]) -> Result<Duration>;

    /// Runs matrix tasks one after another. Returns the device time.
    fn run_matrix(&mut self, batch: &[&MatrixWork]) -> Result<Duration>;

    /// Runs a task on a byte table. Returns the device time.
    fn run_scan(&mut self, work: &ScanWork) -> Result<Duration>;

    /// Runs work of one [`Shape`] to completion, so no buffer is freed under a kernel. After any
    /// error but a fault, the batch's members may be run again.
    fn run(&mut self, batch: &[&Work]) -> Result<Duration> {
        let shape = batch.first().ok_or(Error::Malformed("an empty batch"))?.shape();
        require(batch.iter().all(|work| work.shape() == shape), "a batch of mixed shapes")?;
        let mut ring = Vec::new();
        let mut chained = Vec::new();
        let mut big = Vec::new();
        let mut matrix = Vec::new();
        let mut scan = Vec::new();
        for work in batch {
            match work {
                Work::Ring(work) => ring.push(work),
                Work::Chain(batches) => chained.extend(batches.iter().map(Vec::from_iter)),
                Work::Big(work) => big.push(work),
                Work::Matrix(work) => matrix.push(work),
                Work::Scan(work) => scan.push(work),
            }
        }
        match shape {
            Shape::Ring(_) => self.run_ring(&[ring]),
            Shape::Chain => self.run_ring(&chained),
            Shape::Big(_) => self.run_big(&big),
            Shape::Matrix(_) => self.run_matrix(&matrix),
            Shape::Scan(_) => scan.into_iter().map(|work| self.run_scan(work)).sum(),
        }
    }
}

/// Which stream the hardware favours when both have work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// For throughput.
    Normal,
    /// For short work that should not wait behind long work.
    High,
}

/// The family of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    /// The host's cores.
    Cpu,
    /// An NVIDIA GPU.
    Cuda,
}

impl DeviceKind {
    /// The name used in flags, metrics and reports.
    pub fn label(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
        }
    }
}

/// A device's name and rough speed. The rates size batches and slices, and set what tenants are charged.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// The family.
    pub kind: DeviceKind,
    /// The model, for people.
    pub name: String,
    /// Hardware threads that run at once.
    pub threads: usize,
    /// Word-sized modular products a second, over the whole device.
    pub modular_rate: f64,
    /// Products of two 52-bit digits a second, over the whole device.
    pub digit_rate: f64,
    /// Bytes a second from its own memory.
    pub memory_rate: f64,
    /// Bytes a second from pinned host memory.
    pub link_rate: f64,
}

/// Jobs of one shape from one caller.
pub enum Work {
    /// Operations on polynomials.
    Ring(RingWork),
    /// Batches of such operations, each of one shape, that run in order with no wait in between.
    Chain(Vec<Vec<RingWork>>),
    /// One slice of a product of powers.
    Big(BigWork),
    /// One slice of a task on rows of residues.
    Matrix(MatrixWork),
    /// One slice of a task on a byte table.
    Scan(ScanWork),
}

/// Work of equal shape can share a launch, whatever its operands, keys and moduli.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// See [`Work::Ring`].
    Ring(RingShape),
    /// See [`Work::Chain`]. Chains share only a stream.
    Chain,
    /// See [`Work::Big`].
    Big(BigShape),
    /// See [`Work::Matrix`].
    Matrix(MatrixShape),
    /// See [`Work::Scan`].
    Scan(ScanShape),
}

impl Shape {
    /// The primitive's name, from a small fixed set.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Ring(shape) => shape.label(),
            Self::Chain => "chain",
            Self::Big(shape) => shape.label(),
            Self::Matrix(shape) => shape.label(),
            Self::Scan(shape) => shape.label(),
        }
    }
}

impl Work {
    /// What this work can be batched with.
    pub fn shape(&self) -> Shape {
        match self {
            Self::Ring(work) => Shape::Ring(work.shape()),
            Self::Chain(_) => Shape::Chain,
            Self::Big(work) => Shape::Big(work.shape()),
            Self::Matrix(work) => Shape::Matrix(work.shape()),
            Self::Scan(work) => Shape::Scan(work.shape()),
        }
    }

    /// How many independent jobs it holds.
    pub fn jobs(&self) -> usize {
        match self {
            Self::Ring(work) => work.jobs().len(),
            Self::Chain(batches) => batches.iter().flatten().map(|work| work.jobs().len()).sum(),
            Self::Big(work) => work.jobs(),
            Self::Matrix(work) => work.jobs(),
            Self::Scan(work) => work.jobs(),
        }
    }

    /// Its expected share of a fully busy device.
    pub fn cost(&self, device: &DeviceInfo) -> Duration {
        match self {
            Self::Ring(work) => work.cost(device),
            Self::Chain(batches) => batches.iter().flatten().map(|work| work.cost(device)).sum(),
            Self::Big(work) => work.cost(device),
            Self::Matrix(work) => work.cost(device),
            Self::Scan(work) => work.cost(device),
        }
    }
}
