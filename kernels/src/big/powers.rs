//! Products of powers, by any [`MultiExpStrategy`].

use std::ops::Range;

use bytemuck::cast_slice;
use num_bigint::BigUint;

use super::chain::{Fold, Spread, Straus};
use super::exponents::Digits;
use super::recorder::MAX_COUNT;
use super::split::Division;
use super::walk::{Chunk, Lookup, Sweep, Walk};
use super::work::parameters;
use super::{
    Exponents, Index, Kind, Method, MultiExpStrategy, Numbers, Recorder, Sort, Split, Stage,
};
use crate::error::require;
use crate::{Buffer, DeviceKind, Result};

/// A run of a sweep ends with up to 32 more steps, so it should have far more of its own.
const MIN_SWEEP_RUN: usize = 512;

/// A GPU thread's share of a table starts with up to 22 steps, so it should not be tiny.
const MIN_GPU_LOW_BITS: usize = 5;

/// Lists of bases, each prepared as its layout needs.
#[derive(Clone)]
pub struct PowerTable {
    layout: MultiExpStrategy,
    lists: usize,
    entries: Numbers,
}

impl PowerTable {
    /// The layout of each list.
    pub fn layout(&self) -> MultiExpStrategy {
        self.layout
    }
}

impl Recorder<'_> {
    /// Prepares `lists` consecutive lists of `bases`.
    pub fn table(
        &mut self,
        bases: &Numbers,
        lists: usize,
        layout: MultiExpStrategy,
    ) -> Result<PowerTable> {
        let MultiExpStrategy { width, teeth, window, method, exponent_bits, .. } = layout;
        let is_sound = width == bases.moduli.width
            && (1..=MultiExpStrategy::MAX_TEETH).contains(&teeth)
            && (1..=MultiExpStrategy::MAX_WINDOW).contains(&window)
            && (1..=MultiExpStrategy::MAX_INDEX_BITS).contains(&layout.index_bits())
            && exponent_bits < 1 << 24
            && !(layout.has_twins && method == Method::Buckets);
        require(is_sound, "a bad layout")?;
        let allows_twins = |modulus: &BigUint| width.allows_twins(modulus.bits());
        let suits_moduli = !layout.has_twins || bases.moduli.values.iter().all(allows_twins);
        require(suits_moduli, "a modulus that allows no twins")?;
        require(lists > 0 && lists.is_multiple_of(bases.moduli.values.len()), "uneven lists")?;
        require(lists.checked_mul(layout.bases) == Some(bases.count), "a table's base count")?;
        self.as_jobs(lists, |recorder| {
            let terms = recorder.spread(bases, teeth, layout.rows() * window)?;
            let entries = match method {
                Method::Straus { group_size } => {
                    recorder.subsets(&terms, lists, layout, group_size)?
                }
                Method::Buckets => terms,
            };
            Ok(PowerTable { layout, lists, entries })
        })
    }

    fn spread(&mut self, numbers: &Numbers, teeth: usize, gap: usize) -> Result<Numbers> {
        if teeth == 1 {
            return Ok(numbers.clone());
        }
        let spread = Spread { teeth: teeth as u32, gap: gap as u32 };
        self.chain(spread, numbers.count, &numbers.buffer, numbers)
    }

    fn subsets(
        &mut self,
        terms: &Numbers,
        lists: usize,
        layout: MultiExpStrategy,
        group_size: usize,
    ) -> Result<Numbers> {
        let (device, groups) = (self.device.info(), lists * layout.groups());
        let tasks = Kind::Straus.concurrency(layout.width, device).div_ceil(groups);
        let low_bits = if device.kind == DeviceKind::Cuda { MIN_GPU_LOW_BITS } else { 0 };
        let most = layout.index_bits().saturating_sub(low_bits);
        let prefix_bits = most.min(tasks.next_power_of_two().ilog2() as usize);
        let subsets = Straus {
            terms: layout.terms() as u32,
            window: layout.window as u32,
            group_size: group_size as u32,
            groups: layout.groups() as u32,
            prefix_bits: prefix_bits as u32,
            entry_span: layout.entry_span() as u32,
        };
        let generators = self.spread(terms, layout.window, 1)?;
        self.chain(subsets, groups << prefix_bits, &generators.buffer, &generators)
    }

    /// One product of powers for each of these `instances` of the exponents. They are divided
    /// evenly among the table's lists, in order. No exponent may be longer than the layout's.
    pub fn powers(
        &mut self,
        table: &PowerTable,
        exponents: &Exponents,
        instances: Range<usize>,
        split: Split,
    ) -> Result<Numbers> {
        let (mut table, count) = (table.clone(), instances.len());
        // Without a comb, a table does not depend on the exponents' length.
        if table.layout.teeth == 1 {
            table.layout.exponent_bits = table.layout.exponent_bits.min(8 * exponents.stripe_bytes);
        }
        let (layout, table) = (table.layout, &table);
        require(count > 0 && count.is_multiple_of(table.lists), "instances uneven among lists")?;
        let words = count.saturating_mul(layout.instance_bytes() / 4);
        let steps = layout.rows() * (layout.window + layout.groups());
        let records = instances.end.div_ceil(exponents.stripes()).saturating_mul(layout.bases);
        require(words.max(steps).max(records).max(instances.end) < MAX_COUNT, "too many digits")?;
        let digits = Digits {
            bases: layout.bases as u32,
            teeth: layout.teeth as u32,
            rows: layout.rows() as u32,
            window: layout.window as u32,
            records: exponents.records as u32,
            record_bytes: exponents.record_bytes as u32,
            stripes: exponents.stripes() as u32,
            stripe_bytes: exponents.stripe_bytes as u32,
            first_instance: instances.start as u32,
        };
        self.as_jobs(count, |recorder| match layout.method {
            Method::Straus { group_size } => {
                let index =
                    Index { digits, group_size: group_size as u32, groups: layout.groups() as u32 };
                recorder.walk(table, index, &exponents.buffer, count, split)
            }
            Method::Buckets => recorder.sweep(table, digits, &exponents.buffer, count),
        })
    }

    fn walk(
        &mut self,
        table: &PowerTable,
        index: Index,
        exponents: &Buffer,
        instances: usize,
        split: Split,
    ) -> Result<Numbers> {
        let (PowerTable { layout, entries, .. }, Digits { window, rows, .. }) =
            (table, index.digits);
        let lookup = Lookup {
            groups: index.groups,
            index_bits: layout.index_bits() as u32,
            window,
            rows,
            per_table: (instances / table.lists) as u32,
            entry_span: layout.entry_span() as u32,
        };
        let division = split.divide(&lookup, instances, layout.width, self.device.info());
        let bounds = if let Division::Rows(bounds) = &division { &bounds[..] } else { &[] };
        let items = instances * layout.groups() * layout.rows();
        let indices = self.device.arena().allocate((items + bounds.len()).div_ceil(2))?;
        self.device.write(&indices, 4 * items, cast_slice(bounds))?;
        let stage = (Kind::Index, Stage::Index(index), parameters(&index));
        self.record(stage, items, entries, [exponents, &indices]);

        let partial = match division {
            Division::Groups(parts) => self.chain(
                Walk { lookup, parts: parts as u32 },
                instances * parts,
                &indices,
                entries,
            ),
            Division::Rows(bounds) => {
                let (chunks, longest) = (bounds.len() - 1, Chunk::longest(&lookup, &bounds));
                let chunk =
                    Chunk { lookup, chunks: chunks as u32, bounds_at: items as u32, longest };
                self.chain(chunk, instances * chunks, &indices, entries)
            }
        }?;
        self.fold(&partial, partial.count / instances)
    }

    fn sweep(
        &mut self,
        table: &PowerTable,
        digits: Digits,
        exponents: &Buffer,
        instances: usize,
    ) -> Result<Numbers> {
        let PowerTable { layout, entries, lists } = table;
        let (count, length) =
            (instances * layout.rows(), layout.terms() + (1 << layout.window) - 1);
        let device = self.device.info();
        let at_once = Kind::Sweep.concurrency(layout.width, device);
        // A GPU's runs all end together, so even one more than fit would take a second wave.
        let room = match device.kind {
            DeviceKind::Cpu => at_once.div_ceil(count),
            DeviceKind::Cuda => at_once / count,
        };
        let runs = room.min(length / MIN_SWEEP_RUN).max(1);
        let sort = Sort { digits, run: length.div_ceil(runs) as u32, runs: runs as u32 };
        let schedules = self.device.arena().allocate((count * sort.words()).div_ceil(2))?;
        let stage = (Kind::Sort, Stage::Sort(sort), parameters(&sort));
        self.record(stage, count, entries, [exponents, &schedules]);

        let sweep = Sweep { sort, per_table: (count / lists) as u32 };
        let partial = self.chain(sweep, count * runs, &schedules, entries)?;
        let totals = self.fold_spaced(&partial, runs, 2)?;
        let horner =
            Fold { length: digits.rows, run: digits.rows, stride: 1, squarings: digits.window };
        self.chain(horner, instances, &totals.buffer, &totals)
    }
}

