//! A semaphore that tenants share fairly.
//!
//! The waiting tenant that holds the least goes next. Beside the capacity there is a reserve for
//! tenants that hold little, so that a small job need not wait for another tenant's long one to end.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::engine::scheduler::policy::Tenant;

#[derive(Clone)]
pub(crate) struct FairQueue(Arc<Mutex<Queue>>);

/// A place in the queue, and later the amount that it was given. Dropping it gives up either.
pub(crate) struct QueuePermit {
    queue: FairQueue,
    tenant: Tenant,
    arrival: u64,
}

struct Waiter {
    amount: usize,
    since: Instant,
    /// It is dropped to wake the waiter.
    _alarm: oneshot::Sender<()>,
}

/// Where a grant is drawn from.
#[derive(Clone, Copy)]
enum Pool {
    Shared,
    Reserve,
}

/// A tenant that holds or awaits something. Its waiters and grants are known by their arrivals.
#[derive(Default)]
struct Standing {
    waiters: BTreeMap<u64, Waiter>,
    grants: HashMap<u64, (Pool, usize)>,
    /// The sum of its grants.
    held: usize,
    served_at: Option<Instant>,
}

#[derive(Default)]
struct Queue {
    /// By [`Pool`].
    free: [usize; 2],
    reserve: usize,
    arrivals: u64,
    tenants: HashMap<Tenant, Standing>,
}

impl FairQueue {
    /// A tenant may draw on the `reserve` while all that it holds would fit there.
    pub fn new(capacity: usize, reserve: usize) -> Self {
        let queue = Queue { free: [capacity, reserve], reserve, ..Queue::default() };
        Self(Arc::new(queue.into()))
    }

    /// Waits for `amount`, which must be within the capacity.
    pub async fn acquire(&self, tenant: Tenant, amount: usize) -> QueuePermit {
        let (_alarm, woken) = oneshot::channel();
        let waiter = Waiter { amount, since: Instant::now(), _alarm };
        let arrival = self.0.lock().join(tenant, waiter);
        let permit = QueuePermit { queue: self.clone(), tenant, arrival };
        let _ = woken.await;
        permit
    }

    /// How long a tenant's oldest waiter has waited.
    pub fn waited(&self, tenant: Tenant) -> Duration {
        let queue = self.0.lock();
        let oldest = queue.tenants.get(&tenant).and_then(Standing::oldest);
        oldest.map_or(Duration::ZERO, |waiter| waiter.since.elapsed())
    }
}

impl Drop for QueuePermit {
    fn drop(&mut self) {
        self.queue.0.lock().leave(self.tenant, self.arrival);
    }
}

impl Standing {
    fn oldest(&self) -> Option<&Waiter> {
        self.waiters.values().next()
    }
}

impl Queue {
    fn join(&mut self, tenant: Tenant, waiter: Waiter) -> u64 {
        self.arrivals += 1;
        self.tenants.entry(tenant).or_default().waiters.insert(self.arrivals, waiter);
        self.grant();
        self.arrivals
    }

    fn leave(&mut self, tenant: Tenant, arrival: u64) {
        let Some(standing) = self.tenants.get_mut(&tenant) else { return };
        standing.waiters.remove(&arrival);
        if let Some((pool, amount)) = standing.grants.remove(&arrival) {
            standing.held -= amount;
            self.free[pool as usize] += amount;
        }
        if standing.grants.is_empty() && standing.waiters.is_empty() {
            self.tenants.remove(&tenant);
        }
        self.grant();
    }

    fn grant(&mut self) {
        while let Some((tenant, pool)) = self.next() {
            let standing = self.tenants.entry(tenant).or_default();
            let Some((arrival, waiter)) = standing.waiters.pop_first() else { return };
            self.free[pool as usize] -= waiter.amount;
            standing.held += waiter.amount;
            standing.grants.insert(arrival, (pool, waiter.amount));
            standing.served_at = Some(Instant::now());
        }
    }

    /// The tenant whose oldest waiter can go now. Only the first in line may take from the shared
    /// pool, so a large amount is never starved.
    fn next(&self) -> Option<(Tenant, Pool)> {
        let mut line = Vec::new();
        for (&tenant, standing) in &self.tenants {
            line.extend(standing.oldest().map(|waiter| (tenant, standing, waiter)));
        }
        line.sort_by_key(|(_, standing, waiter)| (standing.held, standing.served_at, waiter.since));
        let fits = |pool: Pool, waiter: &Waiter| waiter.amount <= self.free[pool as usize];
        let &(first, _, waiter) = line.first()?;
        if fits(Pool::Shared, waiter) {
            return Some((first, Pool::Shared));
        }
        let small = line.into_iter().find(|(_, standing, waiter)| {
            standing.held + waiter.amount <= self.reserve && fits(Pool::Reserve, waiter)
        });
        small.map(|(tenant, ..)| (tenant, Pool::Reserve))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::LocalBoxFuture;

    use super::*;

    const HEAVY: Tenant = Tenant(1);
    const LIGHT: Tenant = Tenant(2);

    /// Takes a place in the queue, which must not be served at once.
    fn waiting(
        queue: &FairQueue,
        tenant: Tenant,
        amount: usize,
    ) -> LocalBoxFuture<'_, QueuePermit> {
        let mut acquiring = queue.acquire(tenant, amount).boxed_local();
        assert!((&mut acquiring).now_or_never().is_none());
        acquiring
    }

    fn at_once(queue: &FairQueue, tenant: Tenant, amount: usize) -> QueuePermit {
        queue.acquire(tenant, amount).now_or_never().unwrap()
    }

    #[test]
    fn the_reserve_is_only_for_those_who_hold_little() {
        let queue = FairQueue::new(8, 2);
        let _all = at_once(&queue, HEAVY, 8);
        let _more = waiting(&queue, HEAVY, 1);
        let _small = [at_once(&queue, LIGHT, 1), at_once(&queue, LIGHT, 1)];
        let _third = waiting(&queue, LIGHT, 1);
        let _other = waiting(&queue, Tenant(3), 1);
    }

    #[test]
    fn a_newcomer_passes_a_long_line_and_is_not_starved() {
        let queue = FairQueue::new(2, 0);
        let mut held = vec![at_once(&queue, HEAVY, 1), at_once(&queue, HEAVY, 1)];
        let mut line: Vec<_> = (0..9).map(|_| waiting(&queue, HEAVY, 1)).collect();
        let large = waiting(&queue, LIGHT, 2);
        held.clear();
        let large = large.now_or_never().unwrap();
        assert!((&mut line[0]).now_or_never().is_none());
        drop(large);
        assert!(line.remove(0).now_or_never().is_some());
    }

    #[test]
    fn a_waiter_that_goes_away_takes_nothing_with_it() {
        let queue = FairQueue::new(1, 0);
        let held = at_once(&queue, HEAVY, 1);
        let [early, late] = [(); 2].map(|()| waiting(&queue, LIGHT, 1));
        assert!(queue.waited(LIGHT) > Duration::ZERO && queue.waited(HEAVY).is_zero());
        drop(early);
        drop(held);
        drop(late);
        assert!(queue.0.lock().tenants.is_empty());
        at_once(&queue, HEAVY, 1);
    }
}
