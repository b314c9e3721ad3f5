//! Trying a call again. Every call is safe to repeat: it changes nothing, or names what it makes.

use std::io::Write;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hearth_schemes::units::Span;
use parking_lot::Mutex;

use crate::{Client, Error, Reason, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A call is tried again for this long before that is announced.
const SILENT_TIME: Duration = Duration::from_secs(1);

/// The least time between a process's announcements, however many of its calls are waiting.
const ANNOUNCEMENT_INTERVAL: Duration = Duration::from_secs(10);

/// Makes one RPC with a message that can be cloned, and tries it again as need be.
macro_rules! call {
    ($client:expr, $method:ident, $message:expr) => {{
        let (client, message): (&$crate::Client, _) = (&$client, $message);
        client
            .retry(|| {
                let mut rpc = client.rpc();
                let request = client.request(Clone::clone(&message));
                async move { $crate::error::answer(rpc.$method(request).await) }
            })
            .await
    }};
}
pub(crate) use call;

pub(crate) fn idempotency_key() -> Bytes {
    Bytes::copy_from_slice(&rand::random::<[u8; 16]>())
}

/// The least wait before another try, if one could go otherwise.
fn hint(error: &Error) -> Option<Duration> {
    match error {
        Error::Refused(refusal)
            if matches!(refusal.reason, Reason::Overloaded | Reason::Unavailable) =>
        {
            Some(refusal.retry_after.unwrap_or_default())
        }
        Error::Transport(_) => Some(Duration::ZERO),
        _ => None,
    }
}

/// Says on standard error that a call will be tried again for the time that is `left`.
fn announce(error: &Error, left: Duration) {
    static LATEST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut latest = LATEST.lock();
    if latest.is_none_or(|at| at.elapsed() >= ANNOUNCEMENT_INTERVAL) {
        *latest = Some(Instant::now());
        // A closed standard error is no reason to stop trying.
        let _ = writeln!(std::io::stderr(), "hearth: {error}; retrying for up to {}", Span(left));
    }
}

impl Client {
    /// The pauses double, and are random so that clients who were shed together come back apart.
    pub(crate) async fn retry<T, Attempt: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn() -> Attempt,
    ) -> Result<T> {
        let mut first_failure = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let error = match attempt().await {
                Err(error) => error,
                success => return success,
            };
            let Some(least) = hint(&error) else { return Err(error) };
            let wait = least.saturating_add(pause.mul_f64(rand::random()));
            let elapsed = first_failure.get_or_insert_with(Instant::now).elapsed();
            let next_try = elapsed.saturating_add(wait);
            if next_try >= self.retry_for {
                return Err(error);
            }
            if self.announces_retries && next_try >= SILENT_TIME {
                announce(&error, self.retry_for - elapsed);
            }
            tokio::time::sleep(wait).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}
