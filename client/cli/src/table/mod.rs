//! Expressions over tables: `eval`, and its steps apart for many contributors.

pub mod contributions;
pub mod eval;
pub mod keygen;
pub mod manage;
mod print;

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, ensure};
use hearth_client::Tolerance;
use hearth_client::planner::{Choice, Collection, Column};
use hearth_schemes::formula::{Decimal, to_text};

use crate::input::read;
use crate::sheet::{Mark, Numbers, Sheet};
use crate::target::Target;

/// No real argument holds it, so it can hide an expression's leading minus from the parser.
const SHIELD: char = '\0';

#[derive(clap::Args)]
struct Planning {
    /// bgv, bfv, ckks or paillier [default: an exact one]
    #[arg(long, value_name = "S")]
    scheme: Option<Choice>,
    /// Print the plan, its sizes and what the server would learn, and send nothing
    #[arg(long)]
    explain: bool,
}

#[derive(clap::Args)]
struct Precision {
    /// Under ckks, the error to accept, as a share of the answer
    #[arg(long, default_value_t = Tolerance::RTOL)]
    rtol: f64,
    /// Under ckks, the error to accept beyond that
    #[arg(long, default_value_t = Tolerance::ATOL)]
    atol: f64,
}

impl Precision {
    fn tolerance(&self) -> hearth_client::Result<Tolerance> {
        Tolerance::new(self.rtol, self.atol)
    }
}

#[derive(clap::Args)]
struct Reading {
    /// What stands before the decimals [default: what the cells show]
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,
}

/// Makes an argument like `-x^2` pass for an expression, and not for flags.
pub fn shield(argument: OsString) -> OsString {
    match argument.to_str().and_then(|text| Some((text, text.strip_prefix('-')?))) {
        Some((text, rest)) if !rest.is_empty() && !rest.starts_with('-') => {
            format!("{SHIELD}{text}").into()
        }
        _ => argument,
    }
}

pub fn unshield(argument: &str) -> Result<String, std::convert::Infallible> {
    Ok(argument.trim_start_matches(SHIELD).into())
}

/// Each cell in units of its column's last decimal.
fn to_cells(
    sheet: &Sheet,
    indices: &[usize],
    numbers: &Numbers,
    columns: &[Column],
) -> anyhow::Result<Vec<Vec<Option<i128>>>> {
    if let Some(row) = numbers.totals_row {
        eprintln!("hearth: warning: row {row} looks like a total, and counts as any other row");
    }
    let units = |cell: Decimal, &Column { decimals, largest, .. }: &Column| {
        let text = || to_text(&cell.into());
        ensure!(
            cell.places <= decimals,
            "{} has more decimals than the column's {decimals}",
            text()
        );
        let units = cell.units_at(decimals).with_context(|| {
            format!("{} has too many digits beside the column's decimals", text())
        })?;
        let limit = || to_text(&Decimal { units: largest as i128, places: decimals }.into());
        ensure!(
            units.unsigned_abs() <= largest,
            "{} is outside the column's range of ±{}",
            text(),
            limit()
        );
        Ok(units)
    };
    let convert = |((cells, column), &index): ((&Vec<Option<Decimal>>, &Column), &usize)| {
        let cell = |(cell, &row): (&Option<Decimal>, _)| {
            cell.map(|cell| units(cell, column))
                .transpose()
                .with_context(|| sheet.place(row, index))
        };
        cells.iter().zip(&numbers.rows).map(cell).collect()
    };
    numbers.columns.iter().zip(columns).zip(indices).map(convert).collect()
}

async fn open_collection(target: &Target, path: &Path) -> anyhow::Result<Collection> {
    target.check_lasts()?;
    Collection::from_bytes(&read(path).await?).with_context(|| path.display().to_string())
}
