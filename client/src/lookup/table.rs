//! A published table: lookups and updates.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_proto::catalog::not_a;
use hearth_proto::lookup::{MAX_OPRF_ELEMENTS, checksum};
use hearth_proto::v1;
use hearth_schemes::lookup::row::{Edit, entry_bytes};
use hearth_schemes::refusal;
use rayon::prelude::*;

use super::exchange::{KeyedTable, Queries, REQUESTS_AT_ONCE, check_arrival, traffic};
use super::naming::{Blinded, Locator};
use super::publish::check_entry;
use super::records::{Record, Schema};
use super::{Current, Opened, Publication, Records, check_update_size};
use crate::error::blocking;
use crate::retry::call;
use crate::{Client, Result};

/// A table in the catalog. A call uses whichever version is current, and sees this client's own updates.
#[derive(Clone)]
pub struct LookupTable(pub(super) Arc<Current<Table>>);

pub(super) struct Table {
    keyed: KeyedTable,
    schema: Schema,
}

/// An update that has been made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Updated {
    /// The first version that has it.
    pub version: u64,
    /// How many of the keys to delete were not there.
    pub absent: usize,
}

/// One request's lookups, ready to be sent. Sending them again reveals only that they are the same.
pub struct Lookups {
    table: Arc<Opened<Table>>,
    keys: Vec<String>,
    blinded: Option<Arc<Blinded>>,
    pub(super) locators: Vec<Locator>,
    pub(super) queries: Queries,
}

impl Publication for Table {
    fn decode(item: &v1::Item) -> Result<Self> {
        let manifest = item.table.as_ref().filter(|_| item.index.is_none());
        let manifest = manifest.ok_or_else(|| not_a("lookup table", &item.name))?;
        Ok(Self { keyed: KeyedTable::new(manifest)?, schema: Schema::decode(manifest)? })
    }
}

impl Table {
    /// The records of each of the `keys`, from its locator and its entry's value.
    fn records(
        &self,
        keys: &[String],
        values: Vec<(Locator, Vec<u8>)>,
    ) -> Result<Vec<Vec<Record>>> {
        let records = |(key, (locator, value)): (&String, (Locator, Vec<u8>))| {
            if value.is_empty() {
                return Ok(Vec::new());
            }
            let records = locator.open(value).and_then(|value| self.schema.records(key, &value));
            Ok(records
                .ok_or_else(|| refusal!(DataLoss, "the table's entry for {key:?} is damaged"))?)
        };
        keys.iter().zip(values).map(records).collect()
    }
}

impl Opened<Table> {
    async fn evaluate(&self, blinded: &Blinded) -> Result<Bytes> {
        let request =
            v1::OprfRequest { item: self.reference(), elements: blinded.elements.clone() };
        let response = call!(self.client, evaluate_oprf, request)?;
        check_arrival(response.checksum == checksum(&[&blinded.elements, &response.elements]))?;
        Ok(response.elements)
    }

    /// The locators of one request's `keys`, and in an oblivious table what was sent to get them.
    async fn locate(&self, keys: Vec<String>) -> Result<(Vec<Locator>, Option<Arc<Blinded>>)> {
        let seed = self.contents.keyed.shape.seed;
        if self.contents.schema.padding.is_none() {
            return Ok((keys.iter().map(|key| Locator::public(&seed, key)).collect(), None));
        }
        let blinded = Arc::new(blocking(move || Blinded::new(&seed, &keys)).await?);
        let evaluated = self.evaluate(&blinded).await?;
        blocking(move || Ok((blinded.finish(&evaluated)?, Some(blinded)))).await
    }

    async fn prepare(self: Arc<Self>, keys: Vec<String>) -> Result<Lookups> {
        let (locators, blinded) = self.locate(keys.clone()).await?;
        let prepared = blocking(move || {
            let queries = self.contents.keyed.queries(&locators)?;
            Ok(Lookups { table: self, keys, blinded, locators, queries })
        });
        prepared.await
    }

    /// Failures and values are kept until every request has been answered, so that the server can see
    /// neither the one nor the time that it takes to open the other.
    async fn get(self: Arc<Self>, keys: &[String]) -> Result<Vec<Vec<Record>>> {
        let batches =
            Vec::from_iter(keys.chunks(self.contents.keyed.batch_size()).map(<[_]>::to_vec));
        let meter =
            (batches.len() > 1).then(|| self.client.display.start("looking up", batches.len()));
        let look_up = |keys| async {
            let lookups = self.clone().prepare(keys).await?;
            let response = lookups.send().await?;
            let found = blocking(move || lookups.values(&response)).await;
            meter.iter().for_each(|meter| meter.advance(1));
            Result::<_>::Ok(found)
        };
        let found: Vec<_> =
            stream::iter(batches).map(look_up).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        let values = found.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let keys = keys.to_vec();
        blocking(move || self.contents.records(&keys, values)).await
    }

    /// Each key's new value before it is sealed, with its number of records. A deleted key's is empty.
    fn values(
        &self,
        puts: Arc<dyn Records>,
        deletes: Vec<String>,
    ) -> Result<BTreeMap<String, (usize, Vec<u8>)>> {
        let schema = &self.contents.schema;
        let mut values = BTreeMap::from_iter(deletes.into_iter().map(|key| (key, (0, Vec::new()))));
        if puts.columns().is_empty() {
            return Ok(values);
        }
        let source = schema.source(puts)?;
        let mut records = BTreeMap::<_, Vec<_>>::new();
        let mut least_bytes = 0;
        for record in 0..source.count() {
            records.entry(source.key(record)).or_default().push(record);
            least_bytes += source.cell_bytes(record).max(schema.padding.unwrap_or(0));
            check_update_size(least_bytes + entry_bytes(0, 0) * records.len())?;
        }
        for (key, own) in records {
            let value = (own.len(), schema.encode(&source, own.into_iter()));
            if values.insert(key.to_string(), value).is_some() {
                return Err(
                    refusal!(InvalidInput, "the key {key:?} is both put and deleted").into()
                );
            }
        }
        Ok(values)
    }

