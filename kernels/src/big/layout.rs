//! How bases are grouped into tables, and the cost model that chooses.

use super::Width;

/// The shape of one table. An entry's index holds `window` bits of the exponent of each of a
/// group's bases, the first base lowest. Missing bases of the last group count as 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The size of each entry.
    pub width: Width,
    /// The number of bases.
    pub bases: usize,
    /// Bases in each group.
    pub group_size: usize,
    /// Exponent bits taken at a time.
    pub window: usize,
}

impl Layout {
    /// The most bits in an entry's index.
    pub const MAX_INDEX_BITS: usize = 22;

    /// The layout of at most `max_bytes` that takes the fewest products to build and then to walk
    /// `uses` times. If none is that small, the smallest.
    pub fn cheapest(
        width: Width,
        bases: usize,
        exponent_bits: usize,
        uses: u64,
        max_bytes: usize,
    ) -> Self {
        let layouts = (1..=bases.min(Self::MAX_INDEX_BITS)).flat_map(|group_size| {
            let windows = 1..=Self::MAX_INDEX_BITS / group_size;
            windows.map(move |window| Self { width, bases, group_size, window })
        });
        let products = |layout: &Self| {
            let walk = layout.rows(exponent_bits) * (layout.window + layout.groups());
            layout.entries() as u128 + u128::from(uses) * walk as u128
        };
        layouts
            .filter(|layout| layout.bytes() <= max_bytes)
            .min_by_key(|layout| (products(layout), layout.entries()))
            .unwrap_or(Self { width, bases, group_size: 1, window: 1 })
    }

    /// The number of groups. Even the empty product has one.
    pub fn groups(&self) -> usize {
        self.bases.div_ceil(self.group_size).max(1)
    }

    /// The table's size.
    pub fn bytes(&self) -> usize {
        self.entries().saturating_mul(self.width.digits() * 8)
    }

    pub(crate) fn index_bits(&self) -> usize {
        self.group_size * self.window
    }

    pub(crate) fn entries(&self) -> usize {
        self.groups().saturating_mul(1 << self.index_bits())
    }

    pub(crate) fn rows(&self, exponent_bits: usize) -> usize {
        exponent_bits.div_ceil(self.window).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(
        bits: u64,
        bases: usize,
        exponent_bits: usize,
        uses: u64,
        max_bytes: usize,
    ) -> Layout {
        Layout::cheapest(Width::for_bits(bits).unwrap(), bases, exponent_bits, uses, max_bytes)
    }

    #[test]
    fn few_bases_take_windows_and_many_take_subsets() {
        let (one, sixteen) =
            (choice(4096, 1, 4096, 1, 1 << 30), choice(4096, 16, 4096, 1, 1 << 30));
        assert_eq!((one.group_size, one.window), (1, 7));
        assert_eq!((sixteen.group_size, sixteen.window), (8, 1));
    }

    #[test]
    fn a_reused_table_grows_to_its_budget() {
        let layout = choice(2048, 512, 256, u64::MAX, 5 << 30);
        assert_eq!((layout.groups(), layout.window), (27, 1));
        assert!(layout.bytes() <= 5 << 30);
    }
}
