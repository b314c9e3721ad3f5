//! Adding up slots, by rotating and adding.

use std::sync::Arc;

use crate::Result;
use crate::compile::{Lowering, PlainVector, Value};
use crate::ir::{Gain, Number};
use crate::rlwe::{EvaluationKey, Fill, LedgerEntry};

/// A CKKS total of up to this many values keeps their unit.
const TERMS_IN_A_UNIT: f64 = 1024.0;

/// A total with small weights, such as a mean, is expected to be up to this many times one weight.
const WEIGHTS_IN_A_TOTAL: f64 = 64.0;

impl Lowering<'_> {
    /// Gives each slot of a chunk the sum of the slots of its row that are a multiple of `period` away,
    /// and of the other row's too if `both_rows`. The range and the estimate are left to the caller.
    pub(crate) fn fold(&mut self, chunk: &Value, period: usize, both_rows: bool) -> Result<Value> {
        let bits = period.ilog2()..self.context.row_length().ilog2();
        let rotations = bits.map(|bit| EvaluationKey::Rotation(1 << bit));
        let swap = both_rows.then_some(EvaluationKey::RowSwap);
        rotations.chain(swap).try_fold(chunk.clone(), |total, key| {
            let moved = self.automorphism(&total, key)?;
            self.accumulate(&total, &moved)
        })
    }

    /// The total, in every slot. No slot is left with a partial sum.
    pub(crate) fn sum(&mut self, value: &Value) -> Result<Value> {
        self.slot_rules()?;
        if value.entry.fill == Fill::Repeated {
            return Ok(value.clone());
        }
        let chunks = (0..value.chunks()).map(|chunk| self.chunk(value, chunk)).collect::<Vec<_>>();
        let total = self.add_up(&chunks, Self::accumulate)?;
        let mut total = self.fold(&total, 1, !self.is_approximate())?;
        if self.is_approximate() {
            let LedgerEntry { length, estimate, unit, .. } = value.entry;
            let row = self.context.row_length();
            let rotation = self.rotation_deviation(&value.entry);
            total.entry.estimate = estimate.total([length, chunks.len() * row, row], rotation);
            total.entry.unit = unit * (length as f64 / TERMS_IN_A_UNIT).max(1.0);
        }
        total.entry.length = 1;
        total.entry.fill = Fill::Repeated;
        Ok(total.with_range(|range| range * value.entry.length as f64))
    }

    /// The total of a vector's products with `weights`.
    pub(crate) fn dot_plain(&mut self, value: &Value, weights: &Arc<[Number]>) -> Result<Value> {
        // A guest's unit must not show the sum of its weights.
        if self.is_approximate() && !self.hides {
            return self.weighted_sum(value, weights);
        }
        let products = self.multiply_plain(value, weights)?;
        self.sum(&products)
    }

    /// The total of a CKKS vector's products with `weights`. Its range follows their sum, so weights of
    /// zero take no room.
    fn weighted_sum(&mut self, value: &Value, weights: &Arc<[Number]>) -> Result<Value> {
        let count = weights.len() as f64;
        let largest = Number::largest(weights)?;
        let typical = (largest * count.min(WEIGHTS_IN_A_TOTAL)).min(1.0).max(largest);
        let gain = Gain { typical, ..Gain::diagonal(largest) };
        let products = self.multiply_chunks(
            value,
            weights.len(),
            gain,
            &PlainVector::Listed(weights.clone()),
        )?;
        let mut total = self.sum(&products)?;

        let magnitudes = weights.iter().map(|weight| weight.complex().norm());
        let weight_sum = magnitudes.sum::<f64>() * (1.0 + count * f64::EPSILON);
        total.entry.unit = products.entry.unit * (weight_sum / typical / TERMS_IN_A_UNIT).max(1.0);
        total.entry.range = value.entry.range;
        Ok(total.with_range(|range| range * weight_sum))
    }

    /// Adds one or more chunks with `add`, as a tree, so that each level is one batch.
    pub(crate) fn add_up(
        &mut self,
        chunks: &[Value],
        add: fn(&mut Self, &Value, &Value) -> Result<Value>,
    ) -> Result<Value> {
        if let [chunk] = chunks {
            return Ok(chunk.clone());
        }
        let (left, right) = chunks.split_at(chunks.len() / 2);
        let left = self.add_up(left, add)?;
        let right = self.add_up(right, add)?;
        add(self, &left, &right)
    }
}
