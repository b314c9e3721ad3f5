//! Sessions that last only as long as the program that uses them.
//!
//! The server gives such a session a few minutes at a time, and a task here keeps asking for more.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use hearth_proto::v1;
use hearth_schemes::ensure;
use parking_lot::Mutex;
use tokio::sync::{RwLock, oneshot};

use super::SessionId;
use crate::retry::call;
use crate::{Client, Result};

/// A session is renewed this often in each lifetime, so that it survives a few failures.
const RENEWALS_IN_A_LIFETIME: u32 = 6;

/// This process's open temporary sessions, each with a client that is in it.
static OPEN: Mutex<BTreeMap<SessionId, Client>> = Mutex::new(BTreeMap::new());

/// Whether the process is about to end. Creations hold the lock for reading.
static IS_ENDING: RwLock<bool> = RwLock::const_new(false);

/// Keeps a temporary session alive. Dropping it closes the session, unless [`forget`] came first.
pub(super) struct Lease {
    _alive: oneshot::Sender<Infallible>,
}

impl Lease {
    /// Creates the session that `client` is in.
    pub async fn create(
        client: &Client,
        id: SessionId,
        request: v1::CreateSessionRequest,
    ) -> Result<Self> {
        let is_ending = IS_ENDING.read().await;
        ensure!(!*is_ending, Unavailable, "the program is ending, so it opens no more sessions");
        let session = call!(client, create_session, request)?;
        OPEN.lock().insert(id, client.clone());
        let interval = Duration::from_secs(session.seconds_left.max(1)) / RENEWALS_IN_A_LIFETIME;
        let (_alive, dropped) = oneshot::channel();
        tokio::spawn(async move {
            tokio::select! {
                _ = dropped => close(id).await,
                () = keep_renewing(id, interval) => {}
            }
        });
        Ok(Self { _alive })
    }
}

fn client_in(id: SessionId) -> Option<Client> {
    OPEN.lock().get(&id).cloned()
}

/// Neither renews nor closes the session from now on.
pub(super) fn forget(id: SessionId) {
    OPEN.lock().remove(&id);
}

async fn keep_renewing(id: SessionId, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let Some(client) = client_in(id) else { return };
        let request = v1::RenewSessionRequest { lifetime_seconds: 0, temporary: true };
        // If the session is lost, its next call says so.
        let _ = call!(client, renew_session, request);
    }
}

async fn close(id: SessionId) {
    if let Some(client) = client_in(id) {
        // A session that cannot be closed expires within minutes.
        let _ = call!(client, close_session, v1::CloseSessionRequest::default());
        forget(id);
    }
}

/// Closes this process's [temporary](crate::SessionOptions::temporary) sessions, and refuses new ones
/// from then on. It is for a program that is about to end, such as on Ctrl-C.
pub async fn close_temporary_sessions() {
    *IS_ENDING.write().await = true;
    let ids: Vec<_> = OPEN.lock().keys().copied().collect();
    join_all(ids.into_iter().map(close)).await;
}
