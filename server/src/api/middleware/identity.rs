//! Who is calling: which tenant, and whether as a session's owner, a visitor, a credential or an outsider.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hearth_proto::{SECRET_HEADER, SESSION_HEADER, SecretDigest, parse_session_id, secret_digest};
use hearth_schemes::{Reason, Refusal, Result, ensure, refusal};
use subtle::ConstantTimeEq;
use tonic::body::Body;
use tonic::codegen::http::Request;
use tonic::transport::CertificateDer;
use tonic::transport::server::TlsConnectInfo;

use super::method;
use super::permissions::{
    check_outsider, check_private, check_role, is_open_to_visitors, not_the_owner,
};
use crate::api::connections::Peer;
use crate::catalog::Outsider;
use crate::session::{Grant, Name, Session, UNKNOWN_VISITOR, is_owner};
use crate::state::State;
use crate::tenants::{
    ANONYMOUS, Account, Allotment, TokenDigest, certified_tenant, credential_id, is_tenant_name,
    outsider_session, token_digest,
};

/// A credential's token is this, its tenant, its session and its secret, joined by dots.
const CREDENTIAL_PREFIX: &str = "hearth-session";

/// A use-only token is this, its tenant and its secret, joined by dots.
const ITEM_PREFIX: &str = "hearth-item";

/// What shows that a caller is of its tenant.
#[derive(Clone)]
enum Proof {
    /// Nothing does: the tenant is `anonymous`.
    None,
    Certificate,
    Token(TokenDigest),
    Credential(TokenDigest, Grant),
    UseOnly(TokenDigest, Outsider),
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub account: Arc<Account>,
    /// The digest of the secret that the caller sent, which may be the session's or its own.
    pub secret: Option<SecretDigest>,
    proof: Proof,
    /// Whether the call's method is closed to visitors.
    needs_owner: bool,
}

/// What a call says about its caller, before any of it is believed.
struct Claims {
    method: String,
    token: String,
    session: Option<u128>,
    secret: Option<SecretDigest>,
    /// The chain that the TLS handshake has verified, if the client presented one.
    certificates: Option<Arc<Vec<CertificateDer<'static>>>>,
}

/// A new token for a session, and its digest.
pub(crate) fn new_credential(session: &Session) -> (String, TokenDigest) {
    let secret = hex::encode(rand::random::<[u8; 32]>());
    let token =
        format!("{CREDENTIAL_PREFIX}.{}.{:032x}.{secret}", session.account.name, session.id);
    let digest = token_digest(&token);
    (token, digest)
}

/// A new use-only token for one of the tenant's items, and its digest.
pub(crate) fn new_item_token(account: &Account) -> (String, TokenDigest) {
    let token =
        format!("{ITEM_PREFIX}.{}.{}", account.name, hex::encode(rand::random::<[u8; 32]>()));
    let digest = token_digest(&token);
    (token, digest)
}

/// The same whatever was wrong, so that it tells nothing about what exists.
fn unknown() -> Refusal {
    refusal!(
        Unauthenticated,
        "the call needs a valid token, as `authorization: Bearer TOKEN`; it has none, or one that is \
         unknown or revoked"
    )
}

/// Refuses a credential that the session does not have, or whose issuer's token has been revoked.
async fn find_grant(state: &State, session: &Session, digest: &TokenDigest) -> Result<Grant> {
    let id = credential_id(digest);
    let stored = session.lookup(Name::Credential(id)).await?.ok_or_else(unknown)?;
    if !bool::from(stored.record.origin.ct_eq(digest)) {
        return Err(unknown());
    }
    session.grant(&state.tenants, id, &stored.record).ok_or_else(unknown)
}

/// Refuses a use-only token that the tenant's catalog does not have, or whose issuer's has been revoked.
async fn find_outsider(
    state: &State,
    account: &Arc<Account>,
    digest: &TokenDigest,
) -> Result<Outsider> {
    state.catalogs.of(account).outsider(&state.tenants, digest).await?.ok_or_else(unknown)
}

