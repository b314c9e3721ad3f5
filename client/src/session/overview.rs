//! Looking at sessions, and closing them, without joining them.

use std::time::{Duration, SystemTime};

use hearth_proto::{decode_handle, v1};

use super::{SessionId, SessionSecret};
use crate::retry::call;
use crate::{Client, Error, Result};

/// The last second of the year 9999, past which a date has no common form.
const LAST_DATE: u64 = 253_402_300_799;

/// How long a session lasts, and whether it is protected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionStatus {
    /// When it ends, unless it is renewed.
    pub expires_at: SystemTime,
    /// If not, anyone who knows its id is its owner, until it is [claimed](super::Session::claim).
    pub has_owner: bool,
}

/// A tenant's open sessions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionList {
    /// The name that the server knows the caller's tenant by.
    pub tenant: String,
    /// Those that expire soonest come first.
    pub sessions: Vec<SessionSummary>,
}

/// One of a tenant's sessions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionSummary {
    /// An anonymous caller is not told that of a session which has no owner.
    pub id: Option<SessionId>,
    /// What it takes of the server's store, or of its memory if it has no store.
    pub bytes: u64,
    /// Absent if the server's record of it is damaged.
    pub expires_at: Option<SystemTime>,
}

/// The time of a session's last second, as a server gave it.
pub(super) fn decode_expiry(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.min(LAST_DATE))
}

fn decode_summary(entry: v1::list_sessions_response::Entry) -> Result<SessionSummary> {
    let id = (!entry.id.is_empty()).then(|| decode_handle(&entry.id));
    Ok(SessionSummary {
        id: id.transpose().map_err(Error::protocol)?.map(SessionId),
        bytes: entry.bytes,
        expires_at: (entry.expires_at > 0).then(|| decode_expiry(entry.expires_at)),
    })
}

impl Client {
    /// Asks when a session ends, and whether it has an owner.
    pub async fn session_status(&self, id: SessionId) -> Result<SessionStatus> {
        let session =
            call!(self.in_session(id, None), describe_session, v1::DescribeSessionRequest {})?;
        Ok(SessionStatus {
            expires_at: decode_expiry(session.expires_at),
            has_owner: session.has_owner,
        })
    }

    /// Lists the tenant's sessions. A server that tells no callers apart answers only on loopback.
    pub async fn list_sessions(&self) -> Result<SessionList> {
        let reply = call!(self, list_sessions, v1::ListSessionsRequest {})?;
        let sessions = reply.sessions.into_iter().map(decode_summary).collect::<Result<_>>()?;
        Ok(SessionList { tenant: reply.tenant, sessions })
    }

    /// Closes a session as its owner, even one that is too damaged to be joined. Only a session that
    /// has no owner needs no `secret`.
    pub async fn close_session(&self, id: SessionId, secret: Option<&SessionSecret>) -> Result<()> {
        let request = v1::CloseSessionRequest { as_tenant: false };
        call!(self.in_session(id, secret), close_session, request).map(drop)
    }

    /// Closes any of the tenant's sessions, whoever owns it. That needs the tenant's token or
    /// certificate.
    pub async fn close_session_as_tenant(&self, id: SessionId) -> Result<()> {
        let request = v1::CloseSessionRequest { as_tenant: true };
        call!(self.in_session(id, None), close_session, request).map(drop)
    }
}
