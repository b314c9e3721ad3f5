//! The finite set of kernel variants, and their cubins: from the disk cache, or from NVRTC.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::nvrtc::{self, Nvrtc};
use crate::big::Width;
use crate::ring::LOG_DEGREES;
use crate::ring::pass::gpu_fuses_conversions;
use crate::{Error, Result};

macro_rules! sources {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../cuda/", $name)))),*] };
}

const RING_SOURCES: &[(&str, &str)] = sources![
    "ring.cu",
    "ring/cluster.cuh",
    "ring/combination.cuh",
    "ring/conversion.cuh",
    "ring/elementwise.cuh",
    "ring/field.cuh",
    "ring/hoisting.cuh",
    "ring/key_sums.cuh",
    "ring/key_switch.cuh",
    "ring/layout.cuh",
    "ring/mersenne.cuh",
    "ring/modulus.cuh",
    "ring/pass.cuh",
    "ring/fused_conversion.cuh",
    "ring/stages.cuh",
    "ring/tensor_conversion.cuh",
    "ring/tile.cuh",
    "ring/transform.cuh",
    "ring/vacancy.cuh",
    "words.cuh",
];

const BIG_SOURCES: &[(&str, &str)] = sources![
    "big.cu",
    "big/chain.cuh",
    "big/digits.cuh",
    "big/montgomery.cuh",
    "big/number.cuh",
    "big/slice.cuh",
    "big/tensor.cuh",
    "big/walk.cuh",
    "words.cuh"
];

const MATRIX_SOURCES: &[(&str, &str)] = sources![
    "matrix.cu",
    "matrix/basis.cuh",
    "matrix/expansion.cuh",
    "matrix/job.cuh",
    "words.cuh"
];

const SCAN_SOURCES: &[(&str, &str)] = sources![
    "scan.cu",
    "scan/layout.cuh",
    "scan/messages.cuh",
    "scan/packing.cuh",
    "scan/product.cuh",
    "scan/rows.cuh",
    "scan/transform.cuh",
    "scan/warpgroup.cuh",
    "words.cuh"
];

/// The block size of the big-number kernels, unless one item has more threads.
pub(super) const BIG_THREADS: u32 = 64;

/// A GPU generation, written like `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture(u32);

impl Architecture {
    pub(super) fn new(capability: u32) -> Result<Self> {
        if capability < 80 {
            return Err(Error::Unavailable(format!(
                "sm_{capability} is too old; Hearth needs sm_80 or later"
            )));
        }
        Ok(Self(capability))
    }

