//! Functions of each value of a real CKKS vector. Each is one step for the ledger, which bounds the range
//! and the slope of the whole polynomial: ranges that were followed product by product would explode.

use super::combination::Sum;
use super::series::{Descent, series_depth};
use crate::approximation::SignChain;
use crate::approximation::chebyshev::{derivative, evaluate, image};
use crate::compile::{Lowering, Value};
use crate::ir::{Function, Interval, MAX_SERIES_DEGREE, Number, Series, Smooth};
use crate::rlwe::LedgerEntry;
use crate::rlwe::ckks::{Domain, Estimate, rescale, unit_of_result, usable};
use crate::{Refusal, Result, ensure, refusal};

/// A polynomial is sampled this often for each degree, which bounds it to half a percent.
const DENSITY: usize = 16;

/// An input's excess scale doubles in bits with each level. This many in the end are borne, in place of
/// a level that would remove them.
const BEARABLE_BITS: f64 = 4.0;

/// A series is fitted at least this share of its operand's unit past that operand's interval.
const LEAST_MARGIN: f64 = 1.0 / 1024.0;

/// Where levels are short, a series is cut to fit if it stays within this share of its largest value.
const ROUGHEST: f64 = 1.0 / 4096.0;

/// The most that an operand's error may make the Chebyshev polynomials grow past 1.
const MAX_GROWTH: f64 = 16.0;

/// The refusal of a step that needs its operand's domain, which is private.
pub(super) fn unknown_domain() -> Refusal {
    refusal!(
        InvalidInput,
        "the server must know where its values lie, and their bound is private; declare one when \
         encrypting, or assert one with within"
    )
}

/// The interval of a vector that must be real.
pub(super) fn real_interval(value: &Value) -> Result<Interval> {
    let domain = value.entry.domain.ok_or_else(unknown_domain)?;
    ensure!(domain.is_real(), InvalidInput, "it takes only real values, and these may be complex");
    Ok(domain.interval())
}

impl Value {
    /// The same vector, whose values are known to lie in `interval`.
    pub(super) fn lying_in(mut self, interval: Interval) -> Self {
        self.entry.range = Some(interval.magnitude());
        self.entry.domain = Some(Domain::Real(interval));
        self
    }
}

