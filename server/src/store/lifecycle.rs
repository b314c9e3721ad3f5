//! The files that say what a session is and how long it lasts.
//!
//! The expiry is written before all other files and deleted after them, so what a crash leaves of a
//! session still expires.

use bytes::Bytes;
use hearth_proto::stored::{Expiry, Owner, seal};
use hearth_proto::v1;
use hearth_schemes::{Reason, Result, ensure};
use object_store::path::Path;

use super::ScopedStore;
use super::scope::{DATA, RECORDS};
use crate::session::{Session, now};

const CONFIG_FILE: &str = "terms";
const EXPIRY: &str = "expiry";
const CLOSED: &str = "closed";
const OWNER: &str = "owner";

/// An expired session is deleted this many seconds later, in case clocks differ.
const CLOCK_MARGIN: u64 = 60;

impl ScopedStore {
    /// What creation fixed. It is `None` only if the session holds nothing, or was closed.
    pub async fn session_config(&self) -> Result<Option<v1::CreateSessionRequest>> {
        let path = self.path(&[CONFIG_FILE]);
        if let Some(session_config) = self.read(&path).await? {
            return Ok(Some(session_config));
        }
        let (records, data) = tokio::try_join!(self.names(RECORDS), self.settled_data())?;
        if (records.is_empty() && data.is_empty()) || self.is_closed().await? {
            return Ok(None);
        }
        // The second look is for a session that was being created during the first.
        self.read(&path).await?.map(Some).ok_or_else(|| self.report_missing(&path))
    }

    /// Refuses a session that has been closed or purged. What was written before this succeeds was
    /// written to an open session, so it is deleted by whoever closes that.
    pub(super) async fn check_open(&self) -> Result<()> {
        let Some(id) = self.session() else { return self.store.check_present().await };
        // A purge deletes the tombstone last, so one of the two looks sees it at any stage.
        if self.is_closed().await? {
            return Err(Session::unknown(id));
        }
        let path = self.path(&[CONFIG_FILE]);
        if self.exists(&path).await? {
            return Ok(());
        }
        self.store.check_present().await?;
        if self.is_closed().await? || !self.exists(&self.path(&[EXPIRY])).await? {
            return Err(Session::unknown(id));
        }
        Err(self.report_missing(&path))
    }

    /// Confirms that the session is open now that `file` is written, or else deletes that file.
    pub(super) async fn confirm_write(&self, file: &Path) -> Result<()> {
        match self.check_open().await {
            Err(refusal) if refusal.reason == Reason::UnknownSession => {
                self.delete(file).await?;
                self.prune().await;
                Err(refusal)
            }
            outcome => outcome,
        }
    }

    /// The digest of the secret that the session was claimed with, if it has been.
    pub async fn claimed_owner(&self) -> Result<Option<Bytes>> {
        Ok(self.read(&self.path(&[OWNER])).await?.map(|Owner { digest }| digest))
    }

    /// The digest of the session's secret, whether it was created or claimed with it.
    pub async fn owner(&self) -> Result<Option<Bytes>> {
        match self.session_config().await? {
            Some(session_config) if !session_config.owner_digest.is_empty() => {
                Ok(Some(session_config.owner_digest))
            }
            _ => self.claimed_owner().await,
        }
    }

    /// Returns the digest of whichever claim was the first.
    pub async fn claim(&self, digest: Bytes) -> Result<Bytes> {
        let path = self.path(&[OWNER]);
        let winner = self.create(&path, Owner { digest }).await?;
        self.confirm_write(&path).await?;
        self.announce().await.map(|()| winner.digest)
    }

    /// Returns whichever config the session has afterwards. One that has expired is replaced.
    pub async fn create_session(
        &self,
        session_config: v1::CreateSessionRequest,
        expires_at: u64,
    ) -> Result<v1::CreateSessionRequest> {
        if self.expiry().await?.is_some_and(|at| at < now()) {
            self.purge().await?;
        }
        ensure!(
            !self.is_closed().await?,
            AlreadyExists,
            "a session of this id was closed; choose another id"
        );
        // What a session holds is not handed to a new owner because its config is missing.
        self.session_config().await?;
        self.create(&self.path(&[EXPIRY]), Expiry { at: expires_at }).await?;
        self.create(&self.path(&[CONFIG_FILE]), session_config).await
    }

    async fn expiry(&self) -> Result<Option<u64>> {
        let path = self.path(&[EXPIRY]);
        if let Some(Expiry { at }) = self.read(&path).await? {
            return Ok(Some(at));
        }
        self.store.check_present().await?;
        // The second look is for a session that was being created during the first.
        if self.exists(&self.path(&[CONFIG_FILE])).await? && !self.exists(&path).await? {
            return Err(self.report_missing(&path));
        }
        Ok(None)
    }

    /// The session's last second. `None` if it was closed, or was never created.
    pub async fn expires_at(&self) -> Result<Option<u64>> {
        let (expiry, is_closed) = tokio::join!(self.expiry(), self.is_closed());
        if is_closed? { Ok(None) } else { expiry }
    }

    /// Whether there is a session to close. One whose expiry or config is lost counts.
    pub async fn is_open(&self) -> Result<bool> {
        let is_open = match self.expires_at().await {
            Ok(None) => self.session_config().await.map(|_| false),
            outcome => outcome.map(|at| Some(now()) <= at),
        };
        match is_open {
            Err(refusal) if refusal.reason == Reason::DataLoss => Ok(true),
            outcome => outcome,
        }
    }

    pub async fn set_expiry(&self, at: u64) -> Result<()> {
        self.check_open().await?;
        self.put(&self.path(&[EXPIRY]), seal(&Expiry { at }).into()).await?;
        self.check_open().await
    }

    pub(super) async fn is_closed(&self) -> Result<bool> {
        self.exists(&self.path(&[CLOSED])).await
    }

    /// Writes the tombstone, which stays until the session would have expired.
    pub async fn close(&self) -> Result<()> {
        let tombstone = self.path(&[CLOSED]);
        if self.mark(&tombstone).await.is_ok() {
            return Ok(());
        }
        // The store may be full. The records stay, so a close that ends here shrinks no listing.
        self.clear(&[DATA], &[]).await?;
        self.mark(&tombstone).await
    }

    /// Deletes what a closed session held.
    pub async fn clear_contents(&self) -> Result<()> {
        self.clear(&[], &[EXPIRY, CLOSED]).await
    }

    /// Deletes every trace of a session that has ended.
    pub(super) async fn purge(&self) -> Result<()> {
        self.clear_contents().await?;
        self.delete(&self.path(&[EXPIRY])).await?;
        self.delete(&self.path(&[CLOSED])).await?;
        self.prune().await;
        Ok(())
    }

    /// Deletes whatever the session no longer needs because it has expired or was closed.
    pub async fn tidy(&self) -> Result<()> {
        let is_closed = self.is_closed().await?;
        match self.expiry().await {
            Ok(Some(at)) if at.saturating_add(CLOCK_MARGIN) < now() => self.purge().await,
            Ok(Some(_)) if is_closed => self.clear_contents().await,
            Ok(None) if is_closed => self.purge().await,
            Err(refusal) if is_closed && refusal.reason == Reason::DataLoss => self.purge().await,
            outcome => outcome.map(drop),
        }
    }
}
