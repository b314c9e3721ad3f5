//! The primitives, run directly on a device.

mod agreement;
mod big;
mod hoisting;
mod matrix;
pub mod oracle;
mod ring;
mod scan;

use std::sync::Arc;

use hearth_kernels::ring::{KernelPlan, LoadedRing, RingWork};
use hearth_kernels::{Buffer, Device, Priority, Work};
use libtest_mimic::Trial;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, TestRng, TestRunner};

use crate::backend::{self, Backend, Backend::*};

pub fn trials() -> Vec<Trial> {
    let suites = [
        backend::trials(&[Cpu, Cuda, CudaInteger], ring::CHECKS, Backend::open),
        backend::trials(&[Cpu, Cuda, CudaInteger], hoisting::CHECKS, Backend::open),
        backend::trials(&[Cuda, CudaInteger], agreement::CHECKS, Backend::open),
        backend::trials(&[Cpu, CpuPortable, Cuda, CudaInteger], big::CHECKS, Backend::open),
        backend::trials(&[Cpu, CpuPortable, Cuda], matrix::CHECKS, Backend::open),
        backend::trials(&[Cpu, Cuda, CudaInteger], scan::CHECKS, Backend::open),
        backend::trials(&[CpuPortable, Cuda, CudaInteger], scan::AGREEMENT, Backend::open),
    ];
    suites.into_iter().flatten().collect()
}

/// Runs `check` on the same random cases every time, and shrinks one that fails.
fn for_random<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let rng = TestRng::deterministic_rng(config.rng_algorithm);
    let outcome = TestRunner::new_with_rng(config, rng).run(&strategy, |case| {
        check(case);
        Ok(())
    });
    outcome.unwrap();
}

/// Jobs of one kernel plan, each given by its operands.
struct Jobs<'a> {
    ring: Arc<LoadedRing>,
    kernel_plan: Arc<KernelPlan>,
    operands: &'a [Vec<Vec<u64>>],
}

/// Runs everything as one batch into poisoned buffers, and returns each job's outputs.
fn run_batch(device: &dyn Device, batch: Vec<Jobs>) -> Vec<Vec<u64>> {
    let mut outputs: Vec<Buffer> = Vec::new();
    let bind = |jobs: Jobs| {
        let mut buffers = Vec::new();
        for operands in jobs.operands {
            for _ in 0..jobs.kernel_plan.outputs() {
                let output =
                    device.upload(&vec![u64::MAX; jobs.kernel_plan.output_words()]).unwrap();
                outputs.push(output.clone());
                buffers.push(output);
            }
            buffers.extend(operands.iter().map(|words| device.upload(words).unwrap()));
        }
        Work::Ring(RingWork::new(jobs.ring, jobs.kernel_plan, buffers).unwrap())
    };
    let work: Vec<_> = batch.into_iter().map(bind).collect();
    device.stream(Priority::Normal).unwrap().run(&work.iter().collect::<Vec<_>>()).unwrap();
    outputs.iter().map(|output| device.read(output).unwrap()).collect()
}
