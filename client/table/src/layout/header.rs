//! Finding the header, below any title.

use std::collections::{BTreeMap, HashSet};

use hearth_schemes::formula::fold_name;

use super::body::is_rule;
use crate::cell::{Content, is_year};
use crate::grid::{Cell, Grid, Row};
use crate::{Error, Fix, Options, Result};

/// The header is among this many rows.
pub(crate) const SEARCHED_ROWS: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub index: usize,
    /// How many of the wanted names it has.
    pub found: usize,
    /// Whether its only values are such as name columns: years, or a count from 0.
    pub could_be_names: bool,
}

/// A row that might be the header.
struct Candidate<'a> {
    header: Header,
    row: Row<'a>,
    /// Which run of rows it is in. Blank rows separate the runs.
    block: usize,
    /// The columns in which it has a wanted name.
    named_columns: Vec<usize>,
    has_values: bool,
    /// Whether the wanted names that it has are all numbers.
    has_only_numeric_names: bool,
}

/// The row that the user names; or else the one with the most of the `wanted` names; or else the
/// one that looks like a header.
pub(crate) fn find(grid: &Grid, wanted: &[&str], options: &Options) -> Result<Header> {
    let wanted: HashSet<_> = wanted.iter().map(|name| fold_name(name)).collect();
    if let Some(number) = options.header_row {
        let index = grid.rows().position(|row| row.number == number && !row.is_blank());
        let index = index.ok_or_else(|| Error::invalid(format!("row {number} has no cells")))?;
        return Ok(Candidate::new(grid, index, 0, &wanted).header);
    }
    let candidates = candidates(grid, &wanted, options);
    if candidates.is_empty() {
        return Err(Error::invalid("it is empty"));
    }
    if let Some(header) = by_names(&candidates) {
        return Ok(header);
    }
    let header = by_looks(&candidates, !wanted.is_empty())?;
    check_no_table_above(&candidates, grid.row(header.index))?;
    Ok(header)
}

/// Refuses to take an earlier table, with some of the `header`'s names, for a title.
fn check_no_table_above(candidates: &[Candidate], header: Row) -> Result<()> {
    let names: HashSet<_> = header.filled().map(|(_, cell)| cell.text()).collect();
    let is_name = |(_, cell): &(usize, Cell)| names.contains(cell.text());
    let above = &candidates[..candidates.partition_point(|it| it.row.number < header.number)];
    let starts_table = |pair: &&[Candidate]| {
        let mut shared = pair[0].row.filled().filter(is_name);
        !pair[0].has_values && shared.any(|(column, _)| is_value(pair[1].row.cell(column)))
    };
    let Some(pair) = above.windows(2).find(starts_table) else { return Ok(()) };
    let numbers = [pair[0].row.number, header.number];
    let cause = format!("rows {} and {} both look like a header", numbers[0], numbers[1]);
    Err(Error::invalid(cause).with(numbers.map(Fix::HeaderRow)))
}

fn candidates<'a>(
    grid: &'a Grid,
    wanted: &HashSet<String>,
    options: &Options,
) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::new();
    let mut block = 0;
    let mut previous = 0;
    for (index, row) in grid.rows().enumerate().take(SEARCHED_ROWS) {
        if row.is_blank() {
            continue;
        }
        block += usize::from(row.number > previous + 1);
        previous = row.number;
        if !options.skip_rows.contains(row.number) && !is_rule(row) {
            candidates.push(Candidate::new(grid, index, block, wanted));
        }
    }
    candidates
}

fn is_value(cell: Cell) -> bool {
    matches!(Content::of(cell, &[]), Content::Number | Content::Date)
}

impl<'a> Candidate<'a> {
    fn new(grid: &'a Grid, index: usize, block: usize, wanted: &HashSet<String>) -> Self {
        let row = grid.row(index);
        let cells = row.filled().filter(|_| !wanted.is_empty());
        let folded = cells.map(|(column, cell)| (column, fold_name(cell.text())));
        let (named_columns, found): (Vec<_>, HashSet<_>) =
            folded.filter(|(_, name)| wanted.contains(name)).unzip();
        let mut values = row.cells().filter(|&cell| is_value(cell)).map(Cell::text).peekable();
        let has_values = values.peek().is_some();
        let is_count = index == 0
            && row.filled().enumerate().all(|(count, (_, cell))| cell.text().parse() == Ok(count));
        let could_be_names = is_count || values.all(is_year);
        Self {
            header: Header { index, found: found.len(), could_be_names },
            row,
            block,
            named_columns,
            has_values,
            has_only_numeric_names: found.iter().all(|name| is_value(Cell::untyped(name))),
        }
    }

