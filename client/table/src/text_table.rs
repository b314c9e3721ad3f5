//! A table that is served back, with a header and with every cell as the file has it.

use std::borrow::Cow;

use hearth_schemes::formula::find_name;
use hearth_schemes::lookup::Records;

use crate::grid::{Grid, Row};
use crate::layout::header;
use crate::{Error, Fix, Note, Omission, Options, Result, Verbatim};

/// The rows below a header, none of whose cells is interpreted: `007` is not `7`, and a total is a row like
/// any other. Blank rows are left out, and a short row ends in empty cells.
///
/// Of the [`Options`], those of [`Verbatim`] apply, and the header's row and the rows to skip.
pub struct TextTable {
    grid: Grid,
    names: Vec<String>,
    /// The indices of the rows that are records.
    rows: Vec<u32>,
    notes: Vec<Note>,
}

impl TextTable {
    /// The most rows that [`Self::read`] is meant for. They take far less memory than typed ones.
    pub const MAX_ROWS: u32 = 250_000_000;

    /// Reads a file's bytes. Its header has all of the `wanted` names.
    pub fn read(bytes: Vec<u8>, wanted: &[&str], options: &Options) -> Result<Self> {
        let Verbatim(grid) = Verbatim::read(bytes, wanted, options)?;
        let header = header::find(&grid, wanted, options)?.index;
        let is_kept = |row: Row| !row.is_blank() && !options.skip_rows.contains(row.number);
        let titles = grid.rows().take(header).filter(|&row| is_kept(row));
        let omitted = Vec::from_iter(titles.map(|row| (Omission::Title, row.number)));

        let names = grid.row(header);
        let mut width = names.extent();
        let mut rows = Vec::new();
        for (index, row) in
            grid.rows().enumerate().skip(header + 1).filter(|&(_, row)| is_kept(row))
        {
            if row.len > width {
                width = width.max(row.extent());
            }
            if width > names.len {
                let cause = format!(
                    "row {} has {width} cells, and the header has {}",
                    row.number, names.len
                );
                return Err(Error::invalid(cause).with([Fix::SkipRows(row.number.into())]));
            }
            rows.push(index as u32);
        }
        let names = Vec::from_iter((0..width).map(|column| names.cell(column).text().to_owned()));
        for name in wanted {
            find_name(&names, name).map_err(|refusal| Error::invalid(refusal.message))?;
        }
        Ok(Self { grid, names, rows, notes: Note::gather(omitted) })
    }

    /// The rows that were left out unasked, but for blank ones.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}

impl Records for TextTable {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn count(&self) -> usize {
        self.rows.len()
    }

    fn cell(&self, record: usize, column: usize) -> Cow<'_, str> {
        self.grid.row(self.rows[record] as usize).cell(column).raw.into()
    }
}
