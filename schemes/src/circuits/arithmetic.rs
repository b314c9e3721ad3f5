//! Position-by-position arithmetic on vectors, with their lengths and ranges.

use std::sync::Arc;

use hearth_kernels::ring::Form;

use super::combination::Sum;
use crate::compile::{
    Aligned, Lowering, NodeId, PlainPart, PlainVector, Plaintext, SlotRules, Value,
};
use crate::ir::{Gain, Number, round_up};
use crate::rlwe::ckks::{Estimate, encoding_estimate};
use crate::rlwe::{Bound, Fill, LedgerEntry, Op, Scheme, yashe};
use crate::{Result, ensure, refusal};

/// The least power of two by which `values` repeat, if they fill all `slots`, and otherwise `slots`.
fn period(values: &[Number], slots: usize) -> usize {
    let mut period = slots;
    while values.len() == slots && period > 1 && values[..period / 2] == values[period / 2..period]
    {
        period /= 2;
    }
    period
}

/// Gives `value` the range, depth and warning that follow from its two operands.
fn inherit(
    mut value: Value,
    a: &LedgerEntry,
    b: &LedgerEntry,
    range: fn(f64, f64) -> f64,
) -> Value {
    value.entry.range = a.range.zip(b.range).map(|(a, b)| round_up(range(a, b)));
    value.entry.depth = a.depth.max(b.depth);
    value.entry.warning = a.warning.as_ref().or(b.warning.as_ref()).cloned();
    value
}

impl Value {
    pub(crate) fn with_range(mut self, range: impl FnOnce(f64) -> f64) -> Self {
        self.entry.range = self.entry.range.map(|old| round_up(range(old)));
        self
    }
}