    /// Whether the wanted names in it are only cells under one of the rows `above`.
    fn is_data(&self, above: &[Self]) -> bool {
        let mut block = above.iter().rev().take_while(|other| other.block == self.block);
        (self.has_only_numeric_names || !self.header.could_be_names)
            && block
                .any(|other| !other.has_values && other.row.filled().count() >= self.row.extent())
    }

    /// A title may hold a column's very name. No data then comes before the `later` header.
    fn is_title_of(&self, later: &Self, between: &[Self]) -> bool {
        let is_wider = later.row.extent() > self.row.extent();
        let is_data = |other: &Self| {
            let is_as_wide = other.row.extent() >= self.row.extent() && other.row.extent() > 1;
            !is_wider && other.block == self.block && (other.has_values || is_as_wide)
        };
        let texts = |row: Row<'a>| row.filled().map(|(column, cell)| (column, cell.text()));
        let repeats = texts(self.row).eq(later.row.filled().map(|(at, cell)| (at, cell.text())));
        let has_value_under_name = |other: &Self| {
            self.named_columns.iter().any(|&column| is_value(other.row.cell(column)))
        };
        later.header.could_be_names
            && !repeats
            && (is_wider || !later.has_only_numeric_names)
            && !between.iter().any(|other| is_data(other) || has_value_under_name(other))
    }
}

fn by_names(candidates: &[Candidate]) -> Option<Header> {
    let mut best: Option<usize> = None;
    for (index, candidate) in candidates.iter().enumerate() {
        let found = candidate.header.found;
        if found == 0 || candidate.is_data(&candidates[..index]) {
            continue;
        }
        let is_better = best.is_none_or(|best| {
            let earlier = &candidates[best];
            found > earlier.header.found
                || found == earlier.header.found
                    && earlier.is_title_of(candidate, &candidates[best + 1..index])
        });
        if is_better {
            best = Some(index);
        }
    }
    best.map(|best| candidates[best].header)
}

/// The extent that accounts for the most cells.
fn table_width(candidates: &[Candidate]) -> usize {
    let mut cells = BTreeMap::new();
    for Candidate { row, .. } in candidates {
        *cells.entry(row.extent()).or_insert(0) += row.filled().count();
    }
    cells.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(extent, _)| extent)
}

/// A header spans the table, holds names, and starts a block of data. If `lacks_names`, the caller
/// will refuse the table anyway, and only needs a row to quote.
fn by_looks(candidates: &[Candidate], lacks_names: bool) -> Result<Header> {
    let width = table_width(candidates);
    let spans = |it: &&Candidate| it.row.extent() >= width && 2 * it.row.filled().count() >= width;
    let is_full = |it: &Candidate| it.row.filled().count() + 1 >= width;
    let mut spanning: Vec<_> = candidates.iter().filter(spans).collect();
    // A row of group names, or a title with a year, yields to names that have values below them.
    while let [first, second, third, ..] = spanning[..]
        && third.has_values
        && first.header.could_be_names
        && !second.has_values
        && (first.has_values || !is_full(first) && is_full(second))
    {
        spanning.remove(0);
    }
    let blocks: Vec<_> = spanning.chunk_by(|left, right| left.block == right.block).collect();
    let is_table = |block: &&&[&Candidate]| {
        block[0].header.could_be_names
            && block.len() > 1
            && block[1..].iter().all(|it| it.has_values)
    };
    // Details of an export, such as `Source,survey`, may form a block of their own above the table.
    let is_details = |block: &&&[&Candidate]| {
        !is_table(block) && block.len() <= 20 && block.iter().any(|it| !it.has_values)
    };
    let table = blocks.iter().find(|block| !is_details(block)).filter(is_table);
    let first = table.or(blocks.first()).map_or(&candidates[0], |block| block[0]);
    if first.header.could_be_names || lacks_names {
        return Ok(first.header);
    }
    let names = spanning.iter().find(|it| !it.has_values);
    let rows = names.into_iter().chain([&first]).map(|it| Fix::HeaderRow(it.row.number));
    let number = first.row.number;
    Err(Error::invalid(format!("it needs a header, and row {number} holds values")).with(rows))
}
