//! The work that each tenant has begun and not finished. A long job queues one slice at a time, so
//! the queue itself does not show this.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

use super::policy::Tenant;

#[derive(Default)]
pub(super) struct Backlogs(Mutex<HashMap<Tenant, Duration>>);

/// One job's part. Whatever is left of it goes when this is dropped.
pub(super) struct Debt<'a> {
    backlogs: &'a Backlogs,
    tenant: Tenant,
    left: Duration,
}

impl Backlogs {
    pub fn incur(&self, tenant: Tenant, cost: Duration) -> Debt<'_> {
        *self.0.lock().entry(tenant).or_default() += cost;
        Debt { backlogs: self, tenant, left: cost }
    }

    pub fn of(&self, tenant: Tenant) -> Duration {
        self.0.lock().get(&tenant).copied().unwrap_or_default()
    }

    pub fn total(&self) -> Duration {
        self.0.lock().values().sum()
    }

    pub fn any(&self) -> bool {
        self.0.lock().values().any(|backlog| !backlog.is_zero())
    }
}

impl Debt<'_> {
    pub fn left(&self) -> Duration {
        self.left
    }

    pub fn pay(&mut self, cost: Duration) {
        let paid = cost.min(self.left);
        if !paid.is_zero() {
            self.left -= paid;
            *self.backlogs.0.lock().entry(self.tenant).or_default() -= paid;
        }
    }
}

impl Drop for Debt<'_> {
    fn drop(&mut self) {
        self.pay(self.left);
    }
}
