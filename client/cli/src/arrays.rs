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

/// Whether the first column is the one that pandas saves its row numbers in, and is not `wanted`.
fn has_row_numbers(table: &Table, wanted: &[&str]) -> bool {
    let [first, _, ..] = table.names() else { return false };
    ["", "Unnamed: 0"].contains(&first.as_str()) && !wanted.contains(&first.as_str())
}

/// The table in `bytes`. The features' `names` help to find its header, if that spells them alike.
fn read_table(bytes: Vec<u8>, reading: Reading, names: &[&str]) -> hearth_table::Result<Table> {
    if names.is_empty() {
        return reading.table(bytes, names);
    }
    match reading.clone().table(bytes.clone(), names) {
        Err(error) if error.unmatched_name.is_some() && error.fixes.is_empty() => {
            reading.table(bytes, &[])
        }
        outcome => outcome,
    }
}

/// The columns of these `names`, or else all of them in order.
fn from_table(table: &Table, names: Option<&[&str]>) -> anyhow::Result<Examples> {
    // A first example that was taken for the header would shift every prediction.
    ensure!(
        !table.names().iter().all(|name| name.parse::<f64>().is_ok())
            || are_numbered(table.names()),
        "its first row has numbers, where the columns' names belong; add a row of names"
    );
    let first = usize::from(has_row_numbers(table, names.unwrap_or_default()));
    let header = &table.names()[first..];
    let places = match names {
        Some(names) => find_features(header, names)?,
        None => (0..header.len()).collect(),
    };
    let indices = Vec::from_iter(places.into_iter().map(|place| first + place));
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
    names: Option<&[&str]>,
) -> anyhow::Result<Examples> {
    let bytes = reading::load(path).await?;
    let examples = match bytes.starts_with(npy::MAGIC) {
        true => npy::parse(&bytes),
        false => read_table(bytes, reading, names.unwrap_or_default())
            .map_err(Into::into)
            .and_then(|table| from_table(&table, names)),
    };
    examples.with_context(|| path.display().to_string())
}
