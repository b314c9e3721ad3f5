//! Moving slots: rotations of rows, and the sum of all of them.

use super::{Graph, Value};
use crate::ckks::Gain;
use crate::rlwe::{Entry, EvaluationKey, Fill, Number, Op, Scheme};
use crate::{Result, refusal};

/// A CKKS total of up to this many values keeps their unit.
const TERMS_IN_A_UNIT: f64 = 1024.0;

/// A total with small weights, such as a mean, is expected to be up to this many times one weight.
const WEIGHTS_IN_A_TOTAL: f64 = 64.0;

impl Graph<'_> {
    pub(super) fn row_length(&self) -> usize {
        self.context.degree() / 2
    }

    /// The deviation of the error that a rotation adds to each value.
    pub(super) fn rotation_deviation(&self, entry: &Entry) -> f64 {
        match self.is_approximate() {
            true => self.context.noise.key_switch_deviation(entry.limbs) / entry.scale,
            false => 0.0,
        }
    }

    fn automorphism(&mut self, value: &Value, key: EvaluationKey) -> Result<Value> {
        let (context, limbs) = (self.context, value.entry.limbs);
        let noise = value.entry.noise + self.slot_rules()?.rotation_noise(context, &value.entry);
        let galois = context
            .galois_element(key)?
            .ok_or_else(|| refusal!(Internal, "{key} moves no slots"))?;
        let key = self.key(key)?;
        let estimate = value.entry.estimate.with_noise(self.rotation_deviation(&value.entry));
        self.build(value, Entry { noise, estimate, ..value.entry.clone() }, |graph, index, _| {
            graph.op(Op::Automorphism { limbs, galois }, &[value.nodes[index], key])
        })
    }

    /// Values move into spare slots, so the result is as long as its ciphertexts.
    fn moved(&mut self, value: &Value, key: EvaluationKey) -> Result<Value> {
        if value.entry.fill == Fill::Repeated {
            return Ok(value.clone());
        }
        let mut moved = self.automorphism(value, key)?;
        moved.entry.length = value.chunks() * self.context.slot_count();
        Ok(moved)
    }

    /// Moves every row of every ciphertext `steps` slots left.
    pub(super) fn rotate_rows(&mut self, value: &Value, steps: i64) -> Result<Value> {
        self.slot_rules()?;
        match steps.rem_euclid(self.row_length() as i64) as u32 {
            0 if value.entry.fill == Fill::Zeros => {
                let length = value.chunks() * self.context.slot_count();
                Ok(Value { entry: Entry { length, ..value.entry.clone() }, ..value.clone() })
            }
            steps => self.moved(value, EvaluationKey::Rotation(steps)),
        }
    }

    pub(super) fn swap_rows(&mut self, value: &Value) -> Result<Value> {
        match self.context.scheme() {
            Scheme::Ckks => self.automorphism(value, EvaluationKey::RowSwap),
            _ => self.moved(value, EvaluationKey::RowSwap),
        }
    }

    /// The total, in every slot. No slot is left with a partial sum.
    pub(super) fn sum(&mut self, value: &Value) -> Result<Value> {
        self.slot_rules()?;
        if value.entry.fill == Fill::Repeated {
            return Ok(value.clone());
        }
        let chunks = (0..value.chunks()).map(|chunk| self.chunk(value, chunk)).collect::<Vec<_>>();
        let mut total = self.add_up(&chunks)?;
        let rotations = (0..self.row_length().ilog2()).map(|bit| EvaluationKey::Rotation(1 << bit));
        let swap = (self.context.scheme() != Scheme::Ckks).then_some(EvaluationKey::RowSwap);
        for key in rotations.chain(swap) {
            let moved = self.automorphism(&total, key)?;
            total = self.accumulate(&total, &moved)?;
        }
        if self.is_approximate() {
            let Entry { length, estimate, unit, .. } = value.entry;
            let sizes = [length, chunks.len() * self.row_length(), self.row_length()];
            total.entry.estimate = estimate.total(sizes, self.rotation_deviation(&value.entry));
            total.entry.unit = unit * (length as f64 / TERMS_IN_A_UNIT).max(1.0);
        }
        total.entry.length = 1;
        total.entry.fill = Fill::Repeated;
        Ok(total.with_range(|range| range * value.entry.length as f64))
    }

    /// The total of a CKKS vector's products with `weights`. Its range follows their sum, so weights of
    /// zero take no room.
    pub(super) fn weighted_sum(&mut self, value: &Value, weights: &[Number]) -> Result<Value> {
        let count = weights.len() as f64;
        let largest = Number::largest(weights)?;
        let typical = (largest * count.min(WEIGHTS_IN_A_TOTAL)).min(1.0).max(largest);
        let gain = Gain { typical, ..Gain::diagonal(largest) };
        let products = self.multiply_chunks(value, weights.len(), gain, |range| &weights[range])?;
        let mut total = self.sum(&products)?;

        let magnitudes = weights.iter().map(|weight| weight.complex().norm());
        let weight_sum = magnitudes.sum::<f64>() * (1.0 + count * f64::EPSILON);
        total.entry.unit = products.entry.unit * (weight_sum / typical / TERMS_IN_A_UNIT).max(1.0);
        total.entry.range = value.entry.range;
        Ok(total.with_range(|range| range * weight_sum))
    }

    /// Adds one or more chunks as a tree, so that each level is one batch.
    fn add_up(&mut self, chunks: &[Value]) -> Result<Value> {
        if let [chunk] = chunks {
            return Ok(chunk.clone());
        }
        let (left, right) = chunks.split_at(chunks.len() / 2);
        let (left, right) = (self.add_up(left)?, self.add_up(right)?);
        self.accumulate(&left, &right)
    }
}
