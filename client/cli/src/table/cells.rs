//! From a table's exact numbers to the fixed-point cells that the planner takes.

use hearth_client::planner::Column;
use hearth_schemes::formula::to_text;
use hearth_table::{Decimal, Fix, Result, Table};

/// The narrowest column that holds `numbers`. Its bounds are kept from the server.
pub fn infer_column(name: &str, numbers: &[Option<Decimal>]) -> Column {
    let decimals = numbers.iter().flatten().map(|number| number.places).max().unwrap_or(0);
    let units = numbers.iter().flatten().filter_map(|number| number.units_at(decimals));
    let largest = units.map(i128::unsigned_abs).max().unwrap_or(0);
    Column::private(name, decimals, largest)
}

/// The `numbers` of the table's column `index`, each in units of `column`'s last decimal.
pub fn to_units(
    table: &Table,
    index: usize,
    numbers: &[Option<Decimal>],
    column: &Column,
) -> Result<Vec<Option<i128>>> {
    let &Column { decimals, largest, .. } = column;
    let units = |number: Decimal, row| {
        let refuse =
            |cause: &str| table.refuse(row, index, format!("{} {cause}", to_text(&number.into())));
        match number.units_at(decimals) {
            Some(units) if units.unsigned_abs() <= largest => Ok(units),
            Some(_) => {
                let limit = Decimal { units: largest as i128, places: decimals };
                Err(refuse(&format!(
                    "is outside the column's range of ±{}",
                    to_text(&limit.into())
                )))
            }
            None if number.places > decimals => {
                let error = refuse(&format!("has more decimals than the column's {decimals}"));
                Err(error.with([Fix::Round(decimals)]))
            }
            None => Err(refuse("has too many digits beside the column's decimals")),
        }
    };
    let cells = numbers.iter().zip(table.row_numbers());
    cells.map(|(number, row)| number.map(|number| units(number, row)).transpose()).collect()
}