impl Lowering<'_> {
    pub(crate) fn slot_rules(&self) -> Result<&'static dyn SlotRules> {
        self.context.rules().slots().ok_or_else(|| {
            refusal!(
                Unsupported,
                "yashe only adds, subtracts and multiplies ciphertexts; bgv and bfv do the rest"
            )
        })
    }

    /// Whether values have errors, which the ledger then estimates.
    pub(crate) fn is_approximate(&self) -> bool {
        self.context.scheme() == Scheme::Ckks
    }

    /// Views a repeated value as a vector of `length`. Its spare slots are not cleared.
    fn broadcast(&self, value: &Value, length: usize) -> Result<Value> {
        let own = value.entry.length;
        if value.entry.fill == Fill::Zeros {
            ensure!(
                own == length,
                InvalidInput,
                "the operands have {own} and {length} values; they must have equal lengths"
            );
            return Ok(value.clone());
        }
        let mut entry = LedgerEntry { length, fill: Fill::Zeros, ..value.entry.clone() };
        self.context.check_entry(&entry)?;
        let chunks = self.context.chunk_count(&entry);
        if self.is_approximate() {
            let slots = chunks * self.context.slot_count();
            entry.estimate = entry.estimate.broadcast(entry.range.unwrap_or(1.0), length, slots);
        }
        Ok(Value {
            entry,
            nodes: value.nodes.iter().flat_map(|&node| std::iter::repeat_n(node, chunks)).collect(),
        })
    }

    /// A repeated value as a vector of `length` with clear spare slots.
    pub(crate) fn widen(&mut self, value: &Value, length: usize) -> Result<Value> {
        if value.entry.fill == Fill::Zeros || length.is_multiple_of(self.context.slot_count()) {
            return self.broadcast(value, length);
        }
        self.mask(value, length)
    }

    /// The first `length` values, with the other slots cleared by a plaintext product.
    pub(crate) fn mask(&mut self, value: &Value, length: usize) -> Result<Value> {
        self.multiply_chunks(
            value,
            length,
            Gain::diagonal(1.0),
            &PlainVector::Constant(Number::ONE),
        )
    }

    /// The length that two operands must be brought to, unless both are repeated values.
    fn common_length(&self, a: &LedgerEntry, b: &LedgerEntry) -> Result<Option<usize>> {
        ensure!(
            a.moduli == b.moduli,
            InvalidInput,
            "the operands are held under different plaintext moduli"
        );
        // One contributor who leaves out a range must not switch off everyone's overflow check.
        ensure!(
            a.range.is_some() == b.range.is_some() || self.context.scheme() == Scheme::Ckks,
            InvalidInput,
            "one operand has a declared range and the other wraps around; encrypt both the same way"
        );
        let vector = [b, a].into_iter().find(|entry| entry.fill == Fill::Zeros);
        Ok(vector.filter(|_| self.context.scheme() != Scheme::Yashe).map(|entry| entry.length))
    }

    pub(crate) fn add(&mut self, a: &Value, b: &Value, subtract: bool) -> Result<Value> {
        let (a, b) = match self.common_length(&a.entry, &b.entry)? {
            Some(length) => (&self.widen(a, length)?, &self.widen(b, length)?),
            None => (a, b),
        };
        let sum = match self.context.rules().slots() {
            None => yashe::add(self, a, b, subtract)?,
            Some(rules) => {
                let Aligned { operands: [a, b], weights, entry } = rules.align(self, a, b)?;
                let weights = [weights[0], if subtract { -weights[1] } else { weights[1] }];
                let op = Op::Add { limbs: entry.limbs, b_polys: 2, weights };
                self.build(&a, entry, |lowering, index, _| {
                    lowering.op(op.clone(), &[a.nodes[index], b.nodes[index]])
                })?
            }
        };
        Ok(self.checked(inherit(sum, &a.entry, &b.entry, |a, b| a + b)))
    }

    pub(crate) fn multiply(&mut self, a: &Value, b: &Value) -> Result<Value> {
        let (a, b) = match self.common_length(&a.entry, &b.entry)? {
            Some(length) => (&self.broadcast(a, length)?, &self.broadcast(b, length)?),
            None => (a, b),
        };
        let mut product =
            inherit(self.context.rules().multiply(self, a, b)?, &a.entry, &b.entry, |a, b| a * b);
        product.entry.depth = product.entry.depth.saturating_add(1);
        if self.context.scheme() == Scheme::Yashe {
            yashe::convolve(&mut product.entry, &a.entry, &b.entry);
        }
        Ok(self.checked(product))
    }

    pub(crate) fn scale(&mut self, value: &Value, scalar: Number) -> Result<Value> {
        let magnitude = scalar.magnitude()?;
        let scaled = self.slot_rules()?.scale(self, value, scalar)?;
        Ok(self.checked(scaled.with_range(|range| range * magnitude)))
    }

    /// What one of the ciphertexts of a vector of `length` values meets of `vector`.
    fn part(&self, vector: &PlainVector, length: usize, chunk: usize) -> PlainPart {
        let slots = self.context.slot_count();
        let positions = chunk * slots..length.min((chunk + 1) * slots);
        PlainPart { vector: vector.clone(), positions }
    }

    /// The largest magnitude among plaintext values. It refuses those that the scheme cannot hold.
    pub(crate) fn largest(&self, values: &[Number]) -> Result<f64> {
        self.slot_rules()?;
        let largest = Number::largest(values)?;
        if !self.is_approximate() {
            values.iter().try_for_each(|value| value.integer().map(drop))?;
        }
        Ok(largest)
    }

    pub(crate) fn add_scalar(&mut self, value: &Value, scalar: Number) -> Result<Value> {
        let length = match value.entry.fill {
            Fill::Repeated => self.context.slot_count(),
            Fill::Zeros => value.entry.length,
        };
        self.add_chunks(value, length, self.largest(&[scalar])?, &PlainVector::Constant(scalar))
    }

    pub(crate) fn add_plain(&mut self, value: &Value, values: &Arc<[Number]>) -> Result<Value> {
        let value = self.widen(value, values.len())?;
        let vector = PlainVector::Listed(values.clone());
        self.add_chunks(&value, values.len(), self.largest(values)?, &vector)
    }

    /// Adds `length` values of up to `largest`. A constant's full chunks share one plaintext.
    fn add_chunks(
        &mut self,
        value: &Value,
        length: usize,
        largest: f64,
        vector: &PlainVector,
    ) -> Result<Value> {
        let context = self.context;
        let rules = self.slot_rules()?;
        let value = &rules.prepare_addend(self, value, largest)?;
        let limbs = value.entry.limbs;
        let before = Arc::new(value.entry.clone());
        let mut entry = value.entry.clone();
        entry.noise = entry.noise + rules.plaintext_noise(context, &entry, largest);
        if self.is_approximate() {
            entry.estimate = entry.estimate.plus(encoding_estimate(context, largest, entry.scale));
        }
        let mut addend = 0;
        let sum = self.build(value, entry, |lowering, index, modulus| {
            let chunk = index % value.chunks();
            let values = lowering.part(vector, length, chunk);
            let is_repeat = matches!(vector, PlainVector::Constant(_))
                && chunk > 0
                && values.positions.len() == context.slot_count();
            if let Some(constant) = lowering.constant_in_every_slot(&values) {
                let sum = Sum::default().plus(1.0, value.scaled(index)).plus_constant(constant);
                return Ok(lowering.combine(&sum, limbs, limbs, before.scale)?.node);
            }
            if !is_repeat {
                let entry = before.clone();
                let plaintext = Plaintext::Addend { values, largest, entry, modulus };
                addend = lowering.addend(plaintext, 1, limbs)?;
            }
            let op = Op::Add { limbs, b_polys: 1, weights: [1, 1] };
            lowering.op(op, &[value.nodes[index], addend])
        })?;
        Ok(self.checked(sum.with_range(|range| range + largest)))
    }

    /// The real number that fills all of a CKKS ciphertext's slots, if one does. It needs no encoding.
    fn constant_in_every_slot(&self, values: &PlainPart) -> Option<f64> {
        let PlainVector::Constant(constant) = values.vector else { return None };
        let is_full = values.positions.len() == self.context.slot_count();
        let constant = constant.complex();
        (self.is_approximate() && is_full && constant.im == 0.0).then_some(constant.re)
    }

    /// A plaintext of `polys` polynomials in all limbs, brought into the scheme's form.
    pub(crate) fn addend(
        &mut self,
        plaintext: Plaintext,
        polys: usize,
        limbs: usize,
    ) -> Result<NodeId> {
        let coefficients = self.plaintext(plaintext)?;
        match self.context.form() {
            Form::Coefficients => Ok(coefficients),
            form => self.op(Op::Transform { polys, limbs, form }, &[coefficients]),
        }
    }

    pub(crate) fn multiply_plain(
        &mut self,
        value: &Value,
        values: &Arc<[Number]>,
    ) -> Result<Value> {
        let gain = Gain::diagonal(self.largest(values)?);
        self.multiply_chunks(value, values.len(), gain, &PlainVector::Listed(values.clone()))
    }

    /// Multiplies by `length` values that have this `gain`.
    pub(crate) fn multiply_chunks(
        &mut self,
        value: &Value,
        length: usize,
        gain: Gain,
        vector: &PlainVector,
    ) -> Result<Value> {
        let largest = gain.largest;
        let (value, scale) = self.slot_rules()?.prepare(self, value, &gain)?;
        let value = self.broadcast(&value, length)?;
        let mut products = Vec::new();
        for chunk in 0..value.chunks() {
            let values = self.part(vector, length, chunk);
            products.push(self.plain_product(&self.chunk(&value, chunk), values, scale)?);
        }
        let mut product = Self::join(&products, length);
        if self.is_approximate() {
            product.entry.estimate = Estimate::product(
                (value.entry.estimate, value.entry.range.unwrap_or(1.0)),
                (encoding_estimate(self.context, largest, scale), largest),
            );
        }
        Ok(self.checked(product.with_range(|range| range * largest)))
    }

    /// One ciphertext's worth of a vector, as a full vector.
    pub(crate) fn chunk(&self, value: &Value, chunk: usize) -> Value {
        let entry = LedgerEntry {
            length: self.context.slot_count(),
            fill: Fill::Zeros,
            ..value.entry.clone()
        };
        Value {
            entry,
            nodes: value.nodes.iter().skip(chunk).step_by(value.chunks()).copied().collect(),
        }
    }

    /// The reverse, for one or more chunks of one level and scale.
    pub(crate) fn join(chunks: &[Value], length: usize) -> Value {
        let noise = chunks.iter().fold(Bound::ZERO, |noise, chunk| noise.max(chunk.entry.noise));
        let nodes = (0..chunks[0].nodes.len())
            .flat_map(|index| chunks.iter().map(move |chunk| chunk.nodes[index]));
        Value {
            entry: LedgerEntry { length, noise, ..chunks[0].entry.clone() },
            nodes: nodes.collect(),
        }
    }

    /// One prepared chunk times a plaintext. The range and the estimate are left as they were.
    fn plain_product(&mut self, chunk: &Value, values: PlainPart, scale: f64) -> Result<Value> {
        let context = self.context;
        let limbs = chunk.entry.limbs;
        let numbers = values.values();
        let largest = Number::largest(&numbers)?;
        let period = period(&numbers, context.slot_count());
        let noise = self.slot_rules()?.product_noise(context, &chunk.entry, largest, period, scale);
        let entry = LedgerEntry { noise, scale: chunk.entry.scale * scale, ..chunk.entry.clone() };
        self.build(chunk, entry, |lowering, index, modulus| {
            let factor = Plaintext::Factor { values: values.clone(), scale, modulus };
            let pair = lowering.transformed(chunk.nodes[index], limbs)?;
            lowering.times_factor(pair, factor, context.factor_modulus(modulus), limbs)
        })
    }

    /// A ciphertext in transformed form, which it may be in already.
    pub(crate) fn transformed(&mut self, ciphertext: NodeId, limbs: usize) -> Result<NodeId> {
        let form = Form::Transformed;
        match self.context.form() == form {
            true => Ok(ciphertext),
            false => self.shared_op(Op::Transform { polys: 2, limbs, form }, ciphertext),
        }
    }

    /// A transformed pair times a `factor` that is given modulo `source`, in the scheme's form.
    pub(crate) fn times_factor(
        &mut self,
        pair: NodeId,
        factor: Plaintext,
        source: u64,
        limbs: usize,
    ) -> Result<NodeId> {
        let coefficients = self.plaintext(factor)?;
        let factor = self.op(Op::Expand { limbs, source }, &[coefficients])?;
        let product = self.op(Op::Dot { limbs, terms: 1 }, &[pair, factor])?;
        match self.context.form() {
            Form::Transformed => Ok(product),
            form => self.op(Op::Transform { polys: 2, limbs, form }, &[product]),
        }
    }

    /// Adds two chunks of one level and scale, and leaves the range, the estimate and the checks
    /// to the caller.
    pub(crate) fn accumulate(&mut self, a: &Value, b: &Value) -> Result<Value> {
        self.add_with(Op::Add { limbs: a.entry.limbs, b_polys: 2, weights: [1, 1] }, a, b)
    }

    /// Adds two chunks with the primitive `op`, and their noise with them.
    pub(crate) fn add_with(&mut self, op: Op, a: &Value, b: &Value) -> Result<Value> {
        let entry = LedgerEntry { noise: a.entry.noise + b.entry.noise, ..a.entry.clone() };
        self.build(a, entry, |lowering, index, _| {
            lowering.op(op.clone(), &[a.nodes[index], b.nodes[index]])
        })
    }
}
