//! LWE's ledger. Every step is one linear combination of ciphertexts.

use hearth_kernels::matrix::{Combination, Rows};
use hearth_kernels::{Device, Slices};

use super::{Bounds, Context, LedgerEntry, MAX_LENGTH};
use crate::additive::{self, Builder, Operation, Plan, Scheme};
use crate::circuits::conceal::cannot_conceal;
use crate::compile::{Disclosure, NodeId, Options};
use crate::ir::{Number, Program, round_up};
use crate::rlwe::Bound;
use crate::{Result, ensure};

type Value = additive::Value<Bounds>;

/// A [`Combination`] whose plaintexts are not yet on a device.
pub struct Op {
    source: NodeId,
    /// Rows of `terms`.
    weights: Vec<i128>,
    terms: usize,
    step: usize,
    addend: Option<NodeId>,
    offsets: Vec<i128>,
    count: usize,
}

impl Operation for Op {
    fn sources(&self) -> impl Iterator<Item = NodeId> {
        [self.source].into_iter().chain(self.addend)
    }
}

impl Op {
    fn copy(x: &Value) -> Self {
        Self {
            source: x.node,
            weights: vec![1],
            terms: 1,
            step: 1,
            addend: None,
            offsets: Vec::new(),
            count: x.length,
        }
    }

    /// Uploads the plaintexts. The rows hold the result once the work has run.
    pub fn start(
        &self,
        device: &dyn Device,
        context: &Context,
        sources: Vec<Rows>,
    ) -> Result<(Slices, Rows)> {
        let source = sources[0].clone();
        let addend = sources.get(1).cloned();
        let upload = |values: &[i128], columns: usize| -> Result<Rows> {
            let divisors = context.basis.divisors();
            let lines = values
                .chunks(columns)
                .flat_map(|row| divisors.iter().map(move |divisor| (row, divisor)));
            let residues: Vec<_> = lines
                .flat_map(|(row, divisor)| row.iter().map(|&value| divisor.reduce_signed(value)))
                .collect();
            let rows =
                Rows::allocate(device.arena(), source.basis(), values.len() / columns, columns)?;
            Ok(rows.write(device, 0, &residues).map(|()| rows)?)
        };
        let weights = upload(&self.weights, self.terms)?;
        let offsets = (!self.offsets.is_empty()).then(|| upload(&self.offsets, 1)).transpose()?;
        let result = Rows::allocate(device.arena(), source.basis(), self.count, context.columns())?;
        let combination = Combination { source, weights, step: self.step, addend, offsets };
        Ok((result.combine(device.info(), combination)?, result))
    }
}

/// Checks `program` on vectors with these entries, and lowers it. A result that might decrypt
/// wrongly is refused, unless the options ask for a warning.
pub fn lower(
    context: &Context,
    program: &Program,
    inputs: &[&LedgerEntry],
    options: Options,
) -> Result<Plan<Op, Bounds>> {
    additive::lower(Lowering { context, builder: Builder::default() }, program, inputs, options)
}

struct Lowering<'a> {
    context: &'a Context,
    builder: Builder<Op>,
}

impl Lowering<'_> {
    /// The numbers modulo t, and the largest sum of magnitudes in a row of `terms`: as they were
    /// given, and as they are modulo t.
    fn plain(&mut self, numbers: &[Number], terms: usize) -> Result<(Vec<i128>, f64, Bound)> {
        let row_bytes = Rows::row_bytes(&self.context.basis, terms) + terms * size_of::<i128>();
        self.builder.charge(numbers.len() / terms * row_bytes)?;
        let mut centred = Vec::with_capacity(numbers.len());
        let mut largest = [0.0; 2];
        for row in numbers.chunks(terms) {
            let mut sums = [0.0; 2];
            for number in row {
                let value = self.context.centre(number.integer()?);
                sums = [
                    round_up(sums[0] + number.magnitude()?),
                    round_up(sums[1] + Number::Integer(value).magnitude()?),
                ];
                centred.push(value);
            }
            largest = [sums[0].max(largest[0]), sums[1].max(largest[1])];
        }
        Ok((centred, largest[0], largest[1].into()))
    }

    fn push(&mut self, operation: Op, noise: Bound, range: Option<f64>) -> Result<Value> {
        let length = operation.count;
        ensure!(
            length <= MAX_LENGTH,
            LimitExceeded,
            "the result has {length} values; the limit is {MAX_LENGTH}"
        );
        let bounds = Bounds { noise, range: range.map(round_up) };
        Ok(Value { node: self.builder.push(operation), length, bounds })
    }

    /// `count` results, each from `terms` ciphertexts of `x` that start `step` after the last one's.
    fn weighted(
        &mut self,
        x: &Value,
        weights: &[Number],
        [count, terms, step]: [usize; 3],
    ) -> Result<Value> {
        let (weights, gain, noise_gain) = self.plain(weights, terms)?;
        let operation = Op { weights, terms, step, count, ..Op::copy(x) };
        self.push(operation, x.bounds.noise * noise_gain, x.bounds.range.map(|range| range * gain))
    }
}

impl Scheme for Lowering<'_> {
    const NAME: &'static str = "lwe";
    type Bounds = Bounds;
    type Operation = Op;

    fn builder(&mut self) -> &mut Builder<Op> {
        &mut self.builder
    }

    fn check_decrypts(&self, bounds: &Bounds) -> Result<()> {
        self.context.check_decrypts(bounds)
    }

    fn add(&mut self, a: &Value, b: &Value) -> Result<Value> {
        ensure!(
            a.bounds.range.is_some() == b.bounds.range.is_some(),
            InvalidInput,
            "one operand has a declared range and the other wraps around; encrypt both the same way"
        );
        let operation = Op { addend: Some(b.node), count: a.length.max(b.length), ..Op::copy(a) };
        self.push(
            operation,
            a.bounds.noise + b.bounds.noise,
            a.bounds.range.zip(b.bounds.range).map(|(a, b)| a + b),
        )
    }

    fn add_plain(&mut self, x: &Value, values: &[Number]) -> Result<Value> {
        let (offsets, largest, noise) = self.plain(values, 1)?;
        let operation = Op { offsets, count: x.length.max(values.len()), ..Op::copy(x) };
        self.push(operation, x.bounds.noise + noise, x.bounds.range.map(|range| range + largest))
    }

    fn scale(&mut self, x: &Value, factor: Number) -> Result<Value> {
        self.scale_each(x, &[factor])
    }

    fn scale_each(&mut self, x: &Value, factors: &[Number]) -> Result<Value> {
        self.weighted(x, factors, [x.length, 1, 1])
    }

    fn sum(&mut self, x: &Value) -> Result<Value> {
        self.matrix_product(&vec![Number::ONE; x.length], x)
    }

    fn matrix_product(&mut self, entries: &[Number], x: &Value) -> Result<Value> {
        self.weighted(x, entries, [entries.len() / x.length, x.length, 0])
    }

    fn disclose(&mut self, x: Value, disclosure: Disclosure) -> Result<Value> {
        match disclosure {
            Disclosure::ValuesWithoutOperands => {
                Err(cannot_conceal("lwe cannot be re-randomised", "bfv"))
            }
            _ => Ok(x),
        }
    }
}
