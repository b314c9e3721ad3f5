//! The credentials that a session has issued.

use std::sync::atomic::Ordering::Relaxed;

use hearth_proto::stored::{ObjectKind, Record};
use hearth_proto::v1::Role;
use hearth_schemes::Result;

use super::{Name, Session};
use crate::tenants::Tenants;

/// What a valid credential allows.
#[derive(Clone)]
pub(crate) struct Grant {
    pub id: u128,
    pub role: Role,
    /// The only name that it may contribute under, if it is bound to one.
    pub contributor: Option<String>,
}

fn is_credential(name: Name) -> bool {
    matches!(name, Name::Credential(_))
}

impl Session {
    /// Whether the session has ever issued a credential, even one that has been revoked since.
    pub(super) async fn has_issued_credentials(&self) -> Result<bool> {
        self.with_whole_cache(is_credential, || self.has_issued.load(Relaxed)).await
    }

    /// What a credential's record allows, unless the token that issued it has been revoked.
    pub fn grant(&self, tenants: &Tenants, id: u128, record: &Record) -> Option<Grant> {
        let Some(ObjectKind::Credential(role)) = record.form else { return None };
        tenants.upholds(&self.account, &record.creator).then_some(())?;
        let contributor = (!record.contributor.is_empty()).then(|| record.contributor.clone());
        Some(Grant { id, role: role.try_into().ok()?, contributor })
    }

    /// Every valid credential, in the order of their ids.
    pub async fn grants(&self, tenants: &Tenants) -> Result<Vec<Grant>> {
        let cached = || self.keys_and_credentials.lock().clone();
        let credentials = self.with_whole_cache(is_credential, cached).await?;
        let mut grants = Vec::new();
        for (name, stored) in credentials {
            if let Name::Credential(id) = name {
                grants.extend(self.grant(tenants, id, &stored.record));
            }
        }
        grants.sort_unstable_by_key(|grant| grant.id);
        Ok(grants)
    }
}
