//! A tenant's open sessions, with their sizes and expiry. None is loaded for this.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_schemes::{Reason, Result};

use super::Registry;
use super::refresh::READS_AT_ONCE;
use super::{Session, now};
use crate::store::ScopedStore;
use crate::tenants::Account;

/// One open session.
pub(crate) struct Summary {
    pub id: u128,
    pub bytes: u64,
    /// 0 if the stored expiry is damaged.
    pub expires_at: u64,
}

fn summarise_memory(session: Arc<Session>) -> Summary {
    let bytes = session.entries().iter().map(|(_, stored)| stored.record.bytes).sum();
    Summary { id: session.id, bytes, expires_at: session.expires_at() }
}

/// `None` for a session that has ended.
async fn summarise_files(scope: ScopedStore) -> Result<Option<Summary>> {
    let expires_at = match scope.expires_at().await {
        Ok(Some(at)) if now() <= at => at,
        Ok(_) => return Ok(None),
        Err(refusal) if refusal.reason == Reason::DataLoss => 0,
        Err(refusal) => return Err(refusal),
    };
    let bytes = scope.size().await?;
    Ok(scope.session().map(|id| Summary { id, bytes, expires_at }))
}

impl Registry {
    /// The tenant's open sessions. Those that expire soonest come first.
    pub async fn overview(&self, account: &Account) -> Result<Vec<Summary>> {
        self.overview_of(account, |_| true).await
    }

    /// The overview of the sessions whose ids are `wanted`. The others' files are not read.
    pub(super) async fn overview_of(
        &self,
        account: &Account,
        wanted: impl Fn(u128) -> bool,
    ) -> Result<Vec<Summary>> {
        let mut summaries: Vec<_> = match &self.store {
            Some(store) => {
                let mut scopes = store.scopes_of(&account.name).await?;
                scopes.retain(|scope| scope.session().is_some_and(&wanted));
                let read =
                    stream::iter(scopes).map(summarise_files).buffer_unordered(READS_AT_ONCE);
                read.try_collect::<Vec<_>>().await?.into_iter().flatten().collect()
            }
            None => {
                let mut open = self.sessions.all();
                open.retain(|session| {
                    session.account.tenant == account.tenant
                        && !session.has_ended()
                        && wanted(session.id)
                });
                open.into_iter().map(summarise_memory).collect()
            }
        };
        summaries.sort_unstable_by_key(|summary| (summary.expires_at, summary.id));
        Ok(summaries)
    }

    /// Whether the tenant has this session, in memory or in the store.
    pub async fn has_session(&self, account: &Account, id: u128) -> Result<bool> {
        match (self.sessions.get(account, id), &self.store) {
            (None, Some(store)) => store.scope(&account.name, id).is_open().await,
            (known, _) => Ok(known.is_some()),
        }
    }
}
