//! What a call's headers say: who is asking, in which session, and until when.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use hearth_proto::{SESSION_HEADER, parse_session_id};
use hearth_schemes::{Result, refusal};
use tonic::Request;

use crate::api::connections::Peer;
use crate::api::middleware::admission::Admission;
use crate::api::middleware::deadline::Deadline;
use crate::api::middleware::identity::Identity;
use crate::catalog::{Access, Reach};
use crate::engine::scheduler::Caller;
use crate::jobs::Job;
use crate::jobs::evaluate::Requester;
use crate::objects::Object;
use crate::session::Session;
use crate::state::State;
use crate::tenants::MemoryPermit;

#[derive(Clone)]
pub(super) struct Call {
    pub state: Arc<State>,
    pub caller: Caller,
    pub identity: Identity,
    pub admission: Arc<Admission>,
    session: Option<u128>,
}

/// Data that gives its memory's permit back when the last of it is dropped.
struct Charged {
    data: Bytes,
    _permit: Option<MemoryPermit>,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Call {
    pub fn new<T>(state: Arc<State>, request: &Request<T>) -> Result<Self> {
        let passed = request
            .extensions()
            .get::<Identity>()
            .cloned()
            .zip(request.extensions().get().cloned());
        let (identity, admission) =
            passed.ok_or_else(|| refusal!(Internal, "the call passed no middleware"))?;
        let header = request.metadata().get(SESSION_HEADER);
        let session = header.and_then(|value| value.to_str().ok()).and_then(parse_session_id);
        let session = session.map(|id| identity.session_id(id));
        let deadline = request.extensions().get().map(|&Deadline(at)| at);
        let mut client = DefaultHasher::new();
        let peer = || request.extensions().get::<Peer>().map(|peer| peer.address);
        session.ok_or_else(peer).hash(&mut client);
        let caller = Caller { tenant: identity.account.tenant, client: client.finish(), deadline };
        Ok(Self { state, caller, identity, admission, session })
    }

    pub fn session_id(&self) -> Result<u128> {
        self.session.ok_or_else(|| {
            refusal!(
                InvalidInput,
                "the {SESSION_HEADER} header must hold the session's id, as 32 hexadecimal digits"
            )
        })
    }

    pub async fn session(&self) -> Result<Arc<Session>> {
        let session =
            self.state.registry.session(&self.identity.account, self.session_id()?).await?;
        self.identity.confirm(&self.state, &session).await.map(|()| session)
    }

    /// What a job that runs no program needs to run for this call.
    pub fn job(&self) -> Job {
        let State { compute, config, .. } = &*self.state;
        Job { compute: compute.clone(), caller: self.caller, allow_insecure: config.allow_insecure }
    }

    /// As much of its tenant's catalog as the caller may use.
    pub fn catalog(&self) -> Access {
        let catalog = self.state.catalogs.of(&self.identity.account);
        let reach = match self.identity.outsider() {
            Some(outsider) => Reach::Only(outsider.item.clone()),
            None if self.identity.grant().is_some() => Reach::Nothing,
            None => Reach::Everything,
        };
        Access { catalog, reach }
    }

    /// The caller, as the sender of a program.
    pub async fn requester(&self) -> Result<Requester> {
        let session = self.session().await?;
        Ok(Requester {
            creator: self.identity.creator(&session),
            session,
            caller: self.caller,
            is_guest: self.identity.grant().is_some(),
            catalog: self.catalog(),
        })
    }

    /// The object that a request's bytes name, on the device for as long as it is held.
    pub async fn pin(&self, handle: &[u8]) -> Result<Arc<Object>> {
        let session = self.session().await?;
        session.find(handle).await?.1.pin(&self.state.compute, &session, self.caller).await
    }

    /// The data of the message that has just come from a stream.
    pub fn charged(&self, data: Bytes) -> Bytes {
        Bytes::from_owner(Charged { data, _permit: self.admission.take_permit() })
    }
}
