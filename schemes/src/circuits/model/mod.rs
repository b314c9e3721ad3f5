//! A compiled model as one step.
//!
//! Its vectors all have the fresh scale, and its levels follow from its layers alone. So its diagonals are
//! encoded once, whoever uses it. The ledger does not follow errors through it, since worst cases grow
//! without bound: the result has the error that its publisher found by simulation.

mod activation;
mod diagonals;
mod lower;

use std::sync::Arc;

pub use self::activation::{LayerNoise, fitted_interval};
use super::Encoding;
use super::bootstrap::chain::LEAST_LIMBS;
use crate::ir::Model;
use crate::ir::model::{Activation, Circuit, Layer};
use crate::rlwe::{Context, Scheme};
use crate::{Result, ensure};

/// The range that the ledger gives a model's result. One that has strayed past 1 can still be decrypted,
/// and so be told from a damaged one.
pub const OUTPUT_RANGE: f64 = 8.0;

/// The levels of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayerPlan {
    /// The limbs that its transform runs on.
    pub limbs: usize,
    /// Whether a bootstrap follows its transform.
    pub bootstraps: bool,
    /// The limbs that its activation starts on.
    pub activation_limbs: usize,
}

/// A model's levels and diagonals under one set of parameters.
pub struct ModelPlan {
    /// The model.
    pub model: Arc<Model>,
    layers: Vec<LayerPlan>,
    encodings: Vec<Arc<Encoding>>,
    /// For each diagonal of all the encodings in turn, where its weights are.
    weights: Vec<diagonals::Weights>,
}

impl Circuit {
    /// The levels that the circuit takes, if it never bootstraps.
    pub fn depth(&self) -> usize {
        self.lowest_plan(1, &vec![false; self.layers.len()]).1 - 1
    }

    /// Where each layer runs under a `context`. A bootstrap comes just before an activation that would
    /// leave no level for the next transform. So transforms run on few limbs, and their diagonals and
    /// their keys are small.
    pub fn plan(&self, context: &Context) -> Result<Vec<LayerPlan>> {
        ensure!(
            context.scheme() == Scheme::Ckks && context.slot_count() == self.slots,
            InvalidInput,
            "the model was compiled for other parameters"
        );
        let floor = if context.bootstraps() { LEAST_LIMBS } else { 1 };
        let top = context.top_limbs();
        let mut available = vec![top];
        let mut bootstraps = Vec::new();
        for (index, layer) in self.layers.iter().enumerate() {
            let lowest =
                layer.sources.iter().map(|&source| available[source]).fold(top, usize::min);
            let needed = layer.limbs_before(floor + usize::from(index + 1 < self.layers.len()));
            let is_short = lowest - 1 < needed;
            ensure!(
                !is_short || (context.bootstraps() && needed <= top),
                NoiseExhausted,
                "the modulus runs out at layer {}",
                index + 1
            );
            bootstraps.push(is_short);
            available.push(if is_short { top } else { lowest - 1 } - layer.activation.depth());
        }
        Ok(self.lowest_plan(floor, &bootstraps).0)
    }

    /// The plan that runs every layer on the fewest limbs, and the limbs that it needs of the input.
    fn lowest_plan(&self, floor: usize, bootstraps: &[bool]) -> (Vec<LayerPlan>, usize) {
        let mut needed = vec![floor; self.layers.len() + 1];
        let mut plans = Vec::new();
        for (index, (layer, &bootstraps)) in self.layers.iter().zip(bootstraps).enumerate().rev() {
            let activation_limbs = layer.limbs_before(needed[index + 1]);
            let limbs = if bootstraps { floor } else { activation_limbs } + 1;
            layer.sources.iter().for_each(|&source| needed[source] = needed[source].max(limbs));
            plans.push(LayerPlan { limbs, bootstraps, activation_limbs });
        }
        plans.reverse();
        (plans, needed[0])
    }
}

