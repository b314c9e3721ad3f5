//! An index's shape, and where each of its vectors lies.
//!
//! A group's clusters lie one below another, and a cluster's vectors side by side, in the order of their
//! numbers. A vector's *record* is its cluster, its scale and its coordinates, in a byte each.

use hearth_kernels::scan::{Change, DEGREE, Geometry, STRIP_ROWS, Strip};

use super::{Seed, noise_deviation};
use crate::units::grouped;
use crate::{Result, ensure};

/// The most coordinates in a vector.
pub const MAX_DIMENSIONS: usize = 4096;

/// The most clusters, since a byte names one.
pub const MAX_CLUSTERS: usize = 256;

/// The most clusters in a group.
pub const MAX_GROUP_CLUSTERS: usize = 8;

/// The most blocks in all groups together.
pub const MAX_BLOCKS: usize = 512;

/// The most vectors.
pub const MAX_VECTORS: usize = MAX_BLOCKS * DEGREE * MAX_GROUP_CLUSTERS;

/// The bits that an answer keeps of each column.
pub const BODY_BITS: u32 = 12;

/// The span of scores that the modulus stands for. It leaves cosines room for their errors.
pub const SCORE_SPAN: f64 = 2.25;

/// The bytes of a record before its coordinates.
pub const PLACEMENT_BYTES: usize = 2;

/// A vector whose record has this scale was multiplied by the whole of its index's.
pub const FULL_SCALE: u8 = u8::MAX;

/// Noise passes this many deviations less than once in 2^150.
const BOUND_DEVIATIONS: f64 = 14.3;

/// What is fixed about an index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IndexShape {
    /// What its polynomials are derived from.
    pub seed: Seed,
    /// The coordinates of each vector.
    pub dimensions: usize,
    /// A query searches one cluster in each group.
    pub groups: usize,
    /// The clusters in each group.
    pub group_clusters: usize,
    /// What unit vectors are multiplied by before they are rounded, unless a byte could not hold that.
    pub scale: f64,
}

impl IndexShape {
    /// The least and the greatest scale. Below that, rounding could take a score past the span. Above it,
    /// no unit vector fits its bytes.
    pub fn scales(dimensions: usize) -> [f64; 2] {
        [8.0, 127.0].map(|factor| factor * (dimensions as f64).sqrt())
    }

    /// Refuses a shape that no index has.
    pub fn check(self) -> Result<Self> {
        let [least, greatest] = Self::scales(self.dimensions);
        ensure!(
            (1..=MAX_DIMENSIONS).contains(&self.dimensions)
                && (1..=MAX_GROUP_CLUSTERS).contains(&self.group_clusters)
                && (1..=MAX_CLUSTERS / self.group_clusters).contains(&self.groups)
                && (least..=greatest).contains(&self.scale),
            InvalidInput,
            "an index's dimensions, groups, clusters or scale are out of range"
        );
        Ok(self)
    }

    /// The clusters of all groups together.
    pub fn clusters(self) -> usize {
        self.groups * self.group_clusters
    }

    /// The index, as the kernels see it.
    pub fn geometry(self) -> Geometry {
        let height = (self.group_clusters * self.dimensions).next_multiple_of(STRIP_ROWS);
        Geometry { groups: self.groups, height, body_bits: BODY_BITS }
    }

    /// The bytes of a vector's record.
    pub fn record_bytes(self) -> usize {
        PLACEMENT_BYTES + self.dimensions
    }

    /// The bytes of the centroids, which are little-endian floats of four bytes.
    pub fn centroid_bytes(self) -> usize {
        size_of::<f32>() * self.clusters() * self.dimensions
    }

    /// The most that encryption moves the score of a vector of the full scale.
    pub fn error_bound(self) -> f64 {
        let squared_norm = self.group_clusters as f64 * (SCORE_SPAN / 2.0 * self.scale).powi(2);
        let rounding = f64::from(31 - BODY_BITS).exp2();
        (BOUND_DEVIATIONS * noise_deviation(squared_norm) + rounding) * SCORE_SPAN / 32f64.exp2()
    }

    /// The most that rounding to bytes moves the score of a vector of the full scale.
    pub fn rounding_bound(self) -> f64 {
        (self.dimensions as f64).sqrt() / 2.0 / self.scale
    }
}

