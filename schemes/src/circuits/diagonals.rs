//! A matrix as diagonals: the plaintexts that multiply rotations of a vector's ciphertexts.
//!
//! Which diagonals there are follows from the matrix's summary alone, so a program can be checked
//! without its entries.

use std::ops::Range;
use std::sync::Arc;

use hearth_kernels::ring::{HoistedSums, LoadedRing};
use hearth_kernels::{Buffer, Device, Work};
use rayon::prelude::*;

use crate::compile::{separate, slices};
use crate::ir::{Matrix, Number, Summary};
use crate::rlwe::{Context, LedgerEntry, Op};
use crate::{Result, ensure};

const MAX_DIAGONALS: usize = 1 << 19;

/// A rotation takes about as long as this many diagonals.
const ROTATION_COST: usize = 16;

/// Baby steps below this have keys of their own. Larger ones start from an ordinary rotation.
const HOISTED_STEPS: usize = 8;

/// With this few offsets, every rotation comes after the products, where its noise matters least.
const FEW_OFFSETS: usize = 4;

/// How rows and columns lie in the slots. A `period` is a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    /// Each slot gets only its own row's terms. A dense matrix has `rows + columns − 1` diagonals.
    Direct,
    /// For a tall matrix, the input is first repeated every `period` slots. Each output ciphertext then
    /// has that many diagonals.
    Replicated { period: usize },
    /// For a wide matrix, a row's terms go to every slot that is its own modulo `period`. Those are
    /// added up afterwards, and a second plaintext product clears the spare slots.
    Folded { period: usize },
}

impl Packing {
    fn choose(context: &Context, summary: &Summary) -> Self {
        let row = context.row_length();
        let width = summary.width();
        let period = summary.columns.next_power_of_two();
        if period < row
            && width.min(row) >= 2 * period + ROTATION_COST * (row / period).ilog2() as usize
        {
            return Self::Replicated { period };
        }
        let period = summary.rows.next_power_of_two();
        let chunks = summary.columns.div_ceil(context.slot_count());
        match chunks > 1 && width >= ROTATION_COST * period * chunks {
            true => Self::Folded { period },
            false => Self::Direct,
        }
    }
}

/// One of the input's ciphertexts, with its rows swapped or not, moved `offset` slots left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Shift {
    pub chunk: usize,
    pub swapped: bool,
    pub offset: usize,
}

/// One term of an output ciphertext: a baby step on the input, a product, and then a giant step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Diagonal {
    pub output: usize,
    pub giant: usize,
    pub baby: Shift,
}

/// What tells the encodings of one matrix apart, under one set of parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EncodingKey {
    limbs: usize,
    scale_bits: u64,
    moduli: u8,
}

/// A matrix's diagonals at one level and scale. There is one polynomial for each plaintext modulus
/// and diagonal, in that order.
pub struct Encoding {
    pub(crate) packing: Packing,
    /// In order. Every output has at least one.
    pub(crate) diagonals: Vec<Diagonal>,
    /// Baby steps below this have keys of their own.
    pub(super) hoisted_steps: usize,
    /// Each word of a diagonal stands for two to this power positions of its transform.
    pub(super) shift: u32,
    pub(super) limbs: usize,
    pub(super) scale: f64,
    /// The indices of the plaintext moduli.
    moduli: Vec<usize>,
}

