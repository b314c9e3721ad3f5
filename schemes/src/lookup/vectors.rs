//! Unit vectors, and their rounding to bytes.

use hearth_kernels::Simd;
use rayon::prelude::*;

use super::index::{FULL_SCALE, IndexShape, MAX_DIMENSIONS, MAX_VECTORS};
use crate::formula::{are_numbered, check_numbering};
use crate::units::grouped;
use crate::{Result, ensure, refusal};

/// Vectors of one dimension. Only their directions are kept.
#[derive(Clone)]
pub struct Vectors {
    dimensions: usize,
    values: Vec<f32>,
    /// The name of each coordinate, or none.
    columns: Vec<String>,
}

#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 32;
    let (a, a_rest) = a.as_chunks::<LANES>();
    let (b, b_rest) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        (0..LANES).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|lane| sums[lane] += sums[lane + half]);
    }
    a_rest.iter().zip(b_rest).fold(sums[0], |sum, (a, b)| sum + a * b)
}

/// Scales a vector to length 1, or says why it has no direction.
pub(super) fn normalize(vector: &mut [f32]) -> std::result::Result<(), &'static str> {
    let norm = vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
    if !norm.is_finite() {
        return Err("has a coordinate that is not a finite number");
    }
    if norm == 0.0 {
        return Err("is all zeros, and so has no cosine with any other");
    }
    vector.iter_mut().for_each(|x| *x = (f64::from(*x) / norm) as f32);
    Ok(())
}

/// The greatest factor that keeps a vector within signed bytes.
fn greatest_scale(vector: &[f32]) -> f64 {
    127.0 / f64::from(vector.iter().fold(0.0, |largest, x| x.abs().max(largest)))
}

impl Vectors {
    /// Vectors of this many `dimensions`, from all of their coordinates, one vector after another.
    pub fn new(dimensions: usize, mut values: Vec<f32>) -> Result<Self> {
        ensure!(
            (1..=MAX_DIMENSIONS).contains(&dimensions),
            LimitExceeded,
            "a vector has from 1 to {MAX_DIMENSIONS} dimensions, and these have {dimensions}"
        );
        ensure!(
            !values.is_empty() && values.len().is_multiple_of(dimensions),
            InvalidInput,
            "{} numbers do not make one or more vectors of {dimensions} dimensions",
            values.len()
        );
        let most = grouped(MAX_VECTORS as u64);
        ensure!(
            values.len() / dimensions <= MAX_VECTORS,
            LimitExceeded,
            "the limit is {most} vectors"
        );
        let fault = |(index, vector)| Some((index, normalize(vector).err()?));
        match values.par_chunks_mut(dimensions).enumerate().find_map_first(fault) {
            Some((index, fault)) => {
                Err(refusal!(InvalidInput, "vector {index}, counting from 0, {fault}"))
            }
            None => Ok(Self { dimensions, values, columns: Vec::new() }),
        }
    }

    /// These vectors, as a table whose `columns` have these names. The names 0, 1, 2 and so on count as none.
    pub fn with_columns(self, columns: Vec<String>) -> Result<Self> {
        if are_numbered(&columns) {
            return Ok(Self { columns: Vec::new(), ..self });
        }
        check_numbering(&columns)?;
        ensure!(columns.len() == self.dimensions, InvalidInput, "each coordinate needs one name");
        Ok(Self { columns, ..self })
    }

    /// The name of each coordinate, or none.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// These vectors with only the coordinates at the places in `order`.
    pub fn reordered(&self, order: &[usize]) -> Result<Self> {
        let vectors = self.values.chunks(self.dimensions);
        let values = vectors.flat_map(|vector| order.iter().map(|&place| vector[place])).collect();
        Self::new(order.len(), values)
    }

    /// The coordinates of each vector.
    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// The number of vectors.
    pub fn count(&self) -> usize {
        self.values.len() / self.dimensions
    }

    /// The vector at `index`, scaled to length 1.
    pub fn get(&self, index: usize) -> &[f32] {
        &self.values[index * self.dimensions..][..self.dimensions]
    }

    /// The vectors at these `indices`.
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let values = indices.into_iter().flat_map(|index| self.get(index)).copied().collect();
        Self { dimensions: self.dimensions, values, columns: self.columns.clone() }
    }

    /// Each vector's cosine with a `unit` vector.
    pub fn cosines(&self, unit: &[f32]) -> Vec<f32> {
        let mut cosines = vec![0.0; self.count()];
        Simd::detect().vectorise(
            #[inline(always)]
            || {
                for (cosine, vector) in cosines.iter_mut().zip(self.values.chunks(self.dimensions))
                {
                    *cosine = dot(vector, unit);
                }
            },
        );
        cosines
    }

    /// The coordinates, as little-endian floats.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    /// The vectors whose coordinates are these little-endian floats.
    pub fn from_bytes(dimensions: usize, bytes: &[u8]) -> Result<Self> {
        Self::new(dimensions, bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    /// A scale for an index, which about half of the vectors can have in full.
    pub(super) fn median_scale(&self) -> f64 {
        let mut scales = Vec::from_iter(self.values.chunks(self.dimensions).map(greatest_scale));
        let [least, greatest] = IndexShape::scales(self.dimensions);
        scales.select_nth_unstable_by(self.count() / 2, f64::total_cmp).1.clamp(least, greatest)
    }

    /// Each vector's record in an index of this `shape`, where they go to these `clusters`.
    pub fn records(&self, shape: IndexShape, clusters: &[usize]) -> Vec<u8> {
        let mut records = vec![0; self.count() * shape.record_bytes()];
        records.par_chunks_mut(shape.record_bytes()).enumerate().for_each(|(index, record)| {
            let vector = self.get(index);
            let step = shape.scale / f64::from(FULL_SCALE);
            // The cast rounds down, and stops at the full scale.
            let steps = (greatest_scale(vector) / step) as u8;
            let bytes = vector
                .iter()
                .map(|&x| (f64::from(x) * f64::from(steps) * step).round() as i8 as u8);
            let contents = [clusters[index] as u8, steps].into_iter().chain(bytes);
            record.iter_mut().zip(contents).for_each(|(place, byte)| *place = byte);
        });
        records
    }
}

#[test]
fn numbers_are_no_names_unless_they_start_elsewhere() {
    let columns = |header: &str| {
        let names = header.split(',').map(Into::into).collect();
        Vectors::new(3, vec![1.0; 3])?.with_columns(names).map(|vectors| vectors.columns.join(","))
    };
    assert_eq!(columns("0,1,2").unwrap(), "");
    assert_eq!(columns("3,1,2").unwrap(), "3,1,2");
    assert!(columns("2,0,1").unwrap_err().message.contains("out of order"));
}
