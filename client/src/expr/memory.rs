//! Refusing a plan that a server has no room for, before anything is encrypted or sent.

use hearth_schemes::ensure;
use hearth_schemes::units::size;

use crate::{Client, Result};

/// The least that a plan takes of a server's device, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub keys: usize,
    pub uploads: usize,
    /// Temporaries and results, which no quota counts until the program is done. It is 0 if unknown.
    pub work: usize,
}

impl Memory {
    /// What the plan takes whatever is contributed to it.
    pub fn of_keys(self) -> Self {
        Self { keys: self.keys, uploads: 0, work: 0 }
    }

    /// Refuses what would not fit even if the server held nothing else.
    pub async fn check_fits(self, client: &Client) -> Result<()> {
        let server = client.server_info().await?;
        let held = self.keys + self.uploads;
        let peak = held + self.work;
        ensure!(
            peak as u64 <= server.memory_budget_bytes,
            OutOfCapacity,
            "this needs {} of device memory, and the server has {}, so nothing was sent; use fewer \
             rows or simpler expressions, or raise the server's `memory` setting",
            size(peak),
            size(server.memory_budget_bytes as usize)
        );
        let quota = server.tenant_quota_bytes.unwrap_or(u64::MAX);
        ensure!(
            held as u64 <= quota,
            OutOfCapacity,
            "the keys and the table take {}, and the tenant's quota is {}, so nothing was sent; use \
             fewer rows or simpler expressions, or raise the server's `tenant_bytes` setting",
            size(held),
            size(quota as usize)
        );
        Ok(())
    }
}
