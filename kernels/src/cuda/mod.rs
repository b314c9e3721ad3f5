//! An NVIDIA GPU as a device. The driver and NVRTC are loaded at run time, so building needs no
//! CUDA toolkit.

#![allow(unsafe_code)]

mod big;
mod compile;
mod driver;
mod kernels;
mod matrix;
mod nvrtc;
mod ring;
mod ring_launch;
mod scan;
mod stream;
mod transfer;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub use compile::{Architecture, Compiler};
pub(crate) use driver::{Allocation, Pinned};

use self::compile::Variant;
use self::driver::Context;
use self::kernels::Kernels;
use self::stream::CudaStream;
use self::transfer::Transfers;
use crate::arena::Block;
use crate::ring::{LoadedRing, Ring};
use crate::scratch::Reservations;
use crate::{
    Arena, Buffer, Device, DeviceInfo, DeviceKind, LargeScratch, Priority, Result, Stream,
};

/// How to open a GPU.
#[derive(Clone, Debug, Default)]
pub struct CudaOptions {
    /// The arena's budget in bytes. By default, 85% of the memory that is free.
    pub budget: Option<usize>,
    /// The budget in bytes for pinned host memory.
    pub host_budget: usize,
    /// How many streams will share the memory for temporaries.
    pub streams: usize,
    /// Where compiled kernels are kept between runs.
    pub cache: Option<PathBuf>,
    /// Use only what every card has: integer arithmetic in place of FP64, and no warpgroups.
    pub integers_only: bool,
}

/// The first visible GPU.
pub struct CudaDevice {
    info: DeviceInfo,
    shared: Arc<Shared>,
    host_arena: Arena,
    transfers: Transfers,
}

/// What the device's streams need of it.
struct Shared {
    arena: Arena,
    /// The scratch of each stream.
    scratch_bytes: usize,
    large_scratch: Reservations,
    kernels: Kernels,
    context: Arc<Context>,
    /// The streams that are running a batch.
    busy_streams: AtomicUsize,
}

impl Shared {
    /// Whether temporaries of `words` words are more than a stream's own scratch holds.
    fn outgrows_streams(&self, words: usize) -> bool {
        words > self.scratch_bytes / 8
    }
}

impl CudaDevice {
    /// Opens the GPU, or says what is missing.
    pub fn open(options: &CudaOptions) -> Result<Self> {
        let context = Arc::new(Context::open()?);
        let architecture = Architecture::new(context.compute_capability()?)?;
        let use_float = architecture.has_fast_float() && !options.integers_only;
        let compiler = Compiler::new(architecture, options.cache.clone())
            .for_driver(driver::cuda_version()?)?;
        compiler.check_ready(use_float)?;

        let free = context.free_memory()?;
        let budget = options.budget.unwrap_or(free / 100 * 85).min(free);
        let allocating = context.clone();
        let allocator = move |words: usize| Ok(Block::Device(allocating.allocate(8 * words)?));
        let processors = context.multiprocessors()?;
        let info = DeviceInfo {
            kind: DeviceKind::Cuda,
            name: context.name()?,
            threads: 512 * processors,
            modular_rate: processors as f64 * if use_float { 8.3e9 } else { 4e9 },
            digit_rate: processors as f64 * if use_float { 25e9 } else { 9e9 },
            memory_rate: processors as f64 * if architecture.has_fast_float() { 22e9 } else { 6e9 },
            link_rate: 40e9,
        };
        let transfers = Transfers::new(&context)?;
        let kernels = Kernels::new(context.clone(), compiler, use_float);
        // A server that cannot load kernels must not start, only to fail every job.
        kernels.module(Variant::MATRIX)?;
        let arena = Arena::new(budget, Box::new(allocator));
        let scratch_bytes = stream::scratch_bytes(budget, options.streams);
        let pinning = context.clone();
        let pin = move |words: usize| Ok(Block::Pinned(Pinned::new(&pinning, 8 * words)?));
        let host_arena = Arena::new(options.host_budget, Box::new(pin));
        Ok(Self {
            info,
            shared: Arc::new(Shared {
                arena,
                scratch_bytes,
                large_scratch: Reservations::default(),
                kernels,
                context,
                busy_streams: 0.into(),
            }),
            host_arena,
            transfers,
        })
    }
}

impl Device for CudaDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn arena(&self) -> &Arena {
        &self.shared.arena
    }

    fn host_arena(&self) -> &Arena {
        &self.host_arena
    }

    fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
        buffer.check_span(offset, bytes.len())?;
        self.transfers.write(buffer, offset, bytes)
    }

    fn read_part(&self, buffer: &Buffer, words: Range<usize>) -> Result<Vec<u64>> {
        buffer.check_span(8 * words.start, 8 * words.len())?;
        self.transfers.read(buffer, words)
    }

    fn load_ring(&self, ring: Arc<Ring>) -> Result<Arc<LoadedRing>> {
        let variant = self.shared.kernels.ring_variant(ring.log_degree(), ring.fits_float());
        self.shared.kernels.module(variant)?;
        let tables = self.upload(&ring::tables(&ring, variant.use_float))?;
        Ok(Arc::new(LoadedRing { ring, tables: Some(tables) }))
    }

    fn reserve_scratch(&self, words: usize) -> Result<Option<Arc<LargeScratch>>> {
        let Shared { arena, large_scratch, .. } = &*self.shared;
        self.shared.outgrows_streams(words).then(|| large_scratch.reserve(arena, words)).transpose()
    }

    fn stream(&self, priority: Priority) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CudaStream::new(self.shared.clone(), self.info.clone(), priority)?))
    }
}
