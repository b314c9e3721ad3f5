//! How a replica's cache of a session keeps up with what other replicas did to it.
//!
//! A call reads the session's expiry and its notices, which costs the same however much it holds.
//! The records are listed only when a notice has changed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use hearth_proto::stored::ObjectKind;
use hearth_schemes::{Reason, Refusal, Result, refusal};
use parking_lot::Mutex;

use super::{Name, Session};
use crate::objects::StoredObject;
use crate::store::Notices;

/// A session in use is read again in the background at this age.
const RENEWAL_AGE: Duration = Duration::from_secs(2);

/// A session is not used past this age until it has been read again.
pub(crate) const MAX_AGE: Duration = Duration::from_secs(4);

pub(super) const READS_AT_ONCE: usize = 32;

/// What a replica last read of a session in the store.
#[derive(Default)]
pub(super) struct Freshness {
    /// When the store was last read, as of the start of that.
    read_at: Mutex<Option<Instant>>,
    /// The notices that the cache reflects. The lock is held while the store is read.
    pub notices: tokio::sync::Mutex<Option<Notices>>,
}

impl Freshness {
    /// For a session that this replica is creating.
    pub fn of_new_session() -> Self {
        Self { read_at: Some(Instant::now()).into(), notices: Some(Notices::new()).into() }
    }

    fn age(&self) -> Duration {
        self.read_at.lock().map_or(Duration::MAX, |at| at.elapsed())
    }
}

impl Session {
    /// Makes sure that no deletion older than a few seconds has been missed.
    pub(super) async fn freshen(self: &Arc<Self>) -> Result<()> {
        if self.scope.is_none() {
            return Ok(());
        }
        let age = self.freshness.age();
        // Another replica may have renewed it.
        if self.has_ended() {
            return self.read_store(Duration::ZERO).await;
        }
        if age > MAX_AGE {
            return self.read_store(RENEWAL_AGE).await;
        }
        if age > RENEWAL_AGE && self.freshness.notices.try_lock().is_ok() {
            let session = self.clone();
            tokio::spawn(async move { session.read_store(RENEWAL_AGE).await });
        }
        Ok(())
    }

    /// Brings the cache in line with the store, unless that was done within `tolerance`.
    pub(super) async fn read_store(&self, tolerance: Duration) -> Result<()> {
        let Some(scope) = &self.scope else { return Ok(()) };
        let asked = Instant::now();
        let mut reflected = self.freshness.notices.lock().await;
        if self.freshness.age() <= tolerance + asked.elapsed() {
            return Ok(());
        }
        let started = Instant::now();
        let (expires_at, notices) = tokio::try_join!(scope.expires_at(), scope.others_notices())?;
        self.set_expiry(expires_at.unwrap_or(0));
        if reflected.as_ref() != Some(&notices) && !self.has_ended() {
            // A bundle's name may have been released and given again.
            let is_bundle =
                |stored: &StoredObject| matches!(stored.record.form, Some(ObjectKind::Bundle(_)));
            self.stored_objects[0].lock().retain(|_, stored| !is_bundle(stored));
            *self.listing.lock() = None;
            self.read_owner().await?;
            let mut names = self.forget_removed().await?;
            names.retain(|name| matches!(name, Name::Key(_)));
            self.load(names).await?;
            *reflected = Some(notices);
        }
        *self.freshness.read_at.lock() = Some(started);
        Ok(())
    }

    /// Drops from the cache what the store no longer has, and returns the names that it has.
    pub(super) async fn forget_removed(&self) -> Result<HashSet<Name>> {
        let Some(scope) = &self.scope else { return Ok(HashSet::new()) };
        // What is stored while the listing is on its way may be missing from it.
        let mut removed = self.entries();
        removed.retain(|(_, stored)| stored.is_durable());
        let files = scope.record_names().await?;
        let listed: HashSet<_> = files.iter().filter_map(|file| Name::parse(file)).collect();
        removed.retain(|(name, _)| !listed.contains(name));
        for (name, _) in removed {
            for stored_objects in &self.stored_objects {
                stored_objects.lock().remove(&name);
            }
        }
        Ok(listed)
    }

