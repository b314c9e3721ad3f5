//! Splitting text into rows.

use anyhow::ensure;
use csv::{ReaderBuilder, StringRecord};

/// The text holds none, so this keeps each line whole.
pub const NO_DELIMITER: u8 = 0;

pub struct Row<'a> {
    /// Counted from 1, as an editor does.
    pub number: u64,
    record: StringRecord,
    source: &'a str,
}

impl Row<'_> {
    pub fn len(&self) -> usize {
        self.record.len()
    }

    /// Quotes that follow a space are still quotes.
    pub fn cell(&self, index: usize) -> &str {
        let cell = self.record.get(index).unwrap_or_default().trim();
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).map_or(cell, str::trim)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.cell(index))
    }

    /// The cells up to the last one that is not empty.
    pub fn filled(&self) -> usize {
        (0..self.len()).rposition(|index| !self.cell(index).is_empty()).map_or(0, |last| last + 1)
    }

    /// The reader lets a stray quote swallow the rows that follow it.
    pub fn check_quotes(&self) -> anyhow::Result<()> {
        let is_closed =
            |cell: &str| self.source.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        let is_cut_off = |cell: &str| {
            let before = self.source.strip_suffix(cell).and_then(|rest| rest.strip_suffix('"'));
            before.is_some() && self.source.matches('"').count() % 2 == 1
        };
        let unclosed = self.record.iter().position(|cell| cell.contains('\n') && !is_closed(cell));
        let unclosed =
            unclosed.or(self.record.iter().position(|cell| !cell.is_empty() && is_cut_off(cell)));
        let column = unclosed.map_or(0, |index| index + 1);
        ensure!(unclosed.is_none(), "row {}, column {column}: a quote is not closed", self.number);
        Ok(())
    }
}

/// All but the blank ones. A line of just `""` is a row with one empty cell.
pub fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row<'_>> {
    let mut reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let next = move || {
        let (start, mut record) = (reader.position().clone(), StringRecord::new());
        // Valid text from memory, in rows of any length, cannot fail to be read.
        reader.read_record(&mut record).ok().filter(|&is_read| is_read)?;
        let source = text.get(start.byte() as usize..reader.position().byte() as usize)?;
        let blank_lines = source.len() - source.trim_start_matches('\n').len();
        Some(Row { number: start.line() + blank_lines as u64, record, source })
    };
    let is_empty_cell = move |row: &Row| delimiter == NO_DELIMITER && row.source.trim() == "\"\"";
    std::iter::from_fn(next).filter(move |row| row.filled() > 0 || is_empty_cell(row))
}
