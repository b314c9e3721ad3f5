//! The ways to compute a product of powers, and the cost model that chooses.

use std::time::Duration;

use super::Width;
use crate::{DeviceInfo, DeviceKind};

/// How the terms of one row of digits are multiplied together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Straus's: look up each group of terms in a table of all products of their small powers.
    Straus {
        /// Terms in each group.
        group_size: usize,
    },
    /// Pippenger's: sort the terms by digit, and multiply each in once. It needs no table.
    Buckets,
}

/// A way to compute products of powers of the same bases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MultiExpStrategy {
    /// The size of each number.
    pub width: Width,
    /// The number of bases.
    pub bases: usize,
    /// The longest exponent.
    pub exponent_bits: usize,
    /// Lim and Lee's comb: each exponent is cut into this many terms, over powers of its base that
    /// are computed once. That divides the squarings of every use.
    pub teeth: usize,
    /// Exponent bits in a digit.
    pub window: usize,
    /// What is done with the digits.
    pub method: Method,
    /// Whether each entry of Straus's table is followed by its *twin*, which is the entry over √R. A GPU
    /// multiplies one half of a number by each, and so has only half as many digits to reduce.
    pub has_twins: bool,
}

/// Arranging the digits costs about one product in this many, for a comb and again for buckets.
const ARRANGING: u128 = 16;

/// A twin saves a quarter of a product, counted in parts of which a product has [`ARRANGING`].
const TWIN_SAVING: u128 = ARRANGING / 4;

/// What a lone product takes on a GPU for each digit.
const GPU_DIGIT_SECONDS: f64 = 75e-9;

impl MultiExpStrategy {
    /// The most bits in a table's index.
    pub const MAX_INDEX_BITS: usize = 22;
    /// The most bits in a digit.
    pub const MAX_WINDOW: usize = 16;
    /// The most teeth.
    pub const MAX_TEETH: usize = 64;
    /// A GPU sorts a row in one block, and this many terms take it some milliseconds.
    pub const MAX_TERMS: usize = 1 << 20;

    /// The layout with a table of at most `max_bytes` that takes the fewest products to prepare and
    /// then to use `uses` times.
    pub fn cheapest(
        width: Width,
        bases: usize,
        exponent_bits: usize,
        uses: u64,
        max_bytes: usize,
    ) -> Self {
        let plainest = Self {
            width,
            bases,
            exponent_bits,
            teeth: 1,
            window: 1,
            method: Method::Buckets,
            has_twins: false,
        };
        Self::cheapest_among(plainest.alternatives(), uses, max_bytes).unwrap_or(plainest)
    }

    /// This layout, or one with twins if the `device` and the modulus suit them and that is cheaper.
    pub fn or_with_twins(
        self,
        device: DeviceKind,
        modulus_bits: u64,
        uses: u64,
        max_bytes: usize,
    ) -> Self {
        if device != DeviceKind::Cuda || !self.width.allows_twins(modulus_bits) {
            return self;
        }
        let tables = self.alternatives().filter(|layout| layout.method != Method::Buckets);
        let with_twins = tables.map(|layout| Self { has_twins: true, ..layout });
        Self::cheapest_among(with_twins.chain([self]), uses, max_bytes).unwrap_or(self)
    }

    fn cheapest_among(
        layouts: impl Iterator<Item = Self>,
        uses: u64,
        max_bytes: usize,
    ) -> Option<Self> {
        let fitting = layouts.filter(|layout| layout.bytes() <= max_bytes);
        fitting.min_by_key(|layout| (layout.products(1, uses), layout.bytes()))
    }

    /// Every layout for the same bases and exponents.
    pub fn alternatives(self) -> impl Iterator<Item = Self> {
        let combs = (0..=Self::MAX_TEETH.ilog2()).map(move |log| Self { teeth: 1 << log, ..self });
        let combs = combs.filter(|layout| layout.teeth == 1 || layout.terms() <= Self::MAX_TERMS);
        let windows = combs
            .flat_map(|layout| (1..=Self::MAX_WINDOW).map(move |window| Self { window, ..layout }));
        windows.flat_map(|layout| {
            let sizes = 1..=(Self::MAX_INDEX_BITS / layout.window).min(layout.terms().max(1));
            let methods = sizes.map(|group_size| Method::Straus { group_size });
            methods.chain([Method::Buckets]).map(move |method| Self { method, ..layout })
        })
    }

    /// The products that it takes to prepare `tables` tables and compute `instances` instances.
    pub fn products(&self, tables: u64, instances: u64) -> u128 {
        let terms = self.terms() as u128;
        let rows = self.rows() as u128;
        let window = self.window as u128;
        let numbers = self.table_numbers() as u128;
        let comb = (terms - self.bases as u128) * rows * window;
        let (table, row, arranged) = match self.method {
            Method::Straus { .. } => (terms * (window - 1) + numbers, self.groups() as u128, 0),
            Method::Buckets => (0, terms + (1 << window), 1),
        };
        let saved = if self.has_twins { row * TWIN_SAVING } else { 0 };
        let each_product = ARRANGING + arranged + u128::from(self.teeth > 1);
        let instance = rows * ((window + row) * each_product - saved);
        u128::from(tables) * (comb + table) + u128::from(instances) * instance / ARRANGING
    }

