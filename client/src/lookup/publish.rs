//! Publishing a table of records.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hearth_proto::catalog::check_item_name;
use hearth_proto::v1::{self, publish_request::Header};
use hearth_schemes::ensure;
use hearth_schemes::lookup::Seed;
use hearth_schemes::lookup::keyed::{KeyedShape, MAX_WIDTH};
use hearth_schemes::lookup::row::{entry_bytes, push_entry};
use hearth_schemes::units::{counted, grouped, size};
use rayon::prelude::*;

use super::naming::{Locator, OwnPrf};
use super::placement::{Placed, Placement};
use super::records::{MAX_KEY_RECORDS, Schema, Source};
use super::{Current, LookupTable, Records, random_seed};
use crate::error::blocking;
use crate::progress::Display;
use crate::{Client, Result};

/// Progress is shown after so many keys.
const KEYS_AT_ONCE: usize = 1 << 14;

/// How a table is published.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    is_public: bool,
    padding: Option<usize>,
    pub(super) max_width: Option<usize>,
    pub(super) least_shape: Option<[usize; 2]>,
}

impl TableOptions {
    /// Lets clients read records that they did not ask for, which saves a round and some room.
    pub fn public(self, is_public: bool) -> Self {
        Self { is_public, ..self }
    }

    /// Pads each record to a multiple of so many `bytes`, in place of the longest record's. Clients then
    /// learn as much of the lengths of records that they cannot read. A public table has no padding.
    pub fn padding(self, bytes: impl Into<Option<usize>>) -> Self {
        Self { padding: bytes.into(), ..self }
    }

    /// Refuses any update that would make a row, and so each answer, wider than so many `bytes`. By default
    /// that is four times the width at first, and at least 16 KiB. It is at most 256 KiB.
    pub fn max_width(self, bytes: impl Into<Option<usize>>) -> Self {
        Self { max_width: bytes.into(), ..self }
    }

    /// Gives the table this `height`, and at least this `width`. Benchmarks use it.
    #[doc(hidden)]
    pub fn shape(self, height: usize, width: usize) -> Self {
        Self { least_shape: Some([height, width]), ..self }
    }
}

/// The bytes of the entry for a `key`, whose name has `name_bytes`. It refuses one that no row could hold.
pub(super) fn check_entry(
    key: &str,
    records: usize,
    name_bytes: usize,
    value_bytes: usize,
) -> Result<usize> {
    let bytes = entry_bytes(name_bytes, value_bytes);
    ensure!(
        KeyedShape::width_for(bytes) <= MAX_WIDTH && records <= MAX_KEY_RECORDS,
        LimitExceeded,
        "the key {:?} has {}, of {} with any padding; a key may have {} records, of under {} together",
        String::from_iter(key.chars().take(40)),
        counted(records as u64, "record"),
        size(bytes),
        grouped(MAX_KEY_RECORDS as u64),
        size(MAX_WIDTH)
    );
    Ok(bytes)
}

/// A table's records, with those of each key together.
struct Sorted {
    schema: Schema,
    source: Source,
    seed: Seed,
    /// Each record's locator, if the table is oblivious.
    locators: Vec<Locator>,
    /// Each record, with its number and the bytes of its cells.
    order: Vec<Placed>,
}

impl Sorted {
    fn new(
        mut schema: Schema,
        source: Source,
        prf: Option<OwnPrf>,
        padding: Option<usize>,
        display: &Display,
    ) -> Result<Self> {
        let seed = rand::random();
        let count = source.count();
        ensure!(
            count <= u32::MAX as usize,
            LimitExceeded,
            "a table has at most {} records",
            u32::MAX
        );
        let mut locators = Vec::new();
        if let Some(prf) = &prf {
            let meter = display.start("deriving keys", count.max(1));
            for first in (0..count).step_by(KEYS_AT_ONCE) {
                let some = (first..count.min(first + KEYS_AT_ONCE)).into_par_iter();
                let derived = some.map(|record| prf.locate(&seed, &source.key(record)));
                locators.extend(derived.collect::<Result<Vec<_>>>()?);
                meter.advance(locators.len() - first);
            }
        }
        let mut sorted = Self { schema: schema.clone(), source, seed, locators, order: Vec::new() };
        let place = |record: usize| Placed {
            position: sorted.locator(record).position,
            id: record as u32,
            bytes: sorted.source.cell_bytes(record).min(MAX_WIDTH) as u32,
        };
        let mut order: Vec<_> = (0..count).into_par_iter().map(place).collect();
        let key = |record: &Placed| (sorted.source.key(record.id as usize), record.id);
        order.par_sort_unstable_by(|a, b| {
            a.position.cmp(&b.position).then_with(|| key(a).cmp(&key(b)))
        });
        let longest =
            schema.value_bytes(1, order.iter().map(|x| x.bytes as usize).max().unwrap_or(0));
        schema.padding = prf.map(|_| padding.unwrap_or(longest).clamp(1, MAX_WIDTH));
        sorted.schema = schema;
        Ok(Self { order, ..sorted })
    }

