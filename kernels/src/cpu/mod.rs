//! The host's cores as a device.

mod big;
mod matrix;
mod ring;
mod scan;
mod simd;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use rayon::prelude::*;

pub(crate) use self::simd::Multiplier;
pub use self::simd::Simd;
use crate::arena::Block;
use crate::big::BigWork;
use crate::matrix::MatrixWork;
use crate::ring::{LoadedRing, Ring, RingWork};
use crate::scan::ScanWork;
use crate::{Arena, Buffer, Device, DeviceInfo, DeviceKind, Priority, Result, Stream};

/// Runs work on the global thread pool.
pub struct CpuDevice {
    info: DeviceInfo,
    arena: Arena,
    host_arena: Arena,
    simd: Simd,
}

fn arena(budget: usize) -> Arena {
    Arena::new(budget, Box::new(|words| Ok(Block::Host(RwLock::new(vec![0; words].into())))))
}

impl CpuDevice {
    /// A device that holds at most `budget` bytes.
    pub fn new(budget: usize, simd: Simd) -> Self {
        let threads = rayon::current_num_threads();
        let (instructions, digit_rate) = match simd.multiplier() {
            Multiplier::Portable => ("", 1.5e9),
            Multiplier::Adx => (", MULX/ADX", 2.5e9),
            Multiplier::Ifma => (", AVX-512 IFMA", 8e9),
        };
        let info = DeviceInfo {
            kind: DeviceKind::Cpu,
            name: format!("CPU, {threads} threads{instructions}"),
            threads,
            modular_rate: 7e8 * threads as f64,
            digit_rate: digit_rate * threads as f64,
            memory_rate: 8e9 * threads as f64,
            link_rate: 8e9 * threads as f64,
        };
        Self { info, arena: arena(budget), host_arena: arena(0), simd }
    }

    /// Adds a second budget, for streamed matrices.
    pub fn with_host_budget(self, budget: usize) -> Self {
        Self { host_arena: arena(budget), ..self }
    }
}

impl Device for CpuDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn arena(&self) -> &Arena {
        &self.arena
    }

    fn host_arena(&self) -> &Arena {
        &self.host_arena
    }

    fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
        buffer.check_span(offset, bytes.len())?;
        bytemuck::cast_slice_mut(&mut buffer.host()?.write())[offset..][..bytes.len()]
            .copy_from_slice(bytes);
        Ok(())
    }

    fn read_part(&self, buffer: &Buffer, words: Range<usize>) -> Result<Vec<u64>> {
        buffer.check_span(8 * words.start, 8 * words.len())?;
        Ok(buffer.host()?.read()[words.start..][..words.len()].to_vec())
    }

    fn load_ring(&self, ring: Arc<Ring>) -> Result<Arc<LoadedRing>> {
        Ok(Arc::new(LoadedRing { ring, tables: None }))
    }

    fn stream(&self, _: Priority) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CpuStream { simd: self.simd }))
    }
}

struct CpuStream {
    simd: Simd,
}

impl Stream for CpuStream {
    fn run_ring(&mut self, batches: &[Vec<&RingWork>]) -> Result<Duration> {
        let start = Instant::now();
        for batch in batches {
            let jobs: Vec<_> =
                batch.iter().flat_map(|&work| work.jobs().map(move |job| (work, job))).collect();
            jobs.par_iter().try_for_each(|(work, job)| {
                ring::run(&work.ring.ring, &work.kernel_plan, job, self.simd)
            })?;
        }
        Ok(start.elapsed())
    }

    fn run_big(&mut self, batch: &[&BigWork]) -> Result<Duration> {
        let start = Instant::now();
        // A slice must not run twice, so none starts unless all can.
        let mut buffers =
            batch.iter().flat_map(|work| [&work.moduli, &work.table, &work.input, &work.output]);
        buffers.try_for_each(|buffer| buffer.host().map(drop))?;
        batch.par_iter().try_for_each(|work| big::run(work, self.simd))?;
        Ok(start.elapsed())
    }

    fn run_matrix(&mut self, batch: &[&MatrixWork]) -> Result<Duration> {
        let start = Instant::now();
        batch.iter().try_for_each(|work| matrix::run(work, self.simd))?;
        Ok(start.elapsed())
    }

    fn run_scan(&mut self, work: &ScanWork) -> Result<Duration> {
        let start = Instant::now();
        scan::run(work, self.simd).map(|()| start.elapsed())
    }
}
