//! `hearth eval`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use hearth_client::Reason;
use hearth_client::planner::{Column, Plan, Size};
use hearth_schemes::formula::{Decimal, Formula, find_name};
use tokio::task::block_in_place;

use super::{Planning, Precision, Reading, print, to_cells, unshield};
use crate::input::read;
use crate::sheet::{Mark, Sheet};
use crate::target::Target;

#[derive(clap::Args)]
pub struct Options {
    /// A CSV file with a header row, or - for standard input
    file: PathBuf,
    /// Such as 'mean(salary)' or '"unit price" * amount'
    #[arg(required = true, value_name = "EXPR", value_parser = unshield)]
    expressions: Vec<String>,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    precision: Precision,
    #[command(flatten)]
    reading: Reading,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn describe(name: &str, cells: &[Option<Decimal>]) -> Column {
    let decimals = cells.iter().flatten().map(|cell| cell.places).max().unwrap_or(0);
    let units = cells.iter().flatten().filter_map(|cell| cell.units_at(decimals));
    let largest = units.map(i128::unsigned_abs).max().unwrap_or(0);
    Column::private(name, decimals, largest)
}

/// The columns, their cells, and each row's number in the file.
type Table = (Vec<Column>, Vec<Vec<Option<i128>>>, Vec<u64>);

/// The columns that the formulas name.
fn read_table(bytes: &[u8], formulas: &[Formula], mark: Option<Mark>) -> anyhow::Result<Table> {
    let mut wanted: Vec<_> =
        formulas.iter().flat_map(Formula::columns).map(|(_, name)| name).collect();
    wanted.sort_unstable();
    wanted.dedup();
    let (sheet, mut indices) = (Sheet::open(bytes, &wanted)?, Vec::new());
    for formula in formulas {
        for (at, name) in formula.columns() {
            let found = find_name(&sheet.names, name);
            indices
                .push(found.map_err(|refusal| formula.refuse(Reason::InvalidInput, at, refusal))?);
        }
    }
    indices.sort_unstable();
    indices.dedup();
    let numbers = sheet.numbers(&indices, mark)?;
    let columns = indices
        .iter()
        .zip(&numbers.columns)
        .map(|(&index, cells)| describe(&sheet.names[index], cells));
    let mut columns: Vec<_> = columns.collect();
    let mut cells = to_cells(&sheet, &indices, &numbers, &columns)?;
    // sum(1) counts rows, and names no column to count them in.
    if columns.is_empty() {
        (columns, cells) = (vec![Column::new("", 0, 0)], vec![vec![None; numbers.rows.len()]]);
    }
    Ok((columns, cells, numbers.rows))
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let Options { file, expressions, planning, precision, reading, json } = options;
    let formulas =
        expressions.iter().map(|text| Formula::parse(text)).collect::<Result<Vec<_>, _>>()?;
    let table = read_table(&read(&file).await?, &formulas, reading.decimal);
    let (columns, cells, row_numbers) = table.with_context(|| file.display().to_string())?;
    let choice = planning.scheme.unwrap_or_default();
    let plan = block_in_place(|| Plan::new(&expressions, &columns, Size::Table(&cells), choice))?;
    if planning.explain {
        return print::plan(&plan, json, output);
    }
    let plan = plan.with_tolerance(precision.tolerance()?);
    let outcomes = plan.evaluate(&target.connect().await?, &cells).await?;
    print::omissions(&outcomes, &row_numbers);
    print::outcomes(&outcomes, None, json, output)
}
