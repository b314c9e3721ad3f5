//! Hash groups and their tables, which are built on first use.

use std::sync::Arc;

use hearth_schemes::Result;
use hearth_schemes::hash::{self, Group, HashParameters, Hasher};
use tokio_util::sync::CancellationToken;

use super::Job;
use crate::tasks::blocking;

impl Job {
    /// The hasher for these parameters, from the cache or else newly built.
    pub async fn hasher(&self, parameters: HashParameters) -> Result<Arc<Hasher>> {
        hash::check(&parameters, self.allow_insecure)?;
        let engine = &self.compute.main;
        let is_shared = parameters.seed == [0; 32];
        let max_bytes = engine.memory.hash_table_bytes(is_shared);
        let layout = Hasher::layout(&parameters, max_bytes, engine.device.info().kind)?;
        let build = async {
            let group = self.derive_group(parameters).await?;
            engine
                .calculate(self.caller, move |recorder| Hasher::new(recorder, group, layout))
                .await
        };
        let key = ((!is_shared).then_some(self.caller.tenant), parameters);
        engine.memory.hashers.get(&key, layout.bytes(), build).await
    }

    /// Searches for a group's primes, and stops if the request goes away.
    async fn derive_group(&self, parameters: HashParameters) -> Result<Group> {
        let _turn = self.compute.prime_searches.acquire().await;
        let abandoned = CancellationToken::new();
        let _abandon_on_drop = abandoned.clone().drop_guard();
        blocking(move || Group::derive(&parameters, || !abandoned.is_cancelled())).await
    }
}
