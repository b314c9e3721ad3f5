//! Slices of work on byte tables, as devices see them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::{DEGREE, KEY_ROWS, LOG_DEGREE, Table};
use crate::device::chunks;
use crate::{Buffer, DeviceInfo, DeviceKind, SLICE, Slices, Work};

/// What is done for each item of a work's range.
#[derive(Clone)]
pub(crate) enum Task {
    /// Makes the hint of a column of the table's one block.
    Hints,
    /// Makes it from the `previous` one, or else from zero, and the block's `own` changes.
    ReviseHints { previous: Option<Buffer>, changes: Buffer, own: Range<usize> },
    /// Makes a block's mask and key rows from its hints.
    Pack,
    /// Multiplies a block by the queries. The work that has the first block also fills in their `words`.
    Answer { queries: Arc<[Buffer]>, words: Buffer, bodies: Buffer },
    /// Reads one of the `rows`. One work has them all.
    Read { rows: Arc<[usize]>, output: Buffer },
    /// Makes one of these changes.
    Patch(Buffer),
}

/// The kind of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScanShape(&'static str);

impl ScanShape {
    pub(crate) fn label(&self) -> &'static str {
        self.0
    }
}

/// A task on a range of a table's columns, blocks, rows or changes.
#[derive(Clone)]
pub struct ScanWork {
    pub(crate) task: Task,
    pub(crate) table: Table,
    pub(crate) range: Range<usize>,
}

/// A transform, with what surrounds it, in modular products.
const TRANSFORM_PRODUCTS: f64 = (DEGREE * LOG_DEGREE as usize) as f64;

/// Packing a block takes about as long as this many transforms for each column.
const PACKING_TRANSFORMS: f64 = 16.0;

/// The memory that moves for a byte which is read or written alone.
const SCATTERED_BYTES: f64 = 32.0;

impl ScanWork {
    pub(crate) fn shape(&self) -> ScanShape {
        ScanShape(match self.task {
            Task::Hints | Task::ReviseHints { .. } => "hints",
            Task::Pack => "pack",
            Task::Answer { .. } => "scan",
            Task::Read { .. } => "read_rows",
            Task::Patch(_) => "patch",
        })
    }

    pub(crate) fn jobs(&self) -> usize {
        if let Task::Answer { queries, .. } = &self.task { queries.len() } else { 1 }
    }

    fn item_seconds(&self, device: &DeviceInfo) -> f64 {
        let geometry = self.table.geometry;
        let transform = TRANSFORM_PRODUCTS / device.modular_rate;
        let scattered = SCATTERED_BYTES / device.memory_rate;
        match &self.task {
            Task::Hints => geometry.runs() as f64 * transform,
            Task::ReviseHints { own, .. } => {
                (1 + geometry.runs().min(own.len() / DEGREE)) as f64 * transform
            }
            Task::Pack => PACKING_TRANSFORMS * DEGREE as f64 * transform,
            Task::Answer { queries, .. } => {
                // So many queries take as long as reading the table does.
                let free_queries = if device.kind == DeviceKind::Cuda { 48.0 } else { 2.0 };
                let bytes = ((KEY_ROWS + geometry.height) * DEGREE) as f64;
                bytes / device.memory_rate * (queries.len() as f64 / free_queries).max(1.0)
            }
            Task::Read { .. } => self.table.width() as f64 * scattered,
            Task::Patch(_) => scattered,
        }
    }

    pub(crate) fn cost(&self, device: &DeviceInfo) -> Duration {
        Duration::from_secs_f64(self.range.len() as f64 * self.item_seconds(device))
    }

    /// Cuts the work into equal slices, of about one [`SLICE`] or less.
    pub(super) fn slices(self, device: &DeviceInfo) -> Slices {
        let count = self.cost(device).div_duration_f64(SLICE).round().max(1.0) as usize;
        let items = self.range.len().div_ceil(count);
        self.slices_of(items, device)
    }

    /// Cuts the work into slices of this many `items`.
    pub(super) fn slices_of(self, items: usize, device: &DeviceInfo) -> Slices {
        let cost = self.cost(device);
        let ranges = chunks(self.range.clone(), items);
        Slices::new(cost, ranges.map(move |range| Work::Scan(Self { range, ..self.clone() })))
    }
}
