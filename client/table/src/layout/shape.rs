//! Refusing lines of text whose cells may have slipped into other columns.

use super::Layout;
use crate::cell::Content;
use crate::grid::{Grid, Row};
use crate::{Delimiter, Error, Fix, Options, Result};

/// A row may lack its last cells, if those that it has suit their columns. It may have more cells
/// than the header, if they are empty and the first row has as many.
pub(super) fn check(
    grid: &Grid,
    layout: &Layout,
    delimiter: Delimiter,
    options: &Options,
) -> Result<()> {
    let profile = &layout.profile;
    let expected = grid.row(layout.header).len;
    let mut first_len = None;
    for &index in &layout.rows {
        let row = grid.row(index as usize);
        if options.skip_rows.contains(row.number) || options.keep_rows.contains(row.number) {
            continue;
        }
        let is_padded = row.len == *first_len.get_or_insert(row.len) && row.extent() <= expected;
        if row.len > expected && !is_padded {
            return Err(miscounted(row, expected, "; quote any cell that holds the delimiter"));
        }
        let is_stray_number = |(column, cell)| {
            profile.holds_only_text(column) && profile.content(cell) == Content::Number
        };
        // Under runs of spaces, an empty cell leaves no trace of where it was.
        let may_have_slipped = || {
            delimiter == Delimiter::SPACE
                || profile.has_stray_text(row)
                || row.filled().any(is_stray_number)
        };
        if row.len < profile.width() && may_have_slipped() {
            return Err(miscounted(row, expected, "").with([Fix::KeepRows(row.number.into())]));
        }
        let unnamed = row.cell(profile.width());
        if delimiter == Delimiter::COMMA && profile.content(unnamed) == Content::Number {
            return Err(Error::invalid(format!(
                "row {}, column {}: a number has no column; name that, or quote any cell that holds a comma",
                row.number,
                profile.width() + 1
            )));
        }
    }
    Ok(())
}

fn miscounted(row: Row, expected: usize, advice: &str) -> Error {
    let Row { number, len, .. } = row;
    let column = len.min(expected) + 1;
    let cause = format!("the header has {expected} cells, and this row {len}{advice}");
    Error::invalid(format!("row {number}, column {column}: {cause}"))
        .with([Fix::SkipRows(number.into())])
}
