//! A table or an index as it is published and stored, on its way to the device or to a new snapshot.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_kernels::Device;
use hearth_kernels::scan::{self, DEGREE, Geometry, STRIP_ROWS};
use hearth_proto::stored::Blob;
use hearth_proto::v1;
use hearth_schemes::lookup::index::{Directory, IndexShape};
use hearth_schemes::lookup::keyed::{self, KeyedShape, LENGTH_BYTES};
use hearth_schemes::lookup::row::{self, Edit};
use hearth_schemes::lookup::{Seed, polynomials};
use hearth_schemes::{Result, ensure};
use rayon::prelude::*;

use super::Catalog;
use crate::engine::{Part, Prepared, TableVersion};
use crate::objects::UploadReader;
use crate::store::ScopedStore;
use crate::tasks::spawned;
use crate::tenants::MemoryPermit;

/// The strips that are worked on while the next is read.
const STRIPS_AT_ONCE: usize = 3;

/// How many times over a strip is in host memory.
const STRIP_COPIES: usize = 3;

/// An index's part of a snapshot.
struct Vectors {
    centroids: Bytes,
    records: Bytes,
    directory: Arc<Directory>,
}

/// A snapshot that has been read up to its strips, and the updates that followed it.
pub(in crate::catalog) struct Snapshot<'a> {
    data: &'a mut UploadReader,
    vectors: Option<Vectors>,
    keyed: Option<KeyedShape>,
    edits: Arc<[Edit]>,
    _memory: MemoryPermit,
}

/// The host memory that it takes to read the snapshot of an item with this `description`.
pub(super) fn reading_bytes(description: &v1::Item) -> Result<usize> {
    let mut bytes = 0;
    if let Some(table) = &description.table {
        bytes += STRIPS_AT_ONCE * STRIP_COPIES * KeyedShape::try_from(table)?.strip_bytes();
    }
    if let Some(index) = &description.index {
        bytes += IndexShape::try_from(index)?.record_bytes() * index.vectors as usize;
    }
    Ok(bytes)
}

impl<'a> Snapshot<'a> {
    /// Starts to read the `data` of a snapshot, which with these `updates` is as its `description` says.
    pub async fn open(
        catalog: &Catalog,
        description: &v1::Item,
        data: &'a mut UploadReader,
        updates: Vec<v1::UpdateRequest>,
    ) -> Result<Self> {
        let Catalog { planners, account, .. } = catalog;
        let keyed = description.table.as_ref().map(KeyedShape::try_from).transpose()?;
        let index = description.index.as_ref().map(IndexShape::try_from).transpose()?;
        let count = description.index.as_ref().map_or(0, |index| index.vectors as usize);
        let record_bytes = index.map_or(0, |shape| count * shape.record_bytes());
        let _memory =
            planners.acquire_at_once(account, "reading the item", reading_bytes(description)?)?;

        let centroids = data.read(index.map_or(0, IndexShape::centroid_bytes)).await?;
        let inserted: usize = updates.iter().map(|update| update.records.len()).sum();
        let mut records = Vec::from(data.read(record_bytes.saturating_sub(inserted)).await?);
        let merged = planners.plan(account, move |_, _turn| {
            updates.iter().for_each(|update| records.extend(&update.records));
            let directory =
                |shape: IndexShape| Directory::new(shape).extended(&records, shape.record_bytes());
            let directory = index.map(directory).transpose()?;
            let vectors = directory.map(|x| Vectors {
                centroids,
                records: records.into(),
                directory: x.into(),
            });
            let edits = updates.into_iter().map(|update| update.edits);
            Ok((vectors, Edit::read_all(edits, keyed.map_or(0, |shape| shape.height))?.into()))
        });
        let (vectors, edits) = merged.await?;
        Ok(Self { data, vectors, keyed, edits, _memory })
    }

    /// The device memory that the item takes.
    pub fn device_bytes(&self) -> usize {
        let index = self.vectors.as_ref().map_or(0, |vectors| vectors.directory.device_bytes());
        index + self.keyed.map_or(0, KeyedShape::device_bytes)
    }

