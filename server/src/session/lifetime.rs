//! How long a session lives, and how a replica keeps up with what others did to it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use futures_util::{StreamExt, stream};
use hearth_schemes::{Reason, Refusal, Result, ensure, refusal};
use parking_lot::Mutex;

use super::{Name, Session, Slot};
use crate::Config;

const DEFAULT_SECONDS: u64 = 24 * 3600;

/// A session in use is read again in the background at the first age, and is not used past the second.
const AGES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(4)];

const READS_AT_ONCE: usize = 32;

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// When a session ends that asks for `seconds` from now, or for the default with 0.
pub(super) fn expiry(config: &Config, seconds: u64) -> Result<u64> {
    let most = u64::from(config.max_session_seconds);
    ensure!(
        seconds <= most,
        LimitExceeded,
        "a session may live {most} seconds without being renewed, not {seconds}"
    );
    Ok(now() + if seconds == 0 { DEFAULT_SECONDS.min(most) } else { seconds })
}

pub(super) struct Lifetime {
    /// The last second of the session, or 0 once it is closed.
    expires_at: AtomicU64,
    /// When the store was last read, as of the start of that.
    read_at: Mutex<Option<Instant>>,
    reading: tokio::sync::Mutex<()>,
}

impl Lifetime {
    pub fn new(expires_at: u64, read_at: Option<Instant>) -> Self {
        Self { expires_at: expires_at.into(), read_at: read_at.into(), reading: Default::default() }
    }

    fn age(&self) -> Duration {
        self.read_at.lock().map_or(Duration::MAX, |at| at.elapsed())
    }
}

impl Session {
    pub fn expires_at(&self) -> u64 {
        self.lifetime.expires_at.load(Relaxed)
    }

    pub(super) fn has_ended(&self) -> bool {
        now() > self.expires_at()
    }

    pub(super) fn end(&self) {
        self.lifetime.expires_at.store(0, Relaxed);
    }

    pub async fn renew(&self, config: &Config, seconds: u64) -> Result<()> {
        let (at, _turn) = (expiry(config, seconds)?, self.lifetime.reading.lock().await);
        if let Some(shelf) = &self.shelf {
            shelf.set_expiry(at).await?;
        }
        self.lifetime.expires_at.store(at, Relaxed);
        Ok(())
    }

    /// Makes sure that no deletion older than a few seconds has been missed.
    pub(super) async fn freshen(self: &Arc<Self>) -> Result<()> {
        if self.shelf.is_none() {
            return Ok(());
        }
        let age = self.lifetime.age();
        // Another replica may have renewed it.
        if self.has_ended() {
            return self.read_store(Duration::ZERO).await;
        }
        if age > AGES[1] {
            return self.read_store(AGES[0]).await;
        }
        if age > AGES[0] && self.lifetime.reading.try_lock().is_ok() {
            let session = self.clone();
            tokio::spawn(async move { session.read_store(AGES[0]).await });
        }
        Ok(())
    }

    /// Data that cannot be read is damaged, unless another replica has only just deleted it.
    pub(super) async fn explain_loss(&self, slot: &Slot, refusal: Refusal) -> Refusal {
        if refusal.reason != Reason::DataLoss || self.read_store(Duration::ZERO).await.is_err() {
            refusal
        } else if self.has_ended() {
            Self::unknown(self.id)
        } else if self.entries().iter().any(|(_, held)| std::ptr::eq(&**held, slot)) {
            refusal
        } else {
            refusal!(UnknownHandle, "the object has been released")
        }
    }

    /// Brings the cache in line with the store, unless that was done within `tolerance`.
    pub async fn read_store(&self, tolerance: Duration) -> Result<()> {
        let Some(shelf) = &self.shelf else { return Ok(()) };
        let (asked, _turn) = (Instant::now(), self.lifetime.reading.lock().await);
        if self.lifetime.age() <= tolerance + asked.elapsed() {
            return Ok(());
        }
        let started = Instant::now();
        // What is stored while the listing is on its way may be missing from it.
        let stored: Vec<_> = (self.entries().into_iter())
            .filter_map(|(name, slot)| slot.is_durable().then_some(name))
            .collect();
        let (expiry, is_closed, files) =
            tokio::try_join!(shelf.expiry(), shelf.is_closed(), shelf.names())?;
        self.lifetime.expires_at.store(expiry.filter(|_| !is_closed).unwrap_or(0), Relaxed);

        let listed: HashSet<_> = files.iter().filter_map(|file| Name::parse(file)).collect();
        let removed: HashSet<_> = stored.iter().filter(|name| !listed.contains(name)).collect();
        for slots in self.slots.iter().filter(|_| !removed.is_empty()) {
            slots.lock().retain(|name, _| !removed.contains(name));
        }
        let new: Vec<_> = listed
            .into_iter()
            .filter(|&name| self.cached(name).is_none())
            .map(|name| self.lookup(name))
            .collect();
        let mut lookups = stream::iter(new).buffer_unordered(READS_AT_ONCE);
        while let Some(outcome) = lookups.next().await {
            // A record that is damaged fails only the calls that name it.
            outcome
                .err()
                .filter(|refusal| refusal.reason == Reason::Unavailable)
                .map_or(Ok(()), Err)?;
        }
        *self.lifetime.read_at.lock() = Some(started);
        Ok(())
    }
}
