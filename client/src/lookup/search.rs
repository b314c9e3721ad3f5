//! Searching an index: one round for the scores, and one for the payloads of the best.

use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_kernels::scan::{DEGREE, Q};
use hearth_proto::v1;
use hearth_schemes::ensure;
use hearth_schemes::lookup::clusters::searched;
use hearth_schemes::lookup::index::{FULL_SCALE, IndexShape, SCORE_SPAN};

use super::exchange::{Queries, REQUESTS_AT_ONCE, batch_size};
use super::index::{Index, Map};
use super::naming::Locator;
use super::{Opened, SearchIndex, Vectors};
use crate::Result;
use crate::error::blocking;
use crate::retry::call;
use crate::secret::scan::{damaged, residue};

/// The most hits that a search may ask for.
const MAX_TOP: usize = 1000;

/// A vector that a search found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// Its place among the vectors that were published, and then inserted.
    pub index: usize,
    /// Its cosine with the query, to within the sum of the two bounds.
    pub score: f64,
    /// The most that encryption has moved the score. About a tenth of that is usual.
    pub error_bound: f64,
    /// The most that rounding the vector to bytes has moved the score. Far less is usual.
    pub rounding_bound: f64,
    /// Its text, if the index has those.
    pub payload: Option<String>,
}

/// One request's searches, ready to be sent. Sending them again reveals only that they are the same.
pub struct Searches {
    index: Arc<Opened<Index>>,
    /// For each query, its cluster in each group.
    clusters: Vec<Vec<usize>>,
    pub(super) queries: Queries,
}

/// One request for payloads.
pub struct Fetch {
    locators: Vec<Locator>,
    queries: Queries,
}

