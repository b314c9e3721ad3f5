//! The one manager of a device's memory.
//!
//! Everything draws on the same budget, and nothing is set aside. The limits here only cap what one
//! kind of use may take, and whatever is idle is evicted for whatever needs the memory.

use std::sync::Arc;
use std::time::Duration;

use hearth_kernels::{Buffer, Device, DeviceKind};
use hearth_schemes::circuits::EncodingKey;
use hearth_schemes::hash::{HashParameters, Hasher};
use hearth_schemes::rlwe::Parameters;
use hearth_schemes::units::size;
use hearth_schemes::{Result, ensure, refusal};

use super::cache::{DeviceCache, clock};
use super::fair_queue::{FairQueue, QueuePermit};
use super::scheduler::Caller;
use super::scheduler::policy::Tenant;
use super::tables::ResidentTable;
use super::turns::Turns;
use crate::quota::{Permit, Quota};

/// A tenant with work under way leaves this fraction of the memory to the others' small jobs.
const HEADROOM_SHARE: usize = 16;

/// A larger table rarely pays, and several jobs should fit the workspace at once.
const MAX_JOB_TABLE_BYTES: usize = 512 << 20;

/// A larger table would take the CPU longer to build than most inputs take to hash.
const CPU_HASH_TABLE_BYTES: usize = 32 << 20;

/// A table makes way for another tenant's only once it has had no query for this long.
const TABLE_GRACE: Duration = Duration::from_secs(60);

/// A hash group, with its tenant unless it has the default seed, which all tenants share.
pub(crate) type HashKey = (Option<Tenant>, HashParameters);

/// One set of encoded diagonals. No tenant shares one with another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct DiagonalsKey {
    pub tenant: Tenant,
    pub parameters: Parameters,
    pub source: DiagonalsSource,
}

/// What diagonals were encoded from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum DiagonalsSource {
    Matrix {
        /// It tells one version of one tenant's item from all others.
        item: u128,
        encoding: EncodingKey,
    },
    Model {
        item: u128,
    },
    Bootstrap,
}

impl DiagonalsKey {
    pub fn is_of_item(&self, id: u128) -> bool {
        matches!(self.source, DiagonalsSource::Matrix { item, .. } | DiagonalsSource::Model { item } if item == id)
    }
}

pub(crate) struct DeviceMemory {
    pub(super) device: Arc<dyn Device>,
    /// Big-number jobs queue for up to half of the memory, instead of failing when many arrive at once.
    pub workspace: FairQueue,
    /// What registered matrices and published tables may take. Beyond that, matrices are streamed from the host.
    pub matrices: Quota,
    /// The keys of the sessions that are bootstrapping may take two thirds of the memory.
    pub turns: Turns,
    pub hashers: DeviceCache<HashKey, Hasher>,
    pub diagonals: DeviceCache<DiagonalsKey, Vec<Buffer>>,
    /// The tables and indexes that can be loaded again from the store.
    pub tables: DeviceCache<(Tenant, u128), ResidentTable>,
}

impl DeviceMemory {
    /// Registered matrices may take `matrix_bytes`, or by default three quarters of the memory.
    pub fn new(device: Arc<dyn Device>, matrix_bytes: Option<usize>) -> anyhow::Result<Self> {
        let budget = device.arena().budget();
        Ok(Self {
            device,
            workspace: FairQueue::new(budget / 2, budget / HEADROOM_SHARE),
            matrices: Quota::new(matrix_bytes.unwrap_or(budget / 4 * 3)),
            turns: Turns::new(budget / 3 * 2),
            hashers: DeviceCache::new(budget / 4)?,
            diagonals: DeviceCache::new(budget)?,
            tables: DeviceCache::new(budget)?,
        })
    }

    pub fn budget(&self) -> usize {
        self.device.arena().budget()
    }

    pub fn used(&self) -> usize {
        self.device.arena().used()
    }

    pub fn free(&self) -> usize {
        self.budget() - self.used()
    }

    pub fn has_free(&self, bytes: usize) -> bool {
        self.free() >= bytes
    }

    /// What a tenant that has work under way must leave free.
    pub(super) fn headroom(&self) -> usize {
        self.budget() / HEADROOM_SHARE
    }

    /// The memory that big-number jobs share.
    pub fn workspace_bytes(&self) -> usize {
        self.budget() / 2
    }

    /// What one big-number job may spend on tables.
    pub fn table_bytes(&self) -> usize {
        MAX_JOB_TABLE_BYTES.min(self.workspace_bytes() / 8)
    }

    /// What one hash group's table may take. One that `is_shared` between tenants may take more.
    pub fn hash_table_bytes(&self, is_shared: bool) -> usize {
        let bytes = self.budget() / if is_shared { 8 } else { 64 };
        match self.device.info().kind {
            DeviceKind::Cpu => bytes.min(CPU_HASH_TABLE_BYTES),
            DeviceKind::Cuda => bytes,
        }
    }

    /// Waits for `bytes` of workspace.
    pub async fn reserve(&self, caller: Caller, bytes: usize) -> Result<QueuePermit> {
        let most = self.workspace_bytes();
        ensure!(
            bytes <= most,
            OutOfCapacity,
            "the job needs {} of working memory, and this server has {}; split it, or raise the \
             server's `memory` setting",
            size(bytes),
            size(most)
        );
        Ok(self.workspace.acquire(caller.tenant, bytes).await)
    }

    /// Acquires `bytes` for a tenant's table or index, and evicts idle ones if that makes enough room.
    pub fn acquire_for_table(&self, tenant: Tenant, bytes: usize) -> Result<Permit> {
        let long_ago = clock().saturating_sub(TABLE_GRACE.as_micros() as u64);
        let idle = self.tables.idle(|table| table.current().map_or(0, |x| x.device_bytes()));
        let mut idle =
            Vec::from_iter(idle.filter(|&(at, (owner, _), _)| owner == tenant || at < long_ago));
        idle.sort_unstable_by_key(|&(at, ..)| at);
        let room = self.matrices.free() + idle.iter().map(|&(.., bytes)| bytes).sum::<usize>();
        for (_, key, _) in idle {
            if (self.matrices.free() + 1..=room).contains(&bytes) {
                self.tables.remove(&key);
            }
        }
        self.matrices.acquire(bytes).ok_or_else(|| {
            refusal!(
                OutOfCapacity,
                "the item needs {} more of device memory, and tables can have {} more of {}; remove \
                 another, or raise the server's `memory` or `matrix_memory` setting",
                size(bytes),
                size(room),
                size(self.matrices.limit())
            )
        })
    }

    /// Evicts a tenant's own idle encodings, until `bytes` more would leave it half of the memory at
    /// most. So however many it asks for, the others keep theirs.
    pub fn limit_encodings(&self, tenant: Tenant, bytes: usize) {
        let most = (self.budget() / 2).saturating_sub(bytes);
        self.diagonals.shrink(|key| key.tenant == tenant, most as u64);
    }

    /// Evicts cached values that have been unused since before `time`, the oldest first, until
    /// `bytes` are free.
    pub fn evict_cached(&self, time: u64, bytes: usize) {
        while !self.has_free(bytes) {
            let oldest = [
                self.hashers.oldest_idle().map(|(at, _)| at),
                self.diagonals.oldest_idle().map(|(at, _)| at),
                self.tables.oldest_idle().map(|(at, _)| at),
            ];
            let Some(at) = oldest.into_iter().flatten().min().filter(|&at| at < time) else {
                return;
            };
            self.hashers.remove_idle_since(at);
            self.diagonals.remove_idle_since(at);
            self.tables.remove_idle_since(at);
        }
    }
}
