//! A layer's diagonals as baby and giant steps, and their encoding.

use std::collections::HashSet;

use super::ModelPlan;
use crate::Result;
use crate::circuits::diagonals::{Diagonal, Shift};
use crate::ir::Number;
use crate::ir::model::{Circuit, Layer, LayerDiagonal};
use crate::rlwe::Context;

/// A giant step takes about as long as this many baby steps.
const GIANT_COST: usize = 3;

/// Where one diagonal of a plan is.
pub(super) struct Weights {
    pub layer: usize,
    /// Its index in that layer's encoding.
    pub place: usize,
    /// The index of its first weight among the model's.
    pub start: usize,
}

/// The part of an `offset` that a baby step takes, where giant steps are multiples of `stride`.
fn baby_part(offset: i32, stride: i32) -> i32 {
    (offset + stride / 2).rem_euclid(stride) - stride / 2
}

/// What the rotations of these `diagonals` cost, with giant steps that are multiples of `stride`.
fn cost(diagonals: &[LayerDiagonal], stride: i32) -> usize {
    let mut babies = HashSet::new();
    let mut giants = HashSet::new();
    for &LayerDiagonal { output, input, offset } in diagonals {
        let baby = baby_part(offset, stride);
        babies.insert((input, baby));
        giants.insert((output, offset - baby));
    }
    babies.len() + GIANT_COST * giants.len()
}

/// A layer's diagonals in the order of an encoding, each with its index in the layer's own list.
pub(super) fn split(circuit: &Circuit, layer: &Layer) -> Vec<(Diagonal, usize)> {
    let strides = (0..=circuit.period(layer).ilog2()).map(|bits| 1 << bits);
    let stride = strides.min_by_key(|&stride| cost(&layer.diagonals, stride)).unwrap_or(1);
    let span = circuit.span();
    let in_slots =
        |positions: i32| positions.rem_euclid(span as i32) as usize * (circuit.slots / span);
    let split = |&LayerDiagonal { output, input, offset }: &LayerDiagonal| {
        let baby = baby_part(offset, stride);
        let shift = Shift { chunk: input, swapped: false, offset: in_slots(baby) };
        Diagonal { output, giant: in_slots(offset - baby), baby: shift }
    };
    let mut diagonals: Vec<_> = layer.diagonals.iter().map(split).zip(0..).collect();
    diagonals.sort_unstable();
    diagonals
}

impl ModelPlan {
    /// The diagonal at `index`, as a device holds it, from all of the model's `weights`. Its slots are
    /// moved right by its giant step, which later moves them back.
    pub fn encode_diagonal(
        &self,
        context: &Context,
        weights: &[f32],
        index: usize,
    ) -> Result<Vec<u64>> {
        let circuit = &self.model.circuit;
        let Weights { layer, place, start } = self.weights[index];
        let encoding = &self.encodings[layer];
        let period = circuit.period(&circuit.layers[layer]);
        let batch = circuit.batch();
        let back = circuit.slots - encoding.diagonals[place].giant;
        let value = |slot: usize| f64::from(weights[start + (slot + back) / batch % period]);
        let values: Vec<_> = (0..circuit.slots).map(|x| Number::Complex(value(x).into())).collect();

        let parameters = context.parameters();
        let special = (parameters.primes.len()..).take(parameters.special_primes.len());
        let primes = (0..encoding.limbs).chain(special);
        context.encode_periodic(&values, encoding.scale, primes, encoding.shift)
    }
}

#[test]
fn a_convolution_takes_a_baby_step_for_each_tap_and_a_giant_step_for_each_channel() {
    let taps = [-33, -32, -31, -1, 0, 1, 31, 32, 33];
    let offsets = (-8..8).flat_map(|channel| taps.map(|tap| 1024 * channel + tap));
    let layer = Layer {
        sources: vec![0],
        size: 16_384,
        diagonals: offsets.map(|offset| LayerDiagonal { output: 0, input: 0, offset }).collect(),
        guarded: None,
        activation: crate::ir::model::Activation::Identity,
    };
    let circuit = Circuit { slots: 32_768, input_size: 16_384, ..Circuit::default() };
    let diagonals = split(&circuit, &layer);
    for (diagonal, listed) in &diagonals {
        let offset = 2 * layer.diagonals[*listed].offset.rem_euclid(16_384) as usize;
        assert_eq!((diagonal.giant + diagonal.baby.offset) % 32_768, offset);
    }
    let giants = diagonals.chunk_by(|(a, _), (b, _)| a.giant == b.giant).count();
    assert!(giants <= 16 && diagonals.len() / giants + 3 * giants <= 9 + 3 * 16, "{giants}");
}
