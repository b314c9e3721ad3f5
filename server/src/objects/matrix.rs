//! Registered matrices: where each lives, and the passes that its vectors share.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_kernels::Device;
use hearth_kernels::matrix::{self, LoadedBasis, Placement, Rows};
use hearth_schemes::matvec::MatrixShape;
use hearth_schemes::units::size;
use hearth_schemes::{Result, refusal};
use parking_lot::Mutex;

use crate::engine::Engine;
use crate::engine::scheduler::Caller;
use crate::quota::{Permit, Quota};

/// Past this many vectors a pass is bound by arithmetic, and sharing it only delays them.
const VECTORS_IN_A_PASS: usize = 64;

/// Slices of a pass that run at once, so that one tile's copy overlaps another's products.
const STREAMS: usize = 2;

/// One request's vectors, and the rows for their products.
struct Waiter {
    pair: [Rows; 2],
    is_done: AtomicBool,
}

pub(crate) struct Matrix {
    pub shape: MatrixShape,
    pub residues: matrix::Matrix,
    pub placement: Placement,
    _memory: Permit,
    waiters: Mutex<Vec<Weak<Waiter>>>,
    turn: tokio::sync::Mutex<()>,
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
        Ok(Self {
            shape,
            residues,
            placement,
            _memory,
            waiters: Mutex::default(),
            turn: Default::default(),
        })
    }

    /// Multiplies a pair's vectors. Whoever has the turn takes the others that are waiting along. If
    /// it goes away, they are still waiting, and the next takes over.
    pub async fn multiply(&self, engine: &Engine, caller: Caller, pair: [Rows; 2]) -> Result<()> {
        let own = Arc::new(Waiter { pair, is_done: false.into() });
        self.waiters.lock().push(Arc::downgrade(&own));
        let _turn = self.turn.lock().await;
        while !own.is_done.load(SeqCst) {
            let waiters = self.next_pass();
            let pairs = waiters.iter().map(|waiter| waiter.pair.clone()).collect();
            let slices = stream::iter(
                self.residues.multiply(engine.device.info(), pairs)?.collect::<Vec<_>>(),
            );
            let running = slices.map(|slice| engine.scheduler.run(caller, vec![slice]));
            running.buffer_unordered(STREAMS).try_collect::<()>().await?;
            waiters.iter().for_each(|waiter| waiter.is_done.store(true, SeqCst));
        }
        Ok(())
    }

    fn next_pass(&self) -> Vec<Arc<Waiter>> {
        let mut waiters = self.waiters.lock();
        let mut vectors = 0;
        waiters
            .retain(|waiter| waiter.upgrade().is_some_and(|waiter| !waiter.is_done.load(SeqCst)));
        let has_room = |waiter: &Arc<Waiter>| {
            let before = vectors;
            vectors += waiter.pair[0].count();
            before < VECTORS_IN_A_PASS
        };
        waiters.iter().filter_map(Weak::upgrade).take_while(has_room).collect()
    }
}
