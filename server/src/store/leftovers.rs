//! Collecting what killed servers left in a directory: partial files, and pending data.
//!
//! A running server has such files too, for its uploads and its spilled results. So they are taken
//! only from a moment when no other server was using the directory, and no clock is trusted.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use hearth_schemes::Result;

use super::folder::{self, Folder};
use super::scope::{DATA, LEAVING, NOTICES, PENDING, RECORDS, TOMBSTONES};
use super::{ScopedStore, Store};

/// Each session's pending data whose writers have gone, so that no new record can name it.
#[derive(Default)]
pub(crate) struct Leftovers(Vec<(ScopedStore, HashSet<String>)>);

/// Deletes a session's partial files and notices, and returns the names of its pending data.
fn sweep(session: &Path) -> io::Result<HashSet<String>> {
    folder::remove(&session.join(NOTICES))?;
    folder::remove(&session.join(LEAVING))?;
    for part in ["", RECORDS, TOMBSTONES, DATA] {
        let directory = session.join(part);
        for name in folder::entries(&directory)?.iter().filter(|name| folder::is_partial(name)) {
            folder::remove(&directory.join(name))?;
        }
    }
    // It is empty if its creation was cut short.
    let _ = std::fs::remove_dir(session);
    Ok(folder::entries(&session.join(PENDING))?.into_iter().collect())
}

impl Store {
    /// Makes this server one of the directory's users.
    pub(super) async fn join(&self, folder: &Arc<Folder>) -> anyhow::Result<Leftovers> {
        let mut leftovers = Leftovers::default();
        folder.check_writable()?;
        if folder.try_lock_alone()? {
            // A session that cannot be swept is logged, and must not keep the others from being served.
            let scopes = [self.scopes().await, self.catalogs().await];
            for scope in scopes.into_iter().flatten().flatten() {
                let session = folder.path(&scope.prefix);
                if let Ok(pending) = scope.locally(move || sweep(&session)).await {
                    leftovers.0.push((scope, pending));
                }
            }
        }
        let folder = folder.clone();
        tokio::task::spawn_blocking(move || folder.share_lock()).await?;
        Ok(leftovers)
    }
}

impl Leftovers {
    /// Deletes the pending data that no record names, and reports any other such data. This reads
    /// every record, so it runs while serving.
    pub async fn collect(self) {
        for (scope, pending) in self.0 {
            // A record that cannot be read might name any of the data, which then all stays.
            if pending.is_empty() || scope.settle(pending).await.is_ok() {
                let _ = scope.report_unnamed_data().await;
            }
        }
    }
}

impl ScopedStore {
    /// Deletes these marks, and the data of those that no record names.
    async fn settle(&self, pending: HashSet<String>) -> Result<()> {
        let mut unrecorded = pending.clone();
        for name in self.record_names().await? {
            if let Some(blob) = self.record(&name).await?.and_then(|record| record.data) {
                unrecorded.remove(&hex::encode(blob.name));
            }
        }
        for name in unrecorded {
            self.delete(&self.path(&[DATA, &name])).await?;
        }
        for name in pending {
            self.delete(&self.path(&[PENDING, &name])).await?;
        }
        Ok(())
    }
}