    /// Reads these records into the cache. One that is damaged fails only the calls that need it.
    async fn load(&self, names: HashSet<Name>) -> Result<()> {
        let lookups = stream::iter(names).map(|name| self.lookup(name));
        let mut lookups = lookups.buffer_unordered(READS_AT_ONCE);
        while let Some(outcome) = lookups.next().await.filter(|_| !self.has_ended()) {
            match outcome {
                Err(refusal) if refusal.reason == Reason::Unavailable => return Err(refusal),
                _ => {}
            }
        }
        Ok(())
    }

    /// Reads every record, so that the tenant's quota counts them. No call waits for this. It also
    /// finds the removals of a replica that died before it could post its notice.
    pub async fn load_all(&self) -> Result<()> {
        let mut names = self.forget_removed().await?;
        names.retain(|&name| self.cached(name).is_none());
        if !names.is_empty() {
            self.load(names).await?;
            // A record may have been read just before it was removed.
            self.forget_removed().await?;
        }
        Ok(())
    }

    /// All that the session holds under the `wanted` names, on any replica. A damaged record fails it.
    pub(super) async fn read_all(
        &self,
        wanted: fn(Name) -> bool,
    ) -> Result<Vec<(Name, Arc<StoredObject>)>> {
        self.read_store(Duration::ZERO).await?;
        let mut names = self.forget_removed().await?;
        names.extend(self.entries().into_iter().map(|(name, _)| name));
        names.retain(|&name| wanted(name));
        let lookups =
            stream::iter(names).map(|name| async move { (name, self.lookup(name).await) });
        let mut lookups = lookups.buffer_unordered(READS_AT_ONCE).boxed();
        let mut found = Vec::new();
        while let Some((name, outcome)) = lookups.next().await {
            match outcome {
                Err(refusal) if refusal.reason == Reason::DataLoss => {
                    return Err(self.name_damage(name, refusal));
                }
                outcome => found.extend(outcome?.map(|stored| (name, stored))),
            }
        }
        Ok(found)
    }

    /// Data that cannot be read is damaged, unless another replica has only just deleted it.
    pub async fn explain_loss(&self, stored: &StoredObject, refusal: Refusal) -> Refusal {
        let (Reason::DataLoss, Some(scope)) = (refusal.reason, &self.scope) else { return refusal };
        let reread =
            async { self.read_store(Duration::ZERO).await.and(self.forget_removed().await) };
        if let Err(failure) = reread.await {
            return failure;
        }
        if self.has_ended() {
            return Self::unknown(self.id);
        }
        let Some((name, _)) =
            self.entries().into_iter().find(|(_, held)| std::ptr::eq(&**held, stored))
        else {
            return refusal!(UnknownHandle, "the object has been released");
        };
        let refusal = match stored.blob() {
            Some(blob) => scope.report_damaged_data(&blob, refusal),
            None => refusal,
        };
        self.name_damage(name, refusal)
    }

    /// Says what a damaged file belongs to, in the terms that its owner releases it by.
    pub(super) fn name_damage(&self, name: Name, refusal: Refusal) -> Refusal {
        let Name::Object(handle) = name else { return refusal };
        let holder = self.entries().into_iter().find_map(|(_, stored)| match &stored.record.form {
            Some(ObjectKind::Bundle(bundle)) => {
                let is_member =
                    bundle.handles.iter().any(|member| **member == handle.to_be_bytes());
                is_member.then(|| format!(", part of {:?},", bundle.name))
            }
            _ => None,
        });
        let holder = holder.unwrap_or_default();
        Refusal::new(
            refusal.reason,
            format!(
                "the object {handle:032x}{holder} is lost ({refusal}); release it, and send it again"
            ),
        )
    }
}
