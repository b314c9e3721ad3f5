//! The chains that follow exponents' digits. Mirrored in `cuda/big/walk.cuh`.

use bytemuck::{Pod, Zeroable};

use super::chain::{Chain, Factor, ONE, Product};
use super::{Kind, Sort};

/// Finds table entries by the indices that `Index` wrote. A row takes `window` squarings, then one
/// product for each group.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Lookup {
    pub groups: u32,
    pub index_bits: u32,
    pub window: u32,
    pub rows: u32,
    /// Consecutive instances that share a table.
    pub per_table: u32,
    /// The numbers in an entry: 2 if it has a twin, or else 1.
    pub entry_span: u32,
}

impl Lookup {
    fn entry(&self, instance: u32, group: u32, row: u32, indices: &[u32]) -> Factor {
        let first = (instance / self.per_table * self.groups + group) << self.index_bits;
        let index = indices[((instance * self.groups + group) * self.rows + row) as usize];
        Factor::PowerTable((first + index) * self.entry_span)
    }
}

fn so_far(step: u32) -> Factor {
    if step == 0 { ONE } else { Factor::Own(0) }
}

/// Walks all rows from the top. An item is one of an instance's `parts`, and part p takes groups
/// p, p + parts, and so on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Walk {
    pub lookup: Lookup,
    pub parts: u32,
}

impl Walk {
    fn steps_per_row(&self) -> u32 {
        self.lookup.window + self.lookup.groups.div_ceil(self.parts)
    }
}

impl Chain for Walk {
    fn kind(&self) -> Kind {
        Kind::Walk
    }

    fn steps(&self) -> u32 {
        self.lookup.rows * self.steps_per_row()
    }

    fn uses_twins(&self) -> bool {
        self.lookup.entry_span == 2
    }

    fn product(&self, item: u32, step: u32, indices: &[u32]) -> Product {
        let (row, position) = (step / self.steps_per_row(), step % self.steps_per_row());
        let turn = position.checked_sub(self.lookup.window);
        let factor = match turn.map(|turn| turn * self.parts + item % self.parts) {
            None => so_far(step),
            Some(group) if group >= self.lookup.groups => ONE,
            Some(group) => self.lookup.entry(item / self.parts, group, row, indices),
        };
        (0, [so_far(step), factor])
    }
}

/// Walks a run of rows with all groups, then only squares for the rows below. An item is one of an
/// instance's `chunks`, whose boundaries start at word `bounds_at` of the input.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Chunk {
    pub lookup: Lookup,
    pub chunks: u32,
    pub bounds_at: u32,
    /// The steps of the longest chunk.
    pub longest: u32,
}

impl Chain for Chunk {
    fn kind(&self) -> Kind {
        Kind::Chunk
    }

    fn steps(&self) -> u32 {
        self.longest
    }

    fn product(&self, item: u32, step: u32, words: &[u32]) -> Product {
        let Lookup { groups, window, rows, .. } = self.lookup;
        let bounds = &words[(self.bounds_at + item % self.chunks) as usize..];
        let (row, position) = (bounds[0] + step / (window + groups), step % (window + groups));
        let factor = match step.checked_sub((bounds[1] - bounds[0]) * (window + groups)) {
            Some(squared) if squared < (rows - bounds[1]) * window => so_far(step),
            Some(_) => ONE,
            None if position < window => so_far(step),
            None => self.lookup.entry(item / self.chunks, position - window, row, words),
        };
        (0, [so_far(step), factor])
    }
}

/// The bucket method over the schedules that [`Sort`] wrote. A running product takes the terms from
/// the highest digit down, and at each fall of the digit it is multiplied into a total. An item
/// takes one run of a schedule, so all have equal work however the digits are spread. It ends by
/// raising its running product to the number of falls that are still to come.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Sweep {
    pub sort: Sort,
    /// Consecutive schedules that share a table.
    pub per_table: u32,
}

impl Chain for Sweep {
    fn kind(&self) -> Kind {
        Kind::Sweep
    }

    fn span(&self) -> u32 {
        2
    }

    fn steps(&self) -> u32 {
        2 + self.sort.run + if self.sort.runs > 1 { 2 * self.sort.digits.window } else { 0 }
    }

    fn product(&self, item: u32, step: u32, schedules: &[u32]) -> Product {
        let (Sort { digits, run, runs }, total, running) =
            (self.sort, Factor::Own(0), Factor::Own(1));
        let Some(position) = step.checked_sub(2) else { return (step, [ONE, ONE]) };
        let entries = &schedules[self.sort.run_start(item / runs, item % runs)..];
        match (position.checked_sub(run), entries[position.min(run) as usize]) {
            (None, Sort::FALL) => (0, [total, running]),
            (None, Sort::SKIP) => (1, [running, ONE]),
            (None, term) => (
                1,
                [running, Factor::PowerTable(item / runs / self.per_table * digits.terms() + term)],
            ),
            (Some(late), _) if late % 2 == 1 => (1, [running, running]),
            (Some(late), falls) => {
                (0, [total, if falls >> (late / 2) & 1 == 1 { running } else { ONE }])
            }
        }
    }
}
