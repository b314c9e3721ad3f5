//! Building an index: k-means with a capacity, dealing the clusters into groups, and measuring recall.

use hearth_kernels::scan::DEGREE;
use rand::rngs::StdRng;
use rand::seq::index::sample;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::Seed;
use super::index::{FULL_SCALE, IndexShape, MAX_CLUSTERS, MAX_GROUP_CLUSTERS, PLACEMENT_BYTES};
use super::vectors::{Vectors, normalize};
use crate::{Result, ensure};

/// The most groups that are chosen unasked.
const USUAL_GROUPS: usize = 32;

/// A search scores at least this many blocks' worth of vectors, and up to [`USUAL_GROUPS`] a third of them.
const LEAST_GROUPS: usize = 8;
const SEARCHED_SHARE: usize = 3;

/// Clusters have at least this much more room than their vectors need.
const SLACK: f64 = 1.04;

/// k-means runs on this many vectors for each cluster.
const SAMPLED_PER_CLUSTER: usize = 192;

/// The rounds of k-means.
const ROUNDS: usize = 12;

/// Recall is of this many neighbours, for this many of the vectors.
const NEIGHBOURS: usize = 10;
const TRIALS: usize = 256;

/// How often [`Clustering::new`] reports that a step is done.
pub const STEPS: usize = ROUNDS + 2;

/// An index that is ready to be published.
pub struct Clustering {
    /// The index's shape.
    pub shape: IndexShape,
    /// Each cluster's centroid, group by group.
    pub centroids: Vectors,
    /// Each vector's record.
    pub records: Vec<u8>,
    /// The share of a vector's ten nearest neighbours that a search for it finds.
    pub recall: f64,
}

/// The index of the greatest of the `scores` that is `allowed`.
fn best(scores: &[f32], allowed: impl Fn(usize) -> bool) -> Option<usize> {
    (0..scores.len())
        .filter(|&index| allowed(index))
        .max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
}

/// The cluster whose centroid is nearest to a `unit` vector.
pub fn nearest(centroids: &Vectors, unit: &[f32]) -> usize {
    best(&centroids.cosines(unit), |_| true).unwrap_or(0)
}

/// The cluster that a search for a `unit` vector takes in each group.
pub fn searched(shape: IndexShape, centroids: &Vectors, unit: &[f32]) -> Vec<usize> {
    let cosines = centroids.cosines(unit);
    let of_group = |(group, own)| group * shape.group_clusters + best(own, |_| true).unwrap_or(0);
    cosines.chunks(shape.group_clusters).enumerate().map(of_group).collect()
}

/// Gives each vector the nearest cluster that has room. Those with the most to lose choose first.
fn assign(vectors: &Vectors, centroids: &Vectors, capacity: usize) -> Vec<usize> {
    let choose = |index| {
        let cosines = centroids.cosines(vectors.get(index));
        let first = best(&cosines, |_| true).unwrap_or(0);
        let second = best(&cosines, |other| other != first).unwrap_or(first);
        (cosines[second] - cosines[first], index, first)
    };
    let mut choices: Vec<_> = (0..vectors.count()).into_par_iter().map(choose).collect();
    choices.par_sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut sizes = vec![0; centroids.count()];
    let mut clusters = vec![0; vectors.count()];
    for (_, index, mut cluster) in choices {
        if sizes[cluster] == capacity {
            let cosines = centroids.cosines(vectors.get(index));
            cluster = best(&cosines, |other| sizes[other] < capacity).unwrap_or(cluster);
        }
        sizes[cluster] += 1;
        clusters[index] = cluster;
    }
    clusters
}

/// The direction of each cluster's mean. One that has none keeps its `previous` centroid.
fn means(vectors: &Vectors, clusters: &[usize], previous: &Vectors) -> Result<Vectors> {
    let mut sums = vec![vec![0.0; vectors.dimensions()]; previous.count()];
    for (index, &cluster) in clusters.iter().enumerate() {
        sums[cluster].iter_mut().zip(vectors.get(index)).for_each(|(sum, x)| *sum += x);
    }
    for (cluster, sum) in sums.iter_mut().enumerate() {
        if normalize(sum).is_err() {
            sum.copy_from_slice(previous.get(cluster));
        }
    }
    Vectors::new(vectors.dimensions(), sums.concat())
}

/// The clusters in an order whose runs of `size` are the groups. A search takes one cluster from each, so
/// those that are often near the same vector are kept apart.
fn deal(vectors: &Vectors, centroids: &Vectors, size: usize) -> Vec<usize> {
    const NEAR: usize = 16;
    let count = centroids.count();
    let ranked = |index| {
        let cosines = centroids.cosines(vectors.get(index));
        let mut order = Vec::from_iter(0..count);
        order.sort_unstable_by(|&a, &b| cosines[b].total_cmp(&cosines[a]));
        order[..NEAR.min(count)].to_vec()
    };
    // Of two clusters in one group, the farther is lost, and it matters more the nearer it is.
    let mut losses = vec![vec![0; count]; count];
    for order in (0..vectors.count()).into_par_iter().map(ranked).collect::<Vec<_>>() {
        for (rank, &farther) in order.iter().enumerate() {
            for &nearer in &order[..rank] {
                losses[farther][nearer] += NEAR * NEAR / rank;
                losses[nearer][farther] += NEAR * NEAR / rank;
            }
        }
    }
    // The loss of `cluster` beside the others of the group that has this `place`.
    let loss = |order: &[usize], cluster: usize, place: usize| -> usize {
        let others = (place / size * size..).take(size).filter(|&other| other != place);
        others.map(|other| losses[cluster][order[other]]).sum()
    };
    let mut order = Vec::from_iter(0..count);
    loop {
        let before = order.clone();
        for a in 0..count {
            for b in (a / size + 1) * size..count {
                let pair = |x, y| loss(&order, order[x], a) + loss(&order, order[y], b);
                if pair(b, a) < pair(a, b) {
                    order.swap(a, b);
                }
            }
        }
        if order == before {
            return order;
        }
    }
}

