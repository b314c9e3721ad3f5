//! A model's layers as primitives.

use std::sync::Arc;

use super::{LayerPlan, ModelPlan, OUTPUT_RANGE, fitted_interval, landing_scale};
use crate::circuits::combination::Sum;
use crate::circuits::comparison::taken_as_exact;
use crate::circuits::function::real_interval;
use crate::circuits::{GUARD_LIMBS, MAX_GUARDS};
use crate::compile::{Lowering, Resident, Value};
use crate::ir::model::{Activation, Circuit, Layer};
use crate::ir::{Function, Interval, Model};
use crate::rlwe::ckks::{Estimate, forget_primes};
use crate::rlwe::{EvaluationKey, Fill, LedgerEntry};
use crate::{Result, ensure, refusal};

/// The rotations that add up `count` positions, which are `distance` slots apart.
fn doublings(distance: usize, count: usize) -> impl Iterator<Item = EvaluationKey> {
    (0..count.ilog2()).map(move |bit| EvaluationKey::Rotation((distance << bit) as u32))
}

impl Lowering<'_> {
    pub(crate) fn model(&mut self, model: &Arc<Model>, input: &Value) -> Result<Value> {
        let circuit = &model.circuit;
        let plan = Arc::new(ModelPlan::new(self.context, model.clone())?);
        self.check_model_input(circuit, input)?;
        self.matrices.push(Resident::Model(plan.clone()));
        let earlier_guard = std::mem::take(&mut self.guard);
        self.router.is_frugal = true;
        let result = self.layers(&plan, input);
        self.router.is_frugal = false;
        self.guard.terms.extend(earlier_guard.terms);
        self.guard.count = self.guard.count.saturating_add(earlier_guard.count);

        let result = result?.lying_in(Interval::symmetric(OUTPUT_RANGE));
        let estimate = Estimate::within(circuit.noise, result.entry.length);
        Ok(result.with_estimate(estimate))
    }

    /// Refuses anything but a fresh encryption, which is what the model's error was estimated for.
    fn check_model_input(&self, circuit: &Circuit, input: &Value) -> Result<()> {
        let LedgerEntry { length, fill, limbs, scale, depth, estimate, .. } = input.entry;
        let wanted = circuit.ciphertexts(0) * circuit.slots;
        ensure!(
            (length, fill, limbs, depth) == (wanted, Fill::Zeros, self.context.top_limbs(), 0)
                && scale == self.context.fresh_scale()
                && estimate.slot * scale <= 2.0 * self.context.noise.rounding_deviation()
                && real_interval(input).is_ok_and(|known| Interval::STANDARD.contains(known)),
            InvalidInput,
            "the model takes a fresh encryption of {wanted} real values, with a declared bound of 1"
        );
        Ok(())
    }

    fn layers(&mut self, plan: &ModelPlan, input: &Value) -> Result<Value> {
        let circuit = &plan.model.circuit;
        let mut vectors = vec![input.clone()];
        let mut first = 0;
        for (index, layer) in circuit.layers.iter().enumerate() {
            let levels = plan.layers[index];
            let encoding = &plan.encodings[index];
            let sources = self.join_sources(layer, &vectors, levels.limbs)?;
            let rows = circuit.ciphertexts(index + 1) * circuit.slots;
            let products = self.resident_transform(encoding, first, sources, rows)?;
            first += encoding.count();
            let folds = circuit.period(layer).div_ceil(layer.size);
            let sums = self.double_up(&products, doublings(layer.size * circuit.batch(), folds))?;
            let landed = self.land(layer, &levels, &sums)?;
            vectors.push(self.activate(layer, &landed)?);
        }
        self.fold_guard(circuit)?;
        Ok(vectors.swap_remove(circuit.layers.len()))
    }

    /// The ciphertexts of a layer's sources as one vector on this many `limbs`, with one that holds 1.
    fn join_sources(&mut self, layer: &Layer, vectors: &[Value], limbs: usize) -> Result<Value> {
        let mut joined = forget_primes(self, &vectors[layer.sources[0]], limbs)?;
        for &source in &layer.sources[1..] {
            joined.nodes.extend(forget_primes(self, &vectors[source], limbs)?.nodes);
        }
        let one = Sum::default().plus(0.0, joined.scaled(0)).plus_constant(1.0);
        joined.nodes.push(self.combine(&one, limbs, limbs, joined.entry.scale)?.node);
        joined.entry.length = joined.nodes.len() * self.context.slot_count();
        Ok(taken_as_exact(&joined))
    }

    /// Rescales a transform's `sums`, and brings them to where the layer's activation starts.
    fn land(&mut self, layer: &Layer, plan: &LayerPlan, sums: &Value) -> Result<Value> {
        let scale = landing_scale(self.context, layer, plan);
        let mut value = self.map_scaled(sums, |lowering, index| {
            let sum = Sum::default().plus(1.0, sums.scaled(index));
            lowering.combine(&sum, plan.limbs, plan.limbs - 1, scale)
        })?;
        value.entry.unit = 1.0;
        value = value.lying_in(fitted_interval(layer.guarded));
        if plan.bootstraps {
            // A bootstrap gives the fresh scale, so it keeps any scale that passes for that.
            value.entry.scale = self.context.fresh_scale();
            value = self.bootstrap(&value)?;
            value.entry.scale = scale;
        }
        Ok(taken_as_exact(&forget_primes(self, &value, plan.activation_limbs)?))
    }

    fn activate(&mut self, layer: &Layer, value: &Value) -> Result<Value> {
        let fresh = self.context.fresh_scale();
        if let Some(asserted) = layer.guarded {
            self.within(value, asserted)?;
        }
        let chain = || layer.activation.chain().ok_or_else(|| refusal!(Internal, "no sign chain"));
        let result = match &layer.activation {
            Activation::Identity => value.clone(),
            Activation::Square => self.map_scaled(value, |lowering, index| {
                let x = value.scaled(index);
                let square = Sum::default().plus_product(1.0, x, x);
                lowering.combine(&square, x.limbs, x.limbs - 1, fresh)
            })?,
            &Activation::Relu { slope } => self.relu(value, slope, chain()?)?,
            Activation::CoarseSign | Activation::Sign { .. } => {
                self.sign_of_slots(value, chain()?)?
            }
            Activation::Series(series) => {
                self.function(&Function::Series(series.clone()), value)?
            }
        };
        let limbs = value.entry.limbs - layer.activation.depth();
        ensure!(
            result.entry.scale == fresh && result.entry.limbs == limbs,
            InvalidInput,
            "an activation of the model does not keep to its scale and its levels"
        );
        Ok(result)
    }

    /// Adds up the guard over each example's positions, as far as its limit allows. Otherwise it would
    /// show the key's holder a function of every hidden value.
    fn fold_guard(&mut self, circuit: &Circuit) -> Result<()> {
        let Some(node) = self.whole_guard()? else { return Ok(()) };
        let most = (MAX_GUARDS / self.guard.count).max(1);
        let positions = circuit.span().min(1 << most.ilog2());
        let entry = self.context.fresh_entry(circuit.slots, Some(1.0), 1);
        let guard =
            Value { entry: LedgerEntry { limbs: GUARD_LIMBS, ..entry }, nodes: [node].into() };
        let distance = circuit.slots / positions;
        self.guard.terms = self.double_up(&guard, doublings(distance, positions))?.nodes.to_vec();
        self.guard.count *= positions as u32;
        Ok(())
    }
}
