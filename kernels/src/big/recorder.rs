//! Recording stages over resident numbers.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use num_bigint::BigUint;

use super::chain::{Chain, Convert, Fold, Pair, Pick};
use super::work::{Parameters, parameters};
use super::{BigShape, BigWork, Kind, Moduli, Numbers, Reduction, Residues, Stage};
use crate::error::require;
use crate::{Buffer, Device, Result, Slices};

/// Kernels count numbers, items and steps in 32 bits.
pub(super) const MAX_COUNT: usize = 1 << 31;

/// Terms that one chain of a fold multiplies. Longer lists take further rounds.
const FOLD_RUN: usize = 16;

/// Stages that have their memory, and have not run yet. What a method returns holds its values once
/// the [slices](Self::finish) have run.
pub struct Recorder<'a> {
    pub(super) device: &'a dyn Device,
    stages: Vec<BigWork>,
}

/// A sequence that is drawn from a list of numbers.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    numbers: &'a Numbers,
    pick: Pick,
}

impl Numbers {
    /// The numbers in order, starting again after the last.
    pub fn cycled(&self) -> Selection<'_> {
        self.rotated(0, self.count)
    }

    /// The same, with each taken `times` times in a row.
    pub fn each_repeated(&self, times: usize) -> Selection<'_> {
        let Selection { numbers, pick } = self.cycled();
        Selection { numbers, pick: Pick { repeat: times.clamp(1, MAX_COUNT) as u32, ..pick } }
    }

    /// The numbers, padded with ones to `period` and cycled, from `offset` on.
    pub(super) fn rotated(&self, offset: usize, period: usize) -> Selection<'_> {
        let [offset, period, count] = [offset, period.max(1), self.count].map(|n| n as u32);
        Selection { numbers: self, pick: Pick { repeat: 1, offset, period, count } }
    }
}

impl<'a> Recorder<'a> {
    /// An empty calculation.
    pub fn new(device: &'a dyn Device) -> Self {
        Self { device, stages: Vec::new() }
    }

    /// Where it will run.
    pub fn device(&self) -> &'a dyn Device {
        self.device
    }

    /// The work.
    pub fn finish(self) -> Slices {
        self.stages.into_iter().map(|stage| stage.slices(self.device.info())).collect()
    }

    /// Uploads `values`, which need not be reduced.
    pub fn upload(&mut self, moduli: &Moduli, values: &[BigUint]) -> Result<Numbers> {
        let residues = Residues::allocate(self.device, moduli, values.len())?;
        let values: Vec<_> = values.iter().map(BigUint::to_bytes_be).collect();
        residues.write(self.device, 0, values.iter().map(Vec::as_slice))?;
        self.to_montgomery(&residues)
    }

    /// Converts to Montgomery form.
    pub fn to_montgomery(&mut self, Residues(plain): &Residues) -> Result<Numbers> {
        self.chain(Convert { entering: 1 }, plain.count, &plain.buffer, plain)
    }

    /// Converts to plain form, for reading.
    pub fn from_montgomery(&mut self, numbers: &Numbers) -> Result<Residues> {
        self.chain(Convert { entering: 0 }, numbers.count, &numbers.buffer, numbers).map(Residues)
    }

    /// The first `count` products of two sequences under one modulus.
    pub fn multiply(&mut self, left: Selection, right: Selection, count: usize) -> Result<Numbers> {
        let (moduli, others) = (&left.numbers.moduli, &right.numbers.moduli);
        let shared = moduli.width == others.width && moduli.values == others.values;
        require(shared && moduli.values.len() == 1, "factors under different moduli")?;
        let pair = Pair { left: left.pick, right: right.pick };
        self.chain(pair, count, &left.numbers.buffer, right.numbers)
    }

    /// A copy of some numbers under one modulus.
    pub fn excerpt(&mut self, numbers: &Numbers, range: Range<usize>) -> Result<Numbers> {
        require(range.end <= numbers.count, "an excerpt past the end")?;
        let (excerpt, none) = (numbers.rotated(range.start, numbers.count), numbers.first(0));
        self.multiply(excerpt, none.cycled(), range.len())
    }

    /// The product of each run of `length` numbers.
    pub fn fold(&mut self, numbers: &Numbers, length: usize) -> Result<Numbers> {
        self.fold_spaced(numbers, length, 1)
    }

    /// The same for every `stride`-th number.
    pub(super) fn fold_spaced(
        &mut self,
        numbers: &Numbers,
        length: usize,
        stride: usize,
    ) -> Result<Numbers> {
        require(length > 0 && numbers.count.is_multiple_of(length * stride), "a ragged fold")?;
        if length * stride == 1 {
            return Ok(numbers.clone());
        }
        let (run, lists) = (length.min(FOLD_RUN), numbers.count / length / stride);
        let runs = length.div_ceil(run);
        let [length, run, stride] = [length, run, stride].map(|n| n as u32);
        let fold = Fold { length, run, stride, squarings: 0 };
        let partial = self.chain(fold, lists * runs, &numbers.buffer, numbers)?;
        self.fold(&partial, runs)
    }

    /// Records a stage of chains. Its output has the moduli of `table`.
    pub(super) fn chain(
        &mut self,
        chain: impl Chain + Pod,
        items: usize,
        input: &Buffer,
        table: &Numbers,
    ) -> Result<Numbers> {
        let count = items.saturating_mul(chain.span() as usize);
        require(count.max(table.count) < MAX_COUNT, "too many numbers")?;
        require(items.is_multiple_of(table.moduli.values.len()), "items uneven among moduli")?;
        let output = Numbers::allocate(self.device, &table.moduli, count)?;
        let stage = (chain.kind(), Stage::Chain(Arc::new(chain)), parameters(&chain));
        self.record(stage, items, table, [input, &output.buffer]);
        Ok(output)
    }

    pub(super) fn record(
        &mut self,
        (kind, stage, parameters): (Kind, Stage, Parameters),
        items: usize,
        table: &Numbers,
        [input, output]: [&Buffer; 2],
    ) {
        let steps = if let Stage::Chain(chain) = &stage { chain.steps() } else { 1 };
        let reduction = match (&stage, kind) {
            (Stage::Chain(chain), _) if chain.uses_twins() => Reduction::WithTwins,
            (_, Kind::Walk | Kind::Sweep) if table.moduli.has_matrix => Reduction::OnTensorCores,
            _ => Reduction::ByRows,
        };
        self.stages.push(BigWork {
            shape: BigShape { kind, width: table.moduli.width, reduction },
            stage,
            parameters,
            items: 0..items,
            steps: 0..steps as usize,
            per_modulus: items / table.moduli.values.len(),
            jobs: 1,
            moduli: table.moduli.records.clone(),
            table: table.buffer.clone(),
            input: input.clone(),
            output: output.clone(),
        });
    }

    /// Runs `stages`, and counts what it records as that many jobs in the metrics.
    pub(super) fn as_jobs<T>(&mut self, jobs: usize, stages: impl FnOnce(&mut Self) -> T) -> T {
        let (first, outcome) = (self.stages.len(), stages(self));
        self.stages[first..].iter_mut().for_each(|stage| stage.jobs = jobs);
        outcome
    }
}