impl ModelPlan {
    /// Plans a `model` under a `context`.
    pub fn new(context: &Context, model: Arc<Model>) -> Result<Self> {
        let circuit = &model.circuit;
        let layers = circuit.plan(context)?;
        let mut encodings = Vec::new();
        let mut weights = Vec::new();
        let mut first = 0;
        for (index, (layer, plan)) in circuit.layers.iter().zip(&layers).enumerate() {
            let period = circuit.period(layer);
            let split = diagonals::split(circuit, layer);
            weights.extend(split.iter().enumerate().map(|(place, &(_, listed))| {
                diagonals::Weights { layer: index, place, start: first + listed * period }
            }));
            first += split.len() * period;
            let landing = landing_scale(context, layer, plan);
            let scale = landing * context.last_prime(plan.limbs) as f64 / context.fresh_scale();
            let diagonals = split.into_iter().map(|(diagonal, _)| diagonal).collect();
            let period = period * circuit.batch();
            encodings
                .push(Encoding::periodic(context, diagonals, period, plan.limbs, scale).into());
        }
        Ok(Self { model, layers, encodings, weights })
    }

    /// The length of each diagonal on a device.
    pub fn diagonal_words(&self, context: &Context) -> Vec<usize> {
        self.weights.iter().map(|weights| self.encodings[weights.layer].words(context)).collect()
    }

    pub(crate) fn host_bytes(&self) -> usize {
        let encodings = self.encodings.iter().map(|encoding| encoding.host_bytes());
        encodings.sum::<usize>() + size_of_val(&self.weights[..])
    }
}

/// The scale of a layer's values before its activation, which then gives the fresh scale.
fn landing_scale(context: &Context, layer: &Layer, plan: &LayerPlan) -> f64 {
    let fresh = context.fresh_scale();
    match layer.activation {
        Activation::Square => (fresh * context.last_prime(plan.activation_limbs) as f64).sqrt(),
        _ => fresh,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Interval;
    use crate::rlwe::{Bootstrapping, Parameters};

    fn chain(activations: &[Activation]) -> Circuit {
        let layer = |(index, activation): (usize, &Activation)| Layer {
            sources: vec![index],
            size: 16,
            diagonals: Vec::new(),
            guarded: matches!(activation, Activation::Relu { .. }).then_some(Interval::STANDARD),
            activation: activation.clone(),
        };
        let layers = activations.iter().enumerate().map(layer).collect();
        Circuit { slots: 2048, input_size: 16, layers, noise: 0.0 }
    }

    #[test]
    fn a_transform_and_a_relu_take_one_bootstrap_and_the_transform_runs_lowest() {
        let relu = Activation::Relu { slope: 0.0 };
        let circuit = chain(&[relu.clone(), relu, Activation::Square, Activation::Identity]);
        assert_eq!(circuit.depth(), 14 + 14 + 2 + 1);
        let parameters = Parameters::bootstrapping(Bootstrapping::Standard, 4096).unwrap();
        let plan = circuit.plan(&Context::new(parameters, true).unwrap()).unwrap();
        let figures = plan.iter().map(|x| (x.limbs, x.bootstraps, x.activation_limbs));
        assert!(
            figures.eq([(5, true, 18), (5, true, 18), (5, true, 6), (5, false, 4)]),
            "{plan:?}"
        );
    }

    #[test]
    fn a_circuit_fits_the_parameters_of_its_depth_and_no_shorter_ones() {
        let circuit = Circuit { slots: 8192, ..chain(&[Activation::Square, Activation::Identity]) };
        let context = |depth| Context::new(Parameters::for_depth(16_384, depth, 5).unwrap(), false);
        assert_eq!(circuit.plan(&context(circuit.depth()).unwrap()).unwrap()[0].limbs, 4);
        let refusal = circuit.plan(&context(circuit.depth() - 1).unwrap()).unwrap_err();
        assert!(refusal.message.contains("runs out"));
    }
}
