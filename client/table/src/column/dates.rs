//! A column of dates, in the one order of day, month and year that all of the table's dates allow.

use chrono::NaiveDate;

use crate::cell::{DASHES, WrittenDate, is_missing};
use crate::error::excerpt;
use crate::{DateOrder, Fix, Result, Table};

/// The first year that is suggested for years of two digits.
const SUGGESTED_FIRST_YEAR: i32 = 1950;

impl Table {
    /// A column's dates. A cell with a time other than midnight is refused.
    pub fn dates(&self, column: usize) -> Result<Vec<Option<NaiveDate>>> {
        let orders = self.date_orders(column);
        self.read_cells(column, |row, cell| {
            let text = cell.text();
            if is_missing(text, &self.options.na) || DASHES.contains(&text) {
                return Ok(None);
            }
            let refuse = |cause| self.refuse(row, column, format!("{} {cause}", excerpt(text)));
            let date = WrittenDate::parse(text);
            let date = date.ok_or_else(|| self.misfit(row, column, text, "a date"))?;
            let first_year = match self.options.first_year {
                Some(year) => year,
                None if date.has_short_year() => {
                    let fix = Fix::FirstYear(SUGGESTED_FIRST_YEAR);
                    return Err(refuse("has a year of two digits").with([fix]));
                }
                None => SUGGESTED_FIRST_YEAR,
            };
            let evident = date.evident_order().filter(|&order| {
                date.fits(order) && !(date.has_short_year() && self.options.dates.is_some())
            });
            let orders = evident.as_ref().map_or(&orders[..], std::slice::from_ref);
            let mut readings = orders.iter().filter_map(|&order| date.read(order, first_year));
            let reading = readings.next();
            let reading =
                reading.ok_or_else(|| refuse("has its day and month in another order"))?;
            match readings.all(|other| other == reading) {
                true => Ok(Some(reading)),
                false => Err(refuse("could be more than one date")
                    .with(orders.iter().copied().map(Fix::Dates))),
            }
        })
    }

    /// The orders that are still possible, once the column and then its neighbours have been seen.
    fn date_orders(&self, column: usize) -> Vec<DateOrder> {
        if let Some(order) = self.options.dates {
            return vec![order];
        }
        let own = self.orders_that_fit(column, DateOrder::ALL.into());
        if own.len() == 1 {
            return own;
        }
        let is_neighbour = |&other: &usize| {
            other != column
                && self.profile.holds_values(other)
                && !self.profile.holds_numbers(other)
        };
        let mut shared = own.clone();
        for other in (0..self.names().len()).filter(is_neighbour) {
            let theirs = self.orders_that_fit(other, DateOrder::ALL.into());
            shared.retain(|order| theirs.contains(order));
        }
        let is_dotted = self.written_dates(column).all(|date| date.is_dotted);
        match shared.len() {
            0 => own,
            _ if is_dotted && shared.contains(&DateOrder::DayFirst) => vec![DateOrder::DayFirst],
            _ => shared,
        }
    }

    /// Those of `orders` that fit the column's dates. A date that contradicts the earlier ones is
    /// passed over, to be refused in its own row.
    fn orders_that_fit(&self, column: usize, mut orders: Vec<DateOrder>) -> Vec<DateOrder> {
        for date in self.written_dates(column) {
            if orders.iter().any(|&order| date.fits(order)) {
                orders.retain(|&order| date.fits(order));
            }
            if orders.len() == 1 {
                break;
            }
        }
        orders
    }

    /// The column's dates that do not show their order by themselves.
    fn written_dates(&self, column: usize) -> impl Iterator<Item = WrittenDate> {
        let dates = self.cells(column).filter_map(|(_, cell)| WrittenDate::parse(cell.text()));
        dates.filter(|date| date.evident_order().is_none())
    }
}
