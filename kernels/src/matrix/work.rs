//! Slices of matrix work, as devices see them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::{Combination, Rows, Seed};
use crate::device::chunks;
use crate::{Buffer, DeviceInfo, SLICE, Slices, Work};

/// What is done for each row of a work's subject.
#[derive(Clone)]
pub(crate) enum Task {
    /// Writes it from `numbers` of `words` big-endian words each, which begin at row `first`.
    Decompose { numbers: Buffer, words: usize, first: usize },
    /// Writes it from a seed's matrix, in which the subject begins at row `first`.
    Expand { seed: Seed, first: usize },
    /// Writes it from other rows.
    Combine(Arc<Combination>),
    /// Reads it as a row of a matrix, in which the subject begins at row `first`.
    Multiply { pairs: Arc<[[Rows; 2]]>, first: usize },
    /// Reads it, and writes its numbers.
    Reconstruct(Buffer),
}

/// The kind of a task. Tasks of one kind run back to back, with one wait for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixShape(&'static str);

impl MatrixShape {
    pub(crate) fn label(&self) -> &'static str {
        self.0
    }
}

/// A task on some rows.
#[derive(Clone)]
pub struct MatrixWork {
    pub(crate) task: Task,
    pub(crate) subject: Rows,
    pub(crate) rows: Range<usize>,
}

/// Products that are summed unreduced, in the time of one modular product.
const LAZY_SPEEDUP: f64 = 5.0;

impl MatrixWork {
    pub(crate) fn shape(&self) -> MatrixShape {
        MatrixShape(match self.task {
            Task::Decompose { .. } => "decompose",
            Task::Expand { .. } => "expand",
            Task::Combine(_) => "combine",
            Task::Multiply { .. } => "matvec",
            Task::Reconstruct(_) => "reconstruct",
        })
    }

    pub(crate) fn jobs(&self) -> usize {
        match &self.task {
            Task::Multiply { pairs, .. } => pairs.iter().map(|[vectors, _]| vectors.count).sum(),
            _ => 1,
        }
    }

    fn row_seconds(&self, device: &DeviceInfo) -> f64 {
        // For each residue: modular products, and residues moved.
        let (products, moved) = match &self.task {
            Task::Decompose { words, .. } => (*words as f64, 1),
            Task::Expand { .. } => (4.0, 1),
            Task::Combine(combination) => (2.0, 2 + combination.weights.columns),
            Task::Multiply { .. } => (self.jobs() as f64 / LAZY_SPEEDUP, 1),
            Task::Reconstruct(_) => (2.0 * self.subject.basis.count() as f64, 2),
        };
        let rate =
            if self.subject.buffer.is_pinned() { device.link_rate } else { device.memory_rate };
        self.subject.row_words() as f64
            * f64::max(products / device.modular_rate, 4.0 * moved as f64 / rate)
    }

    pub(crate) fn cost(&self, device: &DeviceInfo) -> Duration {
        Duration::from_secs_f64(self.rows.len() as f64 * self.row_seconds(device))
    }

    /// Cuts it into equal slices, each of one to two [`SLICE`]s if there are several.
    pub(super) fn slices(self, device: &DeviceInfo) -> Slices {
        let count = (self.cost(device).div_duration_f64(SLICE) as usize).max(1);
        let ranges = chunks(self.rows.clone(), self.rows.len().div_ceil(count));
        Slices::new(
            self.cost(device),
            ranges.map(move |rows| Work::Matrix(Self { rows, ..self.clone() })),
        )
    }
}
