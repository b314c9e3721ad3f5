//! A file's cells as text, in rows of any length.

use crate::limits::out_of_memory;
use crate::{Limits, Result};

/// All cells lie end to end in one string, so a cell costs five bytes beside its text.
pub(crate) struct Grid {
    pub limits: Limits,
    text: String,
    /// Where each cell starts in `text`, and where the last one ends.
    cell_starts: Vec<u32>,
    is_typed: Vec<bool>,
    /// Where each row starts in `cell_starts`, and where the last one ends.
    row_starts: Vec<u32>,
    row_numbers: Vec<u32>,
    /// The row's index and the column of the first cell that only describes what the file has.
    first_stand_in: Option<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    grid: &'a Grid,
    first_cell: usize,
    /// How many cells the row has, empty ones included.
    pub len: usize,
    /// Counted from 1, as an editor or a spreadsheet does.
    pub number: u32,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Cell<'a> {
    /// The text with any spaces around it.
    pub raw: &'a str,
    /// Whether the file stores a number here. Its text then has a decimal point and no separators.
    /// An empty cell is typed if it was written on purpose, so that its row is not blank.
    pub is_typed: bool,
}

impl Grid {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            text: String::new(),
            cell_starts: vec![0],
            is_typed: Vec::new(),
            row_starts: vec![0],
            row_numbers: Vec::new(),
            first_stand_in: None,
        }
    }

    /// Adds a cell to the row that is being built.
    pub fn push(&mut self, cell: Cell) -> Result<()> {
        self.limits.check_cell_bytes(cell.raw.len() as u64)?;
        self.limits.check_bytes((self.text.len() + cell.raw.len()) as u64)?;
        self.limits.check_cells(self.cell_starts.len() as u64)?;
        self.limits.check_columns(self.open_cells() + 1)?;
        self.text.try_reserve(cell.raw.len()).map_err(out_of_memory)?;
        self.text.push_str(cell.raw);
        append(&mut self.cell_starts, self.text.len() as u32)?;
        append(&mut self.is_typed, cell.is_typed)
    }

    /// Adds a `description` in place of a value that has no text. No type reads it but text.
    pub fn push_stand_in(&mut self, description: &str) -> Result<()> {
        let place = (self.len(), self.open_cells());
        self.first_stand_in.get_or_insert(place);
        self.push(Cell::untyped(description))
    }

    /// The row and the column of the first cell that [`Self::push_stand_in`] added.
    pub fn first_stand_in(&self) -> Option<(Row<'_>, usize)> {
        self.first_stand_in.map(|(index, column)| (self.row(index), column))
    }

    /// How many cells the row that is being built has so far.
    pub fn open_cells(&self) -> usize {
        self.is_typed.len() - self.row_starts[self.len()] as usize
    }

    pub fn end_row(&mut self, number: u32) -> Result<()> {
        self.limits.check_rows(number.into())?;
        append(&mut self.row_starts, self.is_typed.len() as u32)?;
        append(&mut self.row_numbers, number)
    }

    pub fn len(&self) -> usize {
        self.row_numbers.len()
    }

    pub fn row(&self, index: usize) -> Row<'_> {
        let first_cell = self.row_starts[index] as usize;
        let len = self.row_starts[index + 1] as usize - first_cell;
        Row { grid: self, first_cell, len, number: self.row_numbers[index] }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.len()).map(|index| self.row(index))
    }
}

fn append<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    list.try_reserve(1).map_err(out_of_memory)?;
    list.push(item);
    Ok(())
}

impl<'a> Row<'a> {
    /// The cell in this column, which is empty past the row's end.
    pub fn cell(self, column: usize) -> Cell<'a> {
        if column >= self.len {
            return Cell::default();
        }
        let Grid { text, cell_starts, is_typed, .. } = self.grid;
        let index = self.first_cell + column;
        let raw = &text[cell_starts[index] as usize..cell_starts[index + 1] as usize];
        Cell { raw, is_typed: is_typed[index] }
    }

    pub fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        (0..self.len).map(move |column| self.cell(column))
    }

    /// The cells that are not empty, each with its column.
    pub fn filled(self) -> impl Iterator<Item = (usize, Cell<'a>)> {
        self.cells().enumerate().filter(|(_, cell)| !cell.text().is_empty())
    }

    /// How many cells there are up to the last one that is not empty.
    pub fn extent(self) -> usize {
        let last = (0..self.len).rposition(|column| !self.cell(column).text().is_empty());
        last.map_or(0, |last| last + 1)
    }

    pub fn is_blank(self) -> bool {
        self.cells().all(|cell| cell.text().is_empty() && !cell.is_typed)
    }
}

impl<'a> Cell<'a> {
    pub fn untyped(raw: &'a str) -> Self {
        Self { raw, is_typed: false }
    }

    /// The text without the spaces, padding and stray byte-order marks around it.
    pub fn text(self) -> &'a str {
        let bytes = self.raw.as_bytes();
        let is_visible = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_graphic);
        if is_visible(bytes.first()) && is_visible(bytes.last()) {
            return self.raw;
        }
        let padding = ['\0', '\u{1a}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{feff}'];
        self.raw.trim_matches(|char: char| char.is_whitespace() || padding.contains(&char))
    }
}
