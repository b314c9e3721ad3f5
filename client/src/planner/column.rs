//! Columns, and how their cells become plaintexts.

use hearth_schemes::formula::{Decimal, Rational, find_name};
use hearth_schemes::{ensure, refusal};
use num_bigint::BigInt;
use num_traits::ToPrimitive;

use super::{Mask, Refusable};
use crate::Element;

/// CKKS errors do not grow with the values, so every column is scaled to about this many bits.
const APPROXIMATE_BITS: i32 = 10;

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
}

impl Column {
    /// With 2 `decimals`, a `largest` of 1000 allows from −10.00 to 10.00. The server learns both.
    pub fn new(name: impl Into<String>, decimals: u32, largest: u128) -> Self {
        Self { name: name.into(), decimals, largest, is_private: false }
    }

    /// A column whose `decimals` and `largest` were found in its cells. The server learns them only
    /// in steps of 2^16.
    pub fn private(name: impl Into<String>, decimals: u32, largest: u128) -> Self {
        Self { is_private: true, ..Self::new(name, decimals, largest) }
    }

    pub(super) fn unit(&self) -> Rational {
        Decimal { units: 1, places: self.decimals }.into()
    }

    /// The largest magnitude that is encrypted.
    pub(super) fn range<T: Unit>(&self) -> f64 {
        (self.largest.max(1) as f64).next_up() * 2f64.powi(T::shift(self))
    }

    /// What an encrypted 1 stands for.
    pub(super) fn factor<T: Unit>(&self) -> Rational {
        self.unit() * Rational::from(BigInt::from(2)).pow(-T::shift(self))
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
    fn from_weight(weight: &BigInt) -> Option<Self>;
    fn to_rational(self) -> Option<Rational>;
}

impl Unit for i128 {
    fn shift(_: &Column) -> i32 {
        0
    }

    fn from_cell(units: i128, _: i32) -> Self {
        units
    }

    fn from_weight(weight: &BigInt) -> Option<Self> {
        weight.to_i64().map(Into::into)
    }

    fn to_rational(self) -> Option<Rational> {
        Some(BigInt::from(self).into())
    }
}

impl Unit for f64 {
    fn shift(column: &Column) -> i32 {
        APPROXIMATE_BITS - column.largest.max(1).ilog2() as i32
    }

    fn from_cell(units: i128, shift: i32) -> Self {
        units as f64 * 2f64.powi(shift)
    }

    fn from_weight(weight: &BigInt) -> Option<Self> {
        weight.to_f64().filter(|weight| weight.is_finite())
    }

    fn to_rational(self) -> Option<Rational> {
        use num_traits::float::FloatCore;
        let (mantissa, exponent, sign) =
            FloatCore::is_finite(self).then(|| self.integer_decode())?;
        let power = Rational::from(BigInt::from(2)).pow(exponent.into());
        Some(power * BigInt::from(mantissa) * BigInt::from(sign))
    }
}
