//! Trying a call again. Every call is safe to repeat: it changes nothing, or names what it makes.

use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::{Client, Error, Reason, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Makes one RPC with a message that can be cloned, and tries it again as need be.
macro_rules! call {
    ($client:expr, $method:ident, $message:expr) => {{
        let (client, message): (&$crate::Client, _) = (&$client, $message);
        client
            .retry(|| {
                let (mut rpc, request) = (client.rpc(), client.request(Clone::clone(&message)));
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

impl Client {
    /// The pauses double, and are random so that clients who were shed together come back apart.
    pub(crate) async fn retry<T, Attempt: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn() -> Attempt,
    ) -> Result<T> {
        let (mut first_failure, mut pause) = (None, FIRST_PAUSE);
        loop {
            let outcome = attempt().await;
            let Some(least) = outcome.as_ref().err().and_then(hint) else { return outcome };
            let wait = least.saturating_add(pause.mul_f64(rand::random()));
            if first_failure.get_or_insert_with(Instant::now).elapsed().saturating_add(wait)
                >= self.retry_for
            {
                return outcome;
            }
            drop(outcome);
            tokio::time::sleep(wait).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}