    async fn put_and_delete(
        self: Arc<Self>,
        puts: Arc<dyn Records>,
        deletes: Vec<String>,
    ) -> Result<Updated> {
        let table = self.clone();
        let values = blocking(move || table.values(puts, deletes)).await?;
        let keys = Vec::from_iter(values.keys().cloned());
        let batches =
            Vec::from_iter(keys.chunks(MAX_OPRF_ELEMENTS).map(|keys| self.locate(keys.into())));
        let located =
            stream::iter(batches).buffered(REQUESTS_AT_ONCE).map_ok(|(locators, _)| locators);
        let locators = located.try_concat().await?;
        let table = self.clone();
        let edits = blocking(move || {
            let edit =
                |((key, (records, value)), locator): ((String, (usize, Vec<u8>)), Locator)| {
                    let value = if records == 0 { value } else { locator.seal(value)? };
                    check_entry(&key, records, locator.name().len(), value.len())?;
                    let mut edit = Vec::new();
                    Edit::push(
                        &mut edit,
                        table.contents.keyed.row(&locator),
                        locator.name(),
                        &value,
                    );
                    Ok(edit)
                };
            let edits = Vec::from_iter(values).into_par_iter().zip(locators).map(edit);
            Ok(edits.collect::<Result<Vec<_>>>()?.concat().into())
        });
        let response =
            self.update(v1::UpdateRequest { edits: edits.await?, ..Default::default() }).await?;
        Ok(Updated { version: response.version, absent: response.absent as usize })
    }
}

impl Lookups {
    async fn send(&self) -> Result<v1::ScanResponse> {
        self.table.look_up(&self.queries).await
    }

    /// Makes each of the calls that these lookups take.
    pub async fn repeat(&self) -> Result<v1::ScanResponse> {
        if let Some(blinded) = &self.blinded {
            self.table.evaluate(blinded).await?;
        }
        self.send().await
    }

    /// Each key's locator and its entry's value, in constant time.
    fn values(&self, response: &v1::ScanResponse) -> Result<Vec<(Locator, Vec<u8>)>> {
        let values = self.table.contents.keyed.values(&self.locators, &self.queries, response)?;
        Ok(self.locators.iter().copied().zip(values).collect())
    }

    /// Each key's records, from the server's `response`.
    pub fn read(&self, response: &v1::ScanResponse) -> Result<Vec<Vec<Record>>> {
        self.table.contents.records(&self.keys, self.values(response)?)
    }
}

fn owned(keys: &[impl AsRef<str>]) -> Vec<String> {
    keys.iter().map(|key| key.as_ref().into()).collect()
}

impl LookupTable {
    /// Its name in the catalog.
    pub fn name(&self) -> String {
        self.0.get().description.name.clone()
    }

    /// The latest version that this client has opened or made.
    pub fn version(&self) -> u64 {
        *self.0.get().version.lock()
    }

    /// The columns' names.
    pub fn columns(&self) -> Vec<String> {
        self.0.get().contents.schema.columns.to_vec()
    }

    /// The name of the column that has the keys.
    pub fn key_column(&self) -> String {
        let Schema { columns, key_column, .. } = &self.0.get().contents.schema;
        columns[*key_column].clone()
    }

    /// Whether clients can read records that they did not ask for.
    pub fn is_public(&self) -> bool {
        self.0.get().contents.schema.padding.is_none()
    }

    /// The bytes that a lookup sent and received, when the table was opened.
    pub fn traffic(&self) -> [usize; 2] {
        let shape = self.0.get().contents.keyed.shape;
        traffic(shape.geometry(), shape.blocks())
    }

    /// Each key's records, in the order that they were published. An absent key has none.
    pub async fn get(&self, keys: &[impl AsRef<str>]) -> Result<Vec<Vec<Record>>> {
        let keys = owned(keys);
        self.0.with(|table| table.get(&keys)).await
    }

    /// Replaces all records of each key in `puts`, and deletes those of each key in `deletes`, all at once or
    /// not at all. It returns once the new version is stored, and lookups see it.
    pub async fn update(&self, puts: impl Records, deletes: &[impl AsRef<str>]) -> Result<Updated> {
        let puts: Arc<dyn Records> = Arc::new(puts);
        let deletes = owned(deletes);
        check_update_size(deletes.len() * entry_bytes(0, 0))?;
        // The records may have the columns of a later publication.
        self.0.refresh().await?;
        self.0.with(|table| table.put_and_delete(puts.clone(), deletes.clone())).await
    }

    /// One request's lookups, for a load test to repeat.
    #[doc(hidden)]
    pub async fn prepare(&self, keys: Vec<String>) -> Result<Lookups> {
        self.0.get().prepare(keys).await
    }
}

impl std::fmt::Debug for LookupTable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("LookupTable").field(&self.name()).finish()
    }
}

impl Client {
    /// The published table of this name.
    pub async fn open_lookup(&self, name: &str) -> Result<LookupTable> {
        Current::new(self, self.describe_item(name).await?).await.map(LookupTable)
    }
}
