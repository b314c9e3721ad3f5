//! Columns, and how their cells become plaintexts.

use hearth_schemes::formula::{Decimal, Rational, find_name};
use hearth_schemes::rlwe::ckks::PRIVACY_STEP_BITS;
use hearth_schemes::{ensure, refusal};
use num_bigint::BigInt;

use super::{Mask, Refusable};
use crate::Element;

/// CKKS errors do not grow with the values, so every column is scaled to about this many bits.
const APPROXIMATE_BITS: i32 = 10;

/// A private column is scaled to at most this many bits, and to at least sixteen fewer.
const PRIVATE_APPROXIMATE_BITS: i32 = APPROXIMATE_BITS + 1;

/// The decimals that stand for a private number of them: 0, 2, 7, 12 and so on. Five decimals are
/// just over sixteen bits.
pub fn coarse_decimals(decimals: u32) -> u32 {
    if decimals == 0 { 0 } else { decimals.saturating_add((7 - decimals % 5) % 5) }
}

/// A table, column by column. Each cell is empty, or counts units of its column's last decimal.
pub type Cells = [Vec<Option<i128>>];

/// A column of fixed-point numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// What expressions call it.
    pub name: String,
    /// Digits after the point.
    pub decimals: u32,
    /// No cell's magnitude exceeds this many units of the last decimal.
    pub largest: u128,
    /// Whether `decimals` and `largest` were found in the cells, and so are kept from the server.
    pub is_private: bool,
    /// The zeros that are appended to each cell, to hide how many decimals it has.
    padding: u32,
}

impl Column {
    /// With 2 `decimals`, a `largest` of 1000 allows from −10.00 to 10.00. The server learns both.
    pub fn new(name: impl Into<String>, decimals: u32, largest: u128) -> Self {
        Self { name: name.into(), decimals, largest, is_private: false, padding: 0 }
    }

    /// A column whose `decimals` and `largest` were found in its cells. The server learns them only
    /// in steps of 2^16.
    pub fn private(name: impl Into<String>, decimals: u32, largest: u128) -> Self {
        Self { is_private: true, ..Self::new(name, decimals, largest) }
    }

    pub(super) fn unit(&self) -> Rational {
        Decimal { units: 1, places: self.decimals }.into()
    }

    /// The same column, with its magnitude and decimals known to the server.
    pub(super) fn declared(&self) -> Self {
        Self::new(&self.name, self.decimals, self.largest)
    }

    /// The same column, with a private number of decimals padded to a coarse one.
    pub(super) fn padded(&self) -> Self {
        let padding = coarse_decimals(self.decimals) - self.decimals;
        let fits = self
            .largest
            .checked_mul(10u128.pow(padding))
            .is_some_and(|largest| largest >> 127 == 0);
        Self { padding: if self.is_private && fits { padding } else { 0 }, ..self.clone() }
    }

    /// The largest column that the server could take this one for.
    pub(super) fn coarse(&self) -> Self {
        if !self.is_private {
            return self.clone();
        }
        let largest = 1u128.checked_shl(self.coarse_bits()).unwrap_or(u128::MAX);
        Self::private(&self.name, self.decimals + self.padding, largest)
    }

    fn padded_largest(&self) -> u128 {
        self.largest.max(1).saturating_mul(10u128.pow(self.padding))
    }

    /// The least multiple of sixteen such that no cell exceeds two to that power.
    fn coarse_bits(&self) -> u32 {
        let bits = u128::BITS - (self.padded_largest() - 1).leading_zeros();
        bits.max(1).next_multiple_of(PRIVACY_STEP_BITS)
    }

    /// What is encrypted for a cell.
    pub(super) fn plain<T: Unit>(&self) -> impl Fn(i128) -> T + use<T> {
        let multiplier = 10i128.pow(self.padding);
        let shift = T::shift(self);
        move |units| T::from_cell(units * multiplier, shift)
    }

    /// No magnitude that is encrypted exceeds this.
    pub(super) fn range<T: Unit>(&self) -> f64 {
        match self.is_private && !T::IS_EXACT {
            true => 2f64.powi(PRIVATE_APPROXIMATE_BITS),
            false => (self.padded_largest() as f64).next_up() * 2f64.powi(T::shift(self)),
        }
    }

    /// What an encrypted 1 stands for.
    pub(super) fn factor<T: Unit>(&self) -> Rational {
        let power = |base: u8, exponent: i32| Rational::from(BigInt::from(base)).pow(exponent);
        self.unit() / power(10, self.padding as i32) / power(2, T::shift(self))
    }
}

pub(super) fn check_columns(columns: &[Column]) -> Refusable<()> {
    ensure!(
        columns.len() <= Mask::BITS as usize,
        LimitExceeded,
        "there are {} columns; the limit is {}",
        columns.len(),
        Mask::BITS
    );
    let names: Vec<_> = columns.iter().map(|column| &column.name).collect();
    for Column { name, decimals, largest, .. } in columns {
        find_name(&names, name)?;
        ensure!(
            *decimals <= Decimal::MAX_PLACES && *largest <= i128::MAX.unsigned_abs(),
            LimitExceeded,
            "column {name:?} has more than {} digits",
            Decimal::MAX_PLACES
        );
    }
    Ok(())
}

/// Returns the number of rows.
pub(super) fn check_cells(columns: &[Column], cells: &Cells) -> Refusable<usize> {
    let rows = cells.first().map_or(0, Vec::len);
    ensure!(
        cells.len() == columns.len() && cells.iter().all(|column| column.len() == rows),
        InvalidInput,
        "the table must have {} columns of equal length",
        columns.len()
    );
    for (Column { name, largest, .. }, cells) in columns.iter().zip(cells) {
        let is_outside = |cell: &Option<i128>| cell.unwrap_or(0).unsigned_abs() > *largest;
        if let Some(index) = cells.iter().position(is_outside) {
            return Err(refusal!(RangeExceeded, "cell {index} of {name:?} is outside its range"));
        }
    }
    Ok(rows)
}

/// What is encrypted: `i128` under the exact schemes, and `f64` under CKKS.
pub(super) trait Unit: Element {
    /// A column's cells are multiplied by two to this power.
    fn shift(column: &Column) -> i32;
    fn from_cell(units: i128, shift: i32) -> Self;
    fn to_rational(self) -> Option<Rational>;
}

impl Unit for i128 {
    fn shift(_: &Column) -> i32 {
        0
    }

    fn from_cell(units: i128, _: i32) -> Self {
        units
    }

    fn to_rational(self) -> Option<Rational> {
        Some(BigInt::from(self).into())
    }
}

impl Unit for f64 {
    fn shift(column: &Column) -> i32 {
        match column.is_private {
            true => PRIVATE_APPROXIMATE_BITS - column.coarse_bits() as i32,
            false => APPROXIMATE_BITS - column.largest.max(1).ilog2() as i32,
        }
    }

    fn from_cell(units: i128, shift: i32) -> Self {
        units as f64 * 2f64.powi(shift)
    }

    fn to_rational(self) -> Option<Rational> {
        use num_traits::float::FloatCore;
        let (mantissa, exponent, sign) =
            FloatCore::is_finite(self).then(|| self.integer_decode())?;
        let power = Rational::from(BigInt::from(2)).pow(exponent.into());
        Some(power * BigInt::from(mantissa) * BigInt::from(sign))
    }
}
