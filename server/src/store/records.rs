//! Records, each of which makes an object, a key or a credential exist, and their tombstones.

use hearth_proto::stored::{Blob, ObjectKind, Record};
use hearth_schemes::{Reason, Result, refusal};

use super::ScopedStore;
use super::scope::{RECORDS, TOMBSTONES};

impl ScopedStore {
    pub async fn record_names(&self) -> Result<Vec<String>> {
        let names = self.names(RECORDS).await?;
        // A store that has vanished would seem to hold nothing.
        self.store.check_present().await.map(|()| names)
    }

    /// The names that have tombstones.
    pub async fn removed_names(&self) -> Result<Vec<String>> {
        self.names(TOMBSTONES).await
    }

    pub(super) async fn is_removed(&self, name: &str) -> Result<bool> {
        self.exists(&self.path(&[TOMBSTONES, name])).await
    }

    /// `None` if it was never made, or has been removed.
    pub async fn record(&self, name: &str) -> Result<Option<Record>> {
        let path = self.path(&[RECORDS, name]);
        let (is_removed, record) = tokio::join!(self.is_removed(name), self.read(&path));
        if !is_removed? {
            return record;
        }
        // A removal was cut short.
        if !matches!(record, Ok(None)) {
            self.delete(&path).await?;
            self.announce().await?;
        }
        Ok(None)
    }

    /// Returns whichever record has that name afterwards. The loser's data is deleted.
    pub async fn create_record(&self, name: &str, record: Record) -> Result<Record> {
        let own_data = record.data.clone();
        // Other replicas find the rest when a call names it.
        let is_news = matches!(record.form, Some(ObjectKind::Key(_) | ObjectKind::Bundle(_)));
        let path = self.path(&[RECORDS, name]);
        let mut winner = Some(self.create(&path, record).await?);
        // Looking first would miss a removal between the look and the write.
        let (is_removed, ()) = tokio::try_join!(self.is_removed(name), self.store.check_present())?;
        if is_removed {
            self.delete(&path).await?;
            winner = None;
        }
        let winning_data = winner.as_ref().and_then(|winner| winner.data.as_ref());
        if let Some(own_data) = own_data.filter(|own| winning_data != Some(own)) {
            self.discard(&own_data).await;
        }
        if is_news {
            self.announce().await?;
        }
        winner.ok_or_else(|| {
            refusal!(AlreadyExists, "this idempotency key made an object that has been released")
        })
    }

    /// Writes a record, and says whether its name was free. If not, its data stays for another try.
    pub async fn try_create_record(&self, name: &str, record: &Record) -> Result<bool> {
        let path = self.path(&[RECORDS, name]);
        let is_own = self.create(&path, record.clone()).await? == *record;
        let (is_removed, ()) = tokio::try_join!(self.is_removed(name), self.store.check_present())?;
        if is_own && is_removed {
            self.delete(&path).await?;
        }
        Ok(is_own && !is_removed)
    }

    /// Deletes a record, damaged or not, and its data. Its name is never free again.
    pub async fn delete_for_good(&self, name: &str) -> Result<()> {
        let data = match self.read::<Record>(&self.path(&[RECORDS, name])).await {
            Err(refusal) if refusal.reason == Reason::DataLoss => None,
            outcome => outcome?.and_then(|record| record.data),
        };
        self.bury(name, data.clone()).await?;
        if let Some(blob) = data {
            self.discard(&blob).await;
        }
        Ok(())
    }

    /// Removes a record. Its tombstone keeps a retry from bringing it back, but a bundle or a
    /// damaged record gets none, so that its name can be given again.
    pub async fn remove_record(&self, name: &str) -> Result<()> {
        let path = self.path(&[RECORDS, name]);
        let record = match self.read::<Record>(&path).await {
            Err(refusal) if refusal.reason == Reason::DataLoss => None,
            outcome => Some(outcome?.unwrap_or_default()),
        };
        match record.filter(|record| !matches!(record.form, Some(ObjectKind::Bundle(_)))) {
            Some(record) => self.bury(name, record.data).await?,
            None => self.delete(&path).await?,
        }
        self.announce().await
    }

    /// Replaces a record with its tombstone.
    async fn bury(&self, name: &str, data: Option<Blob>) -> Result<()> {
        let tombstone = self.path(&[TOMBSTONES, name]);
        let is_marked = self.mark(&tombstone).await.is_ok();
        self.delete(&self.path(&[RECORDS, name])).await?;
        if is_marked {
            return Ok(());
        }
        // The store may be full, so the data makes room first.
        if let Some(blob) = data {
            self.discard(&blob).await;
        }
        self.mark(&tombstone).await
    }

    /// Data that cannot be deleted now is collected later, at the latest with its session.
    pub async fn discard(&self, blob: &Blob) {
        let _ = self.delete(&self.data_path(&blob.name)).await;
    }
}
