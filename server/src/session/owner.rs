//! Who owns a session: whoever has its secret, or else anyone of its tenant who knows its id.

use std::sync::Arc;

use bytes::Bytes;
use hearth_proto::SecretDigest;
use hearth_schemes::{Reason, Result, ensure};
use subtle::ConstantTimeEq;

use super::Registry;
use super::Session;
use crate::tenants::Account;

/// The creator of what visitors make who send no secret. They cannot be told apart, so none of them
/// may release it.
pub(crate) const UNKNOWN_VISITOR: &[u8] = b"visitor";

/// Whether a caller who sent `secret` owns a session whose secret has the digest `owner`.
pub(crate) fn is_owner(owner: Option<&Bytes>, secret: Option<&SecretDigest>) -> bool {
    owner.is_none_or(|owner| secret.is_some_and(|secret| owner.ct_eq(secret).into()))
}

impl Session {
    /// The digest of the session's secret, if it has one.
    pub fn owner(&self) -> Option<&Bytes> {
        self.owner.get()
    }

    /// Gives the session an owner, unless it has another.
    pub async fn set_owner(&self, digest: SecretDigest) -> Result<()> {
        let mut claimed = Bytes::copy_from_slice(&digest);
        if let Some(scope) = self.scope.as_ref().filter(|_| self.owner().is_none()) {
            claimed = scope.claim(claimed).await?;
        }
        ensure!(
            is_owner(Some(self.owner.get_or_init(|| claimed)), Some(&digest)),
            AlreadyExists,
            "the session has an owner already, and its secret cannot be changed"
        );
        Ok(())
    }

    /// Learns of a claim that another replica took.
    pub(super) async fn read_owner(&self) -> Result<()> {
        if let Some(scope) = self.scope.as_ref().filter(|_| self.owner().is_none())
            && let Some(digest) = scope.claimed_owner().await?
        {
            self.owner.get_or_init(|| digest);
        }
        Ok(())
    }
}

impl Registry {
    /// The digest of a session's secret, found without loading the session. One whose stored digest
    /// is damaged has none, so that it can still be closed.
    pub async fn owner_of(&self, account: &Arc<Account>, id: u128) -> Result<Option<Bytes>> {
        let known = self.sessions.get(account, id).and_then(|session| session.owner().cloned());
        let (None, Some(store)) = (&known, &self.store) else { return Ok(known) };
        match store.scope(&account.name, id).owner().await {
            Err(refusal) if refusal.reason == Reason::DataLoss => Ok(None),
            outcome => outcome,
        }
    }
}
