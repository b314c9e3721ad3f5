//! A column of exact decimals.

use crate::cell::{DASHES, Numeral, Unit, boolean, is_missing};
use crate::error::excerpt;
use crate::grid::Cell;
use crate::{Dash, Decimal, Error, Fix, Mark, Result, Table};

/// The decimals that are suggested for a number with too many.
const SUGGESTED_PLACES: u32 = 12;

/// The first cell that showed something about its column.
#[derive(Clone, Copy)]
struct Witness<'a> {
    row: u32,
    text: &'a str,
}

/// What a number stands for. The cells of one column must agree on it.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Amount,
    Percentage,
    Truth,
}

struct NumberReader<'a> {
    table: &'a Table,
    column: usize,
    mark: Mark,
    /// What a lone dash means if nothing shows it.
    dash: Option<Dash>,
    currency: Option<(&'static str, Witness<'a>)>,
    measure: Option<(Measure, Witness<'a>)>,
    /// The first 1, which may be an amount or stand for true.
    first_one: Option<Witness<'a>>,
}

impl Table {
    /// A column's exact numbers. A percentage is a fraction, and a boolean is 1 or 0.
    pub fn numbers(&self, column: usize) -> Result<Vec<Option<Decimal>>> {
        self.read_numbers(column, None)
    }

    /// A column's numbers, for a caller that only adds them up. A dash that could be zero or no
    /// value gives one sum either way, so it is not refused.
    pub fn addends(&self, column: usize) -> Result<Vec<Option<Decimal>>> {
        self.read_numbers(column, Some(Dash::Empty))
    }

    fn read_numbers(&self, column: usize, dash: Option<Dash>) -> Result<Vec<Option<Decimal>>> {
        let mark = self.mark(column)?;
        let mut reader = NumberReader {
            table: self,
            column,
            mark,
            dash,
            currency: None,
            measure: None,
            first_one: None,
        };
        self.read_cells(column, |row, cell| reader.read(row, cell))
    }
}

impl<'a> NumberReader<'a> {
    fn read(&mut self, row: u32, cell: Cell<'a>) -> Result<Option<Decimal>> {
        let options = &self.table.options;
        let text = cell.text();
        let witness = Witness { row, text };
        if is_missing(text, &options.na) {
            return Ok(None);
        }
        let Some(numeral) = Numeral::parse(cell) else {
            if DASHES.contains(&text) {
                return self.read_dash(row, cell);
            }
            let truth = boolean(text);
            let truth =
                truth.ok_or_else(|| self.table.misfit(row, self.column, text, "a number"))?;
            self.agree_on_measure(Measure::Truth, witness)?;
            return Ok(Some(Decimal { units: truth.into(), places: 0 }));
        };
        if !numeral.fits(self.mark) {
            return Err(self.table.wrong_mark(row, self.column, text, self.mark));
        }
        let Some(value) = numeral.value(self.mark, options.round) else {
            let cause = format!("{} has more than {} digits", excerpt(text), Decimal::MAX_PLACES);
            let can_round = numeral.value(self.mark, Some(SUGGESTED_PLACES)).is_some();
            let fix = can_round.then_some(Fix::Round(SUGGESTED_PLACES));
            return Err(self.table.refuse(row, self.column, cause).with(fix));
        };
        if let Some(Unit::Currency(currency)) = numeral.unit {
            self.agree_on_currency(currency, witness)?;
        }
        // Zero is the same in every measure, and 1 is also true.
        let is_true = text == "1" && self.measure.is_none_or(|(it, _)| it == Measure::Truth);
        if numeral.unit == Some(Unit::Percent) {
            if let Some(one) = self.first_one {
                self.agree_on_measure(Measure::Amount, one)?;
            }
            self.agree_on_measure(Measure::Percentage, witness)?;
        } else if is_true {
            self.first_one.get_or_insert(witness);
        } else if value.units != 0 {
            self.agree_on_measure(Measure::Amount, witness)?;
        }
        Ok(Some(value))
    }

    /// Accounts write zero as a dash, and statistics write a missing value so. Excel's accounting
    /// format leaves room for decimals after the dash.
    fn read_dash(&self, row: u32, cell: Cell) -> Result<Option<Decimal>> {
        let is_padded = cell.raw.starts_with(' ') && cell.raw.ends_with("  ");
        let is_accounting = is_padded || self.table.evidence(self.column).is_accounting;
        let shown = is_accounting.then_some(Dash::Zero);
        match self.table.options.dash.or(shown).or(self.dash) {
            Some(Dash::Zero) => Ok(Some(Decimal::default())),
            Some(Dash::Empty) => Ok(None),
            None => Err(self
                .table
                .refuse(row, self.column, "a dash may be zero, or no value")
                .with(Dash::ALL.map(Fix::Dash))),
        }
    }

    fn agree_on_currency(&mut self, currency: &'static str, witness: Witness<'a>) -> Result<()> {
        let (first, earlier) = *self.currency.get_or_insert((currency, witness));
        match first == currency {
            true => Ok(()),
            false => Err(self.disagreement(witness, earlier, "are in two currencies")),
        }
    }

    fn agree_on_measure(&mut self, measure: Measure, witness: Witness<'a>) -> Result<()> {
        let (first, earlier) = *self.measure.get_or_insert((measure, witness));
        if first == measure {
            return Ok(());
        }
        if first != Measure::Truth && measure != Measure::Truth {
            return Err(self.disagreement(witness, earlier, "are not both percentages"));
        }
        let word = if first == Measure::Truth { earlier } else { witness };
        Err(self.table.misfit(word.row, self.column, word.text, "a number like the others"))
    }

    fn disagreement(&self, witness: Witness, earlier: Witness, how: &str) -> Error {
        let cause = format!(
            "{}, and {} in row {}, {how}; write them alike",
            excerpt(witness.text),
            excerpt(earlier.text),
            earlier.row
        );
        self.table.refuse(witness.row, self.column, cause)
    }
}
