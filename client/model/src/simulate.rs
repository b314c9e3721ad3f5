//! Running a network in the clear: exactly, or as its encrypted form would run.

use hearth_schemes::circuits::LayerNoise;
use hearth_schemes::ir::Interval;
use hearth_schemes::ir::model::Circuit;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use crate::features::digits;
use crate::fit::Fitted;
use crate::network::Network;

/// This many examples are run together, so that each weight is read once for all of them.
const LANES: usize = 8;

type Lanes = [f64; LANES];

/// The scores of each example.
pub(crate) type Scores = Vec<Vec<f64>>;

impl Network {
    /// The scores of up to [`LANES`] `rows`. `finish` gets each vector's number and its values, before
    /// their layer's function, which it must apply.
    fn run(&self, rows: &[&[f64]], mut finish: impl FnMut(usize, &mut [f64])) -> Scores {
        let mut values = vec![[0.0; LANES]; self.positions.len()];
        for (lane, row) in rows.iter().cycle().take(LANES).enumerate() {
            let inputs = if self.takes_digits { digits(row).collect() } else { row.to_vec() };
            values.iter_mut().zip(inputs).for_each(|(value, input)| value[lane] = input);
        }
        finish(0, values[..self.input_values].as_flattened_mut());
        for (index, layer) in self.layers.iter().enumerate() {
            let (earlier, own) = values[..layer.columns.end].split_at_mut(layer.columns.start);
            for (value, sum) in own.iter_mut().zip(&layer.sums) {
                *value = sum.terms().fold([sum.shift; LANES], |total, (column, weight)| {
                    let term: &Lanes = &earlier[column];
                    std::array::from_fn(|lane| total[lane] + weight * term[lane])
                });
            }
            finish(index + 1, own.as_flattened_mut());
        }
        let scores = &values[self.scores()];
        (0..rows.len()).map(|lane| scores.iter().map(|score| score[lane]).collect()).collect()
    }

    /// The exact scores of these `rows`, and where each layer's sums lay for them.
    pub(crate) fn calibrate(&self, rows: &[&[f64]]) -> (Scores, Vec<Interval>) {
        let run = |rows| {
            let mut ranges = Vec::new();
            let scores = self.run(rows, |vector, values| {
                let Some(layer) = vector.checked_sub(1).map(|index| &self.layers[index]) else {
                    return;
                };
                ranges.push(Interval::around(values.iter().copied()));
                values.iter_mut().for_each(|value| *value = layer.function.at(*value));
            });
            (scores, ranges)
        };
        let (scores, ranges): (Vec<_>, Vec<_>) = rows.par_chunks(LANES).map(run).unzip();
        let whole = |layer: usize| {
            Interval::around(
                ranges.iter().flat_map(|ranges| [ranges[layer].low, ranges[layer].high]),
            )
        };
        (scores.concat(), (0..self.layers.len()).map(whole).collect())
    }

    /// The scores of these `rows` under the polynomials of a `circuit`, with this `noise` in each layer.
    pub(crate) fn simulate(
        &self,
        rows: &[&[f64]],
        fitted: &Fitted,
        circuit: &Circuit,
        noise: &[LayerNoise],
    ) -> Scores {
        let reading = noise.iter().map(|noise| noise.reading).fold(0.0, f64::max);
        let run = |(seed, rows): (usize, &[&[f64]])| {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed as u64);
            // Sums of many such terms are Gaussian, whatever each one's shape.
            let mut sample =
                |deviation: f64| deviation * 12f64.sqrt() * (rng.random::<f64>() - 0.5);
            self.run(rows, |vector, values| {
                let Some(index) = vector.checked_sub(1) else {
                    for (lanes, scaling) in values.chunks_mut(LANES).zip(&fitted.columns) {
                        lanes
                            .iter_mut()
                            .for_each(|value| *value += scaling.radius * sample(reading));
                    }
                    return;
                };
                let polynomial = circuit.layers[index].polynomial();
                let layer = &fitted.layers[index];
                let LayerNoise { transform, activation, .. } = noise[index];
                let after =
                    if vector < self.layers.len() { activation.hypot(reading) } else { 0.0 };
                for value in values {
                    let x = (*value - layer.sums.centre) / layer.sums.radius + sample(transform);
                    *value = layer.gain * (polynomial(x) + sample(after));
                }
            })
        };
        rows.par_chunks(LANES).enumerate().flat_map_iter(run).collect()
    }
}

/// The largest difference between two sets of scores.
pub(crate) fn largest_difference(a: &[Vec<f64>], b: &[Vec<f64>]) -> f64 {
    let differences = a.iter().flatten().zip(b.iter().flatten()).map(|(a, b)| a - b);
    Interval::around(differences).magnitude()
}
