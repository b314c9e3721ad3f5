//! Amounts that are claimed against a limit, and given back when the claim is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<Levels>);

#[derive(Default)]
struct Levels {
    used: AtomicUsize,
    limit: AtomicUsize,
    /// What is claimed here is claimed there too.
    parent: Option<Meter>,
}

pub(crate) struct Claim {
    meter: Meter,
    amount: usize,
}

impl Meter {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Levels { used: 0.into(), limit: limit.into(), parent: None }))
    }

    /// A part of this quota, with a `limit` of its own.
    pub fn part(&self, limit: usize) -> Self {
        Self(Arc::new(Levels { used: 0.into(), limit: limit.into(), parent: Some(self.clone()) }))
    }

    /// This quota, and those that it is a part of.
    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |quota| quota.0.parent.as_ref())
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn limit(&self) -> usize {
        self.0.limit.load(Relaxed)
    }

    pub fn free(&self) -> usize {
        self.chain().map(|quota| quota.limit().saturating_sub(quota.used())).min().unwrap_or(0)
    }

    /// Claims that are held stay, even past a lower limit.
    pub fn set_limit(&self, limit: usize) {
        self.0.limit.store(limit, Relaxed);
    }

    pub fn claim(&self, amount: usize) -> Option<Claim> {
        let mut from_parent = match &self.0.parent {
            Some(parent) => Some(parent.claim(amount)?),
            None => None,
        };
        let raised = |used: usize| used.checked_add(amount).filter(|&total| total <= self.limit());
        self.0.used.fetch_update(Relaxed, Relaxed, raised).ok()?;
        // The new claim gives the parent's amount back along with its own.
        from_parent.iter_mut().for_each(|claim| claim.amount = 0);
        Some(Claim { meter: self.clone(), amount })
    }

    /// For what exists already, and so cannot be refused.
    pub fn insist(&self, amount: usize) -> Claim {
        self.chain().for_each(|quota| _ = quota.0.used.fetch_add(amount, Relaxed));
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
        self.meter.chain().for_each(|quota| _ = quota.0.used.fetch_sub(self.amount, Relaxed));
    }
}

#[test]
fn a_part_is_held_to_its_own_limit_and_to_the_wholes() {
    let whole = Meter::new(10);
    let part = whole.part(6);
    let first = part.claim(4).unwrap();
    assert!(part.claim(3).is_none());
    let other = whole.claim(5).unwrap();
    assert!(part.claim(2).is_none());
    assert_eq!([part.used(), part.free(), whole.used()], [4, 1, 9]);
    drop((first, other));
    assert_eq!([part.used(), whole.used()], [0, 0]);
}
