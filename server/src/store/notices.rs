//! Notices: empty files by which a replica tells the others that their caches of a session are stale.
//!
//! A replica replaces its notice with each change, so there are few, however much the session holds.

use std::collections::BTreeSet;
use std::time::Instant;

use hearth_schemes::Result;
use tokio::sync::Mutex;

use super::scope::NOTICES;
use super::{ScopedStore, folder};

/// The names of the notices that other replicas have posted. Any change of theirs changes the set.
pub(crate) type Notices = BTreeSet<String>;

/// One replica's part in a session's notices.
pub(super) struct Announcer {
    /// What the names of this replica's notices start with.
    prefix: String,
    latest: Mutex<Option<Posted>>,
}

struct Posted {
    name: String,
    begun_at: Instant,
}

impl Announcer {
    pub fn new() -> Self {
        Self { prefix: format!("{:016x}-", rand::random::<u64>()), latest: Mutex::default() }
    }
}

impl ScopedStore {
    pub async fn others_notices(&self) -> Result<Notices> {
        let names = self.names(NOTICES).await?.into_iter();
        Ok(names.filter(|name| !name.starts_with(&self.announcer.prefix)).collect())
    }

    /// Tells the other replicas of a change that has been made. Concurrent changes share a notice.
    pub async fn announce(&self) -> Result<()> {
        let changed_at = Instant::now();
        let mut latest = self.announcer.latest.lock().await;
        if latest.as_ref().is_some_and(|posted| posted.begun_at > changed_at) {
            return Ok(());
        }
        let name = format!("{}{:016x}", self.announcer.prefix, rand::random::<u64>());
        let posted = Posted { name, begun_at: Instant::now() };
        self.post(&posted.name).await?;
        if let Some(earlier) = latest.replace(posted) {
            // A notice that cannot be deleted does no harm.
            let _ = self.delete(&self.path(&[NOTICES, &earlier.name])).await;
        }
        Ok(())
    }

    async fn post(&self, name: &str) -> Result<()> {
        let Some(file) = self.local_path(&[NOTICES, name]) else {
            return self.mark(&self.path(&[NOTICES, name])).await;
        };
        self.store.check_present().await?;
        // No cache outlives the machine, so this need not wait for the disk.
        self.locally(move || folder::touch(&file)).await
    }
}
