//! A published index: building it, and adding vectors to it.

use std::ops::Range;
use std::sync::Arc;

use hearth_model::find_features;
use hearth_proto::catalog::{check_item_name, not_a};
use hearth_proto::lookup::checksum;
use hearth_proto::v1::{self, publish_request::Header};
use hearth_schemes::ensure;
use hearth_schemes::formula::check_distinct;
use hearth_schemes::lookup::clusters::{Clustering, STEPS, nearest};
use hearth_schemes::lookup::index::{Directory, IndexShape, PLACEMENT_BYTES};
use hearth_schemes::lookup::keyed::{KeyedShape, MAX_WIDTH};
use hearth_schemes::lookup::row::{entry_bytes, push_entry};
use hearth_schemes::units::{counted, size};
use rayon::prelude::*;

use super::exchange::{KeyedTable, check_arrival};
use super::naming::Locator;
use super::placement::{Placed, Placement};
use super::{Current, Opened, Publication, TableOptions, Vectors, check_update_size};
use crate::error::blocking;
use crate::retry::call;
use crate::secret::scan::Encryptor;
use crate::{Client, Error, Result};

/// An index in the catalog. A call uses whichever version is current, and sees this client's own insertions.
#[derive(Clone)]
pub struct SearchIndex(pub(super) Arc<Current<Index>>);

/// How an index is published.
#[derive(Clone, Debug, Default)]
pub struct IndexOptions {
    payloads: Option<Vec<String>>,
    groups: Option<usize>,
}

impl IndexOptions {
    /// Gives each vector a text, which searches return with it.
    pub fn payloads(self, payloads: impl Into<Option<Vec<String>>>) -> Self {
        Self { payloads: payloads.into(), ..self }
    }

    /// Has each search take so many clusters, up to 256. More raise the recall, and the cost. By default
    /// there are from 8 to 32.
    pub fn groups(self, groups: impl Into<Option<usize>>) -> Self {
        Self { groups: groups.into(), ..self }
    }
}

/// Where an index's clusters and vectors are.
pub(super) struct Map {
    pub centroids: Arc<Vectors>,
    pub directory: Directory,
}

pub(super) struct Index {
    pub shape: IndexShape,
    pub encryptor: Encryptor,
    pub payloads: Option<KeyedTable>,
    map: tokio::sync::Mutex<Option<Arc<Map>>>,
}

impl Publication for Index {
    fn decode(item: &v1::Item) -> Result<Self> {
        let manifest = item.index.as_ref().ok_or_else(|| not_a("search index", &item.name))?;
        let shape = IndexShape::try_from(manifest).map_err(Error::protocol)?;
        Ok(Self {
            shape,
            encryptor: Encryptor::new(&shape.seed, shape.geometry()),
            payloads: item.table.as_ref().map(KeyedTable::new).transpose()?,
            map: None.into(),
        })
    }
}

impl Map {
    /// The `known` map with the rest that a `response` has.
    fn extended(
        known: Option<&Self>,
        shape: IndexShape,
        response: &v1::DirectoryResponse,
    ) -> hearth_schemes::Result<Self> {
        let centroids = match known {
            Some(map) => map.centroids.clone(),
            None => Vectors::from_bytes(shape.dimensions, &response.centroids)?.into(),
        };
        ensure!(
            centroids.count() == shape.clusters(),
            InvalidInput,
            "the centroids are too few or too many"
        );
        let empty = Directory::new(shape);
        let directory = known.map_or(&empty, |map| &map.directory);
        Ok(Self {
            centroids,
            directory: directory.extended(&response.placements, PLACEMENT_BYTES)?,
        })
    }
}

/// Refuses `payloads` that are not one for each of the `vectors`, or one that no row could hold.
fn check_payloads(vectors: &Vectors, payloads: &[String]) -> Result<()> {
    ensure!(
        payloads.len() == vectors.count(),
        InvalidInput,
        "each vector needs one payload, but the input has {} for {}",
        counted(payloads.len() as u64, "payload"),
        counted(vectors.count() as u64, "vector")
    );
    for (index, payload) in payloads.iter().enumerate() {
        let bytes = entry_bytes(Locator::payload(index).name().len(), payload.len());
        ensure!(
            KeyedShape::width_for(bytes) <= MAX_WIDTH,
            LimitExceeded,
            "payload {index}, counting from 0, has {}; one must be under {}",
            size(payload.len()),
            size(MAX_WIDTH)
        );
    }
    Ok(())
}

/// The table of an index's `payloads`.
fn place_payloads(payloads: Vec<String>) -> Result<Placement> {
    let place = |(index, payload): (usize, &String)| {
        let locator = Locator::payload(index);
        let bytes = entry_bytes(locator.name().len(), payload.len()) as u32;
        Placed { position: locator.position, id: index as u32, bytes }
    };
    let mut entries = Vec::from_iter(payloads.iter().enumerate().map(place));
    entries.par_sort_unstable_by_key(|entry| entry.position);
    let options = TableOptions::default().max_width(MAX_WIDTH);
    Placement::new(rand::random(), entries, &options, move |entry, bytes| {
        let index = entry.id as usize;
        push_entry(bytes, Locator::payload(index).name(), payloads[index].as_bytes());
        Ok(())
    })
}

