//! What the server does unasked.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use crate::session::now;
use crate::state::State;

const SECOND: Duration = Duration::from_secs(1);

/// How often idle sessions, and the store as a whole, are looked over.
const SURVEY_INTERVAL: Duration = Duration::from_secs(600);

const WRITES_AT_ONCE: usize = 16;

/// Runs until it is dropped.
pub(crate) async fn run(state: Arc<State>) {
    tokio::join!(
        follow_tokens(&state),
        expire(&state),
        tidy_collections(&state),
        survey(&state),
        watch_store(&state),
        unpin(&state)
    );
}

/// Gives back the pinned memory of released matrices, so that spilled vectors can have its room.
async fn unpin(state: &State) {
    loop {
        sleep(SECOND).await;
        let trim = state.compute.main.with_device(|device| {
            device.host_arena().trim();
            Ok(())
        });
        let _ = trim.await;
    }
}

async fn watch_store(state: &State) {
    if let Some(store) = &state.store {
        store.watch().await;
    }
}

async fn follow_tokens(state: &State) {
    loop {
        sleep(SECOND).await;
        state.compute.metrics.run_upkeep();
        match state.tenants.reload() {
            Ok(true) => tracing::info!("reloaded the tokens"),
            Ok(false) => {}
            Err(error) => tracing::error!("admitting nobody: {error:#}"),
        }
    }
}

async fn expire(state: &State) {
    let lifetime = Duration::from_secs(state.config.result_seconds.into());
    loop {
        sleep((lifetime / 8).clamp(SECOND / 4, 5 * SECOND)).await;
        state.registry.forget_expired();
        for session in state.registry.sessions.all() {
            if now() > session.expires_at() {
                state.registry.review(&session).await;
            }
            // What the store fails to delete is tried again next time.
            let _ = session.expire_results(lifetime).await;
        }
    }
}

async fn tidy_collections(state: &State) {
    let lifetime = Duration::from_secs(state.config.result_seconds.into());
    loop {
        sleep(lifetime / 2).await;
        for session in state.registry.sessions.all() {
            // A collection that cannot be read whole loses nothing, and is tried again next time.
            let _ = session.discard_abandoned_uploads(lifetime).await;
        }
    }
}

async fn survey(state: &State) {
    let Some(store) = &state.store else { return };
    loop {
        for account in state.tenants.accounts() {
            let _ = state.registry.count_stored(&account, SECOND).await;
        }
        for scope in store.scopes().await.unwrap_or_default() {
            // The store has logged whatever goes wrong, and the next survey tries again.
            let _ = scope.tidy().await;
        }
        for session in state.registry.sessions.all() {
            state.registry.review(&session).await;
            let _ = session.load_all().await;
        }
        state.catalogs.survey(&state.tenants.accounts()).await;
        sleep(SURVEY_INTERVAL).await;
    }
}

/// Stores the volatile results, so that they survive a restart.
pub(crate) async fn persist_results(state: &State) {
    let mut writes = Vec::new();
    for session in state.registry.sessions.all().into_iter().filter(|session| session.is_durable())
    {
        for (name, stored) in
            session.entries().into_iter().filter(|(_, stored)| !stored.is_durable())
        {
            let session = session.clone();
            writes.push(async move { stored.persist(&state.compute, &session, name).await });
        }
    }
    stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).count().await;
}