/// Keeps the greatest few of the scores that it is offered, each with its vector's number.
#[derive(Clone, Default)]
struct Nearest(Vec<(f32, usize)>);

impl Nearest {
    fn admits(&self, score: f32) -> bool {
        self.0.get(NEIGHBOURS - 1).is_none_or(|&(least, _)| score > least)
    }

    fn offer(&mut self, score: f32, index: usize) {
        if self.admits(score) {
            self.0.insert(self.0.partition_point(|&(other, _)| other >= score), (score, index));
            self.0.truncate(NEIGHBOURS);
        }
    }
}

impl Clustering {
    /// Builds an index of `vectors`, with this many `groups` if they are given. It calls `advance` after
    /// each of its [`STEPS`].
    pub fn new(
        vectors: &Vectors,
        groups: Option<usize>,
        seed: Seed,
        advance: impl Fn(),
    ) -> Result<Self> {
        let count = vectors.count();
        let blocks = (count as f64 * SLACK / DEGREE as f64).ceil() as usize;
        let usual = blocks.div_ceil(SEARCHED_SHARE).clamp(LEAST_GROUPS, USUAL_GROUPS);
        let groups = groups.unwrap_or(usual);
        ensure!(
            (1..=MAX_CLUSTERS).contains(&groups),
            InvalidInput,
            "an index has from 1 to {MAX_CLUSTERS} groups"
        );
        let groups = groups.min(blocks);
        let group_clusters =
            blocks.div_ceil(groups).min(MAX_GROUP_CLUSTERS).min(MAX_CLUSTERS / groups);
        let clusters = groups * group_clusters;
        // Half of the spare columns let clusters differ in size, and half are left for insertions.
        let capacity = (count.div_ceil(clusters) + blocks.div_ceil(clusters) * DEGREE).div_ceil(2);

        // The same vectors always make the same clusters.
        let mut rng = StdRng::seed_from_u64(count as u64);
        let sampled =
            vectors.select(sample(&mut rng, count, count.min(clusters * SAMPLED_PER_CLUSTER)));
        let mut centroids = sampled.select(0..clusters);
        for _ in 0..ROUNDS {
            let capacity = (capacity * sampled.count()).div_ceil(count);
            centroids = means(&sampled, &assign(&sampled, &centroids, capacity), &centroids)?;
            advance();
        }
        centroids = centroids.select(deal(&sampled, &centroids, group_clusters));
        let assigned = assign(vectors, &centroids, capacity);
        centroids = means(vectors, &assigned, &centroids)?;
        advance();

        let dimensions = vectors.dimensions();
        let shape =
            IndexShape { seed, dimensions, groups, group_clusters, scale: sampled.median_scale() };
        let mut index =
            Self { shape, centroids, records: vectors.records(shape, &assigned), recall: 0.0 };
        let trials = Vec::from_iter((0..TRIALS).map(|_| rng.random_range(0..count)));
        let found = trials.par_chunks(TRIALS / 8).map(|trials| index.recalls(vectors, trials));
        index.recall = found.sum::<f64>() / TRIALS as f64;
        advance();
        Ok(index)
    }

    /// The score that a search for a `unit` vector gives the vector at `index`, but for encryption's error.
    fn rounded_score(&self, unit: &[f32], index: usize) -> f32 {
        let record = &self.records[index * self.shape.record_bytes()..];
        let terms =
            unit.iter().zip(&record[PLACEMENT_BYTES..]).map(|(x, &byte)| x * f32::from(byte as i8));
        terms.sum::<f32>() * f32::from(FULL_SCALE) / f32::from(record[1]) / self.shape.scale as f32
    }

    /// The sum of the recalls of searches for the vectors at `trials`, which do not count themselves.
    fn recalls(&self, vectors: &Vectors, trials: &[usize]) -> f64 {
        let queries = vectors.select(trials.iter().copied());
        let searches = Vec::from_iter(
            trials.iter().map(|&x| searched(self.shape, &self.centroids, vectors.get(x))),
        );
        let margin = self.shape.rounding_bound() as f32;
        let mut exact = vec![Nearest::default(); trials.len()];
        let mut found = exact.clone();
        for (index, record) in self.records.chunks(self.shape.record_bytes()).enumerate() {
            let cluster = usize::from(record[0]);
            for (trial, cosine) in queries.cosines(vectors.get(index)).into_iter().enumerate() {
                if index == trials[trial] {
                    continue;
                }
                exact[trial].offer(cosine, index);
                if found[trial].admits(cosine + margin)
                    && searches[trial][cluster / self.shape.group_clusters] == cluster
                {
                    found[trial].offer(self.rounded_score(queries.get(trial), index), index);
                }
            }
        }
        // A vector that ties with the last true neighbour is as good as that one.
        let recall = |trial: usize| {
            let Some(&(least, _)) = exact[trial].0.last() else { return 1.0 };
            let hits = vectors.select(found[trial].0.iter().map(|&(_, index)| index));
            let right =
                hits.cosines(queries.get(trial)).into_iter().filter(|&cosine| cosine >= least);
            right.count() as f64 / exact[trial].0.len() as f64
        };
        (0..trials.len()).map(recall).sum()
    }
}
