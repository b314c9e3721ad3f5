//! Totals and means, of a whole array or along one axis.

use hearth_schemes::ir::Number;

use super::moves::Source;
use super::{Array, Shape};
use crate::{Element, Expr, Result, Scheme};

/// An axis of up to this many values is added up by one matrix, which has a diagonal for each.
const SHORT_AXIS: usize = 8;

/// So is one of up to this many, if rotations cannot do it. A longer one takes two matrices.
const LONG_AXIS: usize = 1024;

/// The sum of this `count` of a vector's rotations, which are `stride` apart.
fn sum_of_rotations<T: Element>(vector: &Expr<T>, count: usize, stride: usize) -> Expr<T> {
    // Like a rotation, this is as long as its slots.
    let padded = vector.rotate_rows(0);
    let mut total = padded.clone();
    for bit in (0..count.ilog2()).rev() {
        total = &total + total.rotate_rows(((count >> (bit + 1)) * stride) as i64);
        if count >> bit & 1 == 1 {
            total = &padded + total.rotate_rows(stride as i64);
        }
    }
    total
}

impl<T: Element> Array<T> {
    /// The total of all values, or the totals along one `axis`. A negative axis counts from the last.
    pub fn sum(&self, axis: Option<isize>) -> Result<Self> {
        let axis = axis.map(|axis| self.shape.axis(axis)).transpose()?;
        let Some(axis) = axis.filter(|_| self.shape.lengths().len() > 1) else {
            return Ok(self.derive(self.numerators.sum(), Shape::SCALAR));
        };
        let length = self.shape.lengths()[axis];
        if let Some(totals) = self.rotated_totals(axis).filter(|_| length > SHORT_AXIS) {
            return self
                .read_from(totals, Shape::dense(self.shape.without(axis).lengths().into())?);
        }
        let one = T::from_number(Number::ONE);
        if length <= LONG_AXIS || !self.is_in_a_ring() {
            return self.contract(axis, None, length, |_, input| Some((input, one)));
        }
        let parts = length.isqrt();
        let term =
            |part, index| Some((part + index * parts, one)).filter(|&(input, _)| input < length);
        let folded = self.contract(axis, Some(parts), length.div_ceil(parts), term)?;
        folded.contract(axis, None, parts, |_, input| Some((input, one)))
    }

    /// The mean of all values, or the means along one `axis`.
    pub fn mean(&self, axis: Option<isize>) -> Result<Self> {
        let sums = self.sum(axis)?;
        sums.divide(self.shape.size() / sums.shape.size())
    }

    /// The totals along an `axis` by a few rotations, if no total's terms lie in two rows of slots. The
    /// slots between the totals hold other sums.
    fn rotated_totals(&self, axis: usize) -> Option<Source<T>> {
        let parameters = self.session.parameters()?.ring().filter(|_| self.source.is_none())?;
        let row = parameters.degree / 2;
        let slots = if parameters.scheme == Scheme::Ckks { row } else { parameters.degree };
        let length = self.shape.lengths()[axis];
        let stride = self.shape.strides()[axis];
        let firsts = self.shape.without(axis).positions();
        firsts.iter().all(|first| first % row + (length - 1) * stride < row).then(|| Source {
            vector: sum_of_rotations(&self.numerators, length, stride),
            span: self.shape.span().next_multiple_of(slots),
            positions: firsts.into_iter().map(Some).collect(),
        })
    }
}
