//! Amounts that are claimed against a limit, and given back when the claim is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<Levels>);

#[derive(Default)]
struct Levels {
    used: AtomicUsize,
    limit: AtomicUsize,
}

pub(crate) struct Claim {
    meter: Meter,
    amount: usize,
}

impl Meter {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Levels { used: 0.into(), limit: limit.into() }))
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn limit(&self) -> usize {
        self.0.limit.load(Relaxed)
    }

    pub fn free(&self) -> usize {
        self.limit().saturating_sub(self.used())
    }

    /// Claims that are held stay, even past a lower limit.
    pub fn set_limit(&self, limit: usize) {
        self.0.limit.store(limit, Relaxed);
    }

    pub fn claim(&self, amount: usize) -> Option<Claim> {
        let raised = |used: usize| used.checked_add(amount).filter(|&total| total <= self.limit());
        self.0
            .used
            .fetch_update(Relaxed, Relaxed, raised)
            .ok()
            .map(|_| Claim { meter: self.clone(), amount })
    }

    /// For what exists already, and so cannot be refused.
    pub fn insist(&self, amount: usize) -> Claim {
        self.0.used.fetch_add(amount, Relaxed);
        Claim { meter: self.clone(), amount }
    }
}

impl Claim {
    /// Moves up to `amount` to a claim of its own.
    pub fn split_off(&mut self, amount: usize) -> Self {
        let amount = amount.min(self.amount);
        self.amount -= amount;
        Self { meter: self.meter.clone(), amount }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.meter.0.used.fetch_sub(self.amount, Relaxed);
    }
}
