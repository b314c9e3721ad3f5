//! Making room on the device.
//!
//! Nobody waits for memory while holding any. An attempt that runs short lets go of all that it has
//! pinned, and queues to try again; so there is no deadlock, and tenants take turns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hearth_schemes::{Refusal, Result};
use tokio::sync::Mutex;

use crate::engine::Compute;
use crate::engine::fair_queue::FairQueue;
use crate::engine::scheduler::policy::Tenant;
use crate::session::Sessions;
use crate::tenants::overloaded;

/// A call is shed once it has tried for this long.
const PATIENCE: Duration = Duration::from_secs(10);

/// If nothing has run and no memory has moved for this long, waiting will not help.
const STANDSTILL: Duration = Duration::from_millis(200);

const RETRY_INTERVAL: Duration = Duration::from_millis(2);

const SPILLS_AT_ONCE: usize = 8;

/// Each round frees this fraction of the budget beyond what is needed, so that rounds are few.
const SPARE: usize = 8;

/// What frees device memory, by moving idle objects off the device and dropping cached values.
pub(crate) struct Evictor {
    pub(super) compute: Arc<Compute>,
    sessions: Arc<Sessions>,
    pub waiting: FairQueue,
    spilling: Mutex<()>,
}

/// One call's search for room.
pub(crate) struct Search {
    tenant: Tenant,
    started: Instant,
    /// The memory in use, and since when.
    unchanged: (usize, Instant),
    /// Whether what is free is known to be too little. A shortage names only the buffer that did not fit,
    /// and the attempt has since let go of its others.
    pub needs_more_than_is_free: bool,
}

impl Search {
    pub fn new(tenant: Tenant) -> Self {
        Self {
            tenant,
            started: Instant::now(),
            unchanged: (0, Instant::now()),
            needs_more_than_is_free: false,
        }
    }
}

fn with_advice(mut shortage: Refusal) -> Refusal {
    shortage.message += "; use less at once, or raise the server's `memory` setting";
    shortage
}

impl Evictor {
    pub fn new(compute: Arc<Compute>, sessions: Arc<Sessions>) -> Self {
        // The reserve keeps a tenant from waiting behind another's search, which may take seconds.
        Self { compute, sessions, waiting: FairQueue::new(1, 1), spilling: Mutex::default() }
    }

    /// Repeats `attempt` while it fails for lack of device memory that can be freed.
    pub async fn with_free_memory<T, Attempt: Future<Output = Result<T>>>(
        &self,
        tenant: Tenant,
        attempt: impl Fn() -> Attempt,
    ) -> Result<T> {
        let mut shortage = match attempt().await {
            Err(refusal) if refusal.shortfall > 0 => refusal,
            outcome => return outcome,
        };
        let _turn = self.waiting.acquire(tenant, 1).await;
        let mut search = Search::new(tenant);
        loop {
            Box::pin(self.evict(shortage, &mut search)).await?;
            shortage = match attempt().await {
                Err(refusal) if refusal.shortfall > 0 => refusal,
                outcome => return outcome,
            };
        }
    }

    /// Succeeds if another attempt is worth making.
    pub async fn evict(&self, mut shortage: Refusal, search: &mut Search) -> Result<()> {
        let memory = &self.compute.main.memory;
        let needed = std::mem::take(&mut shortage.shortfall);
        if needed > memory.budget() {
            return Err(with_advice(shortage));
        }
        if search.started.elapsed() > PATIENCE {
            return Err(overloaded("the device's memory is all in use", Duration::from_secs(1)));
        }
        let too_little = if search.needs_more_than_is_free { memory.free() } else { 0 };
        let headroom = self.compute.main.headroom(search.tenant);
        search.needs_more_than_is_free = true;
        if self.free_memory(needed + headroom.max(too_little)).await {
            return Ok(());
        }
        if search.unchanged.0 != memory.used() || self.compute.main.scheduler.is_busy() {
            search.unchanged = (memory.used(), Instant::now());
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
        if search.unchanged.1.elapsed() > STANDSTILL { Err(with_advice(shortage)) } else { Ok(()) }
    }

    /// Evicts what has been idle longest, and says whether `needed` bytes are free.
    async fn free_memory(&self, needed: usize) -> bool {
        let memory = &self.compute.main.memory;
        let _turn = self.spilling.lock().await;
        if memory.has_free(needed) {
            return true;
        }
        let wanted = needed + memory.budget() / SPARE;
        let mut idle = Vec::new();
        for session in self.sessions.all() {
            if session.is_durable() || self.compute.host_memory.limit() > 0 {
                let stored_objects =
                    session.entries().into_iter().filter(|(_, stored)| stored.is_idle());
                idle.extend(
                    stored_objects.map(|(_, stored)| (stored.used_at(), stored, session.clone())),
                );
            }
        }
        idle.sort_unstable_by_key(|&(used_at, ..)| used_at);
        for some in idle.chunks(SPILLS_AT_ONCE) {
            memory.evict_cached(some[0].0, wanted);
            if memory.has_free(wanted) {
                break;
            }
            // One that cannot be spilled stays where it is.
            let spills: Vec<_> = some
                .iter()
                .map(|(_, stored, session)| stored.spill(&self.compute, session))
                .collect();
            join_all(spills).await;
        }
        // A cached value takes long to build again, so none goes for the sake of spare room.
        memory.evict_cached(u64::MAX, needed);
        memory.has_free(needed)
    }
}
