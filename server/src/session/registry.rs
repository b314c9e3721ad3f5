//! The open sessions, by tenant and id.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hearth_proto::{decode_fingerprint, decode_system, required, v1};
use hearth_schemes::units::counted;
use hearth_schemes::{Reason, Refusal, Result, ensure, refusal};
use parking_lot::RwLock;

use super::name::new_epoch;
use super::refresh::Freshness;
use super::scheme::Schemes;
use super::unloaded::Unloaded;
use super::{Lifetime, Session, now};
use crate::Config;
use crate::engine::scheduler::policy::Tenant;
use crate::jobs::planning::Planners;
use crate::objects::Evictor;
use crate::quota::Quota;
use crate::store::Store;
use crate::tenants::{Account, is_outsiders_session};

/// How long a close waits for the session's files to be deleted.
const CLEARING_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Sessions {
    open: RwLock<HashMap<(Tenant, u128), Arc<Session>>>,
    schemes: Arc<Schemes>,
    count: Quota,
    pub(super) unloaded: Unloaded,
}

impl Sessions {
    pub fn new(limit: usize) -> Self {
        Self {
            open: RwLock::default(),
            schemes: Arc::default(),
            count: Quota::new(limit),
            unloaded: Unloaded::default(),
        }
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
        let key = (session.account.tenant, session.id);
        let session = self.open.write().entry(key).or_insert_with(|| session.into()).clone();
        self.unloaded.forget(&session.account, session.id);
        session
    }

    /// Its memory is freed once its calls have finished.
    fn forget(&self, session: &Arc<Session>) {
        let mut open = self.open.write();
        let key = (session.account.tenant, session.id);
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
            Reason::DataLoss => {
                refusal.at(format_args!("session {id:032x} can only be restored or closed"))
            }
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
        let scope =
            self.store.as_ref().ok_or_else(|| Session::unknown(id))?.scope(&account.name, id);
        let (session_config, expires_at) = tokio::join!(scope.session_config(), scope.expires_at());
        let expires_at = expires_at?;
        if expires_at.is_some_and(|at| at < now()) {
            return Err(Session::unknown(id));
        }
        let (session_config, expires_at) =
            session_config?.zip(expires_at).ok_or_else(|| Session::unknown(id))?;
        scope.check_records_present().await?;
        self.count_for_outsider(account, id).await?;
        let built = self
            .build_session(account, id, session_config, expires_at, Freshness::default())
            .await?;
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
        session_config: v1::CreateSessionRequest,
        expires_at: u64,
        freshness: Freshness,
    ) -> Result<Session> {
        let acquire = |quota: &Quota, whose| {
            quota.acquire(1).ok_or_else(|| {
                refusal!(
                    OutOfCapacity,
                    "{whose} has its limit of {}; close some",
                    counted(quota.limit() as u64, "session")
                )
            })
        };
        let (allotment, whose) = match account.outsider_allotment(id) {
            Some(allotment) => (allotment, "this token"),
            None => (account.allotment(), "this tenant"),
        };
        let tenants_permit = match self.sessions.unloaded.contains(account, id) {
            // The session has its place already, and gives that up once it is loaded.
            true => allotment.sessions.force_acquire(1),
            false => acquire(&allotment.sessions, whose)?,
        };
        let _quotas = [tenants_permit, acquire(&self.sessions.count, "the server")?];
        let is_keyless =
            session_config.parameters.is_none() && session_config.key_fingerprint.is_empty();
        if !is_keyless {
            required(session_config.parameters.as_ref(), "parameters")?;
            decode_fingerprint(&session_config.key_fingerprint)?;
        }
        let tenant = account.tenant;
        let allow_insecure = self.config.allow_insecure;
        let scheme = self.evictor.with_free_memory(tenant, || {
            let schemes = self.sessions.schemes.clone();
            let parameters = session_config.parameters.clone();
            self.planners.plan(account, move |device, _turn| {
                schemes.load(
                    device,
                    tenant,
                    parameters.map(|given| decode_system(given, allow_insecure)).transpose()?,
                )
            })
        });
        let owner = match session_config.owner_digest.is_empty() {
            true => OnceLock::new(),
            false => session_config.owner_digest.clone().into(),
        };
        Ok(Session {
            id,
            account: account.clone(),
            allotment,
            scheme: scheme.await?,
            session_config,
            scope: self.store.as_ref().map(|store| store.scope(&account.name, id)),
            owner,
            expires_at: expires_at.into(),
            freshness,
            seat: Default::default(),
            listing: Default::default(),
            listing_turn: Default::default(),
            collection_turn: Default::default(),
            epoch: new_epoch(),
            has_lost_results: false.into(),
            has_issued: false.into(),
            bundle_handles: Default::default(),
            damaged_keys: Default::default(),
            objects: Default::default(),
            keys_and_credentials: Default::default(),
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
        let session_config = hearth_proto::session_config(request)?;
        let check = |found: &v1::CreateSessionRequest| {
            ensure!(
                *found == session_config,
                AlreadyExists,
                "session {id:032x} exists with other parameters, another key or another owner"
            );
            Result::Ok(())
        };
        match self.session(account, id).await {
            Err(refusal) if refusal.reason == Reason::UnknownSession => {}
            outcome => {
                return outcome
                    .and_then(|session| check(&session.session_config).map(|()| session));
            }
        }
        self.count_before_creation(account, id).await?;
        let freshness = Freshness::of_new_session();
        let session =
            self.build_session(account, id, session_config.clone(), expires_at, freshness).await?;
        if let Some(scope) = &session.scope {
            check(&scope.create_session(session_config.clone(), expires_at).await?)?;
        }
        let session = self.sessions.insert(session);
        check(&session.session_config).map(|()| session)
    }

    /// Closes a session without loading it, so that neither damage nor a quota stands in the way.
    pub async fn close_session(&self, account: &Arc<Account>, id: u128) -> Result<()> {
        let scope = self.store.as_ref().map(|store| store.scope(&account.name, id));
        match &scope {
            Some(scope) if scope.is_open().await? => scope.close().await?,
            Some(_) => return Err(Session::unknown(id)),
            None => self.session(account, id).await.map(drop)?,
        }
        self.sessions.unloaded.forget(account, id);
        if let Some(session) = self.sessions.get(account, id) {
            session.set_expiry(0);
            self.sessions.forget(&session);
        }
        if let Some(scope) = scope {
            // What is not deleted in this time goes in the background, or else at the next survey.
            let clearing = tokio::spawn(async move { scope.clear_contents().await });
            let _ = tokio::time::timeout(CLEARING_PATIENCE, clearing).await;
        }
        Ok(())
    }

    /// Closes the sessions of these use-only tokens, which have ended.
    pub async fn close_outsiders(&self, account: &Arc<Account>, grants: &[u128]) -> Result<()> {
        let is_theirs = |id| grants.iter().any(|&grant| is_outsiders_session(grant, id));
        if grants.is_empty() {
            return Ok(());
        }
        for summary in self.overview_of(account, is_theirs).await? {
            match self.close_session(account, summary.id).await {
                Err(refusal) if refusal.reason == Reason::UnknownSession => {}
                outcome => outcome?,
            }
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
