//! Everything that handlers share.

use hearth_schemes::Refusal;
use tokio_util::sync::CancellationToken;

use crate::compute::Compute;
use crate::config::bytes;
use crate::fair_queue::FairQueue;
use crate::hashers::Hashers;
use crate::meter::Meter;
use crate::session::{Pressure, Sessions};
use crate::store::Store;
use crate::tenants::Tenants;
use crate::{Config, planning};

pub(crate) struct State {
    pub config: Config,
    pub tenants: Tenants,
    pub store: Option<Store>,
    pub compute: Compute,
    pub sessions: Sessions,
    pub planners: FairQueue,
    pub pressure: Pressure,
    pub hashers: Hashers,
    /// Host memory for the requests that are under way.
    pub request_bytes: Meter,
    /// Cancelled when the server begins to stop.
    pub draining: CancellationToken,
}

impl State {
    pub fn new(config: &Config, store: Option<Store>) -> anyhow::Result<Self> {
        Ok(Self {
            config: config.clone(),
            tenants: Tenants::open(config)?,
            store,
            compute: Compute::start(config)?,
            sessions: Sessions::new(config.max_sessions),
            planners: planning::queue(),
            pressure: Pressure::new(),
            hashers: Hashers::new(),
            request_bytes: Meter::new(bytes(config.request_memory)),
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
