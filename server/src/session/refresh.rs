//! How a replica's cache of a session keeps up with what other replicas did to it.
//!
//! A call reads the session's expiry and its notices, which costs the same however much it holds.
//! The records are listed only when a notice has changed.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use hearth_schemes::{Reason, Result};
use parking_lot::Mutex;

use super::bundle::as_bundle;
use super::{Name, Session};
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
    /// Whether every record has been read since the notices changed.
    is_whole: AtomicBool,
}

impl Freshness {
    /// For a session that this replica is creating.
    pub fn of_new_session() -> Self {
        Self {
            read_at: Some(Instant::now()).into(),
            notices: Some(Notices::new()).into(),
            ..Self::default()
        }
    }

    /// Notes that the store may have a record which the cache lacks.
    pub fn doubt(&self) {
        self.is_whole.store(false, Relaxed);
    }

    /// Whether the cache has every bundle and credential that the last notices told of.
    pub fn is_whole(&self) -> bool {
        self.is_whole.load(Relaxed)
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
            self.freshness.doubt();
            self.objects.lock().retain(|_, stored| as_bundle(stored).is_none());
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
        if files.is_empty() {
            scope.check_records_present().await?;
        }
        let listed: HashSet<_> = files.iter().filter_map(|file| Name::parse(file)).collect();
        self.damaged_keys.lock().retain(|&key| listed.contains(&Name::Key(key)));
        removed.retain(|(name, _)| !listed.contains(name));
        for (name, _) in removed {
            self.table(name).lock().remove(&name);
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

    /// Brings the cache in line with the store, even if no notice has come.
    pub(super) async fn reread(&self) -> Result<()> {
        self.read_store(Duration::ZERO).await?;
        if self.has_ended() {
            return Err(Self::unknown(self.id));
        }
        self.forget_removed().await.map(drop)
    }

    /// Gives `view` a cache that has every bundle and credential, whichever replica took it. Each
    /// comes with a notice, so the records are listed only when the notices have changed. A damaged
    /// record that is `needed` fails it.
    pub(super) async fn with_whole_cache<T>(
        &self,
        needed: fn(Name) -> bool,
        view: impl Fn() -> T,
    ) -> Result<T> {
        self.read_store(Duration::ZERO).await?;
        // No reading of the store may empty the cache before it has been viewed.
        let _not_reading = self.freshness.notices.lock().await;
        let Some(scope) = self.scope.as_ref().filter(|_| !self.freshness.is_whole()) else {
            return Ok(view());
        };
        let lookups = stream::iter(self.forget_removed().await?)
            .map(|name| async move { (name, self.lookup(name).await) });
        let outcomes: Vec<_> = lookups.buffer_unordered(READS_AT_ONCE).boxed().collect().await;
        let mut is_whole = true;
        for (name, outcome) in outcomes {
            self.has_issued.fetch_or(matches!(name, Name::Credential(_)), Relaxed);
            match outcome {
                Err(refusal) if needed(name) => return Err(self.name_damage(name, refusal).await),
                Err(_) => is_whole = false,
                Ok(_) => {}
            }
        }
        if !self.has_issued.load(Relaxed) {
            let removed = scope.removed_names().await?;
            let is_credential =
                |file: &String| matches!(Name::parse(file), Some(Name::Credential(_)));
            self.has_issued.fetch_or(removed.iter().any(is_credential), Relaxed);
        }
        self.freshness.is_whole.store(is_whole, Relaxed);
        Ok(view())
    }
}
