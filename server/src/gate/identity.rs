//! Who is calling, and which methods they may call.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hearth_proto::stored::{Form, Record};
use hearth_proto::v1::Role;
use hearth_proto::{SESSION_HEADER, parse_session_id};
use hearth_schemes::{Reason, Refusal, Result, ensure, refusal};
use subtle::ConstantTimeEq;
use tonic::body::Body;
use tonic::codegen::http::Request;

use super::method;
use crate::session::{Name, Session};
use crate::state::State;
use crate::tenants::{Account, TokenDigest, token_digest};

/// A credential's token is this, its tenant, its session and its secret, joined by dots.
const CREDENTIAL_PREFIX: &str = "hearth-session";

const ANY_CREDENTIAL: &[&str] = &["GetServerInfo", "DescribeSession", "Commit", "Release"];
const UPLOADING: &[&str] = &["Upload"];
const COMPUTING: &[&str] = &[
    "Describe",
    "List",
    "Persist",
    "Add",
    "Subtract",
    "Multiply",
    "Rotate",
    "Evaluate",
    "EvaluateStream",
    "Check",
    "MultiExp",
    "MatVec",
    "Retrieve",
];

#[derive(Clone, Copy)]
enum Proof {
    /// The server has no tokens.
    None,
    Token(TokenDigest),
    Credential(TokenDigest),
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub account: Arc<Account>,
    proof: Proof,
}

/// A new token for a session, and its digest.
pub(crate) fn new_credential(session: &Session) -> (String, TokenDigest) {
    let secret = hex::encode(rand::random::<[u8; 32]>());
    let token =
        format!("{CREDENTIAL_PREFIX}.{}.{:032x}.{secret}", session.account.name, session.id);
    let digest = token_digest(&token);
    (token, digest)
}

/// A credential is named by the first half of its digest.
pub(crate) fn credential_id(digest: &TokenDigest) -> u128 {
    u128::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

/// The same whatever was wrong, so that it tells nothing about what exists.
fn unknown() -> Refusal {
    refusal!(Unauthenticated, "the call needs a valid token, as `authorization: Bearer TOKEN`")
}

/// Refuses a credential that the session does not have, or whose issuer's token has been revoked.
async fn role(state: &State, session: &Session, digest: &TokenDigest) -> Result<Role> {
    let slot =
        session.lookup(Name::Credential(credential_id(digest))).await?.ok_or_else(unknown)?;
    if !bool::from(slot.record.origin.ct_eq(digest)) {
        return Err(unknown());
    }
    valid_role(state, session, &slot.record).ok_or_else(unknown)
}

/// The role of a credential's record, unless the token that issued it has been revoked.
pub(crate) fn valid_role(state: &State, session: &Session, record: &Record) -> Option<Role> {
    let Some(Form::Credential(role)) = record.form else { return None };
    if let Ok(issuer) = <&TokenDigest>::try_from(&record.maker[..]) {
        state
            .tenants
            .with_token(issuer)
            .filter(|account| account.tenant == session.account.tenant)?;
    }
    role.try_into().ok()
}

impl Identity {
    /// What objects record as their maker.
    pub fn maker(&self) -> Bytes {
        match &self.proof {
            Proof::Credential(digest) => Bytes::copy_from_slice(&digest[..16]),
            _ => Bytes::new(),
        }
    }

    /// What credentials record as their maker: the digest of the token that they end with.
    pub fn issuer(&self) -> Bytes {
        match &self.proof {
            Proof::Token(digest) => Bytes::copy_from_slice(digest),
            _ => Bytes::new(),
        }
    }

    /// Refuses a caller that has been revoked since its stream began.
    pub async fn confirm(&self, state: &State, session: &Session) -> Result<()> {
        match &self.proof {
            Proof::None => Ok(()),
            Proof::Token(digest) => state.tenants.with_token(digest).map(drop).ok_or_else(unknown),
            Proof::Credential(digest) => {
                state.tenants.named(&self.account.name).ok_or_else(unknown)?;
                role(state, session, digest).await.map(drop)
            }
        }
    }
}

async fn identify(
    state: &State,
    token: &str,
    method: &str,
    named_session: Option<u128>,
) -> Result<Identity> {
    ensure!(
        !state.tenants.is_faulty(),
        Unauthenticated,
        "the server's file of tokens is faulty, so it admits nobody; its log has the cause"
    );
    let digest = token_digest(token);
    let [CREDENTIAL_PREFIX, tenant, id, _] = token.splitn(4, '.').collect::<Vec<_>>()[..] else {
        let anonymous =
            state.tenants.anonymous().map(|account| Identity { account, proof: Proof::None });
        let named = || {
            state
                .tenants
                .with_token(&digest)
                .map(|account| Identity { account, proof: Proof::Token(digest) })
        };
        return anonymous.or_else(named).ok_or_else(unknown);
    };
    let (account, id) =
        state.tenants.named(tenant).zip(parse_session_id(id)).ok_or_else(unknown)?;
    let session = state.session(&account, id).await;
    let session = session.map_err(|refusal| {
        if refusal.reason == Reason::UnknownSession { unknown() } else { refusal }
    })?;
    let (allowed, name) = match role(state, &session, &digest).await? {
        Role::Upload => (UPLOADING, "an upload-only"),
        Role::Compute => (COMPUTING, "a compute-only"),
        Role::Unspecified => return Err(unknown()),
    };
    ensure!(
        ANY_CREDENTIAL.contains(&method) || allowed.contains(&method),
        PermissionDenied,
        "{name} credential cannot make this call"
    );
    match named_session {
        Some(other) if other != id => Err(Session::unknown(other)),
        _ => Ok(Identity { account, proof: Proof::Credential(digest) }),
    }
}

/// Attaches the caller's [`Identity`].
pub(crate) fn check(
    state: Arc<State>,
    mut request: Request<Body>,
) -> BoxFuture<'static, Result<Request<Body>>> {
    let header = |name| {
        request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    };
    let token = header("authorization")
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let (token, session) =
        (token.unwrap_or_default().1.trim().to_owned(), parse_session_id(header(SESSION_HEADER)));
    let method = method(&request).unwrap_or_default().to_owned();
    Box::pin(async move {
        request.extensions_mut().insert(identify(&state, &token, &method, session).await?);
        Ok(request)
    })
}
