//! Registered matrices: where each lives, and the passes that its vectors share.

use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_kernels::Device;
use hearth_kernels::matrix::{self, LoadedBasis, Placement, Rows};
use hearth_schemes::matvec::MatrixShape;
use hearth_schemes::units::size;
use hearth_schemes::{Result, refusal};

use crate::engine::Engine;
use crate::engine::passes::Passes;
use crate::engine::scheduler::Caller;
use crate::quota::{Permit, Quota};

/// Past this many vectors a pass is bound by arithmetic, and sharing it only delays them.
const VECTORS_IN_A_PASS: usize = 64;

/// Slices of a pass that run at once, so that one tile's copy overlaps another's products.
const STREAMS: usize = 2;

pub(crate) struct Matrix {
    pub shape: MatrixShape,
    pub residues: matrix::Matrix,
    pub placement: Placement,
    _memory: Permit,
    passes: Passes<[Rows; 2], ()>,
}

impl Matrix {
    /// Room for it: on the device if it is within the first of `budgets`, and otherwise on the host.
    pub fn allocate(device: &dyn Device, budgets: &[Quota; 2], shape: MatrixShape) -> Result<Self> {
        let basis = LoadedBasis::new(device, shape.check()?.into())?;
        let bytes = shape.bytes();
        let mut places = [Placement::Resident, Placement::Streamed].into_iter().zip(budgets);
        let room = places.find_map(|(placement, budget)| Some((placement, budget.acquire(bytes)?)));
        let (placement, _memory) = room.ok_or_else(|| {
            refusal!(
                OutOfCapacity,
                "the matrix takes {}, past the server's quota: {} are free on the device \
                 (matrix_memory), and {} on the host (host_memory)",
                size(bytes),
                size(budgets[0].free()),
                size(budgets[1].free())
            )
        })?;
        let residues =
            matrix::Matrix::allocate(device, &basis, [shape.rows, shape.columns], placement)?;
        Ok(Self { shape, residues, placement, _memory, passes: Passes::new(VECTORS_IN_A_PASS) })
    }

    /// Multiplies a pair's vectors into its other rows, in a pass that others may share.
    pub async fn multiply(&self, engine: &Engine, caller: Caller, pair: [Rows; 2]) -> Result<()> {
        let pass = |pairs: Vec<[Rows; 2]>| async move {
            let slices = Vec::from_iter(self.residues.multiply(engine.device.info(), pairs)?);
            let running =
                stream::iter(slices).map(|slice| engine.scheduler.run(caller, vec![slice]));
            running.buffer_unordered(STREAMS).try_collect::<()>().await
        };
        let vectors = pair[0].count();
        self.passes.share(pair, vectors, pass).await.map(drop)
    }
}
