//! Finding, adding and removing what a session holds.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_proto::Handle;
use hearth_proto::stored::Record;
use hearth_schemes::rlwe::KeyName;
use hearth_schemes::{Reason, Refusal, Result, ensure, refusal};

use super::name::{derived_handle, epoch_of, result_handle};
use super::{Name, Session, Slots, UNKNOWN_VISITOR};
use crate::engine::clock;
use crate::objects::Quota;
use crate::objects::{Object, Output, Slot};

const REMOVALS_AT_ONCE: usize = 16;

/// About the host memory that its slot takes.
pub(crate) fn footprint(record: &Record) -> usize {
    (1 << 10) + 4 * prost::Message::encoded_len(record)
}

/// What it takes of each part of a [`Quota`].
fn amounts(record: &Record) -> [usize; 2] {
    [record.bytes as usize, footprint(record)]
}

impl Session {
    fn table(&self, name: Name) -> &Slots {
        &self.slots[usize::from(!matches!(name, Name::Object(_)))]
    }

    pub(super) fn cached(&self, name: Name) -> Option<Arc<Slot>> {
        self.table(name).lock().get(&name).cloned()
    }

    /// Everything in memory, with its name.
    pub fn entries(&self) -> Vec<(Name, Arc<Slot>)> {
        let entries = |slots: &Slots| {
            slots.lock().iter().map(|(&name, slot)| (name, slot.clone())).collect::<Vec<_>>()
        };
        self.slots.iter().flat_map(entries).collect()
    }

    /// The names of the evaluation keys that this replica knows of, in order.
    pub fn keys(&self) -> Vec<KeyName> {
        let mut keys: Vec<_> = self.slots[1]
            .lock()
            .keys()
            .filter_map(|name| if let Name::Key(key) = name { Some(*key) } else { None })
            .collect();
        keys.sort_unstable();
        keys
    }

    /// A result that was made here is in the store only if it is also in memory.
    fn is_own_result(&self, name: Name) -> bool {
        matches!(name, Name::Object(handle) if epoch_of(handle) == Some(self.epoch))
    }

    /// From memory, or else from the store, where another replica may have put it.
    pub async fn lookup(&self, name: Name) -> Result<Option<Arc<Slot>>> {
        let (None, Some(shelf)) = (self.cached(name), &self.shelf) else {
            return Ok(self.cached(name));
        };
        let record =
            Box::pin(shelf.record(&name.to_string())).await.map_err(|refusal| refusal.at(name))?;
        Ok(record.map(|record| self.adopt(name, record)))
    }

    fn adopt(&self, name: Name, record: Record) -> Arc<Slot> {
        let quota = [
            self.bytes.insist(record.bytes.min(1 << 48) as usize),
            self.account.records.insist(footprint(&record)),
        ];
        self.insert(name, Slot::kept(record, None, quota, true))
    }

    /// Another call may have got there first.
    fn insert(&self, name: Name, slot: Slot) -> Arc<Slot> {
        self.table(name).lock().entry(name).or_insert_with(|| slot.into()).clone()
    }

    fn missing(&self, handle: Handle) -> Refusal {
        let was_elsewhere = |epoch| self.is_durable() && epoch != self.epoch;
        match epoch_of(handle) {
            Some(epoch) if was_elsewhere(epoch) || self.has_lost_results.load(Relaxed) => refusal!(
                ResultLost,
                "the result {handle:032x} is gone: it was not kept, and has expired or was on another replica; compute it again"
            ),
            _ => refusal!(
                UnknownHandle,
                "this session has no object {handle:032x}; it was released, or belongs to another session"
            ),
        }
    }

    pub async fn resolve(&self, handles: &[Handle]) -> Result<Vec<Arc<Slot>>> {
        let (now, mut slots) = (clock(), Vec::with_capacity(handles.len()));
        for &handle in handles {
            let slot =
                self.lookup(Name::Object(handle)).await?.ok_or_else(|| self.missing(handle))?;
            slot.touch(now);
            slots.push(slot);
        }
        Ok(slots)
    }

    /// The slot that a request's bytes name.
    pub async fn find(&self, handle: &[u8]) -> Result<(Handle, Arc<Slot>)> {
        let handle = hearth_proto::decode_handle(handle)?;
        Ok((handle, self.resolve(&[handle]).await?.swap_remove(0)))
    }

    /// The handle of a request's output, which a retry of it will have too.
    pub fn handle_for(
        &self,
        maker: &[u8],
        idempotency_key: &[u8],
        output: usize,
    ) -> Result<Handle> {
        derived_handle(self.id, maker, idempotency_key, output)
    }

    pub fn claim(&self, record: &Record) -> Result<Quota> {
        self.claim_amounts(amounts(record))
    }

    fn claim_amounts(&self, [bytes, footprint]: [usize; 2]) -> Result<Quota> {
        self.account.claim(&self.bytes, bytes, footprint)
    }

    /// All of a tenant's calls contend for its meters, so these are claimed in one go.
    fn claim_each(&self, records: &[Record]) -> Result<Vec<Quota>> {
        let each: Vec<_> = records.iter().map(amounts).collect();
        let total = |part: usize| each.iter().map(|amounts| amounts[part]).sum();
        let [mut data, mut slots] = self.claim_amounts([0, 1].map(total))?;
        let split =
            |[bytes, footprint]: [usize; 2]| [data.split_off(bytes), slots.split_off(footprint)];
        Ok(each.into_iter().map(split).collect())
    }