impl Encoding {
    /// The diagonals for an `input` with this entry, at this `scale`.
    pub(crate) fn new(
        context: &Context,
        summary: &Summary,
        input: &LedgerEntry,
        scale: f64,
    ) -> Result<Self> {
        let packing = Packing::choose(context, summary);
        let mut shifts = shifts(context, summary, packing)?;
        let outputs = summary.rows.div_ceil(context.slot_count());
        let mut is_empty = vec![true; outputs];
        shifts.iter().for_each(|&(output, _)| is_empty[output] = false);
        shifts.extend((0..outputs).filter(|&x| is_empty[x]).map(|x| (x, Shift::default())));

        let mut babies = baby_steps(&shifts, outputs, context.chunk_count(input));
        // A repeated input has been rotated already, so the cheapest steps add no noise that matters.
        if let Packing::Replicated { .. } = packing {
            babies = babies.max(HOISTED_STEPS);
        }
        let split = |(output, shift): (usize, Shift)| Diagonal {
            output,
            giant: shift.offset - shift.offset % babies,
            baby: Shift { offset: shift.offset % babies, ..shift },
        };
        let mut diagonals: Vec<_> = shifts.into_iter().map(split).collect();
        diagonals.sort_unstable();
        diagonals.dedup();
        let moduli = input.modulus_indices().collect();
        let limbs = input.limbs;
        Ok(Self {
            packing,
            diagonals,
            hoisted_steps: HOISTED_STEPS,
            shift: 0,
            limbs,
            scale,
            moduli,
        })
    }

    /// CKKS `diagonals` whose slots repeat every `period`, and whose baby steps all have their own keys.
    pub(super) fn periodic(
        context: &Context,
        diagonals: Vec<Diagonal>,
        period: usize,
        limbs: usize,
        scale: f64,
    ) -> Self {
        let hoisted_steps = context.row_length();
        let shift = (context.slot_count() / period.max(2)).ilog2();
        let packing = Packing::Direct;
        Self { packing, diagonals, hoisted_steps, shift, limbs, scale, moduli: vec![0] }
    }

    /// What tells this encoding from the matrix's others.
    pub fn key(&self) -> EncodingKey {
        let moduli = self.moduli.iter().map(|index| 1 << index).sum();
        EncodingKey { limbs: self.limbs, scale_bits: self.scale.to_bits(), moduli }
    }

    /// The number of polynomials.
    pub fn count(&self) -> usize {
        self.moduli.len() * self.diagonals.len()
    }

    /// The length of each polynomial on a device.
    pub fn words(&self, context: &Context) -> usize {
        (context.extended_limbs(self.limbs) * context.degree()) >> self.shift
    }

    pub(crate) fn host_bytes(&self) -> usize {
        size_of_val(&self.diagonals[..])
    }

    /// The primitive that extends the coefficients of the polynomial at `index`.
    pub(crate) fn expansion(&self, context: &Context, index: usize) -> Op {
        let source = context.factor_modulus(self.moduli[index / self.diagonals.len()]);
        Op::ExpandExtended { limbs: self.limbs, source }
    }

    /// The coefficients of the polynomial at `index`, in one limb. Its slots are moved right by its
    /// giant step, which later moves them back.
    pub(crate) fn encode(
        &self,
        context: &Context,
        matrix: &Matrix,
        index: usize,
    ) -> Result<Vec<u64>> {
        let Diagonal { output, giant, baby } = self.diagonals[index % self.diagonals.len()];
        let slots = context.slot_count();
        let row_length = context.row_length();
        let moved =
            |slot: usize, steps: usize| slot & row_length | (slot + steps) & (row_length - 1);
        let used = match self.packing {
            Packing::Folded { .. } => slots,
            _ => slots.min(matrix.rows() - output * slots),
        };
        let mut values = vec![Number::ZERO; slots];
        for slot in 0..used {
            let source =
                moved(slot, giant + baby.offset) ^ if baby.swapped { row_length } else { 0 };
            let row = output * slots + slot;
            let column = baby.chunk * slots + source;
            values[moved(slot, giant)] = match self.packing {
                Packing::Direct => matrix.at(row, column),
                Packing::Replicated { period } => matrix.at(row, column % period),
                Packing::Folded { period } => matrix.at(row % period, column),
            };
        }
        context.encode_factor(&values, self.scale, self.moduli[index / self.diagonals.len()])
    }

