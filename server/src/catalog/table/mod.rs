//! Published tables and indexes, which change while they answer.
//!
//! The store has a snapshot of each, and a log of its updates. The device has the only other copy, which is
//! built when a call first needs it, and brought up to date if another replica has made an update.

mod log;
mod revision;
mod snapshot;
mod update;

use std::sync::Arc;
use std::time::Instant;

use hearth_proto::catalog::not_a;
use hearth_proto::{required, v1};
use hearth_schemes::{Reason, Result, ensure};

pub(super) use self::snapshot::Snapshot;
use super::{Access, Catalog, Item, Loaded};
use crate::engine::ResidentTable;
use crate::engine::scheduler::Caller;
use crate::tasks::detached;

impl Access {
    /// The table or index that a request names.
    pub async fn table(&self, reference: Option<&v1::ItemReference>) -> Result<Arc<Item>> {
        let &v1::ItemReference { ref name, stamp, version } = required(reference, "the item")?;
        let mut item = self.item(name, version).await?;
        let is_named = |item: &Item| [0, item.description.stamp].contains(&stamp);
        if !is_named(&item) {
            item = self.item(name, u64::MAX).await?;
        }
        ensure!(is_named(&item), Superseded, "{name:?} has been published again; open it anew");
        let is_table = item.description.table.is_some() || item.description.index.is_some();
        is_table.then_some(item).ok_or_else(|| not_a("table or an index", name))
    }

    /// The device's copy of that table or index, at the version that the request names or a later one.
    pub async fn resident(
        &self,
        reference: Option<&v1::ItemReference>,
    ) -> Result<Arc<ResidentTable>> {
        let item = self.table(reference).await?;
        let resident = self.catalog.loaded(&item).await?;
        let number = resident.current()?.number;
        if number >= item.description.version {
            return Ok(resident);
        }
        let updating = item.residence.updating.clone();
        let turn = match updating.clone().try_lock_owned() {
            Ok(turn) => turn,
            Err(_) if reference.is_some_and(|x| x.version > number) => updating.lock_owned().await,
            // Lookups do not wait for an update that their callers have not seen.
            Err(_) => return Ok(resident),
        };
        drop(resident);
        let catalog = self.catalog.clone();
        let caught_up = detached(async move {
            let _turn = turn;
            catalog.caught_up(&item).await
        });
        caught_up.await
    }
}

impl Catalog {
    /// The tenant, as the caller of work that goes on whether or not its call does.
    fn caller(&self) -> Caller {
        Caller { tenant: self.account.tenant, client: 0, deadline: None }
    }

    /// The device's copy of an item, at whichever version it has.
    async fn loaded(self: &Arc<Self>, item: &Arc<Item>) -> Result<Arc<ResidentTable>> {
        if let Some(Loaded::Table(resident)) = item.held() {
            return Ok(resident.clone());
        }
        let cached = || self.compute.main.memory.tables.cached(&item.residence.key());
        if let Some(resident) = cached() {
            return Ok(resident);
        }
        let asked = Instant::now();
        let mut last_failure = item.residence.loading.clone().lock_owned().await;
        if let Some(resident) = cached() {
            return Ok(resident);
        }
        // Calls that have waited for a load share its failure.
        if let Some((_, refusal)) = last_failure.as_ref().filter(|(at, _)| *at >= asked) {
            return Err(refusal.clone());
        }
        let catalog = self.clone();
        let item = item.clone();
        // A large table takes longer to load than a lookup may wait.
        let loaded = detached(async move {
            let outcome = catalog.load(&item).await;
            *last_failure = outcome.as_ref().err().map(|refusal| (Instant::now(), refusal.clone()));
            outcome
        });
        loaded.await
    }

    async fn load(&self, item: &Item) -> Result<Arc<ResidentTable>> {
        let version = self.read_log(item, async |snapshot| snapshot.load(self).await).await?;
        self.compute.metrics.table_loads.increment(1);
        let resident = async { Ok(ResidentTable::new(item.description.version, version)) };
        let tables = &self.compute.main.memory.tables;
        tables.get(&item.residence.key(), item.description.bytes as usize, resident).await
    }

    /// The device's copy of an item, at that version or a later one. The caller has the turn to update it.
    async fn caught_up(self: &Arc<Self>, item: &Arc<Item>) -> Result<Arc<ResidentTable>> {
        loop {
            let resident = self.loaded(item).await?;
            let current = resident.current()?;
            if current.number >= item.description.version {
                return Ok(resident);
            }
            if current.number >= item.log.base {
                let updates = self.updates_since(item, current.number).await?;
                match self.revise(item, &current, &updates).await {
                    // Together they may need more memory than loading does.
                    Err(refusal) if refusal.reason == Reason::OutOfCapacity => {}
                    revision => {
                        return self.swap(item, &resident, revision?).await.map(|()| resident);
                    }
                }
            }
            self.compute.main.memory.tables.remove(&item.residence.key());
        }
    }
}