    /// What `finish` makes of each strip's number and its rows' entries, in order. The data must end there.
    fn strips<'b, T: Send + 'static>(
        &'b mut self,
        catalog: &'b Catalog,
        finish: impl Fn(&dyn Device, usize, Vec<Vec<u8>>) -> Result<T> + Clone + Send + 'static,
    ) -> BoxStream<'b, Result<T>> {
        let keyed = self.keyed;
        let read = move |(data, strip): (&'b mut UploadReader, usize)| async move {
            let Some(shape) = keyed.filter(|shape| strip < shape.height / STRIP_ROWS) else {
                return data.finish().await.map(|()| None);
            };
            let length = data.read(LENGTH_BYTES).await?.get_u32_le() as usize;
            let most = STRIP_ROWS * shape.max_width;
            ensure!(length <= most, InvalidInput, "a strip is longer than its rows can be");
            Ok(Some(((shape, strip, data.read(length).await?), (data, strip + 1))))
        };
        let edits = self.edits.clone();
        let start = move |(shape, strip, bytes): (KeyedShape, usize, Bytes)| {
            let planners = catalog.planners.clone();
            let account = catalog.account.clone();
            let edits = edits.clone();
            let finish = finish.clone();
            spawned(async move {
                let finished = planners.plan(&account, move |device, _turn| {
                    finish(device, strip, shape.read_strip(strip, &bytes, &edits)?)
                });
                finished.await
            })
        };
        stream::try_unfold((&mut *self.data, 0), read)
            .map_ok(start)
            .try_buffered(STRIPS_AT_ONCE)
            .boxed()
    }

    /// Builds the item on the device.
    pub async fn load(mut self, catalog: &Catalog) -> Result<TableVersion> {
        let permit = catalog
            .compute
            .main
            .memory
            .acquire_for_table(catalog.account.tenant, self.device_bytes())?;
        let mut version = TableVersion { permits: vec![permit.into()], ..TableVersion::default() };
        if let Some(shape) = self.keyed {
            let table =
                catalog.allocate(shape.seed, shape.geometry(), vec![shape.blocks()]).await?;
            let written = table.clone();
            let write = move |device: &dyn Device, strip, rows: Vec<_>| {
                write_rows(device, &written, strip, &rows)
            };
            self.strips(catalog, write).try_collect::<()>().await?;
            version.parts[Part::Keyed as usize] = Some(catalog.prepare(table).await?);
        }
        self.data.finish().await?;
        if let Some(Vectors { centroids, records, directory }) = self.vectors {
            let table = catalog.write_vectors(records, directory.clone()).await?;
            version.parts[Part::Index as usize] = Some(catalog.prepare(table).await?);
            version.directory = Some(directory);
            version.centroids = centroids;
        }
        Ok(version)
    }

    /// Stores the item as a snapshot that needs no updates.
    pub async fn store(mut self, catalog: &Catalog, scope: &ScopedStore) -> Result<Blob> {
        let vectors = self.vectors.take().into_iter().flat_map(|x| [x.centroids, x.records]);
        let pieces =
            vectors.flat_map(|bytes| hearth_proto::chunks(bytes, hearth_proto::CHUNK_BYTES));
        let pieces = Vec::from_iter(pieces.map(Ok));
        let strips = self.strips(catalog, |_, _, rows| Ok(keyed::write_strip(&rows).into()));
        scope.write(stream::iter(pieces).chain(strips).boxed()).await
    }
}

/// Writes a `strip` of a keyed table, given the entries of each of its rows.
fn write_rows(
    device: &dyn Device,
    table: &scan::Table,
    strip: usize,
    rows: &[Vec<u8>],
) -> Result<()> {
    let whole = |(index, entries): (usize, &Vec<u8>)| {
        row::with_checksum(strip * STRIP_ROWS + index, entries)
    };
    let rows: Vec<_> = rows.par_iter().enumerate().map(whole).collect();
    Ok(table.write_strip(device, strip, |_, place, lines| {
        for (line, row) in lines.iter_mut().zip(&rows) {
            let part = row.chunks(DEGREE).nth(place).unwrap_or_default();
            line[..part.len()].copy_from_slice(part);
        }
    })?)
}

impl Catalog {
    async fn prepare(&self, table: scan::Table) -> Result<Prepared> {
        let engine = &self.compute.main;
        let attempt = || {
            Prepared::new(engine, self.caller(), table.clone(), table.prepare(engine.device.info()))
        };
        self.evictor.with_free_memory(self.account.tenant, attempt).await
    }

    async fn allocate(
        &self,
        seed: Seed,
        geometry: Geometry,
        widths: Vec<usize>,
    ) -> Result<scan::Table> {
        let attempt = || {
            let widths = widths.clone();
            self.compute.main.with_device(move |device| {
                Ok(scan::Table::allocate(device, geometry, &polynomials(&seed, geometry), &widths)?)
            })
        };
        self.evictor.with_free_memory(self.account.tenant, attempt).await
    }

    /// An index's table, not yet prepared.
    async fn write_vectors(
        &self,
        records: Bytes,
        directory: Arc<Directory>,
    ) -> Result<scan::Table> {
        let shape = directory.shape();
        let table = self.allocate(shape.seed, shape.geometry(), directory.widths()).await?;
        for strip in 0..shape.geometry().height / STRIP_ROWS {
            let table = table.clone();
            let records = records.clone();
            let directory = directory.clone();
            let written = self.planners.plan(&self.account, move |device, _turn| {
                let fill = |group, place, rows: &mut _| {
                    directory.fill(&records, [group, place, strip], rows)
                };
                Ok(table.write_strip(device, strip, fill)?)
            });
            written.await?;
        }
        Ok(table)
    }
}