    /// Encodes the polynomials at `indices` on all cores, and uploads them. The work that it returns
    /// extends them into their places among `resident`, which has a buffer for every polynomial.
    pub fn load(
        &self,
        context: &Context,
        matrix: &Matrix,
        (device, ring): (&dyn Device, &Arc<LoadedRing>),
        indices: Range<usize>,
        resident: &[Buffer],
    ) -> Result<Vec<Work>> {
        let indices: Vec<_> = indices.collect();
        let mut work = Vec::new();
        let per_modulus = self.diagonals.len();
        for indices in indices.chunk_by(|a, b| a / per_modulus == b / per_modulus) {
            let encoded = indices.par_iter().map(|&index| self.encode(context, matrix, index));
            let mut buffers = Vec::new();
            for (&index, words) in indices.iter().zip(encoded.collect::<Result<Vec<_>>>()?) {
                buffers.extend([resident[index].clone(), device.upload(&words)?]);
            }
            let kernel_plan = context.kernel_plan(&self.expansion(context, indices[0]))?;
            work.extend(separate(slices(device, ring, &kernel_plan, buffers.into_iter())?));
        }
        Ok(work)
    }
}

/// The size of a giant step. Baby steps are taken on every input chunk and giant steps on every
/// output, and a power of two keeps the giant steps to the keys that a sum uses too.
fn baby_steps(shifts: &[(usize, Shift)], outputs: usize, chunks: usize) -> usize {
    let mut offsets: Vec<_> = shifts.iter().map(|(output, shift)| (output, shift.offset)).collect();
    offsets.sort_unstable();
    offsets.dedup();
    if offsets.len() <= FEW_OFFSETS * outputs {
        return 1;
    }
    (offsets.len() / chunks).isqrt().next_power_of_two().min(HoistedSums::MAX_SIZE)
}

/// Each output ciphertext, with each shift of the input that may hold one of its terms. Some repeat.
fn shifts(context: &Context, summary: &Summary, packing: Packing) -> Result<Vec<(usize, Shift)>> {
    let slots = context.slot_count();
    let row_length = context.row_length() as i64;
    let halves = slots / context.row_length();
    let outputs = summary.rows.div_ceil(slots);
    let chunks = summary.columns.div_ceil(slots);
    let mut shifts = Vec::new();
    let mut push = |output: usize, shift: Shift| -> Result<()> {
        shifts.push((output, shift));
        ensure!(
            shifts.len() <= MAX_DIAGONALS,
            LimitExceeded,
            "the matrix has more than {MAX_DIAGONALS} diagonals; split it"
        );
        Ok(())
    };
    if let Packing::Replicated { period } | Packing::Folded { period } = packing {
        let mut is_used = vec![false; period];
        for band in summary.bands.iter().flat_map(|band| band.clone().take(period)) {
            is_used[band.rem_euclid(period as i64) as usize] = true;
        }
        for offset in (0..period).filter(|&offset| is_used[offset]) {
            for (output, chunk) in (0..outputs).flat_map(|x| (0..chunks).map(move |y| (x, y))) {
                push(output, Shift { chunk, swapped: false, offset })?;
            }
        }
        return Ok(shifts);
    }

    // Rows and columns are taken a row of slots at a time, since a rotation stays within one.
    let last_column = summary.columns as i64 - 1;
    for (half, first_row) in (0..summary.rows as i64).step_by(row_length as usize).enumerate() {
        let last_row = (first_row + row_length).min(summary.rows as i64) - 1;
        let reach = -last_row..last_column - first_row + 1;
        let runs = &summary.bands[summary.bands.partition_point(|run| run.end <= reach.start)..];
        let runs = runs.iter().take_while(|run| run.start < reach.end);
        for band in runs.flat_map(|run| run.start.max(reach.start)..run.end.min(reach.end)) {
            let first = (first_row + band).max(0) / row_length;
            let last = (last_row + band).min(last_column) / row_length;
            for source in first as usize..=last as usize {
                let swapped = source % halves != half % halves;
                let offset = band.rem_euclid(row_length) as usize;
                push(half / halves, Shift { chunk: source / halves, swapped, offset })?;
            }
        }
    }
    Ok(shifts)
}
