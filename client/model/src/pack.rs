//! A network's matrices as diagonals.

use foldhash::HashMap;
use hearth_schemes::ir::model::{Circuit, Layer, LayerDiagonal, MAX_WEIGHT, check_model_size};
use hearth_schemes::{Result, ensure};
use rayon::prelude::*;

use crate::fit::{Fitted, FittedLayer};
use crate::network::{self, Network};

/// The fewest positions of the last layer.
const LEAST_RESULT_SIZE: usize = 16;

/// The extent of the last layer, with zeros after its `scores`. Equal slots are a constant polynomial, which
/// would wrap round the modulus unseen if a score were far too large. With zeros among them, decryption
/// finds that the slots have been scrambled.
fn with_zeros(scores: usize) -> usize {
    LEAST_RESULT_SIZE.max(scores + 1)
}

/// The positions of a vector that reaches up to this `extent`.
fn size(extent: usize, slots: usize) -> usize {
    if extent <= slots { extent.next_power_of_two() } else { extent.next_multiple_of(slots) }
}

/// One layer's diagonals while they are filled in.
struct Diagonals {
    slots: usize,
    /// The positions after which the layer's own values repeat.
    rows: usize,
    period: usize,
    weights: HashMap<LayerDiagonal, Vec<f32>>,
}

/// Where a value is read from.
#[derive(Clone, Copy, Default)]
struct Source {
    /// Its ciphertext, among all of the layer's sources'.
    input: usize,
    position: usize,
    /// The positions after which its vector repeats.
    period: usize,
}

impl Diagonals {
    /// Gives the value at `position` a term. Both vectors repeat, so the offset is taken modulo the
    /// shorter period. If that is the layer's own, the term goes to whichever copy can reach its source.
    fn set(&mut self, position: usize, source: Source, weight: f64) -> Result<()> {
        ensure!(
            weight.abs() <= f64::from(MAX_WEIGHT),
            RangeExceeded,
            "its weights are too large for its calibrated values; calibrate on more varied examples"
        );
        let row = position % self.slots;
        let common = self.rows.min(source.period) as i32;
        let offset =
            (source.position as i32 - row as i32 + common / 2).rem_euclid(common) - common / 2;
        let place = match source.period > self.rows {
            true => (source.position as i32 - offset).rem_euclid(source.period as i32) as usize,
            false => row,
        };
        let diagonal = LayerDiagonal { output: position / self.slots, input: source.input, offset };
        check_model_size(self.weights.len(), self.weights.len() * self.period)?;
        let weights = self.weights.entry(diagonal).or_insert_with(|| vec![0.0; self.period]);
        weights[place] = weight as f32;
        Ok(())
    }
}

impl Network {
    /// The circuit of a network that is `fitted` so, with no diagonals yet.
    pub(crate) fn outline(&self, fitted: &Fitted, slots: usize) -> Circuit {
        let mut vector_of = Vec::with_capacity(self.positions.len());
        self.vectors()
            .enumerate()
            .for_each(|(vector, columns)| vector_of.resize(columns.end, vector));
        let outline = |(layer, fitted): (&network::Layer, &FittedLayer)| {
            let mut is_read = vec![false; self.layers.len()];
            let columns = layer.sums.iter().flat_map(|sum| &sum.row.columns);
            columns.for_each(|&column| is_read[vector_of[column as usize]] = true);
            // Even a constant is made from some ciphertext.
            is_read[0] |= !is_read.contains(&true);
            let extent = self.extent(layer.columns.clone());
            let has_scores = layer.columns == self.scores();
            Layer {
                sources: (0..is_read.len()).filter(|&vector| is_read[vector]).collect(),
                size: size(if has_scores { with_zeros(extent) } else { extent }, slots),
                diagonals: Vec::new(),
                guarded: fitted.guarded,
                activation: fitted.activation.clone(),
            }
        };
        Circuit {
            slots,
            input_size: size(self.extent(0..self.input_values), slots),
            layers: self.layers.par_iter().zip(&fitted.layers).map(outline).collect(),
            noise: 0.0,
        }
    }

    /// Gives an [outline](Self::outline) its diagonals, and returns all of their weights.
    pub(crate) fn pack(&self, fitted: &Fitted, circuit: &mut Circuit) -> Result<Vec<f32>> {
        let mut weights = Vec::new();
        let mut count = 0;
        for index in 0..self.layers.len() {
            let diagonals = self.diagonals(fitted, circuit, index);
            let diagonals = diagonals.map_err(|refusal| refusal.at(&self.layers[index].origin))?;
            let mut diagonals = Vec::from_iter(diagonals.weights);
            diagonals.sort_unstable_by_key(|&(diagonal, _)| diagonal);
            count += diagonals.len();
            for (diagonal, own) in diagonals {
                circuit.layers[index].diagonals.push(diagonal);
                weights.extend(own);
            }
            check_model_size(count, weights.len())?;
        }
        Ok(weights)
    }

    fn diagonals(&self, fitted: &Fitted, circuit: &Circuit, index: usize) -> Result<Diagonals> {
        let slots = circuit.slots;
        let outline = &circuit.layers[index];
        let vectors: Vec<_> = self.vectors().collect();
        let mut sources = vec![Source::default(); vectors[index].end];
        let mut inputs = 0;
        for &vector in &outline.sources {
            let period = circuit.size(vector).min(slots);
            for column in vectors[vector].clone() {
                let position = self.positions[column];
                sources[column] =
                    Source { input: inputs + position / slots, position: position % slots, period };
            }
            inputs += circuit.ciphertexts(vector);
        }
        let one = Source { input: inputs, position: 0, period: 1 };

        let rows = outline.size.min(slots);
        let period = circuit.period(outline);
        let mut diagonals = Diagonals { slots, rows, period, weights: HashMap::default() };
        for first in (0..outline.size).step_by(slots) {
            diagonals.set(first, one, 0.0)?;
        }
        let layer = &self.layers[index];
        let scaling = fitted.layers[index].sums;
        for (sum, &position) in layer.sums.iter().zip(&self.positions[layer.columns.clone()]) {
            let mut bias = sum.shift - scaling.centre;
            for (column, weight) in sum.terms().filter(|&(_, weight)| weight != 0.0) {
                let read = fitted.columns[column];
                bias += weight * read.centre;
                diagonals.set(position, sources[column], weight * read.radius / scaling.radius)?;
            }
            diagonals.set(position, one, bias / scaling.radius)?;
        }
        Ok(diagonals)
    }
}
