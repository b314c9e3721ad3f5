//! The open sessions, by tenant and id.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use hearth_proto::{decode_fingerprint, decode_system, required, v1};
use hearth_schemes::{Reason, Result, ensure, refusal};
use parking_lot::RwLock;

use super::lifetime::{Lifetime, expiry};
use super::name::new_epoch;
use super::scheme::Schemes;
use super::{Session, now};
use crate::meter::Meter;
use crate::scheduler::policy::Tenant;
use crate::state::State;
use crate::tenants::Account;

pub(crate) struct Sessions {
    open: RwLock<HashMap<(Tenant, u128), Arc<Session>>>,
    schemes: Arc<Schemes>,
    count: Meter,
}

impl Sessions {
    pub fn new(limit: usize) -> Self {
        Self { open: RwLock::default(), schemes: Arc::default(), count: Meter::new(limit) }
    }

    pub fn count(&self) -> usize {
        self.open.read().len()
    }

    pub fn all(&self) -> Vec<Arc<Session>> {
        self.open.read().values().cloned().collect()
    }

    /// Another call may have got there first.
    fn insert(&self, session: Session) -> Arc<Session> {
        self.open
            .write()
            .entry((session.account.tenant, session.id))
            .or_insert_with(|| session.into())
            .clone()
    }

    /// Its memory is freed once its calls have finished.
    fn forget(&self, session: &Arc<Session>) {
        let (mut open, key) = (self.open.write(), (session.account.tenant, session.id));
        if open.get(&key).is_some_and(|known| Arc::ptr_eq(known, session)) {
            open.remove(&key);
        }
    }
}

impl State {
    /// An open session: from memory, or else from the store.
    pub async fn session(&self, account: &Arc<Account>, id: u128) -> Result<Arc<Session>> {
        let cached = self.sessions.open.read().get(&(account.tenant, id)).cloned();
        let session = match cached {
            Some(session) => session,
            None => Box::pin(self.load_session(account, id)).await?,
        };
        session.freshen().await?;
        if session.has_ended() {
            self.sessions.forget(&session);
            return Err(Session::unknown(id));
        }
        Ok(session)
    }

    async fn load_session(&self, account: &Arc<Account>, id: u128) -> Result<Arc<Session>> {
        let shelf =
            self.store.as_ref().ok_or_else(|| Session::unknown(id))?.shelf(&account.name, id);
        let read = tokio::try_join!(shelf.terms(), shelf.expiry(), shelf.is_closed());
        match read.map_err(|refusal| refusal.at("the session"))? {
            (Some(terms), Some(at), false) if now() <= at => Ok(self
                .sessions
                .insert(self.build_session(account, id, terms, Lifetime::new(at, None)).await?)),
            _ => Err(Session::unknown(id)),
        }
    }

    async fn build_session(
        &self,
        account: &Arc<Account>,
        id: u128,
        terms: v1::CreateSessionRequest,
        lifetime: Lifetime,
    ) -> Result<Session> {
        let claim = |meter: &Meter, whose| {
            meter.claim(1).ok_or_else(|| {
                refusal!(
                    OutOfCapacity,
                    "{whose} has its limit of {} sessions; close some",
                    meter.limit()
                )
            })
        };
        let _quotas =
            [claim(&account.sessions, "this tenant")?, claim(&self.sessions.count, "the server")?];
        let is_keyless = terms.parameters.is_none() && terms.key_fingerprint.is_empty();
        if !is_keyless {
            required(terms.parameters.as_ref(), "parameters")?;
            decode_fingerprint(&terms.key_fingerprint)?;
        }
        let (tenant, allow_insecure) = (account.tenant, self.config.allow_insecure);
        let scheme = self.with_room(|| {
            let (schemes, parameters) = (self.sessions.schemes.clone(), terms.parameters.clone());
            self.compute.plan(move |device| {
                schemes.load(
                    device,
                    tenant,
                    parameters.map(|given| decode_system(given, allow_insecure)).transpose()?,
                )
            })
        });
        Ok(Session {
            id,
            account: account.clone(),
            scheme: scheme.await?,
            terms,
            shelf: self.store.as_ref().map(|store| store.shelf(&account.name, id)),
            lifetime,
            epoch: new_epoch(),
            has_lost_results: false.into(),
            slots: Default::default(),
            _quotas,
        })
    }

    /// Repeating a creation gives the same session.
    pub async fn create_session(
        &self,
        account: &Arc<Account>,
        id: u128,
        request: v1::CreateSessionRequest,
    ) -> Result<Arc<Session>> {
        let expires_at = expiry(&self.config, request.lifetime_seconds)?;
        let terms = hearth_proto::session_terms(request)?;
        let check = |found: &v1::CreateSessionRequest| {
            ensure!(
                *found == terms,
                AlreadyExists,
                "session {id:032x} exists with other parameters or another key"
            );
            Result::Ok(())
        };
        match self.session(account, id).await {
            Err(refusal) if refusal.reason == Reason::UnknownSession => {}
            outcome => return outcome.and_then(|session| check(&session.terms).map(|()| session)),
        }
        let lifetime = Lifetime::new(expires_at, Some(Instant::now()));
        let session = self.build_session(account, id, terms.clone(), lifetime).await?;
        if let Some(shelf) = &session.shelf {
            if shelf.expiry().await?.is_some_and(|at| at < now()) {
                shelf.purge().await?;
            }
            shelf.check_open().await?;
            check(&shelf.create_session(terms.clone(), expires_at).await?)?;
        }
        let session = self.sessions.insert(session);
        check(&session.terms).map(|()| session)
    }

    pub async fn close_session(&self, session: Arc<Session>) -> Result<()> {
        if let Some(shelf) = session.shelf.clone() {
            shelf.close().await?;
            tokio::spawn(async move { shelf.clear(&["expiry", "closed"]).await });
        }
        session.end();
        self.sessions.forget(&session);
        Ok(())
    }

    /// Lets go of a session that has expired, or that another replica has closed.
    pub async fn review(&self, session: &Arc<Session>) {
        if session.freshen().await.is_ok() && session.has_ended() {
            self.sessions.forget(session);
        }
    }
}
