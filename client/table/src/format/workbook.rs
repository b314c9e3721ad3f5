//! One sheet of an `.xlsx`, `.xls` or `.ods` workbook.

use std::borrow::Cow;
use std::io::Cursor;

use calamine::{CellType, Data, DataRef, Ods, Range, Reader, SheetType, SheetVisible, Sheets};
use calamine::{Xls, XlsOptions, Xlsx};
use hearth_schemes::formula::find_name;

use super::ZIP;
use super::archive::{self, Zipped};
use super::guard::{self, guarded};
use crate::cell::Content;
use crate::grid::{Cell, Grid};
use crate::{Error, Fix, Limits, Options, Result};

const KIND: &str = "a workbook";

/// The most cells in an `.xlsx` sheet, empty ones before a row's last included.
const XLSX_CELLS: usize = 50_000_000;

/// The most cells in an `.xls` or `.ods` workbook, which `calamine` holds whole.
const WHOLE_BOOK_CELLS: usize = 5_000_000;

/// The most bytes of text in those cells. A workbook can repeat a long text at no cost in size.
const TEXT_BYTES: u32 = 250_000_000;

/// Spreadsheets show and export this many significant digits. The rest are binary rounding.
const DIGITS: usize = 15;

struct Workbook<'a> {
    sheets: Sheets<Cursor<&'a [u8]>>,
    limits: Limits,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    guard::damaged(KIND, cause)
}

/// The sheet that `options` names, or else the only visible one that has data.
pub(crate) fn read(bytes: &[u8], options: &Options) -> Result<Grid> {
    guarded(KIND, || {
        let mut workbook = Workbook::open(bytes, &options.limits)?;
        let Some(wanted) = &options.sheet else { return workbook.only_sheet() };
        let names = workbook.sheets.sheet_names();
        match find_name(&names, wanted) {
            Ok(index) => workbook.sheet(&names[index]),
            Err(_) => Err(choose_among(format!("it has no sheet {wanted:?}"), names)),
        }
    })
}

fn choose_among(cause: String, names: Vec<String>) -> Error {
    Error::invalid(cause).with(names.into_iter().map(Fix::Sheet))
}

/// A sheet of notes has neither two rows with a number, nor two rows with several cells.
fn has_data(sheet: &Grid) -> bool {
    let is_number = |(_, cell): (usize, Cell)| Content::of(cell, &[]) == Content::Number;
    let mut wide_rows = sheet.rows().filter(|row| row.filled().nth(1).is_some());
    wide_rows.nth(1).is_some() || sheet.rows().skip(1).any(|row| row.filled().any(is_number))
}

impl<'a> Workbook<'a> {
    fn open(bytes: &'a [u8], file_limits: &Limits) -> Result<Self> {
        let limited_to = |cells: usize| Limits {
            cells: cells.min(file_limits.cells),
            bytes: TEXT_BYTES.min(file_limits.bytes),
            ..*file_limits
        };
        let whole_book = limited_to(WHOLE_BOOK_CELLS);
        let file = Cursor::new(bytes);
        let sheets = if !bytes.starts_with(ZIP) {
            let mut options = XlsOptions::default();
            options.max_cells = whole_book.cells;
            Sheets::Xls(Xls::new_with_options(file, options).map_err(damaged)?)
        } else {
            match archive::inspect(bytes, file_limits, &whole_book)? {
                Zipped::Xlsx => Sheets::Xlsx(Xlsx::new(file).map_err(damaged)?),
                Zipped::Ods => Sheets::Ods(Ods::new(file).map_err(damaged)?),
            }
        };
        Ok(Self { sheets, limits: limited_to(XLSX_CELLS) })
    }

    fn only_sheet(&mut self) -> Result<Grid> {
        let mut best = Grid::new(self.limits);
        let mut best_has_data = false;
        let mut rivals = Vec::new();
        for sheet in self.sheets.sheets_metadata().to_vec() {
            if sheet.typ != SheetType::WorkSheet || sheet.visible != SheetVisible::Visible {
                continue;
            }
            let grid = self.sheet(&sheet.name)?;
            let has_data = has_data(&grid);
            if has_data && !best_has_data {
                rivals.clear();
            }
            if grid.len() > 0 && has_data >= best_has_data {
                rivals.push(sheet.name);
                best = grid;
                best_has_data = has_data;
            }
        }
        match rivals.len() {
            0 | 1 => Ok(best),
            count => Err(choose_among(format!("it has {count} sheets of data"), rivals)),
        }
    }

