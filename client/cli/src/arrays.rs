//! Reading an array of examples, from a `.npy` file or from a table.

use std::path::Path;

use anyhow::{Context, ensure};
use hearth_client::model::{Examples, find_features};
use hearth_schemes::formula::are_numbered;
use hearth_table::{Table, Values};

use crate::npy;
use crate::reading::{self, Reading};

fn column(table: &Table, index: usize) -> anyhow::Result<Vec<f64>> {
    let cells: Vec<_> = match table.values(index) {
        Ok(Values::Booleans(cells)) => cells.into_iter().map(|cell| cell.map(f64::from)).collect(),
        _ => {
            let float = |number: hearth_table::Decimal| {
                format!("{}e-{}", number.units, number.places).parse().ok()
            };
            table.numbers(index)?.into_iter().map(|cell| cell.and_then(float)).collect()
        }
    };
    let filled = |(cell, row): (Option<f64>, u32)| {
        cell.ok_or_else(|| table.refuse(row, index, "a number is needed here"))
    };
    Ok(cells.into_iter().zip(table.row_numbers()).map(filled).collect::<Result<_, _>>()?)
}

/// The table in `bytes`. The features' `names` help to find its header. They may be an exporter's spellings,
/// so a header without them is no fault yet.
fn read_table(bytes: Vec<u8>, reading: Reading, names: &[&str]) -> hearth_table::Result<Table> {
    match reading.clone().table(bytes.clone(), names) {
        Err(error) if error.unmatched_name.is_some() && error.fixes.is_empty() => {
            reading.table(bytes, &[])
        }
        outcome => outcome,
    }
}

/// Refuses a header that may be the first example, whose loss would shift every answer.
fn check_header(table: &Table, names: &[&str]) -> anyhow::Result<()> {
    let header = table.names();
    let has_only_numbers = header.iter().all(|name| name.parse::<f64>().is_ok());
    let is_a_long_count = header.len() > 2 && are_numbered(header);
    let has_the_names = !names.is_empty() && table.find_each(names).is_ok();
    ensure!(
        !has_only_numbers || is_a_long_count || has_the_names || !table.is_header_inferred(),
        "its first row has only numbers; add a row of names, or if that is the header, use --header-row 1"
    );
    Ok(())
}

/// The columns for the features of these `names`, or with none, all of the data.
fn from_table(table: &Table, names: &[&str]) -> anyhow::Result<Examples> {
    check_header(table, names)?;
    let indices = find_features(table.names(), names)?;
    let columns =
        indices.iter().map(|&index| column(table, index)).collect::<anyhow::Result<Vec<_>>>()?;
    let rows = table.row_numbers().len();
    let values = (0..rows).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
    let names = indices.iter().map(|&index| table.names()[index].clone()).collect();
    Ok(Examples::new(&[rows, columns.len()], values)?.with_columns(names))
}

/// The examples in a file. If it is a table and the features have `names`, those choose its columns.
pub async fn read_examples(
    path: &Path,
    reading: Reading,
    names: &[&str],
) -> anyhow::Result<Examples> {
    let bytes = reading::load(path).await?;
    let examples = match bytes.starts_with(npy::MAGIC) {
        true => npy::parse(&bytes),
        false => read_table(bytes, reading, names)
            .map_err(Into::into)
            .and_then(|table| from_table(&table, names)),
    };
    examples.with_context(|| path.display().to_string())
}
