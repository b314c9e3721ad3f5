//! A table that is served back, with a header and with every cell as the file has it.

use std::borrow::Cow;

use hearth_schemes::formula::Names;
use hearth_schemes::lookup::Records;
use hearth_schemes::units::counted;

use crate::format::Format;
use crate::grid::{Grid, Row};
use crate::layout::header;
use crate::{Delimiter, Error, Fix, Note, Omission, Options, Result, Verbatim};

/// The rows below a header, none of whose cells is interpreted: `007` is not `7`, and a total is a row like
/// any other. Blank rows are left out.
///
/// Of the [`Options`], those of [`Verbatim`] apply, and the header's row and the rows to skip.
pub struct TextTable {
    grid: Grid,
    names: Vec<String>,
    /// The indices of the rows that are records.
    rows: Vec<u32>,
    notes: Vec<Note>,
}

fn is_kept(row: Row, options: &Options) -> bool {
    !row.is_blank() && !options.skip_rows.contains(row.number)
}

impl TextTable {
    /// The most rows that [`Self::read`] is meant for. They take far less memory than typed ones.
    pub const MAX_ROWS: u32 = 250_000_000;

    /// Reads a file's bytes. Its header has all of the `wanted` names.
    pub fn read(bytes: Vec<u8>, wanted: &[&str], options: &Options) -> Result<Self> {
        let Verbatim(grid, format) = Verbatim::read(bytes, wanted, options)?;
        let header = header::find(&grid, wanted, options)?.index;
        let names = Vec::from_iter(grid.row(header).cells().map(|cell| cell.text().to_owned()));
        let mut table = Self::below(grid, format, header + 1, names, options)?;
        let names = Names::new(&table.names[..]);
        for name in wanted {
            names.find(name).map_err(|refusal| Error::invalid(refusal.message))?;
        }
        let titles = table.grid.rows().take(header).filter(|&row| is_kept(row, options));
        table.notes = Note::gather(titles.map(|row| (Omission::Title, row.number)).collect());
        Ok(table)
    }

    /// Reads the bytes of a file that has no header, and whose columns are to have these `names`.
    pub fn read_headless(bytes: Vec<u8>, names: Vec<String>, options: &Options) -> Result<Self> {
        let delimiter = options.delimiter.or((names.len() == 1).then_some(Delimiter::NONE));
        let Verbatim(grid, format) =
            Verbatim::read(bytes, &[], &Options { delimiter, ..options.clone() })?;
        Self::below(grid, format, 0, names, options)
    }

    /// The table whose records start at the `first` of a grid's rows. Its last columns may have no name, and
    /// are dropped if they have no cell either.
    fn below(
        grid: Grid,
        format: Format,
        first: usize,
        mut names: Vec<String>,
        options: &Options,
    ) -> Result<Self> {
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let mut width = named;
        let mut rows = Vec::new();
        for (index, row) in
            grid.rows().enumerate().skip(first).filter(|&(_, row)| is_kept(row, options))
        {
            if row.len > width {
                width = width.max(row.extent());
            }
            // In text, a short row may have been cut off, or have another delimiter.
            if width > names.len() || (row.len < named && format == Format::Text) {
                let cause = format!(
                    "row {} has {}, and the table has {}",
                    row.number,
                    counted(row.len as u64, "cell"),
                    counted(named as u64, "column")
                );
                return Err(Error::invalid(cause).with([Fix::SkipRows(row.number.into())]));
            }
            rows.push(index as u32);
        }
        names.truncate(width);
        Ok(Self { grid, names, rows, notes: Vec::new() })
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
