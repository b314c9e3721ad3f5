//! A Parquet file's flat columns. Lists, maps and structs are not read.

mod values;

use parquet::basic::{Compression, Type};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};

use self::values::ColumnCursor;
use super::guard::{self, guarded};
use crate::grid::{Cell, Grid};
use crate::{Error, Limits, Result};

const KIND: &str = "Parquet";

/// Columns are read side by side, in batches of about this many cells.
const BATCH_CELLS: usize = 1 << 14;

type File = SerializedFileReader<bytes::Bytes>;

fn damaged(cause: impl std::fmt::Display) -> Error {
    guard::damaged(KIND, cause)
}

/// A grid of the columns that `is_needed` accepts by position and name, and their positions. The
/// names are its first row, so rows have the numbers that they would have in a CSV file.
pub(crate) fn read(
    bytes: Vec<u8>,
    limits: Limits,
    is_needed: impl Fn(usize, &str) -> bool,
) -> Result<(Grid, Vec<usize>)> {
    guarded(KIND, || {
        let file = File::new(bytes.into()).map_err(damaged)?;
        let schema = file.metadata().file_metadata().schema_descr();
        let mut grid = Grid::new(limits);
        let mut leaves = Vec::new();
        let mut positions = Vec::new();
        for (leaf, column) in schema.columns().iter().enumerate() {
            let position = schema.get_column_root_idx(leaf);
            let name = schema.get_column_root(leaf).name();
            if positions.last() != Some(&position) && is_needed(position, name) {
                let is_flat = column.path().parts().len() == 1 && column.max_rep_level() == 0;
                grid.push(Cell::untyped(name))?;
                leaves.push(is_flat.then_some(leaf));
                positions.push(position);
            }
        }
        grid.end_row(1)?;
        measure(&file, &leaves, &limits)?;
        for group in 0..file.num_row_groups() {
            read_group(&file, group, &leaves, &mut grid)?;
        }
        Ok((grid, positions))
    })
}

/// Refuses a file that is past a limit, before its cells take any memory.
fn measure(file: &File, leaves: &[Option<usize>], limits: &Limits) -> Result<()> {
    let groups = file.metadata().row_groups();
    let rows = groups.iter().map(|group| group.num_rows() as u64).fold(1, u64::saturating_add);
    limits.check_rows(rows)?;
    limits.check_cells(rows * leaves.len() as u64)?;
    let mut declared_bytes = 0u64;
    let mut text_bytes = 0;
    for (index, group) in groups.iter().enumerate() {
        for &leaf in leaves.iter().flatten() {
            let chunk = group.column(leaf);
            check_codec(chunk)?;
            let size = chunk.uncompressed_size() as u64;
            declared_bytes = declared_bytes.saturating_add(size);
            limits.check_bytes(declared_bytes)?;
            // Some cell is past the limit if their mean is, even with half allowed for overhead.
            limits.check_cell_bytes(size / (group.num_rows() as u64 + 1) / 2)?;
            // A dictionary can repeat a long text at no cost in size.
            if chunk.column_type() == Type::BYTE_ARRAY {
                let mut cursor = ColumnCursor::open(file, index, leaf)?;
                while cursor.advance(BATCH_CELLS)? > 0 {
                    text_bytes += cursor.text_bytes();
                    limits.check_bytes(text_bytes)?;
                }
            }
        }
    }
    Ok(())
}

fn check_codec(chunk: &ColumnChunkMetaData) -> Result<()> {
    match chunk.compression() {
        Compression::BROTLI(_) | Compression::LZO => Err(Error::invalid(
            "it is compressed with Brotli or LZO; save it with Snappy, Zstandard, LZ4 or gzip",
        )),
        _ => Ok(()),
    }
}

fn read_group(file: &File, group: usize, leaves: &[Option<usize>], grid: &mut Grid) -> Result<()> {
    let open = |leaf: &Option<usize>| leaf.map(|leaf| ColumnCursor::open(file, group, leaf));
    let mut cursors =
        leaves.iter().map(|leaf| open(leaf).transpose()).collect::<Result<Vec<_>>>()?;
    let mut remaining = file.metadata().row_group(group).num_rows() as usize;
    let mut text = String::new();
    while remaining > 0 {
        let batch = remaining.min(BATCH_CELLS.div_ceil(leaves.len().max(1)));
        for cursor in cursors.iter_mut().flatten() {
            if cursor.advance(batch)? != batch {
                return Err(damaged("a column has too few rows"));
            }
        }
        for _ in 0..batch {
            for cursor in &mut cursors {
                match cursor {
                    Some(cursor) => cursor.push_next(grid, &mut text)?,
                    None => grid.push_stand_in("(a list, a map or a struct)")?,
                }
            }
            grid.end_row(grid.len() as u32 + 1)?;
        }
        remaining -= batch;
    }
    Ok(())
}
