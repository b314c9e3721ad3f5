//! Each layer's range, and a polynomial for its function there.

use hearth_schemes::circuits::fitted_interval;
use hearth_schemes::ir::model::{Activation, MAX_ACTIVATION_DEGREE};
use hearth_schemes::ir::{Interval, Series};
use hearth_schemes::{Result, ensure, refusal};

use crate::features::{MAX_DIGIT, power_above};
use crate::network::{Curve, Function, Layer, Network};

/// A layer's fitted range is this many times its calibrated one.
const LEEWAY: f64 = 2.0;

/// A bootstrap takes a value of up to this many ranges to one that is still outside its range, so that a
/// guard after it sees that.
const BOOTSTRAP_REACH: f64 = 256.0;

/// No value that a guard passes is larger than this, once it is squared.
const LARGEST_VALUE: f64 = 1.25;

/// A series stays within this share of its function's largest calibrated value, if its degree allows.
const TOLERANCE: f64 = 1.0 / 65_536.0;

/// A series that is further off than this share is no use.
const ROUGHEST: f64 = 1.0 / 64.0;

/// The points at which a function's largest value is sought.
const SAMPLES: u32 = 1024;

/// A value is its `centre`, plus its `radius` times what is encrypted.
#[derive(Clone, Copy)]
pub(crate) struct Scaling {
    pub centre: f64,
    pub radius: f64,
}

pub(crate) struct FittedLayer {
    /// The scaling of its sums.
    pub sums: Scaling,
    /// What its encrypted values must be multiplied by.
    pub gain: f64,
    pub guarded: Option<Interval>,
    pub activation: Activation,
}

/// A network with all of its values scaled to about −1 to 1.
pub(crate) struct Fitted {
    pub columns: Vec<Scaling>,
    pub layers: Vec<FittedLayer>,
}

fn around_zero(radius: f64) -> Scaling {
    Scaling { centre: 0.0, radius }
}

impl Fitted {
    /// Fits a `network` whose features are `accepted` in these intervals, and whose layers' sums were
    /// calibrated to these `ranges`. If it `bootstraps`, every hidden layer needs a guard.
    pub fn new(
        network: &Network,
        accepted: &[Interval],
        ranges: &[Interval],
        bootstraps: bool,
    ) -> Result<Self> {
        let scaling = |x: &Interval| Scaling { centre: x.centre(), radius: x.radius() };
        let columns = match network.takes_digits {
            true => vec![around_zero(MAX_DIGIT); network.input_values],
            false => accepted.iter().map(scaling).collect(),
        };
        let mut fitted = Self { columns, layers: Vec::new() };
        for (index, (layer, &range)) in network.layers.iter().zip(ranges).enumerate() {
            let worst = fitted.worst_case(layer);
            let own = match index + 1 == network.layers.len() {
                // Trees' scores have no range but their worst case.
                true if network.takes_digits => fit_scores(worst.magnitude()),
                true => fit_scores(LEEWAY * range.magnitude()),
                false => fit_hidden(&layer.function, range, bootstraps.then_some(worst)),
            };
            let own = own.map_err(|refusal| refusal.at(&layer.origin))?;
            fitted.columns.resize(layer.columns.end, around_zero(own.gain));
            fitted.layers.push(own);
        }
        Ok(fitted)
    }

    /// Where a layer's sums lie for any values that pass the earlier guards.
    fn worst_case(&self, layer: &Layer) -> Interval {
        Interval::around(layer.sums.iter().flat_map(|sum| {
            let mut centre = sum.shift;
            let mut radius = 0.0;
            for (column, weight) in sum.terms() {
                centre += weight * self.columns[column].centre;
                radius += weight.abs() * self.columns[column].radius * LARGEST_VALUE;
            }
            [centre - radius, centre + radius]
        }))
    }
}

fn check_magnitude(magnitude: f64) -> Result<f64> {
    ensure!(
        magnitude <= f64::from(f32::MAX),
        RangeExceeded,
        "its values are not finite on the calibration data"
    );
    Ok(if magnitude > 0.0 { magnitude.max(f32::MIN_POSITIVE.into()) } else { 1.0 })
}

