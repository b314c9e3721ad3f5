//! The cap on the device memory that a tenant's uploads and downloads hold. A transfer goes at its
//! client's pace, and its object cannot be evicted meanwhile.

use std::time::{Duration, Instant};

use hearth_schemes::Result;
use hearth_schemes::units::size;

use crate::quota::Permit;
use crate::tenants::Account;
use crate::tenants::overloaded;

/// A transfer is shed after this wait, since its unread data holds up its connection's other calls.
const PATIENCE: Duration = Duration::from_secs(2);

const RETRY_INTERVAL: Duration = Duration::from_millis(5);

impl Account {
    /// Admits a transfer of `bytes`. One that is large counts as three quarters of the cap, so it
    /// goes beside small ones but beside no other large one.
    pub async fn begin_transfer(&self, bytes: usize) -> Result<Permit> {
        let cap = self.transfers.limit();
        let started = Instant::now();
        loop {
            if let Some(permit) = self.transfers.acquire(bytes.min(cap / 4 * 3)) {
                return Ok(permit);
            }
            if started.elapsed() > PATIENCE {
                let cause = format!(
                    "this tenant's uploads and downloads hold their share of the device, {}",
                    size(cap)
                );
                return Err(overloaded(cause, Duration::ZERO));
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }
}