    /// The data-centre chips have full-rate FP64, and the larger shared memory.
    pub(super) fn has_fast_float(self) -> bool {
        matches!(self.0, 80 | 90 | 100)
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let capability = text.strip_prefix("sm_").and_then(|number| number.parse().ok());
        Self::new(
            capability.ok_or(Error::Unavailable("an architecture is written like sm_90".into()))?,
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Family {
    Ring { log_degree: u32 },
    Big(Width),
    Matrix,
    Scan,
}

/// What a module is specialised on. No tenant's value is among these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub family: Family,
    pub use_float: bool,
}

impl Variant {
    pub const MATRIX: Self = Self { family: Family::Matrix, use_float: false };

    pub fn all(with_float: bool) -> impl Iterator<Item = Self> {
        let rings = LOG_DEGREES.map(|log_degree| Family::Ring { log_degree });
        let families = rings.chain(Width::ALL.map(Family::Big)).chain([Family::Scan]);
        families
            .flat_map(|family| [false, true].map(|use_float| Self { family, use_float }))
            .filter(move |variant| with_float || !variant.use_float)
            .chain([Self::MATRIX])
    }
}

/// How many positions one block transforms, as powers of two.
#[derive(Clone, Copy)]
pub(super) struct Tiles {
    pub whole: u32,
    pub key: u32,
    /// Whether the blocks that share a limb trade values on the chip.
    pub clustered: bool,
    /// In fused conversions, if their conversions take over the stages that span tiles.
    pub fused_tile: Option<u32>,
}

/// Produces cubins for one architecture. It needs no GPU.
pub struct Compiler {
    architecture: Architecture,
    cache: Option<PathBuf>,
    /// The major versions of CUDA whose cubins will load, newest first.
    versions: Vec<u32>,
    nvrtc: OnceLock<Result<Nvrtc>>,
}

impl Compiler {
    /// A compiler that keeps its output under `cache`, if given.
    pub fn new(architecture: Architecture, cache: Option<PathBuf>) -> Self {
        Self { architecture, cache, versions: nvrtc::VERSIONS.into(), nvrtc: OnceLock::new() }
    }

    /// Keeps to what a driver for this major version of CUDA can load.
    pub(super) fn for_driver(mut self, driver: u32) -> Result<Self> {
        self.versions.retain(|&version| version <= driver);
        if self.versions.is_empty() {
            return Err(Error::Unavailable(format!(
                "the NVIDIA driver is for CUDA {driver}, and Hearth needs 12 or later"
            )));
        }
        Ok(self)
    }

    fn nvrtc(&self) -> Result<&Nvrtc> {
        self.nvrtc.get_or_init(|| Nvrtc::load(&self.versions)).as_ref().map_err(Error::clone)
    }

    /// Puts every variant that the architecture can use in the cache, and returns their number.
    pub fn compile_all(&self) -> Result<usize> {
        let variants: Vec<_> = Variant::all(self.architecture.has_fast_float()).collect();
        variants.par_iter().try_for_each(|&variant| {
            if self.cached(variant).is_some() {
                return Ok(());
            }
            self.store(variant, self.nvrtc()?.version, &self.compile(variant)?)
        })?;
        Ok(variants.len())
    }

    /// Fails now, rather than on some later request, if a variant could not be had.
    pub(super) fn check_ready(&self, with_float: bool) -> Result<()> {
        let is_cached = |variant| self.paths(variant).any(|path| path.exists());
        if Variant::all(with_float).all(is_cached) { Ok(()) } else { self.nvrtc().map(drop) }
    }

    pub(super) fn cubin(&self, variant: Variant) -> Result<Vec<u8>> {
        if let Some(cubin) = self.cached(variant) {
            return Ok(cubin);
        }
        let cubin = self.compile(variant)?;
        if let Err(error) = self.store(variant, self.nvrtc()?.version, &cubin) {
            tracing::warn!(%error, "a kernel will be compiled again at the next start");
        }
        Ok(cubin)
    }

    pub(super) fn tiles(&self, log_degree: u32, use_float: bool) -> Tiles {
        // Measured on Hopper: tiles of 8192 are as fast as any. In the key switch they need 132 KB.
        let key = if self.architecture.has_fast_float() { 13 } else { 12 };
        // A limb that just fits one block gains 5% by needing no second pass.
        let whole = if use_float && log_degree == 14 { 14 } else { log_degree.min(13) };
        // Its barriers cost more than the FP64 butterflies that a cluster would save.
        let clustered = !use_float && log_degree > 13 && key == 13 && self.architecture.0 >= 90;
        // There, smaller tiles cost nothing, and two blocks of a key switch hide each other's loads.
        let fused_tile = gpu_fuses_conversions(log_degree, use_float).then_some(12);
        Tiles { whole, key: log_degree.min(key), clustered, fused_tile }
    }

    /// Whether a variant multiplies with Hopper's warpgroup instructions, which no other generation has.
    pub(super) fn has_warpgroups(&self, variant: Variant) -> bool {
        variant.family == Family::Scan && variant.use_float && self.architecture.0 == 90
    }

    fn inputs(&self, variant: Variant) -> (&'static [(&'static str, &'static str)], Vec<String>) {
        let (sources, macros) = match variant.family {
            Family::Ring { log_degree } => {
                let Tiles { whole, key, clustered, fused_tile } =
                    self.tiles(log_degree, variant.use_float);
                (
                    RING_SOURCES,
                    vec![
                        ("LOG_N", log_degree),
                        ("LOG_TILE", whole),
                        ("LOG_KEY_TILE", key),
                        ("CLUSTERED", clustered.into()),
                        ("LOG_FUSED_TILE", fused_tile.unwrap_or(0)),
                    ],
                )
            }
            Family::Big(width) => (
                BIG_SOURCES,
                vec![
                    ("LANES", width.lanes as u32),
                    ("LANE_DIGITS", width.lane_digits as u32),
                    ("THREADS", BIG_THREADS),
                    ("TENSOR_CORES", width.suits_tensor_cores().into()),
                    ("TWINS", width.suits_twins().into()),
                ],
            ),
            Family::Matrix => (MATRIX_SOURCES, Vec::new()),
            Family::Scan => {
                (SCAN_SOURCES, vec![("WARPGROUPS", self.has_warpgroups(variant).into())])
            }
        };
        let macros = macros.into_iter().chain([("USE_FLOAT", variant.use_float.into())]);
        let suffix = if self.has_warpgroups(variant) { "a" } else { "" };
        let options =
            [&format!("-arch=sm_{}{suffix}", self.architecture.0), "-std=c++17", "--device-int128"];
        let definitions = macros.map(|(name, value)| format!("-D{name}={value}"));
        (sources, options.into_iter().map(String::from).chain(definitions).collect())
    }

    fn compile(&self, variant: Variant) -> Result<Vec<u8>> {
        tracing::info!(family = ?variant.family, variant.use_float, "compiling kernels");
        let (sources, options) = self.inputs(variant);
        self.nvrtc()?.compile(sources, &options)
    }

    /// Where the cache keeps a variant that NVRTC of this major `version` compiled.
    fn path(&self, variant: Variant, version: u32) -> Option<PathBuf> {
        let (sources, options) = self.inputs(variant);
        let mut key = Sha256::new_with_prefix(options.join(" "));
        sources.iter().for_each(|(_, text)| key.update(text));
        let digest = hex::encode(&key.finalize()[..16]);
        let name = format!("sm_{}-cuda{version}-{digest}.kernels", self.architecture.0);
        Some(self.cache.as_ref()?.join(name))
    }

    fn paths(&self, variant: Variant) -> impl Iterator<Item = PathBuf> {
        self.versions.iter().filter_map(move |&version| self.path(variant, version))
    }

    /// A cache file is a cubin and then its SHA-256. One that is damaged counts as absent.
    fn cached(&self, variant: Variant) -> Option<Vec<u8>> {
        self.paths(variant).find_map(|path| {
            let mut cubin = std::fs::read(path).ok()?;
            let digest = cubin.split_off(cubin.len().checked_sub(32)?);
            (Sha256::digest(&cubin)[..] == digest).then_some(cubin)
        })
    }

    fn store(&self, variant: Variant, version: u32, cubin: &[u8]) -> Result<()> {
        let Some((folder, path)) = self.cache.as_ref().zip(self.path(variant, version)) else {
            return Ok(());
        };
        write_atomically(folder, &path, &[cubin, &Sha256::digest(cubin)].concat()).map_err(
            |error| {
                Error::Unavailable(format!(
                    "cannot write the kernel cache {}: {error}",
                    folder.display()
                ))
            },
        )
    }
}

fn write_atomically(folder: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    // One user may fill a cache that another serves from.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
    let mut file = builder.tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

#[test]
fn a_driver_is_given_no_cubin_of_a_later_cuda() {
    let cache = tempfile::tempdir().unwrap();
    let compiler =
        |driver| Compiler::new(Architecture(90), Some(cache.path().into())).for_driver(driver);
    let cached = |driver| compiler(driver).unwrap().cached(Variant::MATRIX);
    compiler(13).unwrap().store(Variant::MATRIX, 13, b"new").unwrap();
    assert_eq!([cached(12), cached(13)], [None, Some(b"new".into())]);
    compiler(12).unwrap().store(Variant::MATRIX, 12, b"old").unwrap();
    assert_eq!([cached(12), cached(14)], [Some(b"old".into()), Some(b"new".into())]);
    assert_eq!(compiler(12).unwrap().versions, [12]);
    assert!(compiler(11).is_err());
}