/// The best `top` of the vectors in these `clusters`, among the first `count`, given their `phases`.
fn rank(
    map: &Map,
    count: usize,
    clusters: &[usize],
    mut phases: &[u32],
    top: usize,
) -> Result<Vec<Hit>> {
    let directory = &map.directory;
    let shape = directory.shape();
    let error_bound = shape.error_bound();
    let score = |phase: &u32| f64::from(*phase as i32) * SCORE_SPAN / 32f64.exp2();
    let stretch =
        |index: u32| f64::from(FULL_SCALE) / f64::from(directory.placements()[index as usize][1]);
    let most = 1.0 + shape.rounding_bound() + error_bound;
    let mut is_sound = phases.iter().all(|phase| score(phase).abs() <= most);
    let mut scores = Vec::with_capacity(phases.len());
    for (&cluster, blocks) in clusters.iter().zip(directory.widths_at(count)) {
        let members = directory.members(cluster, count);
        let (own, spare) =
            phases.split_off(..blocks * DEGREE).ok_or_else(damaged)?.split_at(members.len());
        is_sound &= spare.iter().all(|phase| score(phase).abs() <= error_bound);
        scores.extend(
            own.iter().zip(members).map(|(phase, &index)| (score(phase) * stretch(index), index)),
        );
    }
    if !is_sound || !phases.is_empty() {
        return Err(damaged().into());
    }
    let best_first = |a: &(f64, u32), b: &(f64, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if top < scores.len() {
        scores.select_nth_unstable_by(top, best_first);
        scores.truncate(top);
    }
    scores.sort_unstable_by(best_first);
    let hit = |(score, index): (f64, u32)| Hit {
        index: index as usize,
        score: score.clamp(-1.0, 1.0),
        error_bound: error_bound * stretch(index),
        rounding_bound: shape.rounding_bound() * stretch(index),
        payload: None,
    };
    Ok(scores.into_iter().map(hit).collect())
}

impl Searches {
    fn new(index: Arc<Opened<Index>>, map: &Map, vectors: &Vectors) -> Result<Self> {
        let Index { shape, encryptor, .. } = &index.contents;
        let IndexShape { dimensions, group_clusters, scale, .. } = *shape;
        let units = Vec::from_iter((0..vectors.count()).map(|index| vectors.get(index)));
        let clusters =
            Vec::from_iter(units.iter().map(|unit| searched(*shape, &map.centroids, unit)));
        let subjects = Vec::from_iter(units.iter().zip(&clusters));
        let queries = Queries::new(encryptor, &subjects, |(unit, clusters)| {
            let weight =
                |x: &f32| residue((f64::from(*x) * Q as f64 / (SCORE_SPAN * scale)) as i64);
            let weights = Vec::from_iter(unit.iter().map(weight));
            encryptor.encrypt(|group, row| {
                let is_searched = row / dimensions == clusters[group] % group_clusters;
                weights[row % dimensions] * u64::from(is_searched)
            })
        })?;
        Ok(Self { index, clusters, queries })
    }

    /// Makes the call for the scores.
    pub async fn send(&self) -> Result<v1::ScanResponse> {
        call!(self.index.client, search, self.index.scan_request(&self.queries))
    }

    /// Each query's best `top` vectors. The outer error is of a call, and the inner one of decryption.
    pub async fn read(
        self: Arc<Self>,
        response: v1::ScanResponse,
        top: usize,
    ) -> Result<Result<Vec<Vec<Hit>>>> {
        let count = response.vectors as usize;
        // The directory and the payloads must not come from a replica that lags behind the scores.
        self.index.note_version(response.version);
        let map = self.index.map(count).await?;
        let read = move || {
            self.queries.decrypt(&response, |query, phases| {
                rank(&map, count, &self.clusters[query], &phases, top)
            })
        };
        Ok(blocking(read).await)
    }

    /// The requests for `top` payloads of each query, however many `hits` it has. There are none if the index
    /// has no payloads.
    pub fn fetches(&self, hits: &[Vec<Hit>], top: usize) -> Result<Vec<Fetch>> {
        let Some(table) = &self.index.contents.payloads else { return Ok(Vec::new()) };
        let index = |place: usize| {
            hits.get(place / top).and_then(|hits| hits.get(place % top)).map_or(0, |hit| hit.index)
        };
        let locators =
            Vec::from_iter((0..self.clusters.len() * top).map(index).map(Locator::payload));
        let fetch = |locators: &[Locator]| {
            Ok(Fetch { locators: locators.into(), queries: table.queries(locators)? })
        };
        locators.chunks(table.batch_size()).map(fetch).collect()
    }

    /// Makes the calls for payloads.
    pub async fn fetch(&self, fetches: &[Fetch]) -> Result<Vec<v1::ScanResponse>> {
        let mut responses = Vec::new();
        for some in fetches.chunks(REQUESTS_AT_ONCE) {
            let calls = Vec::from_iter(some.iter().map(|fetch| self.index.look_up(&fetch.queries)));
            responses.extend(try_join_all(calls).await?);
        }
        Ok(responses)
    }

    /// Gives each of the `hits` its payload, from the `responses` to the `fetches`.
    pub fn attach(
        &self,
        hits: &mut [Vec<Hit>],
        fetches: &[Fetch],
        responses: &[v1::ScanResponse],
    ) -> Result<()> {
        let Some(table) = &self.index.contents.payloads else { return Ok(()) };
        let read = |(fetch, response): (&Fetch, _)| {
            table.values(&fetch.locators, &fetch.queries, response)
        };
        let values: Vec<_> = fetches.iter().zip(responses).map(read).collect();
        let values = values.into_iter().collect::<Result<Vec<_>>>()?.concat();
        for (hits, values) in hits.iter_mut().zip(values.chunks(values.len() / self.clusters.len()))
        {
            for (hit, value) in hits.iter_mut().zip(values) {
                hit.payload = Some(String::from_utf8(value.clone()).map_err(|_| damaged())?);
            }
        }
        Ok(())
    }
}

impl Opened<Index> {
    async fn prepare(self: Arc<Self>, vectors: Vectors) -> Result<Arc<Searches>> {
        let map = self.map(0).await?;
        blocking(move || Ok(Searches::new(self, &map, &vectors)?.into())).await
    }

    /// Both rounds for one request's `vectors`. The second is the same whatever the first decrypts to.
    async fn search(
        self: Arc<Self>,
        vectors: Vectors,
        top: usize,
    ) -> Result<Result<Vec<Vec<Hit>>>> {
        let searches = self.clone().prepare(vectors).await?;
        let response = searches.send().await?;
        let top = top.min(response.vectors.max(1) as usize);
        let hits = searches.clone().read(response, top).await?;
        if self.contents.payloads.is_none() {
            return Ok(hits);
        }
        let found = hits.clone().unwrap_or_default();
        let fetching = searches.clone();
        let fetches = blocking(move || fetching.fetches(&found, top)).await?;
        let responses = searches.fetch(&fetches).await?;
        let attached = blocking(move || {
            let mut hits = hits?;
            searches.attach(&mut hits, &fetches, &responses).map(|()| hits)
        });
        Ok(attached.await)
    }

    /// A failure to decrypt is kept until every request has been answered, so that the server cannot see it.
    async fn query(self: Arc<Self>, vectors: &Vectors, top: usize) -> Result<Vec<Vec<Hit>>> {
        let vectors = self.conform(vectors)?;
        let count = vectors.count();
        let blocks = self.map(0).await?.directory.widths().iter().sum();
        let payloads = self
            .contents
            .payloads
            .as_ref()
            .map_or(usize::MAX, |table| table.batch_size().div_ceil(top));
        let batch = batch_size(self.contents.shape.geometry(), blocks).min(payloads);
        let meter =
            (count > batch).then(|| self.client.display.start("searching", count.div_ceil(batch)));
        let search =
            |first| self.clone().search(vectors.select(first..count.min(first + batch)), top);
        let answers =
            stream::iter((0..count).step_by(batch)).map(search).buffered(REQUESTS_AT_ONCE);
        let hits: Vec<_> = answers
            .inspect(|_| meter.iter().for_each(|meter| meter.advance(1)))
            .try_collect()
            .await?;
        Ok(hits.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

impl SearchIndex {
    /// For each of the `queries`, the `top` vectors by cosine among the clusters searched, the best first.
    pub async fn query(&self, queries: &Vectors, top: usize) -> Result<Vec<Vec<Hit>>> {
        ensure!(
            (1..=MAX_TOP).contains(&top),
            InvalidInput,
            "a search returns from 1 to {MAX_TOP} vectors"
        );
        // Queries that do not suit this publication may be meant for a later one.
        if self.0.get().conform(queries).is_err() {
            self.refresh().await?;
        }
        self.0.with(|index| index.query(queries, top)).await
    }

    /// One request's searches, for a load test to repeat.
    #[doc(hidden)]
    pub async fn prepare(&self, queries: Vectors) -> Result<Arc<Searches>> {
        self.0.get().prepare(queries).await
    }
}
