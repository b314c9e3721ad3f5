//! A tenant's compiled plans. No tenant shares one with another, so none can time another's programs.

use std::sync::Arc;

use hearth_schemes::compile::Plan;
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;

/// The host memory for one tenant's plans.
const CAPACITY_BYTES: u64 = 32 << 20;

/// About how many plans that holds.
const EXPECTED_PLANS: usize = 1024;

#[derive(Clone)]
struct ByBytes;

impl Weighter<Vec<u8>, Arc<Plan>> for ByBytes {
    /// A plan holds its program's plaintext values, in about twice the bytes that its fingerprint does.
    fn weight(&self, fingerprint: &Vec<u8>, plan: &Arc<Plan>) -> u64 {
        (3 * fingerprint.capacity() + plan.host_bytes()) as u64
    }
}

/// Plans by their fingerprints.
pub(crate) struct PlanCache(Mutex<Cache<Vec<u8>, Arc<Plan>, ByBytes>>);

impl Default for PlanCache {
    fn default() -> Self {
        Self(Cache::with_weighter(EXPECTED_PLANS, CAPACITY_BYTES, ByBytes).into())
    }
}

impl PlanCache {
    pub(super) fn get(&self, fingerprint: &[u8]) -> Option<Arc<Plan>> {
        self.0.lock().get(fingerprint).cloned()
    }

    pub(super) fn insert(&self, fingerprint: Vec<u8>, plan: Arc<Plan>) {
        self.0.lock().insert(fingerprint, plan);
    }
}
