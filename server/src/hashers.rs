//! Hash groups and their tables, kept within a quarter of the device's memory.

use std::sync::Arc;

use hearth_kernels::DeviceKind;
use hearth_schemes::Result;
use hearth_schemes::hash::{Group, HashParameters, Hasher};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::compute::Compute;
use crate::scheduler::Caller;
use crate::scheduler::policy::Tenant;
use crate::tasks::blocking;

const MAX_GROUPS: usize = 64;

/// A larger table would take the CPU longer to build than most inputs take to hash.
const CPU_TABLE_BYTES: usize = 32 << 20;

/// Only groups with the default seed are shared between tenants.
type Key = (Option<Tenant>, HashParameters);

struct Slot {
    key: Key,
    bytes: usize,
    hasher: Arc<OnceCell<Arc<Hasher>>>,
}

pub(crate) struct Hashers {
    /// The most recently used is last.
    slots: Mutex<Vec<Slot>>,
    /// Prime searches use every core, so they take turns.
    searches: Semaphore,
}

impl Hashers {
    pub fn new() -> Self {
        Self { slots: Mutex::default(), searches: Semaphore::new(2) }
    }

    pub async fn get(
        &self,
        compute: &Compute,
        caller: Caller,
        parameters: HashParameters,
    ) -> Result<Arc<Hasher>> {
        let (budget, is_shared) = (compute.device.arena().budget() / 4, parameters.seed == [0; 32]);
        let mut table_bytes = if is_shared { budget / 2 } else { budget / 16 };
        if compute.device.info().kind == DeviceKind::Cpu {
            table_bytes = table_bytes.min(CPU_TABLE_BYTES);
        }
        let layout = Hasher::layout(&parameters, table_bytes)?;
        let cell =
            self.cell(((!is_shared).then_some(caller.tenant), parameters), layout.bytes(), budget);
        let build = async || {
            let group = self.derive(parameters).await?;
            compute
                .calculate(caller, move |calculation| Hasher::new(calculation, group, layout))
                .await
                .map(Arc::new)
        };
        cell.get_or_try_init(build).await.cloned()
    }

    /// Evicted tables live on until the streams that use them end.
    fn cell(&self, key: Key, bytes: usize, budget: usize) -> Arc<OnceCell<Arc<Hasher>>> {
        let mut slots = self.slots.lock();
        let known =
            slots.iter().position(|slot| slot.key == key).map(|index| slots.remove(index).hasher);
        while !slots.is_empty()
            && (slots.len() >= MAX_GROUPS
                || slots.iter().map(|slot| slot.bytes).sum::<usize>() + bytes > budget)
        {
            slots.remove(0);
        }
        let hasher = known.unwrap_or_default();
        slots.push(Slot { key, bytes, hasher: hasher.clone() });
        hasher
    }

    /// Stops searching if the request goes away.
    async fn derive(&self, parameters: HashParameters) -> Result<Group> {
        let _turn = self.searches.acquire().await;
        let abandoned = CancellationToken::new();
        let _guard = abandoned.clone().drop_guard();
        blocking(move || Group::derive(&parameters, || !abandoned.is_cancelled())).await
    }
}