impl Lowering<'_> {
    pub(crate) fn function(&mut self, function: &Function, value: &Value) -> Result<Value> {
        let interval = real_interval(value)?;
        match function {
            &Function::Smooth(smooth) => {
                let series = self.fit(smooth, value, interval)?;
                self.series(&series, value, smooth.image(interval))
            }
            Function::Series(series) => {
                series.check()?;
                ensure!(
                    series.interval.contains(interval),
                    RangeExceeded,
                    "the series holds from {}, and the values may be from {interval}; fit it to them, \
                     or narrow them with within",
                    series.interval
                );
                let reach = interval.map(|x| series.interval.standardise(x));
                let image = image(&series.coefficients, reach, DENSITY).widened(series.error);
                self.series(series, value, image)
            }
            Function::Sign { gap } => self.sign(value, gap.0),
            Function::Abs => self.relu(value, -1.0, self.best_chain(value)),
            Function::Relu => self.relu(value, 0.0, self.best_chain(value)),
            Function::CoarseRelu => self.relu(value, 0.0, SignChain::coarse()),
        }
    }

    /// The series of a named function. It is shorter than usual if no more would fit the levels left.
    fn fit(&mut self, function: Smooth, value: &Value, interval: Interval) -> Result<Series> {
        let margin = LEAST_MARGIN * value.entry.unit.min(interval.magnitude().max(LEAST_MARGIN));
        let usual = function.series(interval, margin, MAX_SERIES_DEGREE)?;
        let depth = series_depth(&usual.coefficients);
        if self.context.bootstraps() {
            return Ok(usual);
        }
        let levels = self.standardised(value, usual.interval, depth, 1.0)?.entry.limbs - 1;
        if levels >= depth {
            return Ok(usual);
        }
        let short = function.series(interval, margin, (1 << levels) - 1)?;
        let is_enough = short.error <= ROUGHEST * function.image(interval).magnitude();
        Ok(if is_enough { short } else { usual })
    }

    /// The scale that Chebyshev polynomials keep from level to level, below this many `limbs`.
    pub(super) fn power_scale(&self, limbs: usize) -> f64 {
        2.0 * self.context.fresh_scale().min(self.context.last_prime(limbs) as f64)
    }

    /// Maps `interval` onto that from −1 to 1, and leaves the spare slots at zero. The scale is then at
    /// most about `share` of the powers' in a series of this `depth`, which may take a level.
    pub(super) fn standardised(
        &mut self,
        value: &Value,
        interval: Interval,
        depth: usize,
        share: f64,
    ) -> Result<Value> {
        let rescaled = rescale(self, value, 1)?;
        let mut x = self.add_real(&rescaled, -interval.centre())?.lying_in(Interval::STANDARD);
        x.entry.scale = usable(x.entry.scale * interval.radius())?;
        x.entry.unit = 1.0;
        x.entry.estimate = x.entry.estimate.times(interval.radius().recip());
        let LedgerEntry { limbs, scale, estimate, .. } = x.entry;
        let wanted = share * self.power_scale(limbs);
        if (scale / wanted).log2() * (1 << depth) as f64 <= BEARABLE_BITS {
            return Ok(x);
        }
        self.check_levels(limbs, 1)?;
        // The weight is whole, or its rounding would make every value wrong by one factor.
        let prime = self.context.last_prime(limbs) as f64;
        let wanted = ((wanted * prime / scale).floor().max(1.0) * scale / prime).min(wanted);
        let lowered = self.map_scaled(&x, |lowering, index| {
            lowering.combine(&Sum::default().plus(1.0, x.scaled(index)), limbs, limbs - 1, wanted)
        })?;
        let estimate = estimate.plus(lowered.entry.estimate);
        Ok(lowered.with_estimate(estimate))
    }

    /// Adds a real number to each value.
    pub(super) fn add_real(&mut self, value: &Value, number: f64) -> Result<Value> {
        match number {
            0.0 => Ok(value.clone()),
            _ => self.add_scalar(value, Number::Complex(number.into())),
        }
    }

    /// A polynomial of every slot of a [standardised](Self::standardised) vector, at this `scale`. Its
    /// estimate has only the noise of the evaluation.
    pub(super) fn polynomial_of_slots(
        &mut self,
        coefficients: &[f64],
        x: &Value,
        scale: f64,
    ) -> Result<Value> {
        let depth = series_depth(coefficients);
        let first = x.entry.limbs;
        self.check_levels(first, depth)?;
        let limbs = &Vec::from_iter((first - depth..=first).rev());
        let descent = Descent { limbs, power_scale: self.power_scale(first), scale };
        let mut result = self.map_scaled(x, |lowering, index| {
            lowering.chebyshev(coefficients, x.scaled(index), &descent)
        })?;
        result.entry.depth = result.entry.depth.saturating_add(depth as u32);
        Ok(result)
    }

    /// A `series` that stands for a function with this `image`.
    fn series(&mut self, series: &Series, value: &Value, image: Interval) -> Result<Value> {
        let x =
            self.standardised(value, series.interval, series_depth(&series.coefficients), 1.0)?;
        let reach = real_interval(value)?.map(|end| series.interval.standardise(end));
        // The spare slots stay zero, and the values get this back.
        let at_zero = evaluate(&series.coefficients, 0.0);
        let mut coefficients = series.coefficients.clone();
        coefficients[0] -= at_zero;

        let unit = unit_of_result(image.magnitude());
        let mut result =
            self.polynomial_of_slots(&coefficients, &x, self.context.fresh_scale() / unit)?;
        let estimate = self
            .series_estimate(&coefficients, reach, x.entry.estimate, result.entry.estimate.slot)
            .with_bias(series.error, value.entry.length);
        result.entry.unit = unit;
        let shifted = result.with_estimate(estimate).lying_in(image.map(|end| end - at_zero));
        Ok(self.add_real(&shifted, at_zero)?.lying_in(image))
    }

    /// The errors of a polynomial whose input lies within `reach` and has these errors, and whose
    /// evaluation adds noise of this `deviation`.
    fn series_estimate(
        &mut self,
        coefficients: &[f64],
        reach: Interval,
        input: Estimate,
        deviation: f64,
    ) -> Estimate {
        let error = input.error().min(1.0);
        let reach = reach.including(0.0).widened(error);
        let degree = coefficients.len() as f64 - 1.0;
        // An error moves the input off the real line too.
        let off_the_line = (degree * error).cosh();
        let growth = off_the_line * (degree * reach.magnitude().max(1.0).acosh()).cosh();
        if growth > MAX_GROWTH {
            self.violate(refusal!(
                NoiseExhausted,
                "precision runs out: the operand's error may reach {:.1e} of its interval, which is too \
                 much for a series of degree {degree}",
                input.error() / 2.0
            ));
        }
        let slope = image(&derivative(coefficients), reach, DENSITY).magnitude();
        input.times(slope * off_the_line).with_noise(deviation * growth * growth)
    }
}
