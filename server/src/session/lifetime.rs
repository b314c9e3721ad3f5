//! How long a session lives.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use hearth_schemes::{Result, ensure, refusal};

use super::Session;
use crate::Config;
use hearth_schemes::units::Span;

const DEFAULT_SECONDS: u64 = 24 * 3600;
const TEMPORARY_SECONDS: u64 = 180;

/// How long a session asks to live from now.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lifetime {
    Default,
    /// Only as long as its client keeps renewing it.
    Temporary,
    Seconds(u64),
}

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Lifetime {
    /// The lifetime that a request's two fields ask for.
    pub fn new(seconds: u64, is_temporary: bool) -> Result<Self> {
        match (seconds, is_temporary) {
            (0, false) => Ok(Self::Default),
            (0, true) => Ok(Self::Temporary),
            (_, false) => Ok(Self::Seconds(seconds)),
            (_, true) => Err(refusal!(InvalidInput, "a temporary session takes no lifetime")),
        }
    }

    /// The last second of a session that gets this lifetime now.
    pub(super) fn expiry(self, config: &Config) -> Result<u64> {
        let most = u64::from(config.max_session_seconds);
        let seconds = match self {
            Self::Default => DEFAULT_SECONDS.min(most),
            Self::Temporary => TEMPORARY_SECONDS.min(most),
            Self::Seconds(seconds) => seconds,
        };
        ensure!(
            seconds <= most,
            LimitExceeded,
            "a session may live {} without being renewed, not {}",
            Span(Duration::from_secs(most)),
            Span(Duration::from_secs(seconds))
        );
        Ok(now() + seconds)
    }
}

impl Session {
    /// The session's last second, or 0 once it is closed.
    pub fn expires_at(&self) -> u64 {
        self.expires_at.load(Relaxed)
    }

    pub(super) fn set_expiry(&self, at: u64) {
        self.expires_at.store(at, Relaxed);
    }

    pub(super) fn has_ended(&self) -> bool {
        now() > self.expires_at()
    }

    pub async fn renew(&self, config: &Config, lifetime: Lifetime) -> Result<()> {
        let at = lifetime.expiry(config)?;
        // A read of the store that is under way would bring the old expiry back.
        let _not_reading = self.freshness.notices.lock().await;
        // A client's last temporary renewal may arrive after the one that made the session last.
        if lifetime == Lifetime::Temporary && at <= self.expires_at() {
            return Ok(());
        }
        if let Some(scope) = &self.scope {
            scope.set_expiry(at).await?;
        }
        self.set_expiry(at);
        Ok(())
    }
}
