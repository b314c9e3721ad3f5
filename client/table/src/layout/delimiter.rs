//! Finding what separates the cells of text.

use std::cmp::Reverse;

use super::header::{self, SEARCHED_ROWS};
use super::profile::reads_as_prose;
use crate::format::delimited::{Splitter, declared_delimiter};
use crate::grid::Grid;
use crate::{Delimiter, Limits, Options};

/// The delimiter is sought in this many bytes at the start of the text.
const TRIAL_BYTES: usize = 1 << 22;

/// The start of the text, split at one delimiter.
#[derive(Clone, Copy)]
struct Trial {
    delimiter: Delimiter,
    header_row: u32,
    /// How many of the wanted names the header has.
    found: usize,
    columns: usize,
    /// How many rows lie below the header, and how many of those have as many cells as it has.
    rows: usize,
    even_rows: usize,
    /// How many of those also put a space after the delimiter only if the header does.
    alike_rows: usize,
}

impl Trial {
    fn new(text: &str, delimiter: Delimiter, wanted: &[&str], options: &Options) -> Option<Self> {
        let columns = options.limits.columns.saturating_add(1);
        let mut grid = Grid::new(Limits { columns, ..options.limits });
        let splitter = Splitter { text, delimiter, is_verbatim: false };
        // The cells before a fault are evidence enough, and the final split reports it.
        if splitter.split_into(&mut grid, SEARCHED_ROWS).is_err() && grid.len() == 0 {
            grid.end_row(1).ok()?;
        }
        let header = header::find(&grid, wanted, options).ok();
        let is_given = options.header_row.is_some();
        let header = header.filter(|it| it.found > 0 || it.could_be_names || is_given);
        let index = header.map_or(0, |header| header.index);
        let mut rows = grid.rows().skip(index).filter(|row| !row.is_blank());
        let names = rows.next()?;
        let rows: Vec<_> = rows.collect();
        let even_rows = rows.iter().filter(|row| row.len == names.len);
        let is_prose = reads_as_prose(names);
        Some(Self {
            delimiter,
            header_row: names.number,
            found: header.map_or(0, |header| header.found),
            columns: names.len,
            rows: rows.len(),
            even_rows: even_rows.clone().count(),
            alike_rows: even_rows.filter(|&&row| reads_as_prose(row) == is_prose).count(),
        })
    }

    fn is_grid(&self) -> bool {
        self.columns > 1 && (self.found > 0 || self.even_rows > 0 || self.rows == 0)
    }
}

/// The delimiter that the user or the file declares, or else the one that shows the most of the
/// `wanted` names and the most regular rows.
pub(crate) fn find(text: &str, wanted: &[&str], options: &Options) -> Delimiter {
    if let Some(declared) = options.delimiter.or_else(|| declared_delimiter(text)) {
        return declared;
    }
    let start = &text[..text.floor_char_boundary(TRIAL_BYTES)];
    let fills_start = |it: &Delimiter| start.bytes().all(|at| [it.0, b'\r', b'\n'].contains(&at));
    if let Some(bare) = Delimiter::COMMON.into_iter().find(fills_start) {
        return bare;
    }
    let trial = |delimiter| Trial::new(start, delimiter, wanted, options);
    let grids: Vec<_> =
        Delimiter::COMMON.into_iter().filter_map(trial).filter(Trial::is_grid).collect();
    let Some(best) = grids
        .iter()
        .max_by_key(|it| (it.found, it.alike_rows, it.even_rows, Reverse(it.header_row)))
    else {
        return Delimiter::NONE;
    };
    // In `pay, net;n` above `1,5;2`, a comma would show the name `pay`, and cut its numbers in two.
    let is_rival = |other: &&Trial| {
        best.delimiter == Delimiter::COMMA
            && other.header_row == best.header_row
            && other.even_rows >= best.even_rows.max(1)
    };
    let best = grids.iter().rfind(is_rival).unwrap_or(best);
    match trial(Delimiter::NONE) {
        Some(whole) if whole.found > best.found => Delimiter::NONE,
        _ => best.delimiter,
    }
}
