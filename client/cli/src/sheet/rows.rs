//! Splitting text into rows, and finding the header among them.

use std::cmp::Reverse;

use anyhow::{Context, ensure};
use csv::{ReaderBuilder, StringRecord};
use hearth_schemes::formula::find_name;

/// The header is among this many rows.
const SEARCHED_ROWS: usize = 100;

/// The text holds none, so this keeps each line whole.
const NO_DELIMITER: u8 = 0;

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
        let unclosed = self.record.iter().position(|cell| cell.contains('\n') && !is_closed(cell));
        let column = unclosed.map_or(0, |index| index + 1);
        ensure!(unclosed.is_none(), "row {}, column {column}: a quote is not closed", self.number);
        Ok(())
    }

    fn count_names(&self, wanted: &[&str]) -> usize {
        let is_here = |name: &&&str| self.cells().any(|cell| find_name(&[cell], name).is_ok());
        wanted.iter().filter(is_here).count()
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

/// The delimiter and the row that show the most of the `wanted` names.
pub fn find_header<'a>(text: &'a str, wanted: &[&str]) -> anyhow::Result<(u8, Row<'a>)> {
    let declared = match text.lines().next().unwrap_or_default().trim_matches('"').as_bytes() {
        [b's', b'e', b'p', b'=', delimiter] => Some(vec![*delimiter]),
        _ => None,
    };
    let candidates = declared.clone().unwrap_or(b",;\t".into()).into_iter().flat_map(|delimiter| {
        let early = rows(text, delimiter).skip(declared.iter().len()).take(SEARCHED_ROWS);
        early.map(move |row| (row.count_names(wanted), delimiter, row))
    });
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by_key(|(found, _, row)| {
        let hint = if *found == 0 { row.filled().min(2) } else { 0 };
        (Reverse((*found, hint)), row.number, Reverse(row.len()))
    });
    let mut candidates = candidates.into_iter();
    let (found, delimiter, row) = candidates.next().context("it is empty")?;
    // A title may be a column's very name. The header then comes straight after it.
    let next = rows(text, delimiter).find(|next| next.number > row.number).map(|next| next.number);
    let is_header = |other: &(usize, u8, Row)| {
        found > 0 && row.filled() == 1 && other.0 == found && Some(other.2.number) == next
    };
    let (_, delimiter, row) = candidates.find(is_header).unwrap_or((found, delimiter, row));
    Ok((if row.len() == 1 { NO_DELIMITER } else { delimiter }, row))
}
