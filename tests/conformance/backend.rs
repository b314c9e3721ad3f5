//! The devices under test.

use std::sync::{Arc, LazyLock};

use hearth_kernels::cuda::{CudaDevice, CudaOptions};
use hearth_kernels::{CpuDevice, Device, Simd};
use libtest_mimic::{Completion, Trial};

const BUDGET: usize = 6 << 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Cpu,
    /// Without SIMD.
    CpuPortable,
    Cuda,
    /// Without FP64, as on an L4.
    CudaInteger,
}

type Check<T> = (&'static str, fn(T));
pub type Checks<T> = &'static [Check<T>];

impl Backend {
    fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::CpuPortable => "cpu_portable",
            Self::Cuda => "cuda",
            Self::CudaInteger => "cuda_integer",
        }
    }

    fn try_open(self) -> hearth_kernels::Result<Arc<dyn Device>> {
        Ok(match self {
            Self::Cpu => Arc::new(CpuDevice::new(BUDGET, Simd::detect()).with_host_budget(BUDGET)),
            Self::CpuPortable => {
                Arc::new(CpuDevice::new(BUDGET, Simd::PORTABLE).with_host_budget(BUDGET))
            }
            Self::Cuda | Self::CudaInteger => Arc::new(CudaDevice::open(&CudaOptions {
                budget: Some(BUDGET),
                host_budget: BUDGET,
                streams: 4,
                cache: std::env::var_os("HEARTHD_KERNEL_CACHE").map(Into::into),
                integers_only: self == Self::CudaInteger,
            })?),
        })
    }

    pub fn open(self) -> Arc<dyn Device> {
        self.try_open().unwrap()
    }

    /// Why this back end's checks are skipped, if they are.
    fn excuse(self) -> Option<String> {
        static NO_GPU: LazyLock<Option<String>> = LazyLock::new(|| {
            let optional = std::env::var_os("HEARTH_REQUIRE_GPU").is_none();
            optional
                .then(|| Backend::Cuda.try_open().err())?
                .map(|error| format!("skipped: {error}"))
        });
        matches!(self, Self::Cuda | Self::CudaInteger).then(|| NO_GPU.clone())?
    }
}

/// Every check on every one of `backends`, with a fresh fixture from `set_up`.
pub fn trials<T: 'static>(
    backends: &[Backend],
    checks: Checks<T>,
    set_up: fn(Backend) -> T,
) -> Vec<Trial> {
    let pairs =
        backends.iter().flat_map(|&backend| checks.iter().map(move |&check| (backend, check)));
    let trial = |(backend, (path, check)): (Backend, Check<T>)| {
        let name = path.replacen("conformance", backend.name(), 1);
        Trial::ignorable_test(name, move || {
            if let Some(excuse) = backend.excuse() {
                return Ok(Completion::ignored_with(excuse));
            }
            check(set_up(backend));
            Ok(Completion::Completed)
        })
    };
    pairs.map(trial).collect()
}
