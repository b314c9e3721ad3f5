//! How long a session lives.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use hearth_schemes::{Result, ensure};

use super::Session;
use crate::Config;
use hearth_schemes::units::Span;

const DEFAULT_SECONDS: u64 = 24 * 3600;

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
        "a session may live {} without being renewed, not {}",
        Span(Duration::from_secs(most)),
        Span(Duration::from_secs(seconds))
    );
    Ok(now() + if seconds == 0 { DEFAULT_SECONDS.min(most) } else { seconds })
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

    pub async fn renew(&self, config: &Config, seconds: u64) -> Result<()> {
        let at = expiry(config, seconds)?;
        // A read of the store that is under way would bring the old expiry back.
        let _not_reading = self.freshness.notices.lock().await;
        if let Some(shelf) = &self.shelf {
            shelf.set_expiry(at).await?;
        }
        self.set_expiry(at);
        Ok(())
    }
}
