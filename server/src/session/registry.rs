//! The open sessions, by tenant and id.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hearth_proto::{decode_fingerprint, decode_system, required, v1};
use hearth_schemes::{Reason, Refusal, Result, ensure, refusal};
use parking_lot::RwLock;

use super::name::new_epoch;
use super::refresh::Freshness;
use super::scheme::Schemes;
use super::{Lifetime, Session, now};
use crate::Config;
use crate::engine::scheduler::policy::Tenant;
use crate::jobs::planning::Planners;
use crate::objects::Evictor;
use crate::quota::Meter;
use crate::store::Store;
use crate::tenants::Account;

/// How long a close waits for the session's files to be deleted.
const CLEARING_PATIENCE: Duration = Duration::from_secs(2);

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

    pub fn get(&self, account: &Account, id: u128) -> Option<Arc<Session>> {
        self.open.read().get(&(account.tenant, id)).cloned()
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

/// What finds, creates and closes sessions, in memory and in the store.
pub(crate) struct Registry {
    pub config: Config,
    pub store: Option<Store>,
    pub sessions: Arc<Sessions>,
    pub planners: Arc<Planners>,
    pub evictor: Arc<Evictor>,
}

impl Registry {
    /// An open session: from memory, or else from the store.
    pub async fn session(&self, account: &Arc<Account>, id: u128) -> Result<Arc<Session>> {
        let name_damage = |refusal: Refusal| match refusal.reason {
            Reason::DataLoss => refusal.at(format_args!("session {id:032x} can only be closed")),
            _ => refusal,
        };
        let session = match self.sessions.get(account, id) {
            Some(session) => session,
            None => Box::pin(self.load_session(account, id)).await.map_err(name_damage)?,
        };
        session.freshen().await.map_err(name_damage)?;
        if session.has_ended() {
            self.sessions.forget(&session);
            return Err(Session::unknown(id));
        }
        Ok(session)
    }

    async fn load_session(&self, account: &Arc<Account>, id: u128) -> Result<Arc<Session>> {
        let shelf =
            self.store.as_ref().ok_or_else(|| Session::unknown(id))?.shelf(&account.name, id);
        let (terms, expires_at) = tokio::join!(shelf.terms(), shelf.expires_at());
        let expires_at =
            expires_at?.filter(|&at| now() <= at).ok_or_else(|| Session::unknown(id))?;
        let terms = terms?.ok_or_else(|| Session::unknown(id))?;
        let built =
            self.build_session(account, id, terms, expires_at, Freshness::default()).await?;
        let epoch = built.epoch;
        let session = self.sessions.insert(built);
        if session.epoch == epoch {
            let session = session.clone();
            tokio::spawn(async move { session.load_all().await });
        }
        Ok(session)
    }

    async fn build_session(
        &self,
        account: &Arc<Account>,
        id: u128,
        terms: v1::CreateSessionRequest,
        expires_at: u64,
        freshness: Freshness,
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
        let (allotment, whose) = match account.outsider_allotment(id) {
            Some(allotment) => (allotment, "this token"),
            None => (account.allotment(), "this tenant"),
        };
        let _quotas =
            [claim(&allotment.sessions, whose)?, claim(&self.sessions.count, "the server")?];
        let is_keyless = terms.parameters.is_none() && terms.key_fingerprint.is_empty();
        if !is_keyless {
            required(terms.parameters.as_ref(), "parameters")?;
            decode_fingerprint(&terms.key_fingerprint)?;
        }
        let (tenant, allow_insecure) = (account.tenant, self.config.allow_insecure);
        let scheme = self.evictor.with_room(tenant, || {
            let (schemes, parameters) = (self.sessions.schemes.clone(), terms.parameters.clone());
            self.planners.plan(account, move |device, _turn| {
                schemes.load(
                    device,
                    tenant,
                    parameters.map(|given| decode_system(given, allow_insecure)).transpose()?,
                )
            })
        });
        let owner = match terms.owner_digest.is_empty() {
            true => OnceLock::new(),
            false => terms.owner_digest.clone().into(),
        };
        Ok(Session {
            id,
            account: account.clone(),
            bytes: allotment.bytes,
            scheme: scheme.await?,
            terms,
            shelf: self.store.as_ref().map(|store| store.shelf(&account.name, id)),
            owner,
            expires_at: expires_at.into(),
            freshness,
            listing: Default::default(),
            listing_turn: Default::default(),
            collection_turn: Default::default(),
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
        let expires_at =
            Lifetime::new(request.lifetime_seconds, request.temporary)?.expiry(&self.config)?;
        let terms = hearth_proto::session_terms(request)?;
        let check = |found: &v1::CreateSessionRequest| {
            ensure!(
                *found == terms,
                AlreadyExists,
                "session {id:032x} exists with other parameters, another key or another owner"
            );
            Result::Ok(())
        };
        match self.session(account, id).await {
            Err(refusal) if refusal.reason == Reason::UnknownSession => {}
            outcome => return outcome.and_then(|session| check(&session.terms).map(|()| session)),
        }
        let freshness = Freshness::of_new_session();
        let session = self.build_session(account, id, terms.clone(), expires_at, freshness).await?;
        if let Some(shelf) = &session.shelf {
            check(&shelf.create_session(terms.clone(), expires_at).await?)?;
        }
        let session = self.sessions.insert(session);
        check(&session.terms).map(|()| session)
    }

    /// Closes a session without loading it, so that neither damage nor a quota stands in the way.
    pub async fn close_session(&self, account: &Arc<Account>, id: u128) -> Result<()> {
        let shelf = self.store.as_ref().map(|store| store.shelf(&account.name, id));
        match &shelf {
            Some(shelf) if shelf.is_open().await? => shelf.close().await?,
            Some(_) => return Err(Session::unknown(id)),
            None => self.session(account, id).await.map(drop)?,
        }
        if let Some(session) = self.sessions.get(account, id) {
            session.set_expiry(0);
            self.sessions.forget(&session);
        }
        if let Some(shelf) = shelf {
            // What is not deleted in this time goes in the background, or else at the next survey.
            let clearing = tokio::spawn(async move { shelf.clear_contents().await });
            let _ = tokio::time::timeout(CLEARING_PATIENCE, clearing).await;
        }
        Ok(())
    }

    /// Lets go of a session that has expired, or that another replica has closed.
    pub async fn review(&self, session: &Arc<Session>) {
        let is_unsure =
            session.freshen().await.is_err_and(|refusal| refusal.reason != Reason::DataLoss);
        if session.has_ended() && !is_unsure {
            self.sessions.forget(session);
        }
    }
}
