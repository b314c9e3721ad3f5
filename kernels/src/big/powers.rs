//! Resident state for products of powers, and its division into slices.

use std::ops::Range;

use num_bigint::BigUint;

use super::montgomery::push_record;
use super::width::from_digits;
use super::{BigShape, BigWork, Dimensions, Layout, Stage, Width};
use crate::error::require;
use crate::{Buffer, Device, DeviceInfo, DeviceKind, Result, SLICE, Work};

/// Kernels count items and steps in 32 bits.
const MAX_COUNT: usize = 1 << 31;

/// Bounds the chain of products that folds an instance's parts.
const MAX_PARTS: usize = 512;

/// How many numbers the device works on at once.
fn concurrency(device: &DeviceInfo, width: Width) -> usize {
    match device.kind {
        DeviceKind::Cpu => device.threads,
        DeviceKind::Cuda => device.threads / width.lanes,
    }
}

fn chunks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let size = size.max(1);
    range.clone().step_by(size).map(move |start| start..range.end.min(start.saturating_add(size)))
}

/// Cuts work into slices that last about [`SLICE`] on a busy device.
fn slices(whole: BigWork, device: &DeviceInfo) -> impl Iterator<Item = Work> + use<> {
    let budget = (SLICE.as_secs_f64() / whole.step_seconds(device)) as usize;
    let at_once = concurrency(device, whole.shape.width);
    let step_count = match whole.shape.stage {
        Stage::Fold => whole.steps.len(),
        _ => (budget / at_once).clamp(1, whole.steps.len()),
    };
    let item_ranges = chunks(whole.items.clone(), (budget / step_count).max(at_once));
    chunks(whole.steps.clone(), step_count)
        .flat_map(move |steps| item_ranges.clone().map(move |items| (items, steps.clone())))
        .map(move |(items, steps)| Work::Big(BigWork { items, steps, ..whole.clone() }))
}

/// Tables of one layout, each with its own modulus and bases.
pub struct Table {
    layout: Layout,
    tables: usize,
    moduli: Buffer,
    bases: Buffer,
    entries: Buffer,
}

impl Table {
    /// Uploads each table's odd modulus and its bases, reducing them. Run [`Self::work`] next.
    pub fn new(
        device: &dyn Device,
        layout: Layout,
        tables: &[(&BigUint, &[BigUint])],
    ) -> Result<Self> {
        let index_bits = layout.group_size.saturating_mul(layout.window);
        require((1..=Layout::MAX_INDEX_BITS).contains(&index_bits), "a table's index size")?;
        let entries = layout.entries().saturating_mul(tables.len());
        require((1..MAX_COUNT).contains(&entries), "a table's entry count")?;
        let (mut records, mut digits) = (Vec::new(), Vec::new());
        for &(modulus, bases) in tables {
            require(bases.len() == layout.bases, "a table's base count")?;
            push_record(layout.width, modulus, &mut records)?;
            bases.iter().for_each(|base| layout.width.push_digits(&(base % modulus), &mut digits));
        }
        Ok(Self {
            layout,
            tables: tables.len(),
            entries: device.arena().allocate(entries * layout.width.digits())?,
            moduli: device.upload(&records)?,
            bases: device.upload(&digits)?,
        })
    }

    /// The layout of each table.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The slices that fill the tables.
    pub fn work(&self, device: &DeviceInfo) -> impl Iterator<Item = Work> + use<> {
        let (whole, device) =
            (self.stage(Stage::Tabulate, &self.bases, &self.entries), device.clone());
        let groups = self.tables * self.layout.groups();
        (0..=self.layout.index_bits()).flat_map(move |step| {
            let items = 0..groups << step.checked_sub(1).unwrap_or(1);
            slices(BigWork { items, steps: step..step + 1, ..whole.clone() }, &device)
        })
    }

