//! Counting the stored sessions that are not in memory against their tenants' quotas.

use std::collections::HashMap;
use std::time::Duration;

use hearth_schemes::Result;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Registry, now};
use crate::engine::scheduler::policy::Tenant;
use crate::quota::Permit;
use crate::tenants::Account;

/// A tenant at its limit has its sessions counted again at most this often.
const RECOUNT_INTERVAL: Duration = Duration::from_secs(1);

/// What one session that is only in the store takes of its tenant's quotas.
struct Usage {
    /// 0 if the stored expiry is damaged.
    expires_at: u64,
    _session: Permit,
    _bytes: Permit,
}

/// The usage of each tenant's stored sessions that are not in memory.
#[derive(Default)]
pub(super) struct Unloaded(Mutex<HashMap<Tenant, HashMap<u128, Usage>>>);

impl Unloaded {
    pub fn contains(&self, account: &Account, id: u128) -> bool {
        self.0.lock().get(&account.tenant).is_some_and(|sessions| sessions.contains_key(&id))
    }

    /// Stops counting a session that has been loaded or closed.
    pub fn forget(&self, account: &Account, id: u128) {
        if let Some(sessions) = self.0.lock().get_mut(&account.tenant) {
            sessions.remove(&id);
        }
    }
}

impl Registry {
    /// Counts the tenant's stored sessions by their files' sizes, unless that was done within
    /// `tolerance`.
    pub async fn count_stored(&self, account: &Account, tolerance: Duration) -> Result<()> {
        let mut counted_at = account.counted_at.lock().await;
        if self.store.is_none() || counted_at.is_some_and(|at| at.elapsed() < tolerance) {
            return Ok(());
        }
        let summaries = self.overview_of(account, |id| self.sessions.get(account, id).is_none());
        let summaries = summaries.await?;
        let mut unloaded = self.sessions.unloaded.0.lock();
        let sessions = unloaded.entry(account.tenant).or_default();
        sessions.clear();
        for summary in summaries {
            if self.sessions.get(account, summary.id).is_some() {
                continue;
            }
            let allotment = account.allotment_of(summary.id);
            let usage = Usage {
                expires_at: summary.expires_at,
                _session: allotment.sessions.force_acquire(1),
                _bytes: allotment.bytes.force_acquire(summary.bytes as usize),
            };
            sessions.insert(summary.id, usage);
        }
        *counted_at = Some(Instant::now());
        account.is_counted.get_or_init(|| ());
        Ok(())
    }

    /// Makes sure that a new session is admitted or refused by what the store holds.
    pub(super) async fn count_before_creation(&self, account: &Account, id: u128) -> Result<()> {
        self.count_for_outsider(account, id).await?;
        if account.is_counted.get().is_none() {
            self.count_stored(account, Duration::MAX).await
        } else if account.allotment_of(id).sessions.free() == 0 {
            // Another replica may have closed some.
            self.count_stored(account, RECOUNT_INTERVAL).await
        } else {
            Ok(())
        }
    }

    /// Counts again when a use-only token first uses a session, since earlier counts did not know it.
    pub(super) async fn count_for_outsider(&self, account: &Account, id: u128) -> Result<()> {
        let allotment = account.outsider_allotment(id);
        if let Some(allotment) = allotment.filter(|allotment| allotment.is_counted.get().is_none())
        {
            self.count_stored(account, Duration::ZERO).await?;
            allotment.is_counted.get_or_init(|| ());
        }
        Ok(())
    }

    /// Stops counting the stored sessions that have expired.
    pub fn forget_expired(&self) {
        let now = now();
        for sessions in self.sessions.unloaded.0.lock().values_mut() {
            sessions.retain(|_, usage| usage.expires_at == 0 || now <= usage.expires_at);
        }
    }
}
