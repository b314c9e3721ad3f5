//! What a layer's activation costs, and what it gives in the clear. A publisher simulates a model by this.

use super::LayerPlan;
use crate::Result;
use crate::approximation::SignChain;
use crate::approximation::chebyshev::evaluate;
use crate::circuits::comparison::{chain_depth, chain_radius};
use crate::circuits::guard::Watch;
use crate::circuits::series::series_depth;
use crate::ir::Interval;
use crate::ir::model::{Activation, Circuit, Layer};
use crate::rlwe::Context;

/// The noise of a sign chain's last stage, in roundings.
const CHAIN_ROUNDINGS: f64 = 8.0;

/// The deviations of the noise that one layer adds.
#[derive(Clone, Copy, Debug, Default)]
pub struct LayerNoise {
    /// What rotating adds to each value that it reads.
    pub reading: f64,
    /// What its transform and its bootstrap add.
    pub transform: f64,
    /// What its activation adds.
    pub activation: f64,
}

/// Where a layer's values lie before its activation, if they are `guarded` so and the guard passes.
pub fn fitted_interval(guarded: Option<Interval>) -> Interval {
    guarded.map_or(Interval::STANDARD, |asserted| Watch::new(asserted).proven)
}

impl Activation {
    /// The chain that it is built on, if any.
    pub(super) fn chain(&self) -> Option<&'static SignChain> {
        match *self {
            Self::Relu { .. } | Self::CoarseSign => Some(SignChain::coarse()),
            Self::Sign { gap } => SignChain::for_gap(gap),
            Self::Identity | Self::Square | Self::Series(_) => None,
        }
    }

    /// The levels that it takes.
    pub fn depth(&self) -> usize {
        let chain = self.chain().map_or(0, chain_depth);
        match self {
            Self::Identity | Self::CoarseSign | Self::Sign { .. } => chain,
            Self::Square | Self::Relu { .. } => chain + 1,
            Self::Series(series) => series_depth(&series.coefficients),
        }
    }
}

impl Layer {
    /// The limbs that its activation and its guard need, in order to leave this many `after` them.
    pub(super) fn limbs_before(&self, after: usize) -> usize {
        let guard = self.guarded.map_or(0, |asserted| Watch::new(asserted).depth() + 1);
        guard.max(after + self.activation.depth())
    }

    /// The polynomial that stands for its activation.
    pub fn polynomial(&self) -> impl Fn(f64) -> f64 {
        let radius = chain_radius(fitted_interval(self.guarded).magnitude());
        let chain = self.activation.chain();
        let sign = move |x: f64| chain.map_or(0.0, |chain| chain.at(x / radius));
        move |x| match &self.activation {
            Activation::Identity => x,
            Activation::Square => x * x,
            Activation::Relu { slope } => x * (1.0 + slope + (1.0 - slope) * sign(x)) / 2.0,
            Activation::CoarseSign | Activation::Sign { .. } => sign(x),
            Activation::Series(series) => {
                evaluate(&series.coefficients, series.interval.standardise(x))
            }
        }
    }
}

impl Circuit {
    /// The noise that each layer adds under a `context`.
    pub fn noise(&self, context: &Context) -> Result<Vec<LayerNoise>> {
        let scale = context.fresh_scale();
        let rounding = context.noise.rounding_deviation() / scale;
        let of_layer = |(layer, plan): (&Layer, LayerPlan)| {
            // Each product with a diagonal has that diagonal's own rounding.
            let terms: usize = layer.sources.iter().map(|&source| self.size(source)).sum();
            let encoding = (context.noise.degree / 48.0 * terms as f64).sqrt() / scale;
            let bootstrap = match plan.bootstraps {
                true => context.bootstrapper()?.deviation(context, scale),
                false => 0.0,
            };
            let roundings = match &layer.activation {
                Activation::Identity => 0.0,
                Activation::Square => 1.0,
                Activation::Series(series) => series.coefficients.len() as f64 / 2.0,
                _ => CHAIN_ROUNDINGS,
            };
            Ok(LayerNoise {
                reading: context.noise.key_switch_deviation(plan.limbs) / scale,
                transform: rounding.hypot(encoding).hypot(bootstrap),
                activation: roundings * rounding,
            })
        };
        self.layers.iter().zip(self.plan(context)?).map(of_layer).collect()
    }
}
