//! Moving an array's values about: indexing, transposing, reshaping and broadcasting.
//!
//! A move is a product with a sparse matrix, which costs as much noise as any plaintext product. So a moved
//! array remembers where its values came from, and a later move or matrix product reads them there.

use std::sync::Arc;

use foldhash::HashSet;
use hearth_schemes::ensure;
use hearth_schemes::ir::{MAX_PLAIN_VALUES, Number};

use super::{Array, Shape};
use crate::{Element, Expr, Result};

/// A result with at most this many values has its gaps closed, since that takes few rotations.
pub(super) const FEW_VALUES: usize = 32;

/// Where an array's values can be read.
pub(super) struct Source<T> {
    pub vector: Expr<T>,
    /// The length of that vector.
    pub span: usize,
    /// The position there of each value, in order. A value that has none is zero.
    pub positions: Vec<Option<usize>>,
}

impl<T: Element> Source<T> {
    /// The source of the values at these `picks`.
    fn picked(&self, picks: impl Iterator<Item = Option<usize>>) -> Self {
        let positions = picks.map(|pick| self.positions[pick?]).collect();
        Self { vector: self.vector.clone(), span: self.span, positions }
    }

    /// The vector that has these values at the positions of `target`.
    fn moved_to(&self, target: &Shape) -> Expr<T> {
        let one = T::from_number(Number::ONE);
        let moves = target.positions().into_iter().zip(&self.positions);
        let entries: Vec<_> = moves.filter_map(|(to, &from)| Some((to, from?, one))).collect();
        self.vector.sparse_product(target.span(), self.span, &entries)
    }

    /// The shape with these `lengths` that keeps the values' own distances, if there is one. Moving them
    /// to it takes one rotation.
    fn layout_in_place(&self, lengths: &[usize]) -> Option<Shape> {
        let first = self.positions[0]?;
        let distance = |index: usize| self.positions[index]?.checked_sub(first);
        let steps = Shape::dense(lengths.into()).ok()?.strides().to_vec();
        let stride =
            |(&length, step): (&usize, usize)| if length == 1 { Some(1) } else { distance(step) };
        let strides = lengths.iter().zip(steps).map(stride).collect::<Option<_>>()?;
        let shape = Shape::strided(lengths.into(), strides).ok()?;
        shape
            .positions()
            .into_iter()
            .enumerate()
            .all(|(index, at)| distance(index) == Some(at))
            .then_some(shape)
    }
}

impl<T: Element> Array<T> {
    /// The array with these `lengths` whose values are this one's at these `picks`, which count in
    /// row-major order. A value that has no pick is zero.
    pub fn take(&self, lengths: Vec<usize>, picks: &[Option<usize>]) -> Result<Self> {
        let dense = Shape::dense(lengths)?;
        let size = self.shape.size();
        ensure!(
            picks.len() == dense.size() && picks.iter().flatten().all(|&pick| pick < size),
            InvalidInput,
            "an array of shape {dense} cannot be taken from one of shape {}",
            self.shape
        );
        let is_reshape = picks.iter().copied().eq((0..size).map(Some));
        if is_reshape && self.shape.is_dense() {
            return Ok(Self { shape: dense, ..self.clone() });
        }
        if is_reshape && let Some(shape) = self.own_source().layout_in_place(dense.lengths()) {
            return Ok(Self { shape, ..self.clone() });
        }
        self.read_from(self.source().picked(picks.iter().copied()), dense)
    }

    /// The array whose values are those of a `source`. It has the lengths of `dense`, and perhaps gaps.
    pub(super) fn read_from(&self, source: Source<T>, dense: Shape) -> Result<Self> {
        check_entries(dense.size())?;
        let may_have_gaps = self.is_in_a_ring() && dense.size() > FEW_VALUES;
        let shape = may_have_gaps
            .then(|| source.layout_in_place(dense.lengths()))
            .flatten()
            .unwrap_or(dense);
        let moved = self.derive(source.moved_to(&shape), shape);
        Ok(Self { source: Some(source.into()), ..moved })
    }

    /// Where the values are with the least noise: before any moves that led here.
    fn source(&self) -> Arc<Source<T>> {
        self.source.clone().unwrap_or_else(|| self.own_source().into())
    }

    /// The [source](Self::source), unless it has two values in one place, which a matrix cannot read twice.
    pub(super) fn unrepeated_source(&self) -> Arc<Source<T>> {
        let is_unrepeated = |source: &Arc<Source<T>>| {
            let mut seen = HashSet::default();
            source.positions.iter().flatten().all(|&position| seen.insert(position))
        };
        self.source.clone().filter(is_unrepeated).unwrap_or_else(|| self.own_source().into())
    }

    fn own_source(&self) -> Source<T> {
        let positions = self.shape.positions().into_iter().map(Some).collect();
        Source { vector: self.numerators.clone(), span: self.shape.span(), positions }
    }

    /// The numerators at the positions of `target`, to which this array's shape broadcasts.
    pub(super) fn moved_to(&self, target: &Shape) -> Result<Expr<T>> {
        let is_in_place = self.shape.size() == target.size()
            && ((self.shape.is_dense() && target.is_dense())
                || self.shape.positions() == target.positions());
        if is_in_place {
            return Ok(self.numerators.clone());
        }
        check_entries(target.size())?;
        let picks = Shape::dense(self.shape.lengths().into())?.broadcast_positions(target);
        Ok(self.source().picked(picks.into_iter().map(Some)).moved_to(target))
    }
}

/// Refuses a move or a product whose matrix would have this `count` of entries.
pub(super) fn check_entries(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_PLAIN_VALUES,
        LimitExceeded,
        "this takes a matrix of {count} entries, and the limit is {MAX_PLAIN_VALUES}; split the array, or \
         publish the matrix"
    );
    Ok(())
}
