//! One session's part of the store.

use futures_util::{StreamExt, TryStreamExt};
use hearth_proto::stored::{Blob, Expiry, Record, seal, unseal};
use hearth_proto::v1;
use hearth_schemes::{Result, ensure, refusal};
use object_store::path::Path;
use object_store::{Error, ObjectStoreExt, PutMode};
use prost::Message;

use super::{Store, failed};

/// A conflict whose winner cannot be read is tried again this often.
const CREATE_ATTEMPTS: usize = 4;

#[derive(Clone)]
pub(crate) struct Shelf {
    pub(super) store: Store,
    folder: Path,
}

/// `None` for a file that is not there.
pub(super) fn found<T>(outcome: object_store::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some).map_err(failed),
    }
}

impl Shelf {
    pub(super) fn new(store: Store, folder: Path) -> Self {
        Self { store, folder }
    }

    fn path<const N: usize>(&self, parts: [&str; N]) -> Path {
        self.folder.parts().chain(parts.map(Into::into)).collect()
    }

    pub(super) fn data_path(&self, name: &[u8]) -> Path {
        self.path(["data", &hex::encode(name)])
    }

    async fn read<T: Message + Default>(&self, path: &Path) -> Result<Option<T>> {
        let bytes = found(async { self.store.files.get(path).await?.bytes().await }.await)?;
        bytes.map(|bytes| unseal(&bytes)).transpose()
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(found(self.store.files.head(path).await)?.is_some())
    }

    async fn replace(&self, path: &Path, message: &impl Message) -> Result<()> {
        self.store.files.put(path, seal(message).into()).await.map(drop).map_err(failed)
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        found(self.store.files.delete(path).await).map(drop)
    }

    /// Writes the file unless it exists, and returns whichever is there.
    async fn create<T: Message + Default>(&self, path: &Path, message: T) -> Result<T> {
        for _ in 0..CREATE_ATTEMPTS {
            match self
                .store
                .files
                .put_opts(path, seal(&message).into(), PutMode::Create.into())
                .await
            {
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

    pub async fn terms(&self) -> Result<Option<v1::CreateSessionRequest>> {
        self.read(&self.path(["terms"])).await
    }

    /// The expiry is written first and deleted last, so whatever else is here has one.
    pub async fn create_session(
        &self,
        terms: v1::CreateSessionRequest,
        expiry: u64,
    ) -> Result<v1::CreateSessionRequest> {
        self.create(&self.path(["expiry"]), Expiry { at: expiry }).await?;
        self.create(&self.path(["terms"]), terms).await
    }

    pub async fn expiry(&self) -> Result<Option<u64>> {
        Ok(self.read::<Expiry>(&self.path(["expiry"])).await?.map(|expiry| expiry.at))
    }

    pub async fn set_expiry(&self, at: u64) -> Result<()> {
        self.replace(&self.path(["expiry"]), &Expiry { at }).await
    }

    pub async fn is_closed(&self) -> Result<bool> {
        self.exists(&self.path(["closed"])).await
    }

    /// The tombstone stays until the session would have expired. The rest may be deleted after it.
    pub async fn close(&self) -> Result<()> {
        self.replace(&self.path(["closed"]), &()).await
    }

    /// Deletes every file but those named.
    pub async fn clear(&self, spared: &[&str]) -> Result<()> {
        let files: Vec<_> = self
            .store
            .files
            .list(Some(&self.folder))
            .map_ok(|file| file.location)
            .try_collect()
            .await
            .map_err(failed)?;
        let doomed: Vec<_> = files
            .into_iter()
            .filter(|path| !spared.iter().any(|name| *path == self.path([name])))
            .map(Ok)
            .collect();
        let mut deletions =
            self.store.files.delete_stream(futures_util::stream::iter(doomed).boxed());
        while let Some(deletion) = deletions.next().await {
            found(deletion)?;
        }
        Ok(())
    }

    /// Deletes all that is left of a session that has expired.
    pub async fn purge(&self) -> Result<()> {
        self.clear(&["expiry"]).await?;
        self.delete(&self.path(["expiry"])).await?;
        // A directory also has folders, and the partial files of a server that was killed.
        if let Some(root) = &self.store.folder {
            let _ = tokio::fs::remove_dir_all(root.join(self.folder.as_ref())).await;
        }
        Ok(())
    }

    pub async fn names(&self) -> Result<Vec<String>> {
        let files = self.store.files.list(Some(&self.path(["records"])));
        files
            .map_ok(|file| file.location.filename().unwrap_or_default().to_owned())
            .try_collect()
            .await
            .map_err(failed)
    }

    /// `None` if it was never made, or has been removed.
    pub async fn record(&self, name: &str) -> Result<Option<Record>> {
        let paths = [self.path(["gone", name]), self.path(["records", name])];
        let (is_gone, record) = tokio::join!(self.exists(&paths[0]), self.read(&paths[1]));
        if !is_gone? {
            return record;
        }
        // A removal was cut short. Replicas that have the record in memory keep it while it is listed.
        if !matches!(record, Ok(None)) {
            self.delete(&paths[1]).await?;
        }
        Ok(None)
    }

    /// Returns whichever record has that name afterwards. The loser's data is deleted.
    pub async fn create_record(&self, name: &str, record: Record) -> Result<Record> {
        let (own, path) = (record.data.clone(), self.path(["records", name]));
        let mut winner = Some(self.create(&path, record).await?);
        // Looking first would miss a removal between the look and the write.
        if self.exists(&self.path(["gone", name])).await? {
            self.delete(&path).await?;
            winner = None;
        }
        if let Some(own) =
            own.filter(|own| winner.as_ref().and_then(|winner| winner.data.as_ref()) != Some(own))
        {
            self.discard(&own).await;
        }
        winner.ok_or_else(|| {
            refusal!(AlreadyExists, "this idempotency key made an object that has been released")
        })
    }

    /// The tombstone comes first, so that no retry can bring the record back.
    pub async fn remove_record(&self, name: &str) -> Result<()> {
        self.replace(&self.path(["gone", name]), &()).await?;
        self.delete(&self.path(["records", name])).await
    }

    /// Data that cannot be deleted now goes with its session.
    pub async fn discard(&self, blob: &Blob) {
        let _ = self.delete(&self.data_path(&blob.name)).await;
    }

    pub async fn check_open(&self) -> Result<()> {
        ensure!(
            !self.is_closed().await?,
            AlreadyExists,
            "a session of this id was closed; choose another id"
        );
        Ok(())
    }
}
