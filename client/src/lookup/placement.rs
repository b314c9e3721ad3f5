//! Spreading entries over a keyed table's rows: its shape, and its strips.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use hearth_kernels::scan::{DEGREE, STRIP_ROWS};
use hearth_schemes::lookup::Seed;
use hearth_schemes::lookup::keyed::{KeyedShape, MAX_HEIGHT, MAX_WIDTH, row_of, write_strip};
use hearth_schemes::units::size;
use hearth_schemes::{ensure, refusal};
use rayon::prelude::*;

use super::TableOptions;
use crate::Result;
use crate::error::blocking;

/// Unless its publisher says otherwise, updates may make a table this many times wider, or this wide.
const GROWTH: usize = 4;
const LEAST_MAX_WIDTH: usize = 8 * DEGREE;

const STRIPS_AT_ONCE: usize = 4;

/// An entry that is to be published.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub position: u64,
    /// What tells its writer which entry it is.
    pub id: u32,
    pub bytes: u32,
}

/// Appends an entry.
type Writer = dyn Fn(Placed, &mut Vec<u8>) -> Result<()> + Send + Sync;

/// A keyed table that is ready to be sent.
pub(super) struct Placement {
    pub shape: KeyedShape,
    /// In the order of their positions.
    entries: Vec<Placed>,
    write: Box<Writer>,
}

/// The width that these sorted `entries` need in a table of this `height`.
fn width(entries: &[Placed], height: usize) -> usize {
    let rows = entries.chunk_by(|a, b| row_of(a.position, height) == row_of(b.position, height));
    let bytes = rows.map(|row| row.iter().map(|entry| entry.bytes as usize).sum());
    KeyedShape::width_for(bytes.max().unwrap_or(0))
}

/// The heights that are worth trying for so many `bytes`. The best is near their square root.
fn heights(bytes: usize) -> Vec<usize> {
    let height = |step| (bytes as f64).sqrt() * (f64::from(step) / 4.0).exp2();
    let rounded = |step| (height(step) as usize).next_multiple_of(DEGREE).clamp(DEGREE, MAX_HEIGHT);
    let mut heights = Vec::from_iter((0..12).map(rounded));
    heights.dedup();
    heights
}

impl Placement {
    /// The table for these sorted `entries` whose queries and answers take the fewest bytes.
    pub fn new(
        seed: Seed,
        entries: Vec<Placed>,
        options: &TableOptions,
        write: impl Fn(Placed, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let bytes = entries.par_iter().map(|entry| entry.bytes as usize).sum();
        let [least_height, least_width] = options.least_shape.unwrap_or_default();
        let limit = options.max_width.map_or(MAX_WIDTH, |width| width / DEGREE * DEGREE);
        ensure!(
            (DEGREE..=MAX_WIDTH).contains(&limit),
            InvalidInput,
            "a table's greatest width is from {DEGREE} to {MAX_WIDTH} bytes"
        );
        let heights = if least_height > 0 { vec![least_height] } else { heights(bytes) };
        let shape = |height| (height, width(&entries, height).max(least_width));
        let shapes: Vec<_> = heights.into_par_iter().map(shape).collect();
        let fitting = shapes.iter().filter(|&&(_, width)| width <= limit);
        let &(height, width) =
            fitting.min_by_key(|&&(height, width)| (height + width, width)).ok_or_else(|| {
                let narrowest = shapes.iter().map(|&(_, width)| width).min().unwrap_or(0);
                refusal!(
                    LimitExceeded,
                    "the {} of entries need rows of {}, and a row may have {}",
                    size(bytes),
                    size(narrowest),
                    size(limit)
                )
            })?;
        let usual = (GROWTH * width).clamp(LEAST_MAX_WIDTH, MAX_WIDTH);
        let max_width = if options.max_width.is_some() { limit } else { usual };
        let shape = KeyedShape { seed, height, width, max_width }.check()?;
        Ok(Self { shape, entries, write: Box::new(write) })
    }

    fn strip(&self, strip: usize) -> Result<Bytes> {
        let before =
            |row| self.entries.partition_point(|x| row_of(x.position, self.shape.height) < row);
        let entries = |row: usize| {
            let own = &self.entries[before(row)..before(row + 1)];
            let mut bytes = Vec::with_capacity(own.iter().map(|entry| entry.bytes as usize).sum());
            own.iter().try_for_each(|&entry| (self.write)(entry, &mut bytes)).map(|()| bytes)
        };
        let rows = (strip * STRIP_ROWS..(strip + 1) * STRIP_ROWS).into_par_iter().map(entries);
        Ok(write_strip(&rows.collect::<Result<Vec<_>>>()?).into())
    }

    /// How many strips there are.
    pub fn strip_count(&self) -> usize {
        self.shape.height / STRIP_ROWS
    }

    /// The strips, which are made as they are sent. If one fails they end, and the server refuses the rest.
    pub fn strips(self: Arc<Self>) -> impl Stream<Item = Bytes> + Send + 'static {
        let strips = stream::iter(0..self.strip_count()).map(move |strip| {
            let placement = self.clone();
            blocking(move || placement.strip(strip))
        });
        strips.buffered(STRIPS_AT_ONCE).scan((), |(), strip| std::future::ready(strip.ok()))
    }
}