/// The radius is public, so it is rounded up.
fn fit_scores(magnitude: f64) -> Result<FittedLayer> {
    let gain = power_above(check_magnitude(magnitude)?);
    Ok(FittedLayer {
        sums: around_zero(gain),
        gain,
        guarded: None,
        activation: Activation::Identity,
    })
}

/// Fits a `function` whose inputs were in this `range`. If a bootstrap may come first, the `worst` case
/// of those inputs is given.
fn fit_hidden(
    function: &Function,
    range: Interval,
    worst: Option<Interval>,
) -> Result<FittedLayer> {
    let magnitude = check_magnitude(range.magnitude())?;
    let least_radius = |centre: f64| {
        worst.map_or(0.0, |worst| worst.map(|end| end - centre).magnitude() / BOOTSTRAP_REACH)
    };
    let radius = (LEEWAY * magnitude).max(least_radius(0.0));
    // A polynomial is right for any input.
    let if_bootstrapped = worst.map(|_| Interval::STANDARD);
    let (radius, gain, guarded, activation) = match *function {
        Function::Identity => (radius, radius, if_bootstrapped, Activation::Identity),
        Function::Square => (radius, radius * radius, if_bootstrapped, Activation::Square),
        Function::Relu { slope } => {
            (radius, radius, Some(Interval::STANDARD), Activation::Relu { slope })
        }
        Function::CoarseSign => (1.0, 1.0, None, Activation::CoarseSign),
        Function::Sign { gap } => (1.0, 1.0, None, Activation::Sign { gap }),
        Function::Smooth(ref curve) => {
            let own = (LEEWAY * range.radius()).max(magnitude / 1024.0);
            let centred =
                Scaling { centre: range.centre(), radius: own.max(least_radius(range.centre())) };
            // A root, a logarithm or a reciprocal must keep to its own side of zero.
            let one_sided = |refusal| {
                let both = [range.map(|end| end * LEEWAY), range.map(|end| end / LEEWAY)];
                let asserted =
                    Interval::around(both.iter().flat_map(|x| [x.low / radius, x.high / radius]));
                match range.low * range.high > 0.0 {
                    true => fit_curve(curve, range, around_zero(radius), asserted),
                    false => Err(refusal),
                }
            };
            return fit_curve(curve, range, centred, Interval::STANDARD).or_else(one_sided);
        }
    };
    Ok(FittedLayer { sums: around_zero(radius), gain, guarded, activation })
}

fn largest_value(function: impl Fn(f64) -> f64, interval: Interval) -> f64 {
    let step = 2.0 * interval.radius() / f64::from(SAMPLES);
    Interval::around((0..=SAMPLES).map(|x| function(interval.low + step * f64::from(x))))
        .magnitude()
}

/// The series of a `curve` whose inputs were in this `range`, and are `asserted` once they are scaled.
fn fit_curve(
    curve: &Curve,
    range: Interval,
    sums: Scaling,
    asserted: Interval,
) -> Result<FittedLayer> {
    let unscaled = |x: f64| sums.centre + sums.radius * x;
    let interval = fitted_interval(Some(asserted));
    let gain = largest_value(|x| curve.at(unscaled(x)), interval).max(f32::MIN_POSITIVE.into());
    let usual = largest_value(|x| curve.at(x), range) / gain;
    let scaled = |x| curve.at(unscaled(x)) / gain;
    let series = Series::fit_within(scaled, interval, TOLERANCE * usual, MAX_ACTIVATION_DEGREE);
    match series {
        Ok(series) if series.error <= ROUGHEST * usual.max(TOLERANCE) => {
            let activation = Activation::Series(series.into());
            Ok(FittedLayer { sums, gain, guarded: Some(asserted), activation })
        }
        _ => Err(refusal!(
            RangeExceeded,
            "no polynomial of degree {MAX_ACTIVATION_DEGREE} follows its function from {}, which is \
             twice its calibrated range",
            asserted.map(unscaled)
        )),
    }
}
