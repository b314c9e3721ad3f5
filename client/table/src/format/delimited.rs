//! Splitting text into rows and cells.

use csv::{ByteRecord, ReaderBuilder};

use crate::grid::{Cell, Grid};
use crate::{Delimiter, Error, Limits, Result};

/// Text, and how to split it.
#[derive(Clone, Copy)]
pub(crate) struct Splitter<'a> {
    pub text: &'a str,
    pub delimiter: Delimiter,
    /// Whether a quote that follows a space is part of the cell. Otherwise it opens the cell.
    pub is_verbatim: bool,
}

/// The delimiter that a first line of `sep=;` declares, as Excel understands it.
pub(crate) fn declared_delimiter(text: &str) -> Option<Delimiter> {
    let line = text.split(['\n', '\r']).next()?;
    line.trim_matches('"').strip_prefix("sep=")?.parse().ok()
}

impl Splitter<'_> {
    pub fn split(self, limits: Limits) -> Result<Grid> {
        let mut grid = Grid::new(limits);
        self.split_into(&mut grid, usize::MAX)?;
        Ok(grid)
    }

    /// Adds rows to `grid` until it has `most`. An empty line is not a row.
    pub fn split_into(self, grid: &mut Grid, most: usize) -> Result<()> {
        let bytes = self.text.as_bytes();
        let mut reader = ReaderBuilder::new()
            .delimiter(self.delimiter.0)
            .has_headers(false)
            .flexible(true)
            .from_reader(bytes);
        let line_end = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
        let count_lines = |part: &str| part.bytes().filter(|&byte| byte == line_end).count() as u32;
        let declares = declared_delimiter(self.text).is_some();

        let mut record = ByteRecord::new();
        let mut start = 0;
        let mut line = 1;
        let mut number = 0;
        while grid.len() < most && reader.read_byte_record(&mut record).map_err(Error::invalid)? {
            let end = reader.position().byte() as usize;
            let source = self.text.get(start..end).unwrap_or_default();
            let content = source.trim_start_matches(['\n', '\r']);
            let empty_lines = count_lines(&source[..source.len() - content.len()]);
            number = (line + empty_lines).max(number + 1);
            line += count_lines(source);
            start = end;
            if number == 1 && declares {
                continue;
            }
            // The text was split at ASCII bytes, so each field is UTF-8.
            let fields = record.iter().map(|field| str::from_utf8(field).unwrap_or_default());
            if content.contains('"') {
                check_quotes(fields.clone(), content, number)?;
            }
            // A spreadsheet may save any number of rows of bare delimiters. Their cells are not kept.
            if !self.is_verbatim && record.len() > 1 && record.as_slice().is_empty() {
                grid.limits.check_columns(record.len())?;
            } else {
                self.push_cells(fields, content, grid)?;
            }
            grid.end_row(number)?;
        }
        Ok(())
    }

    fn push_cells<'a>(
        self,
        mut fields: impl Iterator<Item = &'a str> + Clone,
        source: &str,
        grid: &mut Grid,
    ) -> Result<()> {
        let has_late_quote = !self.is_verbatim && source.contains(" \"");
        if self.delimiter == Delimiter::NONE && source.trim() == "\"\"" {
            // A table of one column has no other way to write an empty cell.
            return grid.push(Cell { raw: "", is_typed: true });
        }
        while let Some(field) = fields.next() {
            if has_late_quote && let Some((cell, taken)) = self.late_quoted(field, fields.clone()) {
                grid.push(Cell::untyped(&cell))?;
                fields.by_ref().take(taken).for_each(drop);
            } else if self.delimiter != Delimiter::SPACE || !field.is_empty() {
                grid.push(Cell::untyped(field))?;
            }
        }
        Ok(())
    }

    /// The `csv` crate takes a quote after a space for text, and splits `a, "b,c"` in three. If
    /// `field` opens such a cell, this returns the cell and how many `later` fields belong to it.
    fn late_quoted<'a>(
        self,
        field: &str,
        mut later: impl Iterator<Item = &'a str>,
    ) -> Option<(String, usize)> {
        let mut cell = field.strip_prefix(' ')?.trim_start().strip_prefix('"')?.to_owned();
        let mut taken = 0;
        let mut quotes = cell.matches('"').count();
        while quotes.is_multiple_of(2) {
            let next = later.next()?;
            cell.push(self.delimiter.0.into());
            cell.push_str(next);
            quotes += next.matches('"').count();
            taken += 1;
        }
        Some((cell.trim_end().strip_suffix('"')?.replace("\"\"", "\""), taken))
    }
}

/// The `csv` crate lets a stray quote swallow the rows after it, or the end of the file.
fn check_quotes<'a>(fields: impl Iterator<Item = &'a str>, source: &str, row: u32) -> Result<()> {
    let mut rest = source;
    for (column, field) in fields.enumerate() {
        let is_cut_off = || {
            let before = source.strip_suffix(field).and_then(|before| before.strip_suffix('"'));
            !field.is_empty() && before.is_some() && source.matches('"').count() % 2 == 1
        };
        let is_closed = if field.contains(['\n', '\r']) {
            let quoted = format!("\"{}\"", field.replace('"', "\"\""));
            rest.split_once(&quoted).inspect(|&(_, after)| rest = after).is_some()
        } else {
            !is_cut_off()
        };
        if !is_closed {
            let place = format!("row {row}, column {}", column + 1);
            return Err(Error::invalid(format!("{place}: a quote is not closed")));
        }
    }
    Ok(())
}
