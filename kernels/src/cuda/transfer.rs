//! Copies between host and device. They have streams of their own, so they overlap compute.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, MutexGuard};

use super::driver::{Context, Pinned, Queue, Wait};
use crate::device::chunks;
use crate::{Buffer, Priority, Result};

const LANES: usize = 8;
const STAGING_BYTES: usize = 4 << 20;

pub(super) struct Transfers {
    lanes: Vec<Mutex<Lane>>,
    next: AtomicUsize,
}

struct Lane {
    queue: Queue,
    staging: Pinned,
}

impl Transfers {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let lane = |_| {
            let queue = Queue::new(context, Priority::High)?;
            Ok(Mutex::new(Lane { queue, staging: Pinned::new(context, STAGING_BYTES)? }))
        };
        Ok(Self { lanes: (0..LANES).map(lane).collect::<Result<_>>()?, next: AtomicUsize::new(0) })
    }

    fn lane(&self) -> MutexGuard<'_, Lane> {
        let idle = self.lanes.iter().find_map(Mutex::try_lock);
        idle.unwrap_or_else(|| self.lanes[self.next.fetch_add(1, Ordering::Relaxed) % LANES].lock())
    }

    /// `bytes` must fit the buffer.
    pub fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
        for (chunk, address) in bytes
            .chunks(STAGING_BYTES)
            .zip((buffer.address()? + offset as u64..).step_by(STAGING_BYTES))
        {
            let Lane { queue, staging } = &mut *self.lane();
            let staged = &mut staging.bytes()[..chunk.len()];
            staged.copy_from_slice(chunk);
            // SAFETY: the chunk lies within the buffer, and both are borrowed past the wait.
            queue.run(Wait::Spin, |queue| unsafe { queue.copy_in(address, staged) })?;
        }
        Ok(())
    }

    /// The `part` must lie within the buffer.
    pub fn read(&self, buffer: &Buffer, part: Range<usize>) -> Result<Vec<u64>> {
        let (start, mut words) = (buffer.address()?, Vec::with_capacity(part.len()));
        for chunk in chunks(part, STAGING_BYTES / 8) {
            let Lane { queue, staging } = &mut *self.lane();
            let (staged, address) =
                (&mut staging.bytes()[..8 * chunk.len()], start + 8 * chunk.start as u64);
            // SAFETY: as in `write`.
            queue.run(Wait::Spin, |queue| unsafe { queue.copy_out(staged, address) })?;
            words.extend_from_slice(bytemuck::cast_slice(staged));
        }
        Ok(words)
    }
}