impl Identity {
    /// What the caller's use-only token allows, if it has one.
    pub fn outsider(&self) -> Option<&Outsider> {
        if let Proof::UseOnly(_, outsider) = &self.proof { Some(outsider) } else { None }
    }

    /// The id, within the tenant, of the session that the caller calls `id`.
    pub fn session_id(&self, id: u128) -> u128 {
        self.outsider().map_or(id, |outsider| outsider_session(outsider.id, id))
    }

    /// The quotas that the caller's sessions count against.
    pub fn allotment(&self) -> Allotment {
        self.outsider()
            .map_or_else(|| self.account.allotment(), |outsider| outsider.allotment.clone())
    }

    /// Whether the caller has a tenant's own token or certificate.
    pub fn is_authenticated(&self) -> bool {
        matches!(self.proof, Proof::Certificate | Proof::Token(_))
    }

    /// What the caller's credential allows, if it has one.
    pub fn grant(&self) -> Option<&Grant> {
        if let Proof::Credential(_, grant) = &self.proof { Some(grant) } else { None }
    }

    /// Whether the caller has neither a credential nor the secret that the session asks for.
    pub fn is_visitor(&self, session: &Session) -> bool {
        self.grant().is_none() && !is_owner(session.owner(), self.secret.as_ref())
    }

    /// What the session's objects record as their creator. It is empty for the owner.
    pub fn creator(&self, session: &Session) -> Bytes {
        match (self.grant(), &self.secret) {
            (Some(grant), _) => hearth_proto::encode_handle(grant.id),
            _ if !self.is_visitor(session) => Bytes::new(),
            (_, Some(secret)) => Bytes::copy_from_slice(secret),
            (_, None) => Bytes::from_static(UNKNOWN_VISITOR),
        }
    }

    /// What credentials record as their creator: the digest of the token that they end with.
    pub fn issuer(&self) -> Bytes {
        match &self.proof {
            Proof::Token(digest) => Bytes::copy_from_slice(digest),
            _ => Bytes::new(),
        }
    }

    /// Refuses a tenant's token that has been revoked since its stream began.
    pub fn confirm_token(&self, state: &State) -> Result<()> {
        match &self.proof {
            Proof::Token(digest) => state.tenants.with_token(digest).map(drop).ok_or_else(unknown),
            _ => Ok(()),
        }
    }

    /// Refuses a visitor's call that is for the owner, and a caller that has been revoked since its
    /// stream began.
    pub async fn confirm(&self, state: &State, session: &Session) -> Result<()> {
        if self.needs_owner && self.is_visitor(session) {
            return Err(not_the_owner());
        }
        match &self.proof {
            Proof::None | Proof::Certificate | Proof::Token(_) => self.confirm_token(state),
            Proof::Credential(digest, _) => {
                state.tenants.named(&self.account.name).ok_or_else(unknown)?;
                find_grant(state, session, digest).await.map(drop)
            }
            Proof::UseOnly(digest, _) => {
                state.tenants.named(&self.account.name).ok_or_else(unknown)?;
                find_outsider(state, &self.account, digest).await.map(drop)
            }
        }
    }
}

impl Claims {
    fn of(request: &Request<Body>) -> Self {
        let header = |name| {
            request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
        };
        let bearer = header("authorization")
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let secret = request.headers().get(SECRET_HEADER).filter(|secret| !secret.is_empty());
        let tls = request.extensions().get::<TlsConnectInfo<Peer>>();
        Self {
            method: method(request).unwrap_or_default().into(),
            token: bearer.unwrap_or_default().1.trim().into(),
            session: parse_session_id(header(SESSION_HEADER)),
            secret: secret.map(|secret| secret_digest(secret.as_bytes())),
            certificates: tls.and_then(TlsConnectInfo::peer_certs),
        }
    }

