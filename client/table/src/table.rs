//! A file's header and rows of data.

use std::collections::HashSet;
use std::sync::OnceLock;

use hearth_schemes::formula::{Names, fold_name};

use crate::column::MarkEvidence;
use crate::error::excerpt;
use crate::format::delimited::Splitter;
use crate::format::{self, Decoded, Format, parquet, workbook};
use crate::grid::{Cell, Grid, Row};
use crate::layout::header::SEARCHED_ROWS;
use crate::layout::{Layout, Profile, delimiter};
use crate::{Charset, Delimiter, Error, Fix, Note, Omission, Options, Result, totals};

/// Totals are sought in the wanted columns, and in this many from the left.
pub(crate) const CONTEXT_COLUMNS: usize = 16;

/// A table whose header and rows of data are known. Its columns are read one by one, so that a
/// fault in a column matters only to those who ask for it.
pub struct Table {
    pub(crate) grid: Grid,
    pub(crate) origin: Origin,
    pub(crate) options: Options,
    names: Names<Vec<String>>,
    /// The indices in `grid` of the rows of data.
    pub(crate) rows: Vec<u32>,
    pub(crate) profile: Profile,
    /// What each column shows of its decimal mark, once that has been needed.
    pub(crate) evidence: Vec<OnceLock<MarkEvidence>>,
    notes: Vec<Note>,
}

/// What a table's format adds to its grid.
pub(crate) enum Origin {
    Text {
        delimiter: Delimiter,
        encoding: Charset,
    },
    Workbook,
    /// `positions` are the file's columns that the grid has.
    Parquet {
        positions: Vec<usize>,
    },
}

impl Table {
    /// Reads a file's bytes. The header must have the `wanted` names, which may be none. If there
    /// are any, a Parquet file's other columns may be absent.
    pub fn read(bytes: Vec<u8>, wanted: &[&str], options: Options) -> Result<Self> {
        let (grid, origin) = read_grid(bytes, wanted, &options)?;
        let layout = match origin {
            Origin::Text { delimiter, .. } => {
                Layout::of_page(&grid, wanted, Some(delimiter), &options)?
            }
            Origin::Workbook => Layout::of_page(&grid, wanted, None, &options)?,
            Origin::Parquet { .. } => Layout::of_records(&grid, &options),
        };
        let Layout { header, rows: written_rows, mut omitted, profile } = layout;
        let header = grid.row(header);
        let header_number = header.number;
        let names: Vec<_> =
            header.cells().take(header.extent()).map(|cell| cell.text().to_owned()).collect();
        let evidence = names.iter().map(|_| OnceLock::new()).collect();
        let is_kept = |&index: &u32| !options.skip_rows.contains(grid.row(index as usize).number);
        let rows = written_rows.iter().copied().filter(is_kept).collect();
        let notes = Vec::new();
        let names = Names::new(names);
        let mut table = Self { grid, origin, options, names, rows, profile, evidence, notes };

        let columns = wanted.iter().map(|name| table.find(name)).collect::<Result<Vec<_>>>()?;
        let totals = totals::find(&table, &written_rows, &columns)?;
        table.rows.retain(|&index| !totals.contains(&table.grid.row(index as usize).number));
        omitted.extend(totals.into_iter().map(|number| (Omission::Total, number)));
        table.notes = Note::gather(omitted);
        if table.rows.is_empty() {
            let cause = format!("it has no rows of data below its header, row {header_number}");
            return Err(Error::invalid(cause));
        }
        Ok(table)
    }