    fn stage(&self, stage: Stage, input: &Buffer, output: &Buffer) -> BigWork {
        let Layout { width, bases, group_size, window } = self.layout;
        BigWork {
            shape: BigShape { stage, width },
            dimensions: Dimensions {
                tables: self.tables as u32,
                bases: bases as u32,
                group_size: group_size as u32,
                window: window as u32,
                groups: self.layout.groups() as u32,
                ..Dimensions::default()
            },
            items: 0..0,
            steps: 0..1,
            jobs: self.tables,
            moduli: self.moduli.clone(),
            table: self.entries.clone(),
            input: input.clone(),
            output: output.clone(),
        }
    }
}

/// Products of powers of a [`Table`]'s bases: one *instance* for each list of exponents.
pub struct Powers {
    stages: [BigWork; 3],
}

impl Powers {
    /// Device memory that one instance needs beside its table, give or take its partial products.
    pub fn instance_bytes(layout: Layout, exponent_bytes: usize) -> usize {
        let indices = layout.rows(8 * exponent_bytes) * layout.groups();
        layout.bases * exponent_bytes + 4 * indices + 16 * layout.width.digits()
    }

    /// Uploads `instances` lists of big-endian exponents, each `exponent_bytes` long. Instances
    /// take the tables in rotation. Run [`Self::work`] once the tables are full.
    pub fn new(
        device: &dyn Device,
        table: &Table,
        instances: usize,
        exponent_bytes: usize,
        exponents: &[u8],
    ) -> Result<Self> {
        let layout = table.layout;
        require(exponent_bytes < MAX_COUNT / 8, "an exponent's length")?;
        let (groups, rows) = (layout.groups(), layout.rows(8 * exponent_bytes));
        let indices = instances.saturating_mul(groups * rows);
        require(
            (1..MAX_COUNT / Layout::MAX_INDEX_BITS).contains(&indices),
            "too many exponent bits",
        )?;
        require(exponents.len() == instances * layout.bases * exponent_bytes, "exponent count")?;

        let parts = Self::parts(concurrency(device.info(), layout.width), instances, groups);
        let digits = layout.width.digits();
        let sizes = [
            exponents.len().div_ceil(8),
            indices.div_ceil(2),
            instances * parts * digits,
            instances * digits,
        ];
        let buffers = device.arena().allocate_all(&sizes)?;
        device.write(&buffers[0], 0, exponents)?;

        let mut input = 0;
        let stages = [Stage::Index, Stage::Walk, Stage::Fold].map(|stage| {
            let whole = table.stage(stage, &buffers[input], &buffers[input + 1]);
            input += 1;
            let dimensions = Dimensions {
                exponent_bytes: exponent_bytes as u32,
                rows: rows as u32,
                parts: parts as u32,
                ..whole.dimensions
            };
            let (items, steps) = match stage {
                Stage::Walk => (instances * parts, rows * dimensions.steps_per_row()),
                Stage::Fold => (instances, parts),
                _ => (indices, 1),
            };
            BigWork { dimensions, items: 0..items, steps: 0..steps, jobs: instances, ..whole }
        });
        Ok(Self { stages })
    }

    /// Splitting an instance repeats its squarings. That is worth 3% to fill the device, and any
    /// amount for a job so small that only its latency matters.
    fn parts(concurrency: usize, instances: usize, groups: usize) -> usize {
        let room = concurrency / instances;
        room.min(groups / 32).max((room / 256).min(groups)).clamp(1, MAX_PARTS)
    }

    /// The slices that compute every instance.
    pub fn work(&self, device: &DeviceInfo) -> impl Iterator<Item = Work> + use<> {
        let device = device.clone();
        self.stages.clone().into_iter().flat_map(move |stage| slices(stage, &device))
    }

    /// The results, once all of the work has run.
    pub fn read(&self, device: &dyn Device) -> Result<Vec<BigUint>> {
        let [.., fold] = &self.stages;
        let digits = device.read(&fold.output)?;
        Ok(digits.chunks_exact(fold.shape.width.digits()).map(from_digits).collect())
    }
}
