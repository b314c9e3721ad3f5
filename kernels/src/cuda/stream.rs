//! A stream with the memory that its launches need: scratch, and room for their arguments.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::driver::{Allocation, Context, Pinned, Queue, Wait};
use super::{Shared, big, matrix, ring, scan};
use crate::big::BigWork;
use crate::matrix::MatrixWork;
use crate::ring::RingWork;
use crate::scan::ScanWork;
use crate::{Buffer, DeviceInfo, Priority, Result, Stream};

/// A longer batch sleeps, to free a core, if other streams keep the device busy while it wakes up.
const SPIN_LIMIT: Duration = Duration::from_micros(500);

/// What one of `streams` keeps for temporaries. The more jobs that holds, the less of the device
/// idles as each launch ends. All of them together take about a sixteenth of the budget.
pub(super) fn scratch_bytes(budget: usize, streams: usize) -> usize {
    (budget / 16 / streams.max(4)).min(2 << 30)
}

/// The same words on the host and on the device. They are outside the budget, so that a launch needs
/// no room in it.
struct ArgumentSpace {
    words: usize,
    host: Pinned,
    device: Allocation,
}

impl ArgumentSpace {
    fn new(context: &Arc<Context>, words: usize) -> Result<Self> {
        let host = Pinned::new(context, 8 * words)?;
        Ok(Self { words, host, device: context.allocate(8 * words)? })
    }
}

pub(super) struct CudaStream {
    queue: Queue,
    scratch: Buffer,
    arguments: ArgumentSpace,
    info: DeviceInfo,
    pub shared: Arc<Shared>,
}

impl CudaStream {
    pub fn new(shared: Arc<Shared>, info: DeviceInfo, priority: Priority) -> Result<Self> {
        let queue = Queue::new(&shared.context, priority)?;
        let scratch = shared.arena.allocate(shared.scratch_bytes / 8)?;
        let arguments = ArgumentSpace::new(&shared.context, 1 << 15)?;
        Ok(Self { queue, scratch, arguments, info, shared })
    }

    /// Scratch of at least `words` words, for this batch.
    pub fn scratch(&self, words: usize) -> Result<Buffer> {
        if words <= self.scratch.words() {
            Ok(self.scratch.clone())
        } else {
            self.shared.arena.allocate(words)
        }
    }

    /// The device address at which [`Self::submit`] will place `words` words of arguments.
    pub fn reserve_arguments(&mut self, words: usize) -> Result<u64> {
        if words > self.arguments.words {
            self.arguments = ArgumentSpace::new(&self.shared.context, words.next_power_of_two())?;
        }
        Ok(self.arguments.device.address())
    }

    /// Uploads the reserved arguments, lets `launch` queue its kernels, and waits for them. Their
    /// `duration` beside other streams' work only decides how.
    pub fn submit(
        &mut self,
        arguments: &[u64],
        duration: impl FnOnce(&DeviceInfo) -> Duration,
        launch: impl FnOnce(&Queue) -> Result<()>,
    ) -> Result<Duration> {
        let ArgumentSpace { host, device, .. } = &mut self.arguments;
        let staged = &mut host.bytes()[..size_of_val(arguments)];
        staged.copy_from_slice(bytemuck::cast_slice(arguments));
        let is_alone = self.shared.busy_streams.fetch_add(1, Relaxed) == 0;
        let wait =
            if is_alone || duration(&self.info) <= SPIN_LIMIT { Wait::Spin } else { Wait::Sleep };
        let outcome = self.queue.run(wait, |queue| {
            if !staged.is_empty() {
                // SAFETY: both sides are equally long, and are borrowed past the wait.
                unsafe { queue.copy_in(device.address(), staged) }?;
            }
            launch(queue)
        });
        self.shared.busy_streams.fetch_sub(1, Relaxed);
        outcome
    }
}

impl Stream for CudaStream {
    fn run_ring(&mut self, batches: &[Vec<&RingWork>]) -> Result<Duration> {
        ring::run(self, batches)
    }

    fn run_big(&mut self, batch: &[&BigWork]) -> Result<Duration> {
        big::run(self, batch)
    }

    fn run_matrix(&mut self, batch: &[&MatrixWork]) -> Result<Duration> {
        matrix::run(self, batch)
    }

    fn run_scan(&mut self, work: &ScanWork) -> Result<Duration> {
        scan::run(self, work)
    }
}