    fn locator(&self, record: usize) -> Locator {
        let public = || Locator::public(&self.seed, &self.source.key(record));
        self.locators.get(record).copied().unwrap_or_else(public)
    }

    fn has_same_key(&self, a: &Placed, b: &Placed) -> bool {
        a.position == b.position && self.source.key(a.id as usize) == self.source.key(b.id as usize)
    }

    /// The records of the key whose first is at `start` in the order.
    fn records_from(&self, start: usize) -> &[Placed] {
        self.order[start..].chunk_by(|a, b| self.has_same_key(a, b)).next().unwrap_or_default()
    }

    /// Each key's entry, which is known by where its records start.
    fn entries(&self) -> Result<Vec<Placed>> {
        let is_first = |&start: &usize| {
            start == 0 || !self.has_same_key(&self.order[start - 1], &self.order[start])
        };
        let entry = |start: usize| {
            let records = self.records_from(start);
            let Placed { position, id, .. } = records[0];
            let cell_bytes = records.iter().map(|record| record.bytes as usize).sum();
            let value_bytes = self.schema.value_bytes(records.len(), cell_bytes);
            let name_bytes = self.locator(id as usize).name().len();
            let bytes =
                check_entry(&self.source.key(id as usize), records.len(), name_bytes, value_bytes)?;
            Ok(Placed { position, id: start as u32, bytes: bytes as u32 })
        };
        (0..self.order.len()).into_par_iter().filter(is_first).map(entry).collect()
    }

    fn write(&self, entry: Placed, bytes: &mut Vec<u8>) -> Result<()> {
        let records = self.records_from(entry.id as usize);
        let locator = self.locator(records[0].id as usize);
        let value =
            self.schema.encode(&self.source, records.iter().map(|record| record.id as usize));
        push_entry(bytes, locator.name(), &locator.seal(value)?);
        Ok(())
    }
}

impl Client {
    /// Puts a table in the tenant's catalog, for lookups by the column named `key`. Keys are compared exactly,
    /// and may repeat. The server can read the table, and by default a client only the keys that it asks for.
    pub async fn publish_lookup(
        &self,
        name: &str,
        records: impl Records,
        key: &str,
        options: TableOptions,
    ) -> Result<LookupTable> {
        check_item_name(name)?;
        ensure!(
            options.padding.is_none_or(|bytes| (1..=MAX_WIDTH / 2).contains(&bytes)),
            InvalidInput,
            "a table's padding is from 1 byte to {}",
            size(MAX_WIDTH / 2)
        );
        let schema = Schema::new(records.columns(), key)?;
        let source = schema.source(Arc::new(records))?;
        let oprf_seed = if options.is_public { Bytes::new() } else { random_seed() };
        let prf = (!options.is_public).then(|| OwnPrf::new(&oprf_seed)).transpose()?;
        let display = self.display.clone();
        let placed = blocking(move || {
            let sorted = Sorted::new(schema, source, prf, options.padding, &display)?;
            let schema = sorted.schema.clone();
            let seed = sorted.seed;
            let entries = sorted.entries()?;
            Ok((
                schema,
                Placement::new(seed, entries, &options, move |entry, bytes| {
                    sorted.write(entry, bytes)
                })?,
            ))
        });
        let (schema, placement) = placed.await?;
        let table = v1::TableManifest {
            columns: schema.columns.to_vec(),
            key_column: schema.key_column as u32,
            is_oblivious: schema.padding.is_some(),
            padding: schema.padding.unwrap_or(0) as u64,
            ..placement.shape.into()
        };
        let header =
            Header { name: name.into(), table: Some(table), oprf_seed, ..Header::default() };
        let description = self.publish_parts(header, Vec::new(), Some(placement)).await?;
        Current::new(self, description).await.map(LookupTable)
    }

    /// Publishes some `parts` of data, and then a keyed table if there is one.
    pub(super) async fn publish_parts(
        &self,
        header: Header,
        parts: Vec<Bytes>,
        table: Option<Placement>,
    ) -> Result<v1::Item> {
        let table = table.map(Arc::new);
        let total = parts.len() + table.as_ref().map_or(0, |table| table.strip_count());
        let data = || {
            let meter = self.display.start("publishing", total);
            let strips = stream::iter(table.clone()).flat_map(Placement::strips);
            stream::iter(parts.clone()).chain(strips).inspect(move |_| meter.advance(1))
        };
        self.publish(header, data).await
    }
}
