//! A column's numbers as integers, for adding up.

use crate::Table;
use crate::cell::{Numeral, is_missing};

/// The digits that are kept of a column's largest number. Binary rounding lies beyond them.
const DIGITS: i32 = 13;

/// A total may be off by rounding, but by no more than one part in this many.
const ROUNDING_PARTS: i128 = 1000;

/// A row that misses a sum by rounding alone is near it, up to one part in this many.
const NEAR_PARTS: i128 = 10;

/// What a column is to the caller.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The caller named it.
    Wanted,
    /// The caller named no column, and may read any.
    Open,
    /// The caller named others.
    Context,
}

/// Each row's number, in units of the column's last decimal.
pub(super) struct Series {
    /// Whole numbers, which a float holds exactly. NaN stands for a cell that has none.
    units: Vec<f64>,
    pub role: Role,
    /// Whether the numbers count the rows, as ranks and years do.
    pub is_serial: bool,
}

impl Series {
    pub fn read(table: &Table, rows: &[u32], column: usize, role: Role) -> Self {
        let mark = table.likely_mark(column);
        let mut places = 0;
        let mut read = |&index: &u32| {
            let cell = table.grid.row(index as usize).cell(column);
            let numeral = Numeral::parse(cell).filter(|numeral| numeral.fits(mark));
            let numeral = numeral.filter(|_| !is_missing(cell.text(), &table.options.na));
            let value = numeral?.value(mark, None)?;
            places = places.max(value.places as i32);
            Some(value.units as f64 / 10f64.powi(value.places as i32))
        };
        let mut units: Vec<_> = rows.iter().map(|index| read(index).unwrap_or(f64::NAN)).collect();
        let numbers = || units.iter().filter(|it| !it.is_nan());
        let is_serial = numbers().nth(2).is_some()
            && numbers().zip(numbers().skip(1)).all(|(earlier, later)| later - earlier == 1.0);
        let largest = units.iter().fold(f64::MIN_POSITIVE, |largest, it| largest.max(it.abs()));
        let scale = 10f64.powi(places.min(DIGITS - largest.log10().ceil() as i32));
        units.iter_mut().for_each(|value| *value = (*value * scale).round());
        Self { units, role, is_serial }
    }

    pub fn get(&self, row: usize) -> Option<i64> {
        let value = self.units[row];
        (!value.is_nan()).then_some(value as i64)
    }

    /// The row's number, or zero if it has none.
    pub fn addend(&self, row: usize) -> i128 {
        self.get(row).unwrap_or(0).into()
    }
}

/// Whether `total` is the `sum` of this many `addends`, each of which may have been rounded.
pub(super) fn adds_up(total: i64, sum: i128, addends: usize) -> bool {
    is_within_rounding(total, sum, addends, ROUNDING_PARTS)
}

/// Whether rounding could explain how `total` misses the `sum`, in numbers so short that chance
/// could too.
pub(super) fn nearly_adds_up(total: i64, sum: i128, addends: usize) -> bool {
    addends > 1 && is_within_rounding(total, sum, addends, NEAR_PARTS)
}

fn is_within_rounding(total: i64, sum: i128, addends: usize, parts: i128) -> bool {
    let gap = (i128::from(total) - sum).abs();
    2 * gap <= addends as i128 + 1 && gap * parts <= i128::from(total).abs()
}
