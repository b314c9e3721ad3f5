//! An array's axes, and where its values lie in an encrypted vector.

use std::fmt;

use hearth_schemes::{Result, ensure, refusal};

/// Keeps every position within a machine word, and is far above any vector's length.
const MAX_POSITION: usize = 1 << 40;

/// The length of each axis, and the distance between neighbours along it.
///
/// Values lie in row-major order. A product may leave gaps between them, since closing those would
/// take a rotation for each value. A gap always holds zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    lengths: Vec<usize>,
    strides: Vec<usize>,
}

/// As NumPy writes it.
impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths: Vec<_> = self.lengths.iter().map(usize::to_string).collect();
        write!(formatter, "({}{})", lengths.join(", "), if lengths.len() == 1 { "," } else { "" })
    }
}

impl Shape {
    /// The shape of a single value.
    pub const SCALAR: Self = Self { lengths: Vec::new(), strides: Vec::new() };

    /// A shape with no gaps.
    pub fn dense(lengths: Vec<usize>) -> Result<Self> {
        let mut strides = vec![1usize; lengths.len()];
        for axis in (1..lengths.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(lengths[axis]);
        }
        Self::strided(lengths, strides)
    }

    /// A shape with these strides, under which no axis may reach into the next.
    pub fn strided(lengths: Vec<usize>, strides: Vec<usize>) -> Result<Self> {
        let mut span = Some(1usize).filter(|_| lengths.len() == strides.len());
        for (&length, &stride) in lengths.iter().zip(&strides).rev() {
            let inner = span.filter(|&inner| length == 1 || inner <= stride);
            span = inner
                .and_then(|inner| stride.checked_mul(length.checked_sub(1)?)?.checked_add(inner));
        }
        ensure!(
            span.is_some_and(|span| span <= MAX_POSITION),
            InvalidInput,
            "no array has the lengths {lengths:?} and the strides {strides:?}"
        );
        Ok(Self { lengths, strides })
    }

    /// The length of each axis.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// The distance between neighbours along each axis.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The number of values.
    pub fn size(&self) -> usize {
        self.lengths.iter().product()
    }

    /// The length of the vector that holds the values and the gaps.
    pub fn span(&self) -> usize {
        let axes = self.lengths.iter().zip(&self.strides);
        1 + axes.map(|(length, stride)| (length - 1) * stride).sum::<usize>()
    }

    /// Whether there are no gaps.
    pub fn is_dense(&self) -> bool {
        self.span() == self.size()
    }

    /// The position of each value, in order.
    pub fn positions(&self) -> Vec<usize> {
        let mut positions = vec![0];
        for (&length, &stride) in self.lengths.iter().zip(&self.strides) {
            let along = |&start: &usize| (0..length).map(move |index| start + index * stride);
            positions = positions.iter().flat_map(along).collect();
        }
        positions
    }

    /// The axis of this number. Negative numbers count from the last.
    pub(super) fn axis(&self, number: isize) -> Result<usize> {
        let count = self.lengths.len();
        let axis =
            if number < 0 { count.checked_add_signed(number) } else { Some(number as usize) };
        axis.filter(|&axis| axis < count)
            .ok_or_else(|| refusal!(InvalidInput, "an array of shape {self} has no axis {number}"))
    }

    /// The same positions, with one axis given another `length`. It must not reach into the next.
    pub(super) fn resized(&self, axis: usize, length: usize) -> Self {
        let mut resized = self.clone();
        resized.lengths[axis] = length;
        resized
    }

    /// The positions at which the index along `axis` is zero, without that axis.
    pub(super) fn without(&self, axis: usize) -> Self {
        let mut rest = self.clone();
        rest.lengths.remove(axis);
        rest.strides.remove(axis);
        rest
    }

    /// The dense shape that NumPy would broadcast both to.
    pub(super) fn common(&self, other: &Self) -> Result<Self> {
        let count = self.lengths.len().max(other.lengths.len());
        let pairs = self.padded(count).lengths.into_iter().zip(other.padded(count).lengths);
        let joined = |(a, b): (usize, usize)| (a == b || a.min(b) == 1).then_some(a.max(b));
        Self::dense(pairs.map(joined).collect::<Option<_>>().ok_or_else(|| {
            refusal!(InvalidInput, "the shapes {self} and {other} do not go together")
        })?)
    }

    /// The same positions, with axes of one value put in front until there are `count`.
    pub(super) fn padded(&self, count: usize) -> Self {
        let ones = vec![1; count - self.lengths.len()];
        Self {
            lengths: [&ones, &self.lengths[..]].concat(),
            strides: [&ones, &self.strides[..]].concat(),
        }
    }

    /// For each value of `target`, the position of the value that broadcasting repeats there.
    pub(super) fn broadcast_positions(&self, target: &Self) -> Vec<usize> {
        let own = self.padded(target.lengths.len());
        let axes = own.lengths.iter().zip(own.strides);
        let strides = axes.map(|(&length, stride)| if length == 1 { 0 } else { stride }).collect();
        Self { lengths: target.lengths.clone(), strides }.positions()
    }
}

#[test]
fn positions_follow_the_strides() {
    let matrix = Shape::dense(vec![2, 3]).unwrap();
    assert_eq!(matrix.positions(), [0, 1, 2, 3, 4, 5]);
    let narrow = matrix.resized(1, 2);
    assert_eq!((narrow.positions(), narrow.span()), (vec![0, 1, 3, 4], 5));
    assert_eq!(matrix.without(1).positions(), [0, 3]);
    let column = Shape::dense(vec![2, 1]).unwrap();
    assert_eq!(column.common(&Shape::dense(vec![3]).unwrap()), Ok(matrix.clone()));
    assert_eq!(column.broadcast_positions(&matrix), [0, 0, 0, 1, 1, 1]);
    for (lengths, strides) in [([2, 3], [2, 1]), ([2, 0], [1, 1]), ([usize::MAX, 2], [2, 1])] {
        assert!(Shape::strided(lengths.into(), strides.into()).is_err());
    }
}
