//! Bootstrapping wherever a program needs it.
//!
//! A step's levels are known only once it has been lowered. So a first pass bootstraps an operand whenever
//! a step falls short, and notes what each step used. [`place`] then chooses better vectors, and a second
//! pass follows it, with the first one's way to fall back on. Both go by public figures alone, so that
//! client and server make one plan.

use super::Value;
use super::check::Checker;
use super::placement::{Choice, Outcome, Usage, place};
use crate::circuits::bootstrap::chain::LEAST_LIMBS;
use crate::ir::{Program, Source, Step};
use crate::rlwe::ckks::forget_primes;
use crate::{Reason, Result};

/// The cost of a bootstrap of both parts, and of one part alone.
const WHOLE_COST: u64 = 1000;
const HALF_COST: u64 = 700;

/// The cost of a vector that cannot be bootstrapped, which is more than that of any others.
const IMPOSSIBLE: u64 = 1 << 40;

/// A bootstrapped vector keeps this many levels more than it seems to need.
const SPARE_LEVELS: i32 = 1;

/// How a pass bootstraps.
pub(super) enum Refreshing {
    /// The first pass.
    Surveying {
        usages: Vec<Usage>,
        has_bootstrapped: bool,
        /// Whether it has gone on as if a vector of unknown domain had been bootstrapped. Its graph is
        /// then good for nothing else.
        has_pretended: bool,
    },
    /// The second pass, with a choice for each input and each step.
    Following(Vec<Choice>),
}

impl Default for Refreshing {
    fn default() -> Self {
        Self::Surveying { usages: Vec::new(), has_bootstrapped: false, has_pretended: false }
    }
}

/// What it costs to bootstrap a vector. A bootstrap's error grows with the range, so that breaks ties.
fn cost(value: &Value) -> u64 {
    let Some(domain) = value.entry.domain else { return IMPOSSIBLE };
    let count = value.nodes.len() as u64;
    let time = match domain.is_real() {
        true => count / 2 * WHOLE_COST + count % 2 * HALF_COST,
        false => count * WHOLE_COST,
    };
    time + domain.magnitude().ln_1p().ceil() as u64
}

impl Checker<'_> {
    fn number(&self, source: Source) -> usize {
        match source {
            Source::Input(index) => index,
            Source::Step(index) => self.inputs.len() + index,
        }
    }

    fn levels_of(&self, source: Source) -> Result<i32> {
        Ok(self.lowering.context.levels_left(&source.find(&self.inputs, &self.steps)?.entry))
    }

    /// Lowers a step, after bootstrapping those of its operands that it would leave too low.
    pub(super) fn lower_refreshing(&mut self, step: &Step) -> Result<Value> {
        let context = self.lowering.context;
        let top = context.bootstrapper()?.levels as i32;
        loop {
            let levels = step.vectors().map(|&source| Ok((self.levels_of(source)?, source)));
            let levels = levels.collect::<Result<Vec<_>>>()?;
            let lowest = levels.iter().copied().min_by_key(|&(levels, _)| levels);
            let bootstraps = self.lowering.bootstraps.len();
            let violation = self.lowering.violation.clone();
            self.lowering.limbs_needed = 0;
            let attempt = self.lower(step);
            let falls_short = match &attempt {
                Ok(value) => context.levels_left(&value.entry) < 0,
                Err(refusal) => refusal.reason == Reason::NoiseExhausted,
            };
            if let Some((levels, source)) = lowest
                && falls_short
                && !step.sheds_primes()
                && (0..top).contains(&levels)
                && self.can_refresh(source)?
            {
                self.lowering.violation = violation;
                self.lowering.bootstraps.truncate(bootstraps);
                self.refresh(source)?;
                continue;
            }
            let is_fixed = step.sheds_primes() || self.lowering.bootstraps.len() > bootstraps;
            let before = lowest.map(|(levels, _)| levels).filter(|_| !is_fixed);
            return attempt.inspect(|value| self.survey(step.vectors().copied(), before, value));
        }
    }

    /// Notes how a step used levels. Its lowest operand had those `before`, unless they made no difference.
    pub(super) fn survey(
        &mut self,
        operands: impl Iterator<Item = Source>,
        before: Option<i32>,
        value: &Value,
    ) {
        let operands = operands.map(|source| self.number(source)).collect();
        let after = self.lowering.context.levels_left(&value.entry);
        let needs = self.lowering.limbs_needed as i32 - LEAST_LIMBS as i32;
        let (needs, outcome) = match before {
            Some(before) => (needs.max(before - after), Outcome::Falls(before - after)),
            None => (i32::MIN, Outcome::Fixed(after)),
        };
        if let Refreshing::Surveying { usages, .. } = &mut self.refreshing {
            usages.push(Usage { operands, needs, outcome, cost: cost(value), is_output: false });
        }
    }

    /// Bootstraps a vector that has just been made, if that was chosen and its readers do need it.
    pub(super) fn follow_choice(&mut self, source: Source) -> Result<()> {
        let Refreshing::Following(choices) = &self.refreshing else { return Ok(()) };
        let Choice { bootstraps, needed, .. } = choices[self.number(source)];
        if bootstraps
            && (0..needed).contains(&self.levels_of(source)?)
            && self.can_refresh(source)?
        {
            self.refresh(source)?;
        }
        Ok(())
    }

    fn can_refresh(&self, source: Source) -> Result<bool> {
        let is_known = source.find(&self.inputs, &self.steps)?.entry.domain.is_some();
        Ok(is_known || matches!(self.refreshing, Refreshing::Surveying { .. }))
    }

    /// Has later steps read a vector's bootstrap in its place.
    fn refresh(&mut self, source: Source) -> Result<()> {
        let context = self.lowering.context;
        let number = self.number(source);
        let value = match source {
            Source::Input(index) => &mut self.inputs[index],
            Source::Step(index) => &mut self.steps[index],
        };
        match &mut self.refreshing {
            Refreshing::Surveying { has_pretended, .. } if value.entry.domain.is_none() => {
                *has_pretended = true;
                value.entry.limbs = context.top_limbs();
                value.entry.scale = context.fresh_scale() / value.entry.unit;
            }
            Refreshing::Surveying { has_bootstrapped, .. } => {
                *has_bootstrapped = true;
                *value = self.lowering.bootstrap(value)?;
            }
            Refreshing::Following(choices) => {
                *value = self.lowering.bootstrap(value)?;
                // Steps are quicker on fewer limbs. A second bootstrap of one vector keeps them all.
                let useful =
                    std::mem::replace(&mut choices[number].useful, context.top_limbs() as i32);
                let limbs = LEAST_LIMBS + (useful + SPARE_LEVELS) as usize;
                if limbs < value.entry.limbs {
                    *value = forget_primes(&mut self.lowering, value, limbs)?;
                }
            }
        }
        Ok(())
    }

    /// How a second pass should bootstrap, if this first one had to, and whether this one was only pretended.
    pub(super) fn better_refreshing(
        &mut self,
        program: &Program,
    ) -> Result<Option<(Refreshing, bool)>> {
        let Refreshing::Surveying { mut usages, has_bootstrapped, has_pretended } =
            std::mem::take(&mut self.refreshing)
        else {
            return Ok(None);
        };
        if !(has_bootstrapped || has_pretended) {
            return Ok(None);
        }
        program.outputs.iter().for_each(|&output| usages[self.number(output)].is_output = true);
        let top = self.lowering.context.bootstrapper()?.levels as i32;
        Ok(Some((Refreshing::Following(place(&usages, top)), has_pretended)))
    }
}