    /// The columns' names, as the header has them.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The index of the column of this name. Spaces, letter case and Unicode forms may differ.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.names.find(name).map_err(|refusal| {
            let error =
                Error { unmatched_name: Some(name.into()), ..Error::invalid(refusal.message) };
            self.explain_absence(name, error)
        })
    }

    /// The index of the column of each of these `names`. No column stands for two of them.
    pub fn find_each(&self, names: &[impl AsRef<str>]) -> Result<Vec<usize>> {
        names.iter().try_for_each(|name| self.find(name.as_ref()).map(drop))?;
        self.names.find_each(names).map_err(|refusal| Error::invalid(refusal.message))
    }

    /// Whether the header was found by its cells, and so might be a row of data.
    pub fn is_header_inferred(&self) -> bool {
        self.options.header_row.is_none() && !matches!(self.origin, Origin::Parquet { .. })
    }

    /// Adds to `error` the likely reasons why a column is not among the names.
    fn explain_absence(&self, name: &str, mut error: Error) -> Error {
        let folded = fold_name(name);
        let is_name = |text: &str| fold_name(text) == folded;
        if self.names.iter().any(|name| is_name(name)) {
            return error;
        }
        let has_name = |row: &Row| row.cells().any(|cell| is_name(cell.text()));
        let elsewhere = self.grid.rows().take(SEARCHED_ROWS).find(has_name);
        if !matches!(self.origin, Origin::Parquet { .. }) {
            error.fixes.extend(elsewhere.map(|row| Fix::HeaderRow(row.number)));
        }
        if let ([line], Some(Delimiter::NONE)) = (&self.names[..], self.delimiter())
            && line.split([' ', '"']).any(is_name)
        {
            error.fixes.push(Fix::Delimiter("space"));
        }
        match self.names.iter().any(|name| self.may_be_garbled(name)) {
            true => self.doubt_encoding(error),
            false => error,
        }
    }

    /// Whether `text` would read otherwise if the file's encoding was guessed wrongly.
    pub(crate) fn may_be_garbled(&self, text: &str) -> bool {
        let Origin::Text { encoding, .. } = self.origin else { return false };
        let is_legacy = encoding.0.output_encoding() != encoding_rs::UTF_8;
        self.options.encoding.is_none() && (is_unreadable(text) || is_legacy && !text.is_ascii())
    }

    /// Adds to `error` how the file's bytes were read, and the way to change that.
    pub(crate) fn doubt_encoding(&self, mut error: Error) -> Error {
        if let Origin::Text { encoding, .. } = self.origin {
            error.cause += &format!(" (the file was read as {encoding})");
            error.fixes.insert(0, Fix::Encoding);
        }
        error
    }

    /// Which rows were left out, and why. Blank rows, and those that the user skips, are not listed.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The number in the file of each row of data, counted from 1.
    pub fn row_numbers(&self) -> impl ExactSizeIterator<Item = u32> {
        self.rows.iter().map(|&index| self.grid.row(index as usize).number)
    }

    /// Changes how numbers are rounded, without reading the file again.
    pub fn set_rounding(&mut self, places: Option<u32>) {
        self.options.round = places;
    }

    /// A refusal of the cell in the row of this number, which names the row and the column.
    pub fn refuse(&self, row: u32, column: usize, cause: impl std::fmt::Display) -> Error {
        let position = match &self.origin {
            Origin::Parquet { positions } => positions[column],
            _ => column,
        };
        let name = excerpt(&self.names[column]);
        Error::invalid(format!("row {row}, column {} ({name}): {cause}", position + 1))
    }

    pub(crate) fn delimiter(&self) -> Option<Delimiter> {
        match self.origin {
            Origin::Text { delimiter, .. } => Some(delimiter),
            _ => None,
        }
    }

    /// A column's cells, each with the number of its row.
    pub(crate) fn cells(&self, column: usize) -> impl ExactSizeIterator<Item = (u32, Cell<'_>)> {
        self.rows.iter().map(move |&index| {
            let row = self.grid.row(index as usize);
            (row.number, row.cell(column))
        })
    }
}

/// Whether `text` has a character that nobody types.
pub(crate) fn is_unreadable(text: &str) -> bool {
    text.contains(['\0', char::REPLACEMENT_CHARACTER])
}

fn read_grid(bytes: Vec<u8>, wanted: &[&str], options: &Options) -> Result<(Grid, Origin)> {
    let (format, bytes) = format::open(bytes, options)?;
    match format {
        Format::Text => {
            let Decoded { text, encoding, .. } = format::decode(&bytes, options.encoding);
            let delimiter = delimiter::find(&text, wanted, options);
            let splitter = Splitter { text: &text, delimiter, is_verbatim: false };
            Ok((splitter.split(options.limits)?, Origin::Text { delimiter, encoding }))
        }
        Format::Workbook => Ok((workbook::read(&bytes, options)?, Origin::Workbook)),
        Format::Parquet => {
            let wanted: HashSet<_> = wanted.iter().map(|name| fold_name(name)).collect();
            let (grid, positions) = parquet::read(bytes, options.limits, |position, name| {
                wanted.is_empty() || position < CONTEXT_COLUMNS || wanted.contains(&fold_name(name))
            })?;
            Ok((grid, Origin::Parquet { positions }))
        }
    }
}