impl Opened<Index> {
    /// A map that has at least this many `vectors`.
    pub(super) async fn map(&self, vectors: usize) -> Result<Arc<Map>> {
        let mut map = self.contents.map.lock().await;
        let known = map.as_ref().map_or(0, |map| map.directory.placements().len());
        if let Some(map) = map.as_ref().filter(|_| known >= vectors) {
            return Ok(map.clone());
        }
        let request = v1::DirectoryRequest { item: self.reference(), known: known as u64 };
        let response = call!(self.client, get_directory, request)?;
        check_arrival(response.checksum == checksum(&[&response.centroids, &response.placements]))?;
        let extended = Map::extended(map.as_deref(), self.contents.shape, &response)
            .map_err(Error::protocol)?;
        if extended.directory.placements().len() < vectors.max(1) {
            return Err(Error::protocol("an index's directory lacks some of its vectors"));
        }
        Ok(map.insert(extended.into()).clone())
    }

    /// The name of each coordinate, or none.
    fn columns(&self) -> &[String] {
        self.description.index.as_ref().map_or(&[], |index| &index.columns)
    }

    /// The `vectors` with their coordinates in the index's order. If either has no names, they count by position.
    pub(super) fn conform(&self, vectors: &Vectors) -> Result<Vectors> {
        let vectors = match (vectors.columns(), self.columns()) {
            ([], _) | (_, []) => vectors.clone(),
            (given, wanted) => vectors.reordered(&find_features(given, wanted)?)?,
        };
        let wanted = self.contents.shape.dimensions;
        let given = vectors.dimensions();
        ensure!(
            given == wanted,
            InvalidInput,
            "the index's vectors have {wanted} dimensions, and these have {given}"
        );
        Ok(vectors)
    }

    async fn insert(
        self: Arc<Self>,
        vectors: &Vectors,
        payloads: Option<&[String]>,
    ) -> Result<Range<usize>> {
        let vectors = self.conform(vectors)?;
        let shape = self.contents.shape;
        let count = vectors.count();
        check_update_size(count * shape.record_bytes())?;
        let mut texts = Vec::new();
        if self.contents.payloads.is_some() {
            check_payloads(&vectors, payloads.unwrap_or_default())?;
        } else {
            ensure!(payloads.is_none(), InvalidInput, "the index was published without payloads");
        }
        for payload in payloads.unwrap_or_default() {
            texts.extend((payload.len() as u32).to_le_bytes());
            texts.extend(payload.as_bytes());
        }
        let map = self.map(0).await?;
        let records = blocking(move || {
            let clusters =
                (0..count).into_par_iter().map(|index| nearest(&map.centroids, vectors.get(index)));
            Ok(vectors.records(shape, &clusters.collect::<Vec<_>>()).into())
        });
        let update = v1::UpdateRequest {
            records: records.await?,
            payloads: texts.into(),
            ..Default::default()
        };
        let first = self.update(update).await?.first_vector as usize;
        Ok(first..first.saturating_add(count))
    }
}

impl SearchIndex {
    /// Its name in the catalog.
    pub fn name(&self) -> String {
        self.0.get().description.name.clone()
    }

    /// The latest version that this client has seen.
    pub fn version(&self) -> u64 {
        *self.0.get().version.lock()
    }

    /// The coordinates of each vector.
    pub fn dimensions(&self) -> usize {
        self.0.get().contents.shape.dimensions
    }

    /// The name of each coordinate, if the index was published from a table.
    pub fn columns(&self) -> Vec<String> {
        self.0.get().columns().to_vec()
    }

    /// The share of a vector's ten nearest neighbours that a search finds, as measured when it was published.
    pub fn recall(&self) -> f64 {
        self.0.get().description.index.as_ref().map_or(0.0, |index| index.recall)
    }

    /// Asks the server whether the index has been published again.
    pub async fn refresh(&self) -> Result<()> {
        self.0.refresh().await
    }

    /// Adds `vectors`, all at once or not at all, and returns their indices. They need `payloads` if the index
    /// has those. Each joins its nearest cluster, and the clusters stay as they are.
    pub async fn insert(
        &self,
        vectors: Vectors,
        payloads: Option<&[String]>,
    ) -> Result<Range<usize>> {
        self.refresh().await?;
        self.0.with(|index| index.insert(&vectors, payloads)).await
    }
}

impl std::fmt::Debug for SearchIndex {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("SearchIndex").field(&self.name()).finish()
    }
}

impl Client {
    /// Clusters `vectors`, and puts them in the tenant's catalog for searches by cosine. The server sees them,
    /// and whoever may search can reconstruct them and read their payloads.
    pub async fn publish_search(
        &self,
        name: &str,
        vectors: Vectors,
        options: IndexOptions,
    ) -> Result<SearchIndex> {
        check_item_name(name)?;
        check_distinct(vectors.columns())?;
        let IndexOptions { payloads, groups } = options;
        payloads.as_deref().map(|payloads| check_payloads(&vectors, payloads)).transpose()?;
        let count = vectors.count() as u64;
        let columns = vectors.columns().to_vec();
        let meter = self.display.start("clustering", STEPS);
        let built = blocking(move || {
            let table = payloads.map(place_payloads).transpose()?;
            Ok((Clustering::new(&vectors, groups, rand::random(), || meter.advance(1))?, table))
        });
        let (Clustering { shape, centroids, records, recall }, table) = built.await?;
        let header = Header {
            name: name.into(),
            index: Some(v1::IndexManifest { vectors: count, recall, columns, ..shape.into() }),
            table: table.as_ref().map(|table| table.shape.into()),
            ..Header::default()
        };
        let parts = [centroids.to_bytes(), records]
            .map(|part| hearth_proto::chunks(part.into(), hearth_proto::CHUNK_BYTES));
        let description =
            self.publish_parts(header, parts.into_iter().flatten().collect(), table).await?;
        Current::new(self, description).await.map(SearchIndex)
    }

    /// The published index of this name.
    pub async fn open_search(&self, name: &str) -> Result<SearchIndex> {
        Current::new(self, self.describe_item(name).await?).await.map(SearchIndex)
    }
}
