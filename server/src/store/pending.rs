//! Marks on the data that a server is writing or deleting.
//!
//! Data that no record names is either a killed server's or all that is left of a lost record. Only
//! the first kind has a mark, and only data with a mark is ever collected. A bucket has no marks, so
//! its data stays until its session ends.

use std::collections::HashSet;

use hearth_proto::stored::Record;
use hearth_schemes::{Refusal, Result, refusal};
use object_store::ObjectStoreExt;

use super::scope::{DATA, PENDING, RECORDS};
use super::{ScopedStore, folder};

/// The length of a data file's name, before it is written in hexadecimal.
pub(super) const NAME_BYTES: usize = 16;

impl ScopedStore {
    /// Marks a file of data. A mark that a power cut loses only spares the file, so it is not synced.
    pub(super) async fn mark_pending(&self, data: &[u8]) -> Result<()> {
        let Some(mark) = self.local_path(&[PENDING, &hex::encode(data)]) else { return Ok(()) };
        self.store.check_present().await?;
        self.locally(move || folder::touch(&mark)).await
    }

    /// Deletes the mark of a file of data. One that stays is deleted at the next start.
    pub(super) async fn unmark_pending(&self, data: &[u8]) {
        if let Some(mark) = self.local_path(&[PENDING, &hex::encode(data)]) {
            let _ = self.locally(move || folder::remove(&mark)).await;
        }
    }

    /// Marks the data whose name can still be read in a damaged record.
    pub(super) async fn mark_data_of_damaged(&self, name: &str) -> Result<()> {
        let path = self.path(&[RECORDS, name]);
        let file = self.found(async { self.store.files.get(&path).await?.bytes().await }).await?;
        let file = file.unwrap_or_default();
        let data: HashSet<_> = self.names(DATA).await?.into_iter().collect();
        for candidate in file.windows(NAME_BYTES) {
            if data.contains(&hex::encode(candidate)) {
                self.mark_pending(candidate).await?;
            }
        }
        Ok(())
    }

    /// The files of data that have no mark, each of which a record should name.
    pub(super) async fn settled_data(&self) -> Result<HashSet<String>> {
        let mut data: HashSet<_> = self.names(DATA).await?.into_iter().collect();
        if self.store.folder.is_some() {
            for name in self.names(PENDING).await? {
                data.remove(&name);
            }
        }
        Ok(data)
    }

    /// Logs and counts each file of data that has neither a record nor a mark, and returns a refusal
    /// for it. A damaged record fails this, since it might name any of them.
    pub(super) async fn report_unnamed_data(&self) -> Result<Vec<Refusal>> {
        let mut unnamed = self.settled_data().await?;
        for name in self.names(RECORDS).await? {
            let record = self.read::<Record>(&self.path(&[RECORDS, &name])).await?;
            if let Some(blob) = record.and_then(|record| record.data) {
                unnamed.remove(&hex::encode(blob.name));
            }
        }
        if unnamed.is_empty() {
            return Ok(Vec::new());
        }
        // A server may have released an object or closed the session meanwhile.
        let mut refusals = Vec::new();
        for name in self.settled_data().await?.intersection(&unnamed) {
            let path = self.path(&[DATA, name]);
            if !self.is_closed().await? && self.exists(&path).await? {
                let refusal =
                    refusal!(DataLoss, "no record names it; restore its record, or delete it");
                refusals.push(self.report_damage(&path, refusal));
            }
        }
        Ok(refusals)
    }

    /// Refuses a session in a directory that has data, but no folder of records.
    pub async fn check_records_present(&self) -> Result<()> {
        let Some(records) = self.local_path(&[RECORDS]) else { return Ok(()) };
        let has_records = || {
            let records = records.clone();
            self.locally(move || Ok(records.exists()))
        };
        // The second look is for a first record that was being written during the first.
        if has_records().await?
            || self.settled_data().await?.is_empty()
            || has_records().await?
            || self.is_closed().await?
        {
            return Ok(());
        }
        Err(self.report_missing(&self.path(&[RECORDS])))
    }
}
