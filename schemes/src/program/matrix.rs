//! Plaintext matrices times encrypted vectors, by diagonals with baby and giant steps.
//!
//! Each output slot receives only its own terms, so spare slots stay zero. A dense matrix needs few
//! rotations other than by powers of two, which are the keys that a sum uses too.

use std::collections::{BTreeMap, HashMap};

use super::{Graph, MAX_PLAIN_VALUES, Matrix, Value};
use crate::ckks::{Gain, encoding_estimate};
use crate::rlwe::{Entry, Fill, Number, round_up};
use crate::{Result, ensure};

/// One of the input's ciphertexts, with its rows swapped or not, moved `offset` slots left.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Shift {
    offset: usize,
    chunk: usize,
    swapped: bool,
}

/// For one output ciphertext: each shift of the input, with its weight at each slot.
type Diagonals = BTreeMap<Shift, Vec<(usize, Number)>>;

impl Graph<'_> {
    pub(super) fn matrix_product(&mut self, matrix: &Matrix, value: &Value) -> Result<Value> {
        let (Matrix { columns, entries }, count) = (matrix, matrix.entries.len());
        matrix.check(value.entry.length)?;
        let mut growth = 0.0;
        for row in entries.chunks(*columns) {
            growth = row
                .iter()
                .try_fold(0.0, |sum, entry| entry.magnitude().map(|m| round_up(sum + m)))?
                .max(growth);
        }
        let largest = Number::largest(entries)?;
        let gain = if self.is_approximate() {
            let entries: Vec<_> = entries.iter().map(|entry| entry.complex()).collect();
            Gain::of_matrix(&entries, *columns, largest)
        } else {
            Gain::diagonal(largest)
        };
        let entries = entries
            .iter()
            .enumerate()
            .map(|(index, &entry)| (index / columns, index % columns, entry));
        let product = self.linear_map(value, count / columns, entries, &gain)?;
        Ok(product.with_range(|range| range * growth))
    }

    /// Moves the values `steps` places left, cyclically over the vector's own length.
    pub(super) fn rotate(&mut self, value: &Value, steps: i64) -> Result<Value> {
        self.slot_rules()?;
        let length = value.entry.length;
        match steps.rem_euclid(length as i64) as usize {
            0 => Ok(value.clone()),
            steps if length == self.row_length() => {
                let mut rotated = self.rotate_rows(value, steps as i64)?;
                rotated.entry.length = length;
                Ok(rotated)
            }
            steps => self.linear_map(
                value,
                length,
                (0..length).map(|i| (i, (i + steps) % length, Number::ONE)),
                &Gain::diagonal(1.0),
            ),
        }
    }

    /// Applies a matrix of `rows` rows, given as (row, column, entry). The range is left as it was.
    fn linear_map(
        &mut self,
        value: &Value,
        rows: usize,
        entries: impl ExactSizeIterator<Item = (usize, usize, Number)>,
        gain: &Gain,
    ) -> Result<Value> {
        ensure!(
            entries.len() <= MAX_PLAIN_VALUES,
            LimitExceeded,
            "it has {} entries; the limit is {MAX_PLAIN_VALUES}",
            entries.len()
        );
        let (value, scale) = self.slot_rules()?.prepare(self, value, gain)?;
        let (slots, row_length) = (self.context.slot_count(), self.row_length());
        let mut outputs = vec![Diagonals::new(); rows.div_ceil(slots)];
        for (row, column, entry) in entries.filter(|(_, _, entry)| !entry.is_zero()) {
            let (to, from) = (row % slots, column % slots);
            let offset = (from + slots - to) % row_length;
            let shift = Shift {
                offset,
                chunk: column / slots,
                swapped: to / row_length != from / row_length,
            };
            outputs[row / slots].entry(shift).or_default().push((to, entry));
        }

        let most_diagonals = outputs.iter().map(Diagonals::len).max().unwrap_or(0).max(1);
        let mut shifted = HashMap::new();
        let mut chunks = Vec::new();
        for mut diagonals in outputs {
            if diagonals.is_empty() {
                diagonals.insert(Shift { offset: 0, chunk: 0, swapped: false }, Vec::new());
            }
            chunks.push(self.sum_diagonals(&value, &diagonals, scale, &mut shifted)?);
        }
        let mut product = Self::join(&chunks, rows);
        product.entry.fill = Fill::Zeros;
        if self.is_approximate() {
            let diagonals = most_diagonals as f64;
            let Entry { estimate, range, .. } = value.entry;
            // A baby step takes one rotation for each bit of its offset.
            let hops = shifted.keys().map(|shift| shift.offset.count_ones()).max().unwrap_or(0);
            let baby_steps = f64::from(hops).sqrt() * self.rotation_deviation(&value.entry);
            let giant_steps = diagonals.sqrt() * self.rotation_deviation(&product.entry);
            let rounding = encoding_estimate(self.context, gain.largest, scale)
                .times(diagonals.sqrt() * (range.unwrap_or(1.0) + estimate.error()));
            let carried = estimate.with_noise(baby_steps).transformed(gain, rows);
            product.entry.estimate = carried.plus(rounding).with_noise(giant_steps);
        }
        Ok(product)
    }

    /// Σ weights·shift(input). An offset is a baby step, taken on the input, plus a giant step,
    /// taken on a partial sum whose weights were moved the other way.
    fn sum_diagonals(
        &mut self,
        input: &Value,
        diagonals: &Diagonals,
        scale: f64,
        shifted: &mut HashMap<Shift, Value>,
    ) -> Result<Value> {
        let (slots, row_length) = (self.context.slot_count(), self.row_length());
        let diagonals: Vec<_> = diagonals.iter().collect();
        let offsets = diagonals.chunk_by(|a, b| a.0.offset == b.0.offset).count();
        // Baby steps are taken on every input chunk, and add noise before the product.
        let babies =
            if offsets <= 4 { 1 } else { (offsets / input.chunks()).isqrt().next_power_of_two() };

        let mut partial_sums = Vec::new();
        for group in diagonals.chunk_by(|a, b| a.0.offset / babies == b.0.offset / babies) {
            let giant = group[0].0.offset / babies * babies;
            let inputs = group.iter().map(|&(&shift, _)| {
                self.shifted(input, Shift { offset: shift.offset - giant, ..shift }, shifted)
            });
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            let weights = group.iter().map(|(_, weights)| {
                let mut moved = vec![Number::ZERO; slots];
                for &(slot, weight) in weights.iter() {
                    moved[slot - slot % row_length + (slot + giant) % row_length] = weight;
                }
                moved
            });
            partial_sums
                .push((giant, self.plain_products(inputs.into_iter().zip(weights), scale)?));
        }
        let sum = self.add_giant_steps(&partial_sums)?;
        self.rotate_rows(&sum, partial_sums[0].0 as i64)
    }

    fn shifted(
        &mut self,
        input: &Value,
        shift: Shift,
        known: &mut HashMap<Shift, Value>,
    ) -> Result<Value> {
        if let Some(value) = known.get(&shift) {
            return Ok(value.clone());
        }
        let value = if shift.offset > 0 {
            let step = 1 << shift.offset.ilog2();
            let nearer =
                self.shifted(input, Shift { offset: shift.offset - step, ..shift }, known)?;
            self.rotate_rows(&nearer, step as i64)?
        } else if shift.swapped {
            self.swap_rows(&self.chunk(input, shift.chunk))?
        } else {
            self.chunk(input, shift.chunk)
        };
        known.insert(shift, value.clone());
        Ok(value)
    }

    /// Adds partial sums with ascending giant steps, each moved by its step less the first one's.
    fn add_giant_steps(&mut self, sums: &[(usize, Value)]) -> Result<Value> {
        let (first, last) = (sums[0].0, sums[sums.len() - 1].0);
        let Some(bit) = (first ^ last).checked_ilog2() else { return Ok(sums[0].1.clone()) };
        let (low, high) = sums.split_at(sums.partition_point(|(step, _)| step >> bit & 1 == 0));
        let (near, far) = (self.add_giant_steps(low)?, self.add_giant_steps(high)?);
        let far = self.rotate_rows(&far, (high[0].0 - first) as i64)?;
        self.accumulate(&near, &far)
    }
}