    async fn identify(self, state: &State) -> Result<Identity> {
        ensure!(
            !state.tenants.is_faulty(),
            Unauthenticated,
            "the server's file of tokens is faulty, so it admits nobody; its log has the cause"
        );
        let (account, proof) = match self.token.splitn(4, '.').collect::<Vec<_>>()[..] {
            [CREDENTIAL_PREFIX, tenant, id, _] => self.by_credential(state, tenant, id).await?,
            [ITEM_PREFIX, tenant, _] => Box::pin(self.by_item_token(state, tenant)).await?,
            _ if state.config.certifies_tenants() => self.by_certificate(state).await?,
            _ => self.by_token(state)?,
        };
        let needs_owner = !is_open_to_visitors(&self.method);
        Ok(Identity { account, secret: self.secret, proof, needs_owner })
    }

    fn by_token(&self, state: &State) -> Result<(Arc<Account>, Proof)> {
        if let Some(account) = state.tenants.anonymous() {
            return Ok((account, Proof::None));
        }
        let digest = token_digest(&self.token);
        Ok((state.tenants.with_token(&digest).ok_or_else(unknown)?, Proof::Token(digest)))
    }

    /// A session that was stored before certificates named tenants is `anonymous`'s, and stays open
    /// to any certified caller who knows its id.
    async fn by_certificate(&self, state: &State) -> Result<(Arc<Account>, Proof)> {
        let certificate = self.certificates.as_ref().and_then(|chain| chain.first());
        let name = certificate.and_then(|certificate| certified_tenant(certificate));
        let account = state.tenants.enrol(&name.ok_or_else(|| {
            refusal!(
                Unauthenticated,
                "the certificate names no tenant; it needs a common name, or an alternative name"
            )
        })?);
        if let Some(id) = self.session
            && !state.registry.has_session(&account, id).await?
            && let Some(anonymous) = state.tenants.named(ANONYMOUS)
            && state.registry.has_session(&anonymous, id).await?
        {
            return Ok((anonymous, Proof::None));
        }
        Ok((account, Proof::Certificate))
    }

    async fn by_item_token(&self, state: &State, tenant: &str) -> Result<(Arc<Account>, Proof)> {
        check_private(&state.config)?;
        let digest = token_digest(&self.token);
        let is_stored = state.catalogs.has_stored_grant(tenant, &digest);
        let account = issuing_account(state, tenant, is_stored).await?.ok_or_else(unknown)?;
        let outsider = find_outsider(state, &account, &digest).await?;
        check_outsider(&self.method)?;
        Ok((account, Proof::UseOnly(digest, outsider)))
    }

    async fn by_credential(
        &self,
        state: &State,
        tenant: &str,
        id: &str,
    ) -> Result<(Arc<Account>, Proof)> {
        check_private(&state.config)?;
        let id = parse_session_id(id).ok_or_else(unknown)?;
        let is_stored = async {
            let Some(store) = &state.store else { return Ok(false) };
            store.scope(tenant, id).is_open().await
        };
        let account = issuing_account(state, tenant, is_stored).await?.ok_or_else(unknown)?;
        let session = state.registry.session(&account, id).await.map_err(|refusal| {
            if refusal.reason == Reason::UnknownSession { unknown() } else { refusal }
        })?;
        let digest = token_digest(&self.token);
        let grant = find_grant(state, &session, &digest).await?;
        check_role(grant.role, &self.method)?;
        match self.session {
            Some(other) if other != id => Err(Session::unknown(other)),
            _ => Ok((account, Proof::Credential(digest, grant))),
        }
    }
}

/// The account of the tenant that a credential names. A certified tenant may not have called since
/// the server started, so the store vouches for it if what the credential is for `is_stored`.
async fn issuing_account(
    state: &State,
    tenant: &str,
    is_stored: impl Future<Output = Result<bool>>,
) -> Result<Option<Arc<Account>>> {
    let known = state.tenants.named(tenant);
    if known.is_none()
        && state.config.certifies_tenants()
        && is_tenant_name(tenant)
        && is_stored.await?
    {
        return Ok(Some(state.tenants.enrol(tenant)));
    }
    Ok(known)
}

/// Attaches the caller's [`Identity`].
pub(crate) fn check(
    state: Arc<State>,
    mut request: Request<Body>,
) -> BoxFuture<'static, Result<Request<Body>>> {
    let claims = Claims::of(&request);
    Box::pin(async move {
        request.extensions_mut().insert(claims.identify(&state).await?);
        Ok(request)
    })
}