    fn sheet(&mut self, name: &str) -> Result<Grid> {
        let mut sheet = SheetBuilder { grid: Grid::new(self.limits), open_row: None };
        if let Sheets::Xlsx(workbook) = &mut self.sheets {
            let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
            while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
                match cell.value {
                    DataRef::Empty if cell.formula.is_some() => sheet.place_formula(cell.pos)?,
                    value => sheet.place(cell.pos, &value.into())?,
                }
            }
        } else {
            let values = self.sheets.worksheet_range(name).map_err(damaged)?;
            // The `.xls` format has no way to leave a formula's value out.
            let formulas = match &mut self.sheets {
                Sheets::Ods(workbook) => workbook.worksheet_formula(name).map_err(damaged)?,
                _ => Range::empty(),
            };
            let mut cells: Vec<_> = used_cells(&values).map(|(at, it)| (at, Some(it))).collect();
            cells.extend(used_cells(&formulas).map(|(position, _)| (position, None)));
            // The sort is stable, so a cell's value comes before its formula, and is kept.
            cells.sort_by_key(|&(position, _)| position);
            cells.dedup_by_key(|&mut (position, _)| position);
            for (position, value) in cells {
                match value {
                    Some(value) => sheet.place(position, value)?,
                    None => sheet.place_formula(position)?,
                }
            }
        }
        sheet.end_row()?;
        Ok(sheet.grid)
    }
}

/// A row and a column of a sheet, counted from 0.
type Position = (u32, u32);

fn used_cells<T: CellType>(range: &Range<T>) -> impl Iterator<Item = (Position, &T)> {
    let (top, left) = range.start().unwrap_or_default();
    range.used_cells().map(move |(row, column, it)| ((top + row as u32, left + column as u32), it))
}

/// Takes a sheet's cells in reading order. Rows with none are not kept.
struct SheetBuilder {
    grid: Grid,
    open_row: Option<u32>,
}

impl SheetBuilder {
    fn place(&mut self, position: Position, value: &Data) -> Result<()> {
        let text = text_of(value);
        if text.is_empty() {
            return Ok(());
        }
        self.move_to(position)?;
        let is_typed = matches!(value, Data::Int(_) | Data::Float(_));
        self.grid.push(Cell { raw: &text, is_typed })
    }

    /// Some programs save a formula without its value, which is not an empty cell.
    fn place_formula(&mut self, position: Position) -> Result<()> {
        self.move_to(position)?;
        self.grid.push_stand_in("=(a formula with no saved value)")
    }

    /// Adds the empty cells that come before `position`.
    fn move_to(&mut self, (row, column): Position) -> Result<()> {
        if Some(row) > self.open_row {
            self.end_row()?;
            self.open_row = Some(row);
        }
        if Some(row) < self.open_row || (column as usize) < self.grid.open_cells() {
            return Err(damaged("its cells are out of order"));
        }
        while self.grid.open_cells() < column as usize {
            self.grid.push(Cell::default())?;
        }
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        self.open_row.map_or(Ok(()), |row| self.grid.end_row(row.saturating_add(1)))
    }
}

fn text_of(value: &Data) -> Cow<'_, str> {
    match value {
        Data::String(text) => text.into(),
        Data::Float(number) if number.fract() != 0.0 => {
            let shown = format!("{number:.*e}", DIGITS - 1);
            shown.parse().unwrap_or(*number).to_string().into()
        }
        Data::Bool(truth) => if *truth { "TRUE" } else { "FALSE" }.into(),
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
            let sign = if time.as_f64() < 0.0 { "-" } else { "" };
            format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
                .into()
        }
        Data::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}").into(),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}").into()
            }
        },
        other => other.to_string().into(),
    }
}
