//! Reading an array of examples, from a `.npy` file or from a table.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use hearth_client::model::{Examples, find_column};
use hearth_table::{Table, Values};
use npyz::{DType, Deserialize, NpyFile, Order, TypeChar};

use crate::reading::{self, Reading};

const NPY_MAGIC: &[u8] = b"\x93NUMPY";

/// The values of a `.npy` file whose type is `T`, in row-major order.
fn values<T: Deserialize>(file: NpyFile<&[u8]>, widen: fn(T) -> f64) -> anyhow::Result<Vec<f64>> {
    let axes: Vec<_> = file.shape().iter().copied().zip(file.strides().to_vec()).collect();
    let order = file.order();
    let stored = file.data()?.map(|value| value.map(widen)).collect::<Result<Vec<_>, _>>();
    let stored = stored.context("the array is cut short")?;
    if order == Order::C {
        return Ok(stored);
    }
    let place = |index: u64| {
        let step = |(rest, place), &(length, stride): &(u64, u64)| {
            (rest / length, place + rest % length * stride)
        };
        axes.iter().rfold((index, 0), step).1 as usize
    };
    Ok((0..stored.len() as u64).map(|index| stored[place(index)]).collect())
}

fn from_npy(bytes: &[u8]) -> anyhow::Result<Examples> {
    let file = NpyFile::new(bytes).context("its header is damaged")?;
    let shape: Vec<_> = file.shape().iter().map(|&length| length as usize).collect();
    let size = shape.iter().fold(1usize, |size, &length| size.saturating_mul(length));
    ensure!(size <= bytes.len(), "the array is cut short");
    let DType::Plain(kind) = file.dtype() else { bail!("it holds records, and not numbers") };
    let values = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 8) => values::<f64>(file, f64::from),
        (TypeChar::Float, 4) => values::<f32>(file, f64::from),
        (TypeChar::Float, 2) => values::<npyz::half::f16>(file, f64::from),
        (TypeChar::Int, 8) => values::<i64>(file, |value| value as f64),
        (TypeChar::Int, 4) => values::<i32>(file, f64::from),
        (TypeChar::Int, 2) => values::<i16>(file, f64::from),
        (TypeChar::Int, 1) => values::<i8>(file, f64::from),
        (TypeChar::Uint, 8) => values::<u64>(file, |value| value as f64),
        (TypeChar::Uint, 4) => values::<u32>(file, f64::from),
        (TypeChar::Uint, 2) => values::<u16>(file, f64::from),
        (TypeChar::Uint, 1) => values::<u8>(file, f64::from),
        (TypeChar::Bool, 1) => values::<bool>(file, f64::from),
        _ => bail!("its type is {kind}; save real numbers, as with astype(float)"),
    };
    Ok(Examples::new(&shape, values?)?)
}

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

/// The columns of these `names`, or else all of them in order.
fn from_table(table: &Table, names: Option<&[&str]>) -> anyhow::Result<Examples> {
    // A first example that was taken for the header would shift every prediction.
    ensure!(
        !table.names().iter().all(|name| name.parse::<f64>().is_ok())
            || table.names().iter().zip(0..).all(|(name, index)| *name == index.to_string()),
        "its first row has numbers, where the columns' names belong; add a row of names"
    );
    let find = |name: &&str| find_column(table.names(), name).map_or_else(|| table.find(name), Ok);
    let indices: Vec<_> = match names {
        Some(names) => names.iter().map(find).collect::<Result<_, _>>()?,
        // pandas saves its row numbers in a first column that has no name.
        None => {
            let has_index =
                table.names().len() > 1 && ["", "Unnamed: 0"].contains(&&table.names()[0][..]);
            (usize::from(has_index)..table.names().len()).collect()
        }
    };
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
    let examples = match bytes.starts_with(NPY_MAGIC) {
        true => from_npy(&bytes),
        false => reading
            .table(bytes, names.unwrap_or_default())
            .map_err(Into::into)
            .and_then(|table| from_table(&table, names)),
    };
    examples.with_context(|| path.display().to_string())
}
