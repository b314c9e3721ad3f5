//! Host memory for requests, and the refusal that sheds a call.

use std::time::Duration;

use hearth_schemes::{Refusal, Result, refusal};

use super::Account;
use crate::quota::{Permit, Quota};

const SHORTEST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// The refusal of a call that may succeed after about this `wait`.
pub(crate) fn overloaded(cause: impl std::fmt::Display, wait: Duration) -> Refusal {
    refusal!(Overloaded, "{cause}; try again shortly")
        .with_retry_after(wait.clamp(SHORTEST_WAIT, LONGEST_WAIT))
}

/// Host memory, acquired from the server and from one tenant.
pub(crate) struct MemoryPermit {
    _tenants: Permit,
    _servers: Permit,
}

impl MemoryPermit {
    /// A request that is too large for the tenant's share takes all of that.
    pub fn acquire(account: &Account, server: &Quota, bytes: usize) -> Result<Self> {
        let bytes = bytes.min(account.request_bytes.limit());
        let shed =
            || overloaded("the requests under way take all of the memory for them", Duration::ZERO);
        Ok(Self {
            _tenants: account.request_bytes.acquire(bytes).ok_or_else(shed)?,
            _servers: server.acquire(bytes).ok_or_else(shed)?,
        })
    }

    /// Charges memory that is in use already, and so cannot be refused.
    pub fn force_acquire(account: &Account, server: &Quota, bytes: usize) -> Self {
        Self {
            _tenants: account.request_bytes.force_acquire(bytes),
            _servers: server.force_acquire(bytes),
        }
    }
}