/// Which vectors each cluster has.
#[derive(Clone)]
pub struct Directory {
    shape: IndexShape,
    /// The start of each vector's record.
    placements: Vec<[u8; PLACEMENT_BYTES]>,
    members: Vec<Vec<u32>>,
}

impl Directory {
    /// The directory of an index with no vectors.
    pub fn new(shape: IndexShape) -> Self {
        Self { shape, placements: Vec::new(), members: vec![Vec::new(); shape.clusters()] }
    }

    /// The index's shape.
    pub fn shape(&self) -> IndexShape {
        self.shape
    }

    /// The cluster and the scale of each vector.
    pub fn placements(&self) -> &[[u8; PLACEMENT_BYTES]] {
        &self.placements
    }

    /// The directory with more vectors, whose `records` start every `stride` bytes. Only their placements are read.
    pub fn extended(&self, records: &[u8], stride: usize) -> Result<Self> {
        ensure!(records.len().is_multiple_of(stride), InvalidInput, "a vector is cut short");
        let mut next = self.clone();
        for &[cluster, scale] in records.chunks(stride).filter_map(<[u8]>::first_chunk) {
            let is_placed = usize::from(cluster) < next.members.len() && scale > 0;
            ensure!(is_placed, InvalidInput, "a vector's cluster or scale is out of range");
            next.members[usize::from(cluster)].push(next.placements.len() as u32);
            next.placements.push([cluster, scale]);
        }
        ensure!(
            next.widths().iter().sum::<usize>() <= MAX_BLOCKS,
            LimitExceeded,
            "a search would score more than {} vectors; publish the index again, or split it",
            grouped((MAX_BLOCKS * DEGREE) as u64)
        );
        Ok(next)
    }

    /// The numbers of a cluster's vectors, among the first `count`.
    pub fn members(&self, cluster: usize, count: usize) -> &[u32] {
        let members = &self.members[cluster];
        &members[..members.partition_point(|&member| (member as usize) < count)]
    }

    /// The blocks in each group.
    pub fn widths(&self) -> Vec<usize> {
        self.widths_at(self.placements.len())
    }

    /// The blocks in each group, when the index had `count` vectors.
    pub fn widths_at(&self, count: usize) -> Vec<usize> {
        let blocks = |cluster| self.members(cluster, count).len().div_ceil(DEGREE);
        let blocks = Vec::from_iter((0..self.members.len()).map(blocks));
        let widest = |group: &[usize]| group.iter().copied().fold(1, usize::max);
        blocks.chunks(self.shape.group_clusters).map(widest).collect()
    }

    /// The index's device memory.
    pub fn device_bytes(&self) -> usize {
        self.widths().iter().sum::<usize>() * self.shape.geometry().block_bytes()
    }

    /// Fills in a `strip` of the block at this `place` in its `group`, from all of the vectors' `records`.
    pub fn fill(&self, records: &[u8], [group, place, strip]: [usize; 3], rows: &mut Strip) {
        let IndexShape { dimensions, group_clusters, .. } = self.shape;
        let top = strip * STRIP_ROWS;
        for slot in 0..group_clusters {
            let own = top.max(slot * dimensions)..(top + STRIP_ROWS).min((slot + 1) * dimensions);
            let members = self.members[group * group_clusters + slot].iter().skip(place * DEGREE);
            for (column, &member) in (0..DEGREE).zip(members) {
                let coordinates =
                    &records[member as usize * self.shape.record_bytes()..][PLACEMENT_BYTES..];
                own.clone()
                    .for_each(|row| rows[row - top][column] = coordinates[row - slot * dimensions]);
            }
        }
    }

    /// The changes that add the directory's last vectors, which have these `records`.
    pub fn changes(&self, records: &[u8]) -> Vec<Change> {
        let IndexShape { dimensions, group_clusters, .. } = self.shape;
        let widths = self.widths();
        let records = records.chunks(self.shape.record_bytes());
        let mut changes = Vec::with_capacity(records.len() * dimensions);
        for (number, record) in (self.placements.len() - records.len()..).zip(records) {
            let cluster = usize::from(record[0]);
            let blocks_before: usize = widths[..cluster / group_clusters].iter().sum();
            let column = blocks_before * DEGREE + self.members(cluster, number).len();
            let rows = (cluster % group_clusters * dimensions..).zip(&record[PLACEMENT_BYTES..]);
            changes.extend(rows.map(|(row, &byte)| Change::new(row, column, 0, byte)));
        }
        changes
    }
}
