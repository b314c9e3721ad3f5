//! The secret that makes a caller a session's owner.

use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use hearth_proto::{secret_digest, v1};
use hearth_schemes::{Refusal, ensure, refusal};
use zeroize::Zeroizing;

use super::Session;
use crate::Result;
use crate::retry::call;

/// What a session's owner proves itself with. Whoever has it can download, release, issue credentials
/// and close. It parses from what [`Self::reveal`] gives.
#[derive(Clone)]
pub struct SessionSecret(Zeroizing<String>);

impl SessionSecret {
    pub(crate) fn from_bytes(bytes: &[u8; 32]) -> Self {
        Self(hex::encode(bytes).into())
    }

    pub(super) fn random() -> Self {
        Self::from_bytes(&rand::random())
    }

    pub(super) fn digest(&self) -> Bytes {
        secret_digest(self.0.as_bytes()).to_vec().into()
    }

    /// The secret as text, for saving it or for the `hearth-secret` header.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl FromStr for SessionSecret {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let bytes = hex::FromHex::from_hex(text.trim()).map(Zeroizing::new);
        let malformed = |_| refusal!(InvalidInput, "a session's secret has 64 hexadecimal digits");
        Ok(Self::from_bytes(&*bytes.map_err(malformed)?))
    }
}

impl fmt::Debug for SessionSecret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SessionSecret(..)")
    }
}

impl Session {
    /// The secret that this handle sends: the session's, or a visitor's own random one. Keep a
    /// keyless session's, for [`Client::join_session_as_owner`](crate::Client::join_session_as_owner).
    pub fn secret(&self) -> &SessionSecret {
        &self.0.secret
    }

    /// Makes [`Self::secret`] the secret of a session that has none. Until then, anyone who knows
    /// its id is its owner. A session that has a key must have been joined with it.
    pub async fn claim(&self) -> Result<()> {
        ensure!(
            self.0.key.is_some() || self.0.rules.is_none(),
            WrongKey,
            "a claim needs the secret key, whose holder would otherwise be locked out"
        );
        let request = v1::ClaimSessionRequest { owner_digest: self.0.secret.digest() };
        call!(self.0.client, claim_session, request).map(drop)
    }
}
