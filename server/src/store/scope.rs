//! One session's or one catalog's part of the store, and the operations on its files.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_proto::parse_session_id;
use hearth_proto::stored::{seal, unseal};
use hearth_schemes::{Reason, Refusal, Result, refusal};
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStoreExt, PutMode, PutPayload};
use prost::Message;

use super::notices::Announcer;
use super::{Store, failed, folder};
use crate::tasks::blocking;

pub(super) const RECORDS: &str = "records";
pub(super) const TOMBSTONES: &str = "gone";
pub(super) const DATA: &str = "data";
pub(super) const NOTICES: &str = "notices";
pub(super) const PENDING: &str = "pending";
pub(super) const LEAVING: &str = "leaving";

/// A conflict whose winner cannot be read is tried again this often.
const CREATE_ATTEMPTS: usize = 4;

#[derive(Clone)]
pub(crate) struct ScopedStore {
    pub(super) store: Store,
    /// `TENANT/SESSION`, or `TENANT/catalog`.
    pub(super) prefix: Path,
    pub(super) announcer: Arc<Announcer>,
}

impl ScopedStore {
    pub(super) fn new(store: Store, tenant: &str, folder: &str) -> Self {
        let prefix = Path::from_iter([tenant, folder]);
        Self { store, prefix, announcer: Announcer::new().into() }
    }

    /// The id of its session, unless it is a catalog's.
    pub fn session(&self) -> Option<u128> {
        parse_session_id(self.prefix.filename()?)
    }

    pub(super) fn path(&self, parts: &[&str]) -> Path {
        self.prefix.parts().chain(parts.iter().map(|&part| part.into())).collect()
    }

    /// Where a file is on this machine, if the store is a directory.
    pub(super) fn local_path(&self, parts: &[&str]) -> Option<PathBuf> {
        Some(self.store.folder.as_ref()?.path(&self.path(parts)))
    }

    /// Runs an operation on one file. It gives `None` if the file is not there.
    pub(super) async fn found<T>(
        &self,
        operation: impl Future<Output = object_store::Result<T>>,
    ) -> Result<Option<T>> {
        match self.store.attempt(operation).await? {
            Err(Error::NotFound { .. }) => Ok(None),
            outcome => outcome.map(Some).map_err(failed),
        }
    }

    /// Runs an operation on a local directory, off the async threads.
    pub(super) async fn locally<T: Send + 'static>(
        &self,
        operation: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.store.attempt(async { blocking(|| operation().map_err(failed)).await }).await?
    }

    /// Logs and counts a file that is missing or damaged, and names it in the refusal.
    pub(super) fn report_damage(&self, file: &Path, refusal: Refusal) -> Refusal {
        if refusal.reason == Reason::DataLoss {
            tracing::error!(%file, "a stored file is missing or damaged");
            self.store.damage_found.fetch_add(1, Relaxed);
        }
        let within_session = file.as_ref().strip_prefix(self.prefix.as_ref()).unwrap_or_default();
        refusal.at(within_session.trim_start_matches('/'))
    }

    /// Logs, counts and names a file that should be there.
    pub(super) fn report_missing(&self, file: &Path) -> Refusal {
        self.report_damage(file, refusal!(DataLoss, "its stored copy is missing"))
    }

    pub(super) async fn read<T: Message + Default>(&self, path: &Path) -> Result<Option<T>> {
        let bytes = self.found(async { self.store.files.get(path).await?.bytes().await }).await?;
        let message = bytes.map(|bytes| unseal(&bytes)).transpose();
        message.map_err(|refusal| self.report_damage(path, refusal))
    }

    pub(super) async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.found(self.store.files.head(path)).await?.is_some())
    }

    pub(super) async fn put(&self, path: &Path, contents: PutPayload) -> Result<()> {
        self.store.check_present().await?;
        self.store.attempt(self.store.files.put(path, contents)).await?.map(drop).map_err(failed)
    }

    /// Writes a file whose existence is all that it says. It is empty, so a full disk takes it.
    pub(super) async fn mark(&self, path: &Path) -> Result<()> {
        self.put(path, PutPayload::new()).await
    }

    pub(super) async fn delete(&self, path: &Path) -> Result<()> {
        self.found(self.store.files.delete(path)).await.map(drop)
    }

    /// Writes the file unless it exists, and returns whichever is there.
    pub(super) async fn create<T: Message + Default>(&self, path: &Path, message: T) -> Result<T> {
        self.store.check_present().await?;
        for _ in 0..CREATE_ATTEMPTS {
            let put =
                self.store.files.put_opts(path, seal(&message).into(), PutMode::Create.into());
            match self.store.attempt(put).await? {
                Ok(_) => return Ok(message),
                Err(Error::AlreadyExists { .. }) => {}
                Err(error) => return Err(failed(error)),
            }
            if let Some(winner) = self.read(path).await? {
                return Ok(winner);
            }
        }
        Err(failed("a file can be neither created nor read"))
    }

    /// The whole files below one of the session's folders, at any depth.
    pub(super) async fn files(&self, folder: &[&str]) -> Result<Vec<ObjectMeta>> {
        let listing = self.store.files.list(Some(&self.path(folder)));
        self.store.attempt(listing.try_collect()).await?.map_err(failed)
    }

    /// The bytes in all of the session's whole files.
    pub async fn size(&self) -> Result<u64> {
        Ok(self.files(&[]).await?.iter().map(|file| file.size).sum())
    }

    /// The names of the whole files in one of the session's folders.
    pub(super) async fn names(&self, folder: &str) -> Result<Vec<String>> {
        // A bucket's listing has sizes and times too, which cost a directory a call for each file.
        if let Some(directory) = self.local_path(&[folder]) {
            let mut names = self.locally(move || folder::entries(&directory)).await?;
            names.retain(|name| !folder::is_partial(name));
            return Ok(names);
        }
        let files = self.files(&[folder]).await?;
        Ok(files.iter().filter_map(|file| file.location.filename()).map(str::to_owned).collect())
    }

    /// Deletes the empty folders that a session has left in a directory.
    pub(super) async fn prune(&self) {
        if let Some(directory) = self.local_path(&[]) {
            let _ = self.locally(move || folder::prune(&directory)).await;
        }
    }

    /// Deletes all that is below one of the session's folders, except the files named in `spared`.
    pub(super) async fn clear(&self, folder: &[&str], spared: &'static [&str]) -> Result<()> {
        // A directory also has partial files, which no listing shows.
        if let Some(directory) = self.local_path(folder) {
            let remove_all = move || {
                let mut names = folder::entries(&directory)?;
                names.retain(|name| !spared.contains(&name.as_str()));
                names.iter().try_for_each(|name| folder::remove(&directory.join(name)))
            };
            return self.locally(remove_all).await;
        }
        let mut doomed = Vec::new();
        for ObjectMeta { location, .. } in self.files(folder).await? {
            if !spared.contains(&location.filename().unwrap_or_default()) {
                doomed.push(Ok(location));
            }
        }
        let mut deletions = self.store.files.delete_stream(stream::iter(doomed).boxed());
        while let Some(deletion) = self.store.attempt(deletions.next()).await? {
            self.found(async { deletion }).await?;
        }
        Ok(())
    }
}
