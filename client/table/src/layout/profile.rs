//! What each column mostly holds, from a sample of the rows.

use super::remark::Remark;
use crate::Options;
use crate::cell::Content;
use crate::grid::{Cell, Grid, Row};

const SAMPLED_ROWS: usize = 1000;

pub(crate) struct Profile {
    columns: Vec<ColumnProfile>,
    /// The user's markers of a missing value.
    markers: Vec<String>,
    /// How many of the rows have a value, and how many of those a space after every delimiter.
    valued_rows: usize,
    spaced_rows: usize,
}

#[derive(Default)]
struct ColumnProfile {
    numbers: usize,
    other_values: usize,
    texts: usize,
    /// The looks of a remark that the column's text also has in rows of data.
    usual_remarks: Vec<Remark>,
}

impl Profile {
    /// Samples `rows` evenly. Rows of one cell may be remarks, and do not count.
    pub fn sample(grid: &Grid, header: usize, rows: &[u32], options: &Options) -> Self {
        let width = grid.row(header).extent();
        let columns = std::iter::repeat_with(Default::default).take(width).collect();
        let mut profile =
            Self { columns, markers: options.na.clone(), valued_rows: 0, spaced_rows: 0 };
        for &index in rows.iter().step_by(rows.len().div_ceil(SAMPLED_ROWS).max(1)) {
            let row = grid.row(index as usize);
            let is_remark = Remark::of(row.cell(0).text()) == Some(Remark::Announced);
            if (width == 1 || row.filled().nth(1).is_some()) && !is_remark {
                profile.count(row);
            }
        }
        profile
    }

    fn count(&mut self, row: Row) {
        let contents: Vec<_> = row.cells().map(|cell| self.content(cell)).collect();
        let has_value = contents.iter().any(|it| it.is_value());
        let is_spaced = reads_as_prose(row);
        self.valued_rows += usize::from(has_value);
        self.spaced_rows += usize::from(has_value && is_spaced);
        let is_data = self.width() > 1 && !is_spaced && (has_value || row.extent() == self.width());
        for ((column, content), cell) in self.columns.iter_mut().zip(contents).zip(row.cells()) {
            match content {
                Content::Number => column.numbers += 1,
                Content::Date | Content::Boolean => column.other_values += 1,
                Content::Text => column.texts += 1,
                Content::Empty | Content::Missing => {}
            }
            if let Some(remark) = Remark::of(cell.text()).filter(|_| is_data)
                && !column.usual_remarks.contains(&remark)
            {
                column.usual_remarks.push(remark);
            }
        }
    }

    /// How many columns there are, up to the last that has a name.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn content(&self, cell: Cell) -> Content {
        Content::of(cell, &self.markers)
    }

    pub fn holds_numbers(&self, column: usize) -> bool {
        let is_most = |it: &ColumnProfile| it.numbers >= (it.texts + it.other_values).max(1);
        self.columns.get(column).is_some_and(is_most)
    }

    /// Whether the column mostly holds numbers, dates or booleans.
    pub fn holds_values(&self, column: usize) -> bool {
        self.columns.get(column).is_some_and(|it| it.numbers + it.other_values >= it.texts.max(1))
    }

    /// Whether most rows of data have a space after every delimiter, as padded amounts give them.
    pub fn is_spaced(&self) -> bool {
        2 * self.spaced_rows > self.valued_rows
    }

    /// Whether the column holds text at least as often as numbers.
    pub fn holds_text(&self, column: usize) -> bool {
        self.columns.get(column).is_some_and(|it| it.texts >= it.numbers.max(1))
    }

    /// Whether the column holds text and nothing else.
    pub fn holds_only_text(&self, column: usize) -> bool {
        self.columns.get(column).is_some_and(|it| it.texts > 0 && it.numbers == 0)
    }

    /// Whether the row has a value, or a marker of a missing one, in a column of values.
    pub fn has_value(&self, row: Row) -> bool {
        let is_value = |cell| self.content(cell) != Content::Text;
        row.filled().any(|(column, cell)| self.holds_values(column) && is_value(cell))
    }

    /// Whether the row has text in a column of values.
    pub fn has_stray_text(&self, row: Row) -> bool {
        let is_text = |cell| self.content(cell) == Content::Text;
        row.filled().any(|(column, cell)| self.holds_values(column) && is_text(cell))
    }

    /// How the cell looks like a remark, in a way that the column's data does not.
    pub fn remark(&self, column: usize, cell: Cell) -> Option<Remark> {
        let usual = self.columns.get(column).map_or(&[][..], |it| &it.usual_remarks);
        Remark::of(cell.text()).filter(|remark| !usual.contains(remark))
    }
}

/// Whether a space follows every delimiter, as it follows a comma in a sentence.
pub(super) fn reads_as_prose(row: Row) -> bool {
    row.extent() > 1 && row.filled().skip(1).all(|(_, cell)| cell.raw.starts_with(' '))
}
