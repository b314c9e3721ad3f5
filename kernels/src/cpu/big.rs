//! The big-number stages on the host, with their items spread over the threads.

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::big::{BigWork, Dimensions, Stage, multiply};
use crate::{Result, Simd};

pub(super) fn run(work: &BigWork, simd: Simd) -> Result<()> {
    let (moduli, input) = (work.moduli.host()?.read(), work.input.host()?.read());
    let slice =
        Slice { work, digits: work.shape.width.digits(), moduli: &moduli, input: &input, simd };
    let output = &mut work.output.host()?.write();
    match work.shape.stage {
        Stage::Tabulate => slice.tabulate(output),
        Stage::Index => slice.index(cast_slice_mut(output)),
        Stage::Walk => slice.walk(&work.table.host()?.read(), output),
        Stage::Fold => slice.fold(output),
    }
    Ok(())
}

struct Slice<'a> {
    work: &'a BigWork,
    digits: usize,
    moduli: &'a [u64],
    input: &'a [u64],
    simd: Simd,
}

impl Slice<'_> {
    fn number<'a>(&self, numbers: &'a [u64], index: usize) -> &'a [u64] {
        &numbers[index * self.digits..][..self.digits]
    }

    fn record(&self, instance: usize) -> &[u64] {
        let words = 3 * self.digits + 1;
        &self.moduli[instance % self.work.dimensions.tables as usize * words..][..words]
    }

    fn for_each_item(&self, output: &mut [u64], run: impl Fn(usize, &mut [u64]) + Sync) {
        let items = &self.work.items;
        let numbers = output[items.start * self.digits..].par_chunks_exact_mut(self.digits);
        items.clone().into_par_iter().zip(numbers).for_each(|(item, number)| run(item, number));
    }

    fn tabulate(&self, table: &mut [u64]) {
        let Dimensions { bases, group_size, window, groups, .. } = self.work.dimensions;
        let [bases, group_size, window, groups] =
            [bases, group_size, window, groups].map(|n| n as usize);
        let entries = 1 << self.work.dimensions.index_bits();
        let (first_new, per_group) = match self.work.steps.start {
            0 => (0, 2),
            step => ((1 << (step - 1)) + 1, 1 << (step - 1)),
        };
        table.par_chunks_exact_mut(entries * self.digits).enumerate().for_each(|(group, table)| {
            let (old, new) = table.split_at_mut(first_new * self.digits);
            let record = self.record(group / groups);
            let new = new.par_chunks_exact_mut(self.digits).take(per_group).enumerate();
            let first_item = group * per_group;
            let wanted = self.work.items.start.saturating_sub(first_item)
                ..self.work.items.end.saturating_sub(first_item);
            new.take(wanted.end).skip(wanted.start).for_each(|(offset, number)| {
                let entry = first_new + offset;
                let bit = entry.trailing_zeros() as usize;
                let (radix_squared, one) = (self.number(record, 1), self.number(record, 2));
                let (a, b) = if entry == 0 {
                    (one, radix_squared)
                } else if entry.is_power_of_two() && bit.is_multiple_of(window) {
                    let base = group % groups * group_size + bit / window;
                    let given = (base < bases)
                        .then(|| self.number(self.input, group / groups * bases + base));
                    (given.unwrap_or(one), radix_squared)
                } else {
                    (self.number(old, offset + 1), self.number(old, per_group))
                };
                number.copy_from_slice(a);
                multiply(number, Some(b), record, self.simd);
            });
        });
    }

    fn index(&self, indices: &mut [u32]) {
        let Dimensions { bases, group_size, window, groups, exponent_bytes, rows, .. } =
            self.work.dimensions;
        let [bases, group_size, window, groups, length, rows] =
            [bases, group_size, window, groups, exponent_bytes, rows].map(|n| n as usize);
        let exponents: &[u8] = cast_slice(self.input);
        let items = self.work.items.clone();
        indices[items.clone()].par_iter_mut().zip(items).with_min_len(1024).for_each(
            |(index, item)| {
                let (instance, group, row) =
                    (item / rows / groups, item / rows % groups, item % rows);
                let low_bit = (rows - 1 - row) * window;
                *index = 0;
                for (member, base) in (group * group_size..bases).take(group_size).enumerate() {
                    let exponent = &exponents[(instance * bases + base) * length..][..length];
                    for (shift, bit) in (low_bit..8 * length).take(window).enumerate() {
                        let set = exponent[length - 1 - bit / 8] >> (bit % 8) & 1;
                        *index |= u32::from(set) << (member * window + shift);
                    }
                }
            },
        );
    }

    fn walk(&self, table: &[u64], partials: &mut [u64]) {
        let dimensions = self.work.dimensions;
        let Dimensions { tables, window, groups, rows, parts, .. } = dimensions;
        let [tables, window, groups, rows, parts] =
            [tables, window, groups, rows, parts].map(|n| n as usize);
        let indices: &[u32] = cast_slice(self.input);
        self.for_each_item(partials, |item, product| {
            let (instance, part) = (item / parts, item % parts);
            let record = self.record(instance);
            let entry = |group: usize, index: u32| {
                let first = (instance % tables * groups + group) << dimensions.index_bits();
                self.number(table, first + index as usize)
            };
            if self.work.steps.start == 0 {
                product.copy_from_slice(entry(0, 0));
            }
            for step in self.work.steps.clone() {
                let (row, position) =
                    (step / dimensions.steps_per_row(), step % dimensions.steps_per_row());
                match position.checked_sub(window).map(|turn| turn * parts + part) {
                    None => multiply(product, None, record, self.simd),
                    Some(group) if group < groups => {
                        let index = indices[(instance * groups + group) * rows + row];
                        multiply(product, Some(entry(group, index)), record, self.simd);
                    }
                    Some(_) => {}
                }
            }
        });
    }

    fn fold(&self, results: &mut [u64]) {
        let parts = self.work.dimensions.parts as usize;
        self.for_each_item(results, |instance, product| {
            let record = self.record(instance);
            product.copy_from_slice(self.number(self.input, instance * parts));
            for part in 1..parts {
                let partial = self.number(self.input, instance * parts + part);
                multiply(product, Some(partial), record, self.simd);
            }
            // A product with a plain 1 leaves Montgomery form, and is at most m.
            multiply(product, Some(self.number(record, 2)), record, self.simd);
            if product == self.number(record, 0) {
                product.fill(0);
            }
        });
    }
}
