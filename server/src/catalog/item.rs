//! One version of a published matrix.

use std::sync::Arc;

use futures_util::TryStreamExt;
use hearth_proto::catalog::decode_entries;
use hearth_proto::stored::{self, ObjectKind, Record};
use hearth_proto::v1::{self, publish_request::Header};
use hearth_schemes::ir::{Matrix, Published};
use hearth_schemes::{Reason, Refusal, Result, refusal};

use super::Catalog;
use crate::engine::Compute;
use crate::objects::{QuotaPermits, UploadReader};
use crate::session::footprint;
use crate::store::ScopedStore;

/// The name of the record of an item's version.
pub(super) fn record_name(name: &str, version: u64) -> String {
    format!("item-{name}-{version}")
}

/// The item and the version that a record's name stands for.
pub(super) fn parse_record_name(record: &str) -> Option<(&str, u64)> {
    let (name, version) = record.strip_prefix("item-")?.rsplit_once('-')?;
    Some((name, version.parse().ok()?))
}

/// Says what a damaged file belongs to.
pub(super) fn name_damage(name: &str, refusal: Refusal) -> Refusal {
    match refusal.reason {
        Reason::DataLoss => {
            refusal!(DataLoss, "the item {name:?} is lost ({refusal}); publish it again")
        }
        _ => refusal,
    }
}

/// Reads a matrix's entries, as they are published.
pub(super) async fn receive_matrix(header: &Header, data: &mut UploadReader) -> Result<Matrix> {
    let mut values = header.empty_values()?;
    let entries = (header.entries()?, hearth_proto::catalog::ENTRY_BYTES);
    let received = data.receive(entries, |_, bytes| {
        decode_entries(&bytes, &mut values);
        std::future::ready(Ok(()))
    });
    received.await?;
    Matrix::dense(header.columns as usize, values)
}

/// The host memory of a matrix's entries while they are read or encoded.
pub(super) fn loaded_bytes(header: &Header) -> usize {
    let entry_bytes = if header.integers { size_of::<i128>() } else { size_of::<f64>() };
    header.entries().unwrap_or(0) * entry_bytes
}

/// Where an item's entries are.
pub(super) enum Entries {
    Stored(ScopedStore),
    /// A server without a store keeps them in memory.
    Held(Arc<Matrix>),
}

/// It never changes. A request that holds it goes on with it, whatever is published meanwhile.
pub(crate) struct Item {
    /// It tells this item's encodings from all others.
    pub id: u128,
    pub published: Arc<Published>,
    pub description: v1::Item,
    pub(super) record: Record,
    header: Header,
    entries: Entries,
    compute: Arc<Compute>,
    _quota: QuotaPermits,
}

impl Item {
    pub(super) fn new(
        catalog: &Catalog,
        record: Record,
        entries: Entries,
        quota: QuotaPermits,
    ) -> Result<Self> {
        let Some(ObjectKind::Item(stored::Item { header, description })) = record.form.clone()
        else {
            return Err(refusal!(DataLoss, "its record is not an item's"));
        };
        Ok(Self {
            id: rand::random(),
            published: Arc::new((&description).try_into()?),
            description,
            record,
            header,
            entries,
            compute: catalog.compute.clone(),
            _quota: quota,
        })
    }

    /// An item that is in the store already, and so cannot be refused its quota.
    pub(super) fn adopt(catalog: &Catalog, record: Record) -> Result<Self> {
        let scope = catalog.scope.clone().ok_or_else(|| refusal!(Internal, "there is no store"))?;
        let quota = [
            catalog.account.bytes.force_acquire(record.bytes.min(1 << 48) as usize),
            catalog.account.records.force_acquire(footprint(&record)),
        ];
        Self::new(catalog, record, Entries::Stored(scope), quota)
    }

    /// The host memory that [`Self::load`] takes.
    pub fn loaded_bytes(&self) -> usize {
        if let Entries::Stored(_) = self.entries { loaded_bytes(&self.header) } else { 0 }
    }

    /// The matrix with its entries, which a server with a store reads each time.
    pub async fn load(&self) -> Result<Arc<Matrix>> {
        let scope = match &self.entries {
            Entries::Held(matrix) => return Ok(matrix.clone()),
            Entries::Stored(scope) => scope,
        };
        let Published { name, version, .. } = &*self.published;
        let blob = self.record.data.clone().unwrap_or_default();
        let read = async {
            receive_matrix(&self.header, &mut UploadReader::new(scope.read_data(&blob).await?))
                .await
        };
        match read.await {
            Err(refusal) if refusal.reason == Reason::DataLoss => {
                Err(match scope.record(&record_name(name, *version)).await? {
                    Some(_) => name_damage(name, scope.report_damaged_data(&blob, refusal)),
                    None => refusal!(
                        Superseded,
                        "version {version} of {name:?} was replaced before it could be read; try again"
                    ),
                })
            }
            outcome => outcome.map(Arc::new),
        }
    }

    /// Whether the item's stored entries can be read whole.
    pub(super) async fn is_intact(&self) -> bool {
        let Entries::Stored(scope) = &self.entries else { return true };
        let blob = self.record.data.clone().unwrap_or_default();
        async { scope.read_data(&blob).await?.try_for_each(async |_| Ok(())).await }.await.is_ok()
    }
}

/// Nothing can ask for an item's encodings once it is gone.
impl Drop for Item {
    fn drop(&mut self) {
        self.compute.main.memory.diagonals.retain(|key| !key.is_of_item(self.id));
    }
}