    /// Gives results their random handles. It adds all of them, or none.
    pub fn add_results(
        &self,
        maker: &Bytes,
        outputs: Vec<Output>,
    ) -> Result<Vec<(Handle, Arc<Slot>)>> {
        let records: Vec<_> = outputs.iter().map(|output| output.record(maker.clone())).collect();
        let quotas = self.claim_each(&records)?;
        let now = clock();
        let mut named = Vec::with_capacity(outputs.len());
        for ((output, record), quota) in outputs.into_iter().zip(records).zip(quotas) {
            let slot = Arc::new(Slot::volatile(record, output.object, quota, now));
            named.push((result_handle(self.epoch), slot));
        }
        self.slots[0]
            .lock()
            .extend(named.iter().map(|(handle, slot)| (Name::Object(*handle), slot.clone())));
        Ok(named)
    }

    /// Makes something exist under a name, durably if there is a store. If the name is taken by the
    /// outcome of an equal request, that is returned instead.
    pub async fn publish(
        &self,
        name: Name,
        record: Record,
        object: Option<Object>,
        quota: Quota,
    ) -> Result<Arc<Slot>> {
        let origin = record.origin.clone();
        let slot = match &self.shelf {
            None => self.insert(name, Slot::kept(record, object, quota, false)),
            Some(shelf) => match shelf.create_record(&name.to_string(), record.clone()).await? {
                winner if winner == record => {
                    self.insert(name, Slot::kept(record, object, quota, true))
                }
                winner => self.adopt(name, winner),
            },
        };
        Self::check_origin(name, &slot, &origin).map(|()| slot)
    }

    pub fn check_origin(name: Name, slot: &Slot, origin: &[u8]) -> Result<()> {
        if let Name::Key(key) = name {
            ensure!(
                slot.record.origin == origin,
                AlreadyExists,
                "the session already has a {key} key"
            );
        }
        ensure!(
            slot.record.origin == origin,
            AlreadyExists,
            "this idempotency key was used for another request"
        );
        Ok(())
    }

    /// Frees objects. Those that are unknown, or that are not `maker`'s to release, are ignored.
    pub async fn release(&self, maker: &[u8], handles: &[Handle]) -> Result<()> {
        if handles.is_empty() || maker == UNKNOWN_VISITOR {
            return Ok(());
        }
        if !maker.is_empty() && self.terms.collection.is_some() {
            let uncommitted = Box::pin(self.uncommitted(handles)).await?;
            return self.free(maker, &uncommitted).await;
        }
        self.free(maker, handles).await
    }

    /// Frees the objects that `maker` made, or any if that is the owner.
    async fn free(&self, maker: &[u8], handles: &[Handle]) -> Result<()> {
        let (mut freed, mut stored) = (Vec::with_capacity(handles.len()), Vec::new());
        {
            let mut objects = self.slots[0].lock();
            for name in handles.iter().map(|&handle| Name::Object(handle)) {
                match objects.get(&name) {
                    Some(slot) if !maker.is_empty() && slot.record.maker != maker => {}
                    Some(slot)
                        if !self.is_durable() || (!slot.is_durable() && slot.blob().is_none()) =>
                    {
                        freed.extend(objects.remove(&name))
                    }
                    None if !self.is_durable() || self.is_own_result(name) => {}
                    _ => stored.push(name),
                }
            }
        }
        drop(freed);
        let removals: Vec<_> = stored.into_iter().map(|name| self.remove(maker, name)).collect();
        stream::iter(removals)
            .buffer_unordered(REMOVALS_AT_ONCE)
            .try_for_each(async |_| Ok(()))
            .await
    }

    /// Says whether there was anything to remove.
    pub async fn remove(&self, maker: &[u8], name: Name) -> Result<bool> {
        let slot = match self.lookup(name).await {
            Ok(Some(slot)) if maker.is_empty() || slot.record.maker == maker => Some(slot),
            // The owner may get rid of what is damaged.
            Err(refusal) if refusal.reason == Reason::DataLoss && maker.is_empty() => None,
            outcome => return outcome.map(|_| false),
        };
        if let Some(shelf) =
            self.shelf.as_ref().filter(|_| slot.as_ref().is_none_or(|slot| slot.is_durable()))
        {
            shelf.remove_record(&name.to_string()).await?;
        }
        self.table(name).lock().remove(&name);
        if let Some((shelf, blob)) = self.shelf.as_ref().zip(slot.and_then(|slot| slot.blob())) {
            shelf.discard(&blob).await;
        }
        Ok(true)
    }

    /// Frees the results that have not been used for `lifetime`.
    pub async fn expire_results(&self, lifetime: Duration) -> Result<()> {
        let now = clock();
        let old = self.entries().into_iter().filter(|(_, slot)| slot.has_outlived(lifetime, now));
        let handles: Vec<_> = old
            .filter_map(
                |(name, _)| if let Name::Object(handle) = name { Some(handle) } else { None },
            )
            .collect();
        self.has_lost_results.fetch_or(!handles.is_empty(), Relaxed);
        self.release(&[], &handles).await
    }

    /// The first `count` objects whose handles come after `after`.
    pub fn list(&self, after: Option<Handle>, count: usize) -> Vec<(Handle, Arc<Slot>)> {
        let later = |(name, slot)| {
            if let Name::Object(handle) = name {
                (Some(handle) > after).then_some((handle, slot))
            } else {
                None
            }
        };
        let mut objects: Vec<_> = self.entries().into_iter().filter_map(later).collect();
        objects.sort_unstable_by_key(|&(handle, _)| handle);
        objects.truncate(count);
        objects
    }
}
