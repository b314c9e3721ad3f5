//! Finding the delimiter and the header, below any title.

use std::cmp::Reverse;

use anyhow::Context;
use hearth_schemes::formula::find_name;

use super::number::is_number;
use super::rows::{NO_DELIMITER, Row, rows};

/// The header is among this many rows.
const SEARCHED_ROWS: usize = 100;

/// The first rows under one delimiter.
struct Split<'a> {
    delimiter: u8,
    rows: Vec<Row<'a>>,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    split: &'a Split<'a>,
    index: usize,
    /// How many of the wanted names it has.
    found: usize,
}

impl Candidate<'_> {
    fn row(&self) -> &Row<'_> {
        &self.split.rows[self.index]
    }

    fn below(&self) -> &[Row<'_>] {
        &self.split.rows[self.index + 1..]
    }

    /// With no name to go by, a header is text, is as wide as the next row, and has several cells.
    fn rank(&self) -> impl Ord + use<> {
        let row = self.row();
        let is_even = self.below().first().is_some_and(|next| next.len() == row.len());
        let looks = [!row.cells().any(is_number), is_even, row.filled() > 1];
        (Reverse((self.found, (self.found == 0).then_some(looks))), row.number, Reverse(row.len()))
    }

    /// A title may hold a column's very name. No numbers then come before the real header. A name
    /// that is a number may also be a cell, so that header must be wider too.
    fn is_title_of(&self, later: &Self, has_numeric_name: bool) -> bool {
        let (own, other) = (self.row(), later.row());
        let mut between = self.below().iter().take_while(|row| row.number < other.number);
        (later.found == self.found && self.found > 0 && other.number > own.number)
            && !between.any(|row| row.cells().any(is_number))
            && (!has_numeric_name || own.filled() < other.filled())
    }

    /// Whether it has several cells, and there are rows below that all have as many.
    fn heads_a_grid(&self) -> bool {
        let width = self.row().len();
        width > 1 && !self.below().is_empty() && self.below().iter().all(|row| row.len() == width)
    }
}

/// The delimiter and the number of the row that show the most of the `wanted` names.
pub fn find(text: &str, wanted: &[&str]) -> anyhow::Result<(u8, u64)> {
    let declared = match text.lines().next().unwrap_or_default().trim_matches('"').as_bytes() {
        [b's', b'e', b'p', b'=', delimiter] => Some(vec![*delimiter]),
        _ => None,
    };
    let split = |delimiter| {
        let early = rows(text, delimiter).skip(declared.iter().len()).take(SEARCHED_ROWS);
        Split { delimiter, rows: early.collect() }
    };
    let splits: Vec<_> =
        declared.clone().unwrap_or(b",;\t".into()).into_iter().map(split).collect();
    let mut candidates = Vec::new();
    for split in &splits {
        candidates.extend(split.rows.iter().enumerate().map(|(index, row)| {
            let is_here = |name: &&&str| row.cells().any(|cell| find_name(&[cell], name).is_ok());
            Candidate { split, index, found: wanted.iter().filter(is_here).count() }
        }));
    }
    candidates.sort_by_cached_key(Candidate::rank);

    let has_numeric_name = wanted.iter().any(|name| is_number(name));
    let best = candidates
        .iter()
        .reduce(|best, next| if best.is_title_of(next, has_numeric_name) { next } else { best });
    let best = best.context("it is empty")?;
    // Commas also stand in names and in numbers, so they yield to a delimiter that makes a grid.
    let is_rival = |other: &&Candidate| {
        (best.split.delimiter == b',' && other.split.delimiter != b',')
            && (other.row().number == best.row().number && other.heads_a_grid())
    };
    let best = candidates.iter().find(is_rival).unwrap_or(best);
    let is_one_column = best.row().len() == 1 && declared.is_none();
    Ok((if is_one_column { NO_DELIMITER } else { best.split.delimiter }, best.row().number))
}
