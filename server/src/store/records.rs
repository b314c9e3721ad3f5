//! Records, each of which makes an object, a key or a credential exist, and their tombstones.

use hearth_proto::stored::{Blob, ObjectKind, Record};
use hearth_schemes::{Reason, Refusal, Result, refusal};

use super::ScopedStore;
use super::scope::{LEAVING, RECORDS, TOMBSTONES};

/// What becomes of a record's name when the record is removed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Removal {
    /// A tombstone keeps a retry from bringing the record back.
    ForGood,
    /// The name can be given again.
    FreeingName,
}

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

    pub async fn is_removed(&self, name: &str) -> Result<bool> {
        self.exists(&self.path(&[TOMBSTONES, name])).await
    }

    /// Deletes a tombstone, once nothing could try its name again.
    pub async fn forget_removal(&self, name: &str) -> Result<()> {
        self.delete(&self.path(&[TOMBSTONES, name])).await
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

    /// Logs, counts and names a record that a bundle or a log needs, and that has neither a file nor a tombstone.
    pub fn report_missing_record(&self, name: &str) -> Refusal {
        self.report_missing(&self.path(&[RECORDS, name]))
    }

    /// Returns whichever record has that name afterwards. The loser's data is deleted, and so is all
    /// of a record whose session has ended.
    pub async fn create_record(&self, name: &str, record: Record) -> Result<Record> {
        // Other replicas find the rest when a call names it.
        let is_news = matches!(
            record.form,
            Some(ObjectKind::Key(_) | ObjectKind::Bundle(_) | ObjectKind::Credential(_))
        );
        let path = self.path(&[RECORDS, name]);
        let winner = self.create(&path, record.clone()).await?;
        // Looking first would miss a removal or a close between the look and the write.
        let (is_removed, openness) = tokio::join!(self.is_removed(name), self.check_open());
        let is_removed = is_removed?;
        let has_ended =
            openness.as_ref().is_err_and(|refusal| refusal.reason == Reason::UnknownSession);
        if is_removed || (has_ended && winner == record) {
            self.delete(&path).await?;
        }
        match &record.data {
            Some(own) if is_removed || has_ended || winner.data != record.data => {
                self.discard(own).await;
            }
            Some(own) => self.unmark_pending(&own.name).await,
            None => {}
        }
        if has_ended {
            self.prune().await;
        }
        openness?;
        if is_news {
            self.announce().await?;
        }
        (!is_removed).then_some(winner).ok_or_else(|| {
            refusal!(AlreadyExists, "this idempotency key made an object that has been released")
        })
    }

    /// Writes a record, and says whether its name was free. If not, its data stays for another try.
    pub async fn try_create_record(&self, name: &str, record: &Record) -> Result<bool> {
        let path = self.path(&[RECORDS, name]);
        if self.create(&path, record.clone()).await? != *record {
            return Ok(false);
        }
        let (is_removed, ()) = tokio::try_join!(self.is_removed(name), self.store.check_present())?;
        if is_removed {
            return self.delete(&path).await.map(|()| false);
        }
        if let Some(blob) = &record.data {
            // A catalog has no tombstone, so a purge shows only in the data that it took.
            if !self.exists(&self.data_path(&blob.name)).await? {
                self.delete(&path).await?;
                return Err(refusal!(Unavailable, "the catalog was purged during the upload"));
            }
            self.unmark_pending(&blob.name).await;
        }
        Ok(true)
    }

    /// Deletes a record, damaged or not, and its data. Its name is never free again.
    pub async fn delete_for_good(&self, name: &str) -> Result<()> {
        self.remove_record(name, Removal::ForGood, None).await
    }

    /// Deletes a record and its data, even in a full store. `known` is where the data was when the
    /// record could last be read. The caller [announces](Self::announce) the removal.
    pub async fn remove_record(
        &self,
        name: &str,
        removal: Removal,
        known: Option<Blob>,
    ) -> Result<()> {
        let path = self.path(&[RECORDS, name]);
        let data = match self.read::<Record>(&path).await {
            Ok(Some(record)) => record.data,
            Ok(None) => self.check_open().await.map(|()| known)?,
            Err(refusal) if refusal.reason == Reason::DataLoss => {
                let _ = self.mark_data_of_damaged(name).await;
                known
            }
            Err(refusal) => return Err(refusal),
        };
        // A full store may take neither the mark nor the tombstone until the data has made room.
        if let Some(blob) = &data {
            let _ = self.mark_pending(&blob.name).await;
        }
        let tombstone = self.path(&[TOMBSTONES, name]);
        let lacks_tombstone = removal == Removal::ForGood && self.mark(&tombstone).await.is_err();
        self.delete(&path).await?;
        if let Some(blob) = &data {
            self.discard(blob).await;
        }
        if lacks_tombstone {
            self.mark(&tombstone).await?;
        }
        Ok(())
    }

    /// Says, or stops saying, that a record is about to be removed unless a bundle names it. A store
    /// that is too full for this cannot take a bundle either.
    pub async fn set_leaving(&self, name: &str, is_leaving: bool) {
        let path = self.path(&[LEAVING, name]);
        let _ = if is_leaving { self.mark(&path).await } else { self.delete(&path).await };
    }

    /// Whether a record has been removed, or is about to be.
    pub async fn is_leaving(&self, name: &str) -> Result<bool> {
        // The tombstone is written before the other file is deleted, so it is looked for last.
        Ok(self.exists(&self.path(&[LEAVING, name])).await? || self.is_removed(name).await?)
    }

    /// Confirms that the session is open now that data with no record is written, or else deletes it.
    pub async fn confirm_data(&self, blob: &Blob) -> Result<()> {
        let outcome = self.confirm_write(&self.data_path(&blob.name)).await;
        if outcome.as_ref().is_err_and(|refusal| refusal.reason == Reason::UnknownSession) {
            self.unmark_pending(&blob.name).await;
            self.prune().await;
        }
        outcome
    }

    /// Data that cannot be deleted now is collected later, at the latest with its session.
    pub async fn discard(&self, blob: &Blob) {
        if self.delete(&self.data_path(&blob.name)).await.is_ok() {
            self.unmark_pending(&blob.name).await;
        }
    }
}
