//! Tokens that let others do part of a session's work.

use std::fmt;

use hearth_proto::v1;

use super::Session;
use crate::retry::call;
use crate::{Error, EvaluationKey, Result, Scheme};

/// What a credential allows. Neither can download, make keys, or release what others made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Uploading ciphertexts.
    Upload,
    /// Running programs, and using registered objects.
    Compute,
}

/// A credential's name, which is no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CredentialId(pub u128);

/// A token for one session.
#[derive(Clone)]
#[non_exhaustive]
pub struct Credential {
    /// What it is revoked by.
    pub id: CredentialId,
    /// What its holder gives to [`ClientBuilder::token`](crate::ClientBuilder::token).
    pub token: String,
}

impl Session {
    /// Issues a credential. The server keeps only its digest.
    ///
    /// For [`Role::Compute`] it also uploads a public key, if the secret one is at hand. The server
    /// conceals the guest's results with that.
    pub async fn create_credential(&self, role: Role) -> Result<Credential> {
        let ring = self.0.key.as_ref().and_then(|key| key.parameters().ring());
        if role == Role::Compute && ring.is_some_and(|ring| ring.scheme != Scheme::Yashe) {
            self.upload_keys(&[EvaluationKey::Public]).await?;
        }
        let role = if role == Role::Upload { v1::Role::Upload } else { v1::Role::Compute }.into();
        let v1::Credential { id, token } =
            call!(self.0.client, create_credential, v1::CreateCredentialRequest { role })?;
        Ok(Credential {
            id: CredentialId(hearth_proto::decode_handle(&id).map_err(Error::protocol)?),
            token,
        })
    }

    /// Revokes a credential. Other replicas follow within five seconds.
    /// Says whether it was valid until now.
    pub async fn revoke_credential(&self, id: CredentialId) -> Result<bool> {
        let id = id.0.to_be_bytes().to_vec().into();
        Ok(call!(self.0.client, revoke_credential, v1::RevokeCredentialRequest { id })?.was_valid)
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Credential({:032x})", self.id.0)
    }
}
