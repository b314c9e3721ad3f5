//! What the server does unasked.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hearth_schemes::Result;
use tokio::time::sleep;

use crate::session::now;
use crate::state::State;
use crate::store::Shelf;

const SECOND: Duration = Duration::from_secs(1);

/// How often idle sessions, and the store as a whole, are looked over.
const SURVEY_INTERVAL: Duration = Duration::from_secs(600);

/// An expired session is deleted this many seconds later, in case clocks differ.
const CLOCK_MARGIN: u64 = 60;

const WRITES_AT_ONCE: usize = 16;

/// Runs until it is dropped.
pub(crate) async fn run(state: Arc<State>) {
    tokio::join!(follow_tokens(&state), expire(&state), survey(&state));
}

async fn follow_tokens(state: &State) {
    loop {
        sleep(SECOND).await;
        state.compute.metrics.run_upkeep();
        match state.tenants.reload() {
            Ok(true) => tracing::info!("reloaded the tokens"),
            Ok(false) => {}
            Err(error) => tracing::error!("keeping the tokens as they were: {error:#}"),
        }
    }
}

async fn expire(state: &State) {
    let lifetime = Duration::from_secs(state.config.result_seconds.into());
    loop {
        sleep((lifetime / 8).clamp(SECOND / 4, 5 * SECOND)).await;
        for session in state.sessions.all() {
            if now() > session.expires_at() {
                state.review(&session).await;
            }
            // What the store fails to delete is tried again next time.
            let _ = session.expire_results(lifetime).await;
        }
    }
}

async fn survey(state: &State) {
    let Some(store) = &state.store else { return };
    loop {
        for shelf in store.shelves().await.unwrap_or_default() {
            if let Err(refusal) = tidy(&shelf).await {
                tracing::warn!(
                    reason = refusal.reason.name(),
                    "a stored session could not be looked over"
                );
            }
        }
        for session in state.sessions.all() {
            state.review(&session).await;
        }
        sleep(SURVEY_INTERVAL).await;
    }
}

async fn tidy(shelf: &Shelf) -> Result<()> {
    match shelf.expiry().await? {
        Some(at) if at.saturating_add(CLOCK_MARGIN) < now() => shelf.purge().await,
        Some(_) if shelf.is_closed().await? => shelf.clear(&["expiry", "closed"]).await,
        _ => Ok(()),
    }
}

/// Stores the volatile results, so that they survive a restart.
pub(crate) async fn persist_results(state: &State) {
    let mut writes = Vec::new();
    for session in state.sessions.all().into_iter().filter(|session| session.is_durable()) {
        for (name, slot) in session.entries().into_iter().filter(|(_, slot)| !slot.is_durable()) {
            let session = session.clone();
            writes.push(async move { slot.persist(state, &session, name).await });
        }
    }
    stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).count().await;
}
