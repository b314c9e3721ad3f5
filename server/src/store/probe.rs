//! Watching whether the store works, for the health check and so that no call hangs with it.

use std::time::Duration;

use futures_util::FutureExt;
use hearth_schemes::Result;
use object_store::{Error, ObjectStoreExt};
use tokio::time::{sleep, timeout};

use super::folder::Folder;
use super::{PROBE, Store, bucket, failed, unavailable};
use crate::tasks::blocking;

const INTERVAL: Duration = Duration::from_secs(2);

/// A store that takes longer than this over an empty file is taken to hang.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq)]
pub(super) enum Condition {
    /// It may be full, since its tenants must then be let in to free room.
    Sound,
    /// It refuses writes, for this reason. Operations are still tried.
    Failing(String),
    /// It hangs or has vanished. Operations fail without being tried.
    Unreachable(&'static str),
}

fn probe_folder(folder: &Folder) -> Condition {
    if let Some(cause) = folder.absence() {
        return Condition::Unreachable(cause);
    }
    match folder.check_writable() {
        Ok(()) => Condition::Sound,
        Err(error) => Condition::Failing(error.to_string()),
    }
}

impl Store {
    pub fn is_sound(&self) -> bool {
        *self.condition.borrow() == Condition::Sound
    }

    /// Runs an operation on the files, unless the store is unreachable or becomes so meanwhile.
    pub(super) async fn attempt<T>(&self, operation: impl Future<Output = T>) -> Result<T> {
        let mut condition = self.condition.subscribe();
        let lost = condition.wait_for(|now| matches!(now, Condition::Unreachable(_))).map(drop);
        tokio::select! {
            biased;
            () = lost => Err(unavailable()),
            outcome = operation => Ok(outcome),
        }
    }

    /// Refuses a directory that has vanished since the last probe.
    pub(super) async fn check_present(&self) -> Result<()> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        let absence = self.attempt(blocking(move || Ok(folder.absence()))).await??;
        absence.map_or(Ok(()), |cause| Err(failed(cause)))
    }

    async fn probe(&self) -> Condition {
        if let Some(folder) = self.folder.clone() {
            let condition = blocking(move || Ok(probe_folder(&folder))).await;
            return condition.unwrap_or_else(|refusal| Condition::Failing(refusal.message));
        }
        let outcome = match bucket::create_probe(&self.files).await {
            // S3 servers have no common error for being full, but one that is still answers reads.
            Err(Error::Generic { .. }) => self.files.head(&PROBE.into()).await.map(drop),
            outcome => outcome.map(drop),
        };
        outcome.map_or_else(|error| Condition::Failing(error.to_string()), |()| Condition::Sound)
    }

    /// Probes the store until this is dropped, and logs when it fails or recovers.
    pub async fn watch(&self) {
        loop {
            sleep(INTERVAL).await;
            let probed = timeout(PATIENCE, self.probe()).await;
            let condition = probed.unwrap_or(Condition::Unreachable("it does not answer"));
            let cause = match &condition {
                Condition::Sound => None,
                Condition::Failing(cause) => Some(cause.as_str()),
                Condition::Unreachable(cause) => Some(*cause),
            };
            match (self.is_sound(), cause) {
                (true, Some(cause)) => {
                    tracing::error!(cause, "not serving, since the store failed")
                }
                (false, None) => tracing::info!("the store works again"),
                _ => {}
            }
            self.condition.send_replace(condition);
        }
    }
}