#[test]
fn a_twin_is_its_entry_over_the_root_of_the_radix() {
    use super::{Moduli, Width};
    use crate::{CpuDevice, Device, Priority, Simd};

    let device = CpuDevice::new(1 << 20, Simd::detect());
    let width = Width::ALL[0];
    let modulus = (BigUint::from(1u8) << 400u32) + 7u8;
    let moduli = Moduli::new(&device, width, vec![modulus.clone()]).unwrap();
    let mut recorder = Recorder::new(&device);
    let bases = recorder.upload(&moduli, &[2u8, 3, 5].map(BigUint::from)).unwrap();
    let layout = MultiExpStrategy {
        width,
        bases: 3,
        exponent_bits: 8,
        teeth: 1,
        window: 1,
        method: Method::Straus { group_size: 3 },
        has_twins: true,
    };
    let table = recorder.table(&bases, 1, layout).unwrap();
    let mut stream = device.stream(Priority::Normal).unwrap();
    recorder.finish().try_for_each(|work| stream.run(&[&work]).map(drop)).unwrap();

    let numbers = table.entries.read(&device, 0..16).unwrap();
    for (pair, subset) in numbers.chunks(2).zip([1u8, 2, 3, 6, 5, 10, 15, 30]) {
        assert_eq!(pair[0], subset.into());
        assert_eq!((&pair[1] << 260u32) % &modulus, subset.into());
    }
}
