//! The host's work on a program before any device runs it. Tenants take turns at it, its memory and
//! time are charged, and it stops when its call goes away.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hearth_kernels::Device;
use hearth_schemes::compile::Allowance;
use hearth_schemes::units::{Span, size};
use hearth_schemes::{Result, ensure};
use tokio_util::sync::CancellationToken;

use crate::Config;
use crate::engine::Compute;
use crate::engine::fair_queue::{FairQueue, QueuePermit};
use crate::quota::Quota;
use crate::tasks::blocking;
use crate::tenants::{Account, MemoryPermit};

/// Each plan takes a core, and up to a gigabyte.
const PLANNERS: usize = 3;

/// A plan's memory is claimed in steps of this many bytes.
const STEP_BYTES: usize = 1 << 20;

/// The turns at planning, with one more for a tenant that has none.
pub(crate) struct Planners {
    pub queue: FairQueue,
    device: Arc<dyn Device>,
    /// The server's host memory for requests.
    request_bytes: Quota,
    limit: Duration,
}

/// A turn at planning. It lasts until it is dropped, even if its call has gone.
pub(crate) struct Planning {
    account: Arc<Account>,
    server_bytes: Quota,
    permits: RefCell<Vec<MemoryPermit>>,
    started: Instant,
    limit: Duration,
    abandoned: CancellationToken,
    _permit: QueuePermit,
}

impl Planners {
    pub fn new(config: &Config, compute: &Compute, request_bytes: Quota) -> Self {
        Self {
            queue: FairQueue::new(PLANNERS, 1),
            device: compute.main.device.clone(),
            request_bytes,
            limit: Duration::from_secs_f64(config.planning_seconds),
        }
    }

    /// Claims host memory for what a request holds between its turns.
    pub fn acquire(&self, account: &Account, bytes: usize) -> Result<MemoryPermit> {
        MemoryPermit::acquire(account, &self.request_bytes, bytes)
    }

    /// Refuses `what` if it takes more `bytes` of host memory than one request may ever have.
    pub fn check_at_once(&self, account: &Account, what: &str, bytes: usize) -> Result<()> {
        // The other half is for the messages.
        let most = account.request_bytes.limit() / 2;
        ensure!(
            bytes <= most,
            OutOfCapacity,
            "{what} takes {} of host memory or more, and a request may have {}; split it, or raise \
             the server's `request_memory` setting",
            size(bytes),
            size(most)
        );
        Ok(())
    }

    /// Claims host memory for `what`, which needs all of these `bytes` at once.
    pub fn acquire_at_once(
        &self,
        account: &Account,
        what: &str,
        bytes: usize,
    ) -> Result<MemoryPermit> {
        self.check_at_once(account, what, bytes)?;
        self.acquire(account, bytes)
    }

    /// Runs a task off the async threads, once it is its tenant's turn.
    pub async fn plan<T: Send + 'static>(
        &self,
        account: &Arc<Account>,
        task: impl FnOnce(&dyn Device, Planning) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let abandoned = CancellationToken::new();
        let _abandon_on_drop = abandoned.clone().drop_guard();
        let _permit = self.queue.acquire(account.tenant, 1).await;
        let planning = Planning {
            account: account.clone(),
            server_bytes: self.request_bytes.clone(),
            permits: RefCell::default(),
            started: Instant::now(),
            limit: self.limit,
            abandoned,
            _permit,
        };
        let device = self.device.clone();
        blocking(move || task(&*device, planning)).await
    }
}

impl Allowance for Planning {
    fn allow(&self, bytes: usize) -> Result<()> {
        ensure!(!self.abandoned.is_cancelled(), Unavailable, "the call has gone away");
        ensure!(
            self.started.elapsed() < self.limit,
            LimitExceeded,
            "planning the program takes more than {}; split it, or raise the server's \
             `planning_seconds` setting",
            Span(self.limit)
        );
        // The other half is for the messages, so that a plan that is alone is never shed.
        let share = self.account.request_bytes.limit() / 2;
        ensure!(
            bytes <= share,
            OutOfCapacity,
            "planning the program takes more than {} of host memory; split it, or \
             raise the server's `request_memory` setting",
            size(share)
        );
        let mut permits = self.permits.borrow_mut();
        while permits.len() < bytes / STEP_BYTES {
            permits.push(MemoryPermit::acquire(&self.account, &self.server_bytes, STEP_BYTES)?);
        }
        Ok(())
    }
}

impl Drop for Planning {
    fn drop(&mut self) {
        let microseconds = self.started.elapsed().as_micros() as u64;
        self.account.planning_microseconds.fetch_add(microseconds, Relaxed);
    }
}
