//! Position-by-position arithmetic on vectors, with their lengths and ranges.

use std::ops::Range;

use hearth_kernels::ring::{Form, Ring};

use super::graph::NodeId;
use super::{Aligned, Graph, SlotRules, Value};
use crate::ckks::{Estimate, Gain, encoding_estimate};
use crate::rlwe::{Bound, Entry, Fill, Number, Op, Scheme, round_up};
use crate::{Result, ensure, refusal, yashe};

/// Gives `value` the range, depth and warning that follow from its two operands.
fn inherit(mut value: Value, a: &Entry, b: &Entry, range: fn(f64, f64) -> f64) -> Value {
    value.entry.range = a.range.zip(b.range).map(|(a, b)| round_up(range(a, b)));
    value.entry.depth = a.depth.max(b.depth);
    value.entry.warning = a.warning.as_ref().or(b.warning.as_ref()).cloned();
    value
}

impl Value {
    pub(super) fn with_range(mut self, range: impl FnOnce(f64) -> f64) -> Self {
        self.entry.range = self.entry.range.map(|old| round_up(range(old)));
        self
    }
}

impl Graph<'_> {
    pub(super) fn slot_rules(&self) -> Result<&'static dyn SlotRules> {
        self.context.rules().slots().ok_or_else(|| {
            refusal!(
                Unsupported,
                "yashe only adds, subtracts and multiplies ciphertexts; bgv and bfv do the rest"
            )
        })
    }

    /// Whether values have errors, which the ledger then estimates.
    pub(super) fn is_approximate(&self) -> bool {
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
        let mut entry = Entry { length, fill: Fill::Zeros, ..value.entry.clone() };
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

    /// The same with clear spare slots, which takes a plaintext product.
    pub(super) fn widen(&mut self, value: &Value, length: usize) -> Result<Value> {
        if value.entry.fill == Fill::Zeros || length.is_multiple_of(self.context.slot_count()) {
            return self.broadcast(value, length);
        }
        let ones = vec![Number::ONE; self.context.slot_count()];
        self.multiply_chunks(value, length, Gain::diagonal(1.0), |range| &ones[..range.len()])
    }

    /// The length that two operands must be brought to, unless both are repeated values.
    fn common_length(&self, a: &Entry, b: &Entry) -> Result<Option<usize>> {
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

    pub(super) fn add(&mut self, a: &Value, b: &Value, subtract: bool) -> Result<Value> {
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
                self.build(&a, entry, |graph, index, _| {
                    graph.op(op, &[a.nodes[index], b.nodes[index]])
                })?
            }
        };
        Ok(self.checked(inherit(sum, &a.entry, &b.entry, |a, b| a + b)))
    }

    pub(super) fn multiply(&mut self, a: &Value, b: &Value) -> Result<Value> {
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

    pub(super) fn scale(&mut self, value: &Value, scalar: Number) -> Result<Value> {
        let magnitude = scalar.magnitude()?;
        let scaled = self.slot_rules()?.scale(self, value, scalar)?;
        Ok(self.checked(scaled.with_range(|range| range * magnitude)))
    }

    /// The positions that one of a vector's ciphertexts holds.
    fn span(&self, length: usize, chunk: usize) -> Range<usize> {
        let slots = self.context.slot_count();
        chunk * slots..length.min((chunk + 1) * slots)
    }

    pub(super) fn add_scalar(&mut self, value: &Value, scalar: Number) -> Result<Value> {
        let values = vec![scalar; self.context.slot_count()];
        let length =
            if value.entry.fill == Fill::Repeated { values.len() } else { value.entry.length };
        self.add_chunks(value, length, scalar.magnitude()?, |range| &values[..range.len()])
    }

    pub(super) fn add_plain(&mut self, value: &Value, values: &[Number]) -> Result<Value> {
        let value = self.widen(value, values.len())?;
        self.add_chunks(&value, values.len(), Number::largest(values)?, |range| &values[range])
    }

    /// Neighbouring chunks that get the very same slice, as with a scalar, share its encoding.
    fn add_chunks<'v>(
        &mut self,
        value: &Value,
        length: usize,
        largest: f64,
        values: impl Fn(Range<usize>) -> &'v [Number],
    ) -> Result<Value> {
        let context = self.context;
        let rules = self.slot_rules()?;
        let value = &rules.prepare_addend(self, value, largest)?;
        let limbs = value.entry.limbs;
        let mut entry = value.entry.clone();
        entry.noise = entry.noise + rules.plaintext_noise(context, &entry, largest);
        if self.is_approximate() {
            entry.estimate = entry.estimate.plus(encoding_estimate(context, largest, entry.scale));
        }
        let mut latest = None;
        let sum = self.build(value, entry, |graph, index, modulus| {
            let values = values(graph.span(length, index % value.chunks()));
            let source = (modulus, values.as_ptr_range());
            let plain = match latest.take() {
                Some((known, plain)) if known == source => plain,
                _ => {
                    let encode = || context.encode(values, largest, &value.entry, modulus);
                    graph.addend(graph.encoded(|| Ok(encode()?.to_vec()))?, 1, limbs)?
                }
            };
            latest = Some((source, plain));
            graph.op(Op::Add { limbs, b_polys: 1, weights: [1, 1] }, &[value.nodes[index], plain])
        })?;
        Ok(self.checked(sum.with_range(|range| range + largest)))
    }

    /// The coefficients of `polys` plaintext polynomials, in the scheme's form.
    pub(super) fn addend(
        &mut self,
        coefficients: Vec<u64>,
        polys: usize,
        limbs: usize,
    ) -> Result<NodeId> {
        let plain = self.plaintext(coefficients)?;
        match self.context.form() {
            Form::Coefficients => Ok(plain),
            form => self.op(Op::Transform { polys, limbs, form }, &[plain]),
        }
    }

    pub(super) fn multiply_plain(&mut self, value: &Value, values: &[Number]) -> Result<Value> {
        let gain = Gain::diagonal(Number::largest(values)?);
        self.multiply_chunks(value, values.len(), gain, |range| &values[range])
    }

    pub(super) fn multiply_chunks<'v>(
        &mut self,
        value: &Value,
        length: usize,
        gain: Gain,
        values: impl Fn(Range<usize>) -> &'v [Number],
    ) -> Result<Value> {
        let largest = gain.largest;
        let (value, scale) = self.slot_rules()?.prepare(self, value, &gain)?;
        let value = self.broadcast(&value, length)?;
        let mut products = Vec::new();
        for chunk in 0..value.chunks() {
            products.push(self.plain_products(
                [(self.chunk(&value, chunk), values(self.span(length, chunk)))],
                scale,
            )?);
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
    pub(super) fn chunk(&self, value: &Value, chunk: usize) -> Value {
        let entry =
            Entry { length: self.context.slot_count(), fill: Fill::Zeros, ..value.entry.clone() };
        Value {
            entry,
            nodes: value.nodes.iter().skip(chunk).step_by(value.chunks()).copied().collect(),
        }
    }

    /// The reverse, for one or more chunks of one level and scale.
    pub(super) fn join(chunks: &[Value], length: usize) -> Value {
        let noise = chunks.iter().fold(Bound::ZERO, |noise, chunk| noise.max(chunk.entry.noise));
        let nodes = (0..chunks[0].nodes.len())
            .flat_map(|index| chunks.iter().map(move |chunk| chunk.nodes[index]));
        Value { entry: Entry { length, noise, ..chunks[0].entry.clone() }, nodes: nodes.collect() }
    }

    /// Σ chunk·plaintext over prepared chunks of one level and scale. The range and the estimate are
    /// left as they were.
    pub(super) fn plain_products(
        &mut self,
        terms: impl IntoIterator<Item = (Value, impl AsRef<[Number]>)>,
        scale: f64,
    ) -> Result<Value> {
        let (context, rules) = (self.context, self.slot_rules()?);
        let (mut sum, mut operands) = (None::<Value>, Vec::<Vec<NodeId>>::new());
        for (mut chunk, values) in terms {
            let limbs = chunk.entry.limbs;
            if context.form() == Form::Coefficients {
                chunk = self.adjust(
                    &chunk,
                    Op::Transform { polys: 2, limbs, form: Form::Transformed },
                    chunk.entry.clone(),
                )?;
            }
            operands.resize(chunk.nodes.len(), Vec::new());
            let mut noise = Bound::ZERO;
            for (index, modulus) in chunk.entry.modulus_indices().enumerate() {
                let multiplier =
                    rules.multiplier(self, &chunk.entry, values.as_ref(), modulus, scale)?;
                let plain = self.plaintext(multiplier.residues)?;
                let plain = self.op(Op::Expand { limbs, source: multiplier.modulus }, &[plain])?;
                operands[index].extend([chunk.nodes[index], plain]);
                noise = noise.max(multiplier.noise);
            }
            chunk.entry.noise = sum.map_or(noise, |sum| sum.entry.noise + noise);
            sum = Some(chunk);
        }
        let sum = sum.ok_or_else(|| refusal!(Internal, "a sum of no products"))?;
        let entry = Entry { scale: sum.entry.scale * scale, ..sum.entry.clone() };
        self.build(&sum, entry, |graph, index, _| graph.dot(&operands[index], sum.entry.limbs))
    }

    /// Sums the products of alternating ciphertexts and plaintexts, back in the scheme's form.
    pub(super) fn dot(&mut self, operands: &[NodeId], limbs: usize) -> Result<NodeId> {
        let (first, rest) = operands.split_at(operands.len().min(2 * Ring::MAX_DOT_TERMS));
        let mut sum = self.op(Op::Dot { limbs, terms: first.len() / 2 }, first)?;
        for more in rest.chunks(2 * Ring::MAX_DOT_TERMS) {
            let more = self.op(Op::Dot { limbs, terms: more.len() / 2 }, more)?;
            sum = self.op(Op::Add { limbs, b_polys: 2, weights: [1, 1] }, &[sum, more])?;
        }
        match self.context.form() {
            Form::Transformed => Ok(sum),
            form => self.op(Op::Transform { polys: 2, limbs, form }, &[sum]),
        }
    }

    /// Adds two chunks of one level and scale, and leaves the range, the estimate and the checks
    /// to the caller.
    pub(super) fn accumulate(&mut self, a: &Value, b: &Value) -> Result<Value> {
        let op = Op::Add { limbs: a.entry.limbs, b_polys: 2, weights: [1, 1] };
        let entry = Entry { noise: a.entry.noise + b.entry.noise, ..a.entry.clone() };
        self.build(a, entry, |graph, index, _| graph.op(op, &[a.nodes[index], b.nodes[index]]))
    }
}