    /// About how long that takes an idle device. Its squarings are a chain that nothing shortens.
    pub fn latency(&self, tables: u64, instances: u64, device: &DeviceInfo) -> Duration {
        let share = self.width.digit_products() as f64 / device.digit_rate;
        let alone = match device.kind {
            DeviceKind::Cpu => share * device.threads as f64,
            DeviceKind::Cuda => GPU_DIGIT_SECONDS * self.width.digits() as f64,
        };
        let squarings = self.rows() * self.window * if tables > 0 { self.teeth } else { 1 };
        let seconds =
            f64::max(share * self.products(tables, instances) as f64, alone * squarings as f64);
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }

    /// The memory of one table, with what it is built from.
    pub fn bytes(&self) -> usize {
        let comb = if self.teeth > 1 { self.terms() } else { 0 };
        let numbers = match self.method {
            Method::Straus { .. } => comb + self.terms() * self.window + self.table_numbers(),
            Method::Buckets => comb,
        };
        numbers.saturating_mul(self.width.bytes())
    }

    /// The memory that one instance needs while it runs, beside its table and its exponents.
    pub fn instance_bytes(&self) -> usize {
        let (words, numbers) = match self.method {
            Method::Straus { .. } => (self.groups() * self.rows(), 3 + self.groups() / 16),
            Method::Buckets => {
                let entries = self.terms() + (2 << self.window);
                (entries * self.rows(), (4 + entries / 192) * self.rows())
            }
        };
        4 * words + numbers * self.width.bytes()
    }

    pub(super) fn terms(&self) -> usize {
        self.bases * self.teeth
    }

    /// Digits in each term.
    pub(super) fn rows(&self) -> usize {
        self.exponent_bits.div_ceil(self.window * self.teeth).max(1)
    }

    fn group_size(&self) -> usize {
        if let Method::Straus { group_size } = self.method { group_size } else { 1 }
    }

    /// Even the empty product has one.
    pub(super) fn groups(&self) -> usize {
        self.terms().div_ceil(self.group_size()).max(1)
    }

    pub(super) fn index_bits(&self) -> usize {
        self.group_size() * self.window
    }

    /// The numbers that a table has for each index.
    pub(super) fn entry_span(&self) -> usize {
        1 + usize::from(self.has_twins)
    }

    fn table_numbers(&self) -> usize {
        (self.groups() << self.index_bits()) * self.entry_span()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The teeth, window and method, from the bits of the modulus and of the exponents.
    fn choice(bits: [usize; 2], bases: usize, uses: u64, bytes: usize) -> (usize, usize, Method) {
        let width = Width::for_bits(bits[0] as u64).unwrap();
        let layout = MultiExpStrategy::cheapest(width, bases, bits[1], uses, bytes);
        assert!(layout.bytes() <= bytes);
        (layout.teeth, layout.window, layout.method)
    }

    fn subsets(group_size: usize) -> Method {
        Method::Straus { group_size }
    }

    #[test]
    fn few_bases_take_straus_and_many_take_pippenger() {
        assert_eq!(choice([4096; 2], 1, 1, 1 << 30), (1, 7, subsets(1)));
        assert_eq!(choice([4096; 2], 16, 1, 1 << 30), (1, 1, subsets(8)));
        assert_eq!(choice([2048; 2], 65_536, 1, 1 << 30), (1, 13, Method::Buckets));
    }

    #[test]
    fn few_bases_that_are_reused_take_a_comb() {
        let (teeth, _, method) = choice([4096; 2], 2, 10_000, 1 << 30);
        assert!(teeth > 8 && method != Method::Buckets);
    }

    #[test]
    fn a_hash_takes_the_largest_table_that_fits_or_else_buckets() {
        assert_eq!(choice([2048, 256], 512, u64::MAX, 5 << 30), (1, 1, subsets(19)));
        assert_eq!(choice([2048, 256], 512, u64::MAX, 1 << 20).2, Method::Buckets);
    }

    #[test]
    fn twins_are_worth_a_bit_of_the_index_on_a_gpu() {
        let layout = |device, bits, bytes| {
            let width = Width::for_bits(bits).unwrap();
            let plain = MultiExpStrategy::cheapest(width, 512, 256, u64::MAX, bytes);
            plain.or_with_twins(device, bits, u64::MAX, bytes)
        };
        let large = layout(DeviceKind::Cuda, 1024, 5 << 30);
        assert!(large.has_twins && large.method == subsets(19) && large.bytes() <= 5 << 30);
        assert_eq!(layout(DeviceKind::Cpu, 1024, 5 << 30).method, subsets(20));
        assert_eq!(layout(DeviceKind::Cuda, 1024, 1 << 18).method, Method::Buckets);
        assert!(!layout(DeviceKind::Cuda, 1037, 5 << 30).has_twins);
    }
}
