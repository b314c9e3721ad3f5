//! Taking in an item: it is checked, charged and stored, and only then becomes the current version.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hearth_proto::required;
use hearth_proto::stored::{self, ObjectKind, Record};
use hearth_proto::v1::{self, publish_request::Header};
use hearth_schemes::ir::Summary;
use hearth_schemes::ir::model::MAX_WEIGHT;
use hearth_schemes::units::size;
use hearth_schemes::{Reason, Result, ensure};
use prost::Message;
use sha2::{Digest, Sha256};

use super::item::{Entries, Loaded, loaded_bytes, parse_record_name, receive_entries, record_name};
use super::{Catalog, Item, Read};
use crate::jobs::planning::Planners;
use crate::objects::{QuotaPermits, UploadReader};
use crate::session::now;
use crate::store::{Fingerprinter, ScopedStore};

/// A matrix with more runs of diagonals is taken to be dense between its first and its last.
const MAX_BANDS: usize = 1024;

/// About the host memory of an item's record with that many.
const FOOTPRINT: usize = 64 << 10;

/// About how many times its header a model's record takes in host memory.
const MODEL_COPIES: usize = 8;

const MAX_ITEMS: usize = 1024;

/// The summary as it is published, which is of a bounded size.
fn bounded(summary: &Summary) -> v1::MatrixSummary {
    let mut summary = v1::MatrixSummary::from(summary);
    let ends = summary.bands.len();
    if ends > 2 * MAX_BANDS {
        summary.bands.drain(1..ends - 1);
    }
    summary
}

/// What callers are told of an item's contents. It refuses entries that cannot be computed with.
fn describe(interface: Option<v1::ModelInterface>, loaded: &Loaded) -> Result<v1::Item> {
    let mut description = v1::Item::default();
    match loaded {
        Loaded::Matrix(matrix) => description.matrix = Some(bounded(matrix.summary()?)),
        Loaded::Model(weights) => {
            ensure!(
                weights.iter().all(|weight| weight.abs() <= MAX_WEIGHT),
                InvalidInput,
                "a model's weights are finite, and at most {MAX_WEIGHT}"
            );
            description.model = Some(required(interface, "the model's interface")?);
        }
    }
    Ok(description)
}

/// An item that has arrived, and has no version yet.
struct Draft {
    item: stored::Item,
    record: Record,
    loaded: Loaded,
    quota: QuotaPermits,
}

impl Draft {
    fn record(&self, version: u64) -> Record {
        let mut item = self.item.clone();
        item.description.version = version;
        Record { form: Some(ObjectKind::Item(item)), ..self.record.clone() }
    }
}

impl Catalog {
    /// Publishes an item, and returns the version that has it. If that is the current one already,
    /// nothing changes, so a retry is safe.
    pub async fn publish(
        &self,
        planners: &Planners,
        header: Header,
        data: UploadReader,
    ) -> Result<Arc<Item>> {
        let name = header.name.clone();
        let draft = self.receive(planners, header, data).await?;
        let _turn = self.turn.lock().await;
        let current = match self.read(&name).await {
            Err(refusal) if refusal.reason == Reason::DataLoss => None,
            outcome => outcome?,
        };
        if let Some(current) = &current
            && current.record.origin == draft.record.origin
            && current.is_intact().await
        {
            if let Some((scope, blob)) = self.scope.as_ref().zip(draft.record.data) {
                scope.discard(&blob).await;
            }
            return Ok(current.clone());
        }
        let at = Instant::now();
        let item = match &self.scope {
            Some(scope) => {
                let record = commit(scope, &name, &draft).await?;
                Item::new(self, record, Entries::Stored(scope.clone()), draft.quota)?
            }
            None => {
                let record = draft.record(self.next_unstored_version(&name));
                Item::new(self, record, Entries::Held(draft.loaded), draft.quota)?
            }
        };
        let value = Arc::new(item);
        self.items.lock().insert(name, Read { value: value.clone(), at });
        Ok(value)
    }

    /// Without a store, a name's last version is remembered only here.
    fn next_unstored_version(&self, name: &str) -> u64 {
        let mut versions = self.unstored_versions.lock();
        let version = versions.entry(name.into()).or_default();
        *version += 1;
        *version
    }

    async fn receive(
        &self,
        planners: &Planners,
        header: Header,
        mut data: UploadReader,
    ) -> Result<Draft> {
        let account = &self.account;
        let bytes = header.entries()? * header.entry_bytes();
        // The summary of integers is worked out on a copy in floating point.
        let working_bytes = loaded_bytes(&header) + if header.integers { bytes } else { 0 };
        let most = account.request_bytes.limit() / 2;
        ensure!(
            working_bytes <= most,
            OutOfCapacity,
            "the item takes {} of host memory while it is read, and a request may have {}; split \
             it, or raise the server's `request_memory` setting",
            size(working_bytes),
            size(most)
        );
        let (items, _) = self.items().await?;
        ensure!(
            items.len() < MAX_ITEMS || self.cached(&header.name).is_some(),
            LimitExceeded,
            "the catalog has its limit of {MAX_ITEMS} items; remove some"
        );
        drop(items);
        let quota =
            account.allotment().acquire(bytes, FOOTPRINT + MODEL_COPIES * header.encoded_len())?;
        let _memory = planners.acquire(account, working_bytes)?;

        data.fingerprinter = Some(Fingerprinter::default());
        data.writer = self.scope.as_ref().map(ScopedStore::writer);
        let loaded = receive_entries(&header, &mut data).await?;
        let described = loaded.clone();
        let interface = header.interface.clone();
        let contents =
            planners.plan(account, move |_, _turn| describe(interface, &described)).await?;

        let seen = data.fingerprinter.unwrap_or_default();
        let origin = Sha256::new_with_prefix(header.encode_to_vec()).chain_update(seen.checksum());
        let mut record = Record {
            origin: Bytes::copy_from_slice(&origin.finalize()),
            bytes: bytes as u64,
            ..Record::default()
        };
        if let Some(writer) = data.writer {
            record.data = Some(writer.finish(&seen).await?);
        }
        let description = v1::Item {
            name: header.name.clone(),
            stamp: rand::random_range(1..=u64::MAX),
            bytes: bytes as u64,
            published_at: now(),
            ..contents
        };
        Ok(Draft { item: stored::Item { header, description }, record, loaded, quota })
    }
}

/// Stores the draft under a version that is higher than any there has been, and deletes the lower ones.
async fn commit(scope: &ScopedStore, name: &str, draft: &Draft) -> Result<Record> {
    loop {
        let used = [scope.record_names().await?, scope.removed_names().await?].concat();
        let used = used.iter().filter_map(|record| parse_record_name(record));
        let version =
            1 + used.filter(|&(other, _)| other == name).map(|(_, x)| x).max().unwrap_or(0);
        let record = draft.record(version);
        // Otherwise another replica has just taken that number.
        if scope.try_create_record(&record_name(name, version), &record).await? {
            let mut older = Catalog::stored_versions(scope, name).await?;
            older.retain(|&other| other < version);
            return Catalog::delete_versions(scope, name, older).await.map(|()| record);
        }
    }
}
