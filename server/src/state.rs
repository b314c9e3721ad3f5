//! The server's parts, put together. Only the API and the background tasks see all of them.

use std::sync::Arc;

use hearth_schemes::Refusal;
use tokio_util::sync::CancellationToken;

use crate::Config;
use crate::catalog::Catalogs;
use crate::config::bytes;
use crate::engine::Compute;
use crate::jobs::evaluate::Evaluator;
use crate::jobs::planning::Planners;
use crate::objects::Evictor;
use crate::quota::Quota;
use crate::session::{Registry, Sessions};
use crate::store::Store;
use crate::tenants::Tenants;

pub(crate) struct State {
    pub config: Config,
    pub tenants: Tenants,
    pub store: Option<Store>,
    pub compute: Arc<Compute>,
    pub planners: Arc<Planners>,
    pub evictor: Arc<Evictor>,
    pub evaluator: Evaluator,
    pub registry: Registry,
    pub catalogs: Catalogs,
    /// Host memory for the requests that are under way.
    pub request_bytes: Quota,
    /// Cancelled when the server begins to stop.
    pub draining: CancellationToken,
}

impl State {
    pub fn new(config: &Config, store: Option<Store>) -> anyhow::Result<Self> {
        let compute = Arc::new(Compute::start(config)?);
        let tenants = Tenants::open(config, compute.main.memory.budget())?;
        let request_bytes = Quota::new(bytes(config.request_memory));
        let planners = Arc::new(Planners::new(config, &compute, request_bytes.clone()));
        let sessions = Arc::new(Sessions::new(config.max_sessions));
        let evictor = Arc::new(Evictor::new(compute.clone(), sessions.clone()));
        let evaluator = Evaluator {
            compute: compute.clone(),
            planners: planners.clone(),
            evictor: evictor.clone(),
        };
        let registry = Registry {
            config: config.clone(),
            store: store.clone(),
            sessions,
            planners: planners.clone(),
            evictor: evictor.clone(),
        };
        Ok(Self {
            config: config.clone(),
            tenants,
            catalogs: Catalogs::new(
                store.clone(),
                compute.clone(),
                planners.clone(),
                evictor.clone(),
            ),
            store,
            compute,
            planners,
            evictor,
            evaluator,
            registry,
            request_bytes,
            draining: CancellationToken::new(),
        })
    }

    pub fn is_store_failing(&self) -> bool {
        self.store.as_ref().is_some_and(|store| !store.is_sound())
    }

    /// Counts a refusal that is about to be sent. Only its kind is logged.
    pub fn note(&self, refusal: &Refusal) {
        self.compute.metrics.record_refusal(refusal.reason);
        tracing::debug!(reason = refusal.reason.name(), "refused");
    }

    pub fn status(&self, refusal: Refusal) -> tonic::Status {
        self.note(&refusal);
        hearth_proto::to_status(refusal)
    }
}
