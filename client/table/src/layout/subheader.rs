//! Rows directly below a header that say more about its columns.

use super::Profile;
use crate::cell::{Content, DASHES};
use crate::grid::{Cell, Row};
use crate::{Error, Result};

/// Whether a row that follows a header numbers the columns, or gives their units.
pub(super) fn is_subheader(row: Row, profile: &Profile) -> Result<bool> {
    Ok(numbers_columns(row, profile)? || gives_units(row, profile)?)
}

fn is_bracketed(cell: Cell) -> bool {
    cell.text().starts_with(['(', '[']) && cell.text().ends_with([')', ']'])
}

/// The 3 of `3`, `(3)` or `(3)=(1)+(2)`, or of the `-3` that a spreadsheet makes of `(3)`.
fn column_number(cell: Cell) -> Option<usize> {
    cell.text().trim_start_matches(['(', '[', '-']).split([')', ']', '=']).next()?.parse().ok()
}

/// Whether the row is like `(1),(2),(3)`. Such cells can also be data.
fn numbers_columns(row: Row, profile: &Profile) -> Result<bool> {
    let cells = || row.filled().map(|(_, cell)| cell);
    if profile.width() < 2 || !cells().zip(1..).all(|(it, count)| column_number(it) == Some(count))
    {
        return Ok(false);
    }
    let are_bracketed = cells().all(is_bracketed);
    let replaces_text =
        cells().nth(1).is_some() && row.filled().any(|(column, _)| profile.holds_text(column));
    match (are_bracketed, replaces_text) {
        (true, true) => Ok(true),
        (false, false) => Ok(false),
        _ => Err(Error::doubtful_row(row.number, "may only number the columns")),
    }
}

/// Whether the row is like `,(EUR),[kg],$000`, or like `,-,-` for columns that have no unit.
fn gives_units(row: Row, profile: &Profile) -> Result<bool> {
    let cells = || row.filled().map(|(_, cell)| cell);
    let digits = |cell: Cell| cell.text().replace(|char: char| !char.is_ascii_digit(), "");
    let is_dash = |cell: Cell| DASHES.contains(&cell.raw);
    let has_label = !row.cell(0).text().is_empty();
    if profile.width() > 1 && cells().all(is_dash) {
        return match has_label {
            true => Err(Error::doubtful_row(row.number, "has only dashes, as for units")),
            false => Ok(true),
        };
    }
    let is_unit = |cell: Cell| {
        let is_scale = ["000", "1000"].contains(&&*digits(cell));
        let is_named = is_bracketed(cell) && digits(cell).len() <= 1;
        profile.content(cell) == Content::Text && (is_named || is_scale)
    };
    let may_be_amount = |cell: Cell| !has_label && is_bracketed(cell) && digits(cell) == "1000";
    if !cells().all(|cell| is_unit(cell) || is_dash(cell) || may_be_amount(cell)) {
        return Ok(false);
    }
    match cells().any(is_unit) {
        true => Ok(profile.has_stray_text(row)),
        false if cells().all(is_dash) => Ok(false),
        false => Err(Error::doubtful_row(row.number, "may only say that amounts are in thousands")),
    }
}
