//! Everything that handlers share.

use hearth_schemes::Refusal;

use crate::Config;
use crate::compute::Compute;
use crate::config::bytes;
use crate::hashers::Hashers;
use crate::meter::Meter;
use crate::session::{Pressure, Sessions};
use crate::store::Store;
use crate::tenants::Tenants;

pub(crate) struct State {
    pub config: Config,
    pub tenants: Tenants,
    pub store: Option<Store>,
    pub compute: Compute,
    pub sessions: Sessions,
    pub pressure: Pressure,
    pub hashers: Hashers,
    /// Host memory for the requests that are under way.
    pub request_bytes: Meter,
}

impl State {
    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        let store = match &config.store {
            Some(location) => Some(Store::open(location).await?),
            None => None,
        };
        Ok(Self {
            config: config.clone(),
            tenants: Tenants::open(config)?,
            store,
            compute: Compute::start(config)?,
            sessions: Sessions::new(config.max_sessions),
            pressure: Pressure::default(),
            hashers: Hashers::new(),
            request_bytes: Meter::new(bytes(config.request_memory)),
        })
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
