//! Finding the rows that repeat the sum of other rows.
//!
//! A row is left out only if both its label and its numbers say that it is a total. If only one of
//! them does, and that is unlikely to be chance, the table is refused.

mod chance;
mod label;
mod labelled;
mod series;
mod tally;
mod unlabelled;

use std::collections::{BTreeMap, BTreeSet};

use self::series::{Role, Series};
use crate::table::CONTEXT_COLUMNS;
use crate::{Error, Fix, Result, Rows, Table};

/// The most rows that a refusal offers to skip or keep one by one.
const LISTED: usize = 50;

/// Why a row may be a total.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Doubt {
    /// Its label says so, and its numbers do not.
    Label,
    /// Its numbers say so, and its label does not.
    Sum,
    /// Its label and its place say that it is a mean or the like.
    Statistic,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Data,
    Total,
    Doubtful(Doubt),
}

/// The numbers of the rows that are totals. `written_rows` are the table's rows, with those that
/// the user skips. `wanted` are the columns that will be read.
pub(crate) fn find(table: &Table, written_rows: &[u32], wanted: &[usize]) -> Result<BTreeSet<u32>> {
    let options = &table.options;
    let is_examined = |column: &usize| *column < CONTEXT_COLUMNS || wanted.contains(column);
    let columns: Vec<_> = (0..table.names().len()).filter(is_examined).collect();

    let mut findings = examine(table, &table.rows, &columns, wanted, &options.keep_rows);
    // A total was made from the rows as they were written, whichever the user now skips or keeps.
    let skips = written_rows.len() > table.rows.len();
    let keeps = !options.keep_rows.ranges().is_empty();
    let none_kept = Rows::default();
    let views = [(skips || keeps, &none_kept), (skips && keeps, &options.keep_rows)];
    for (_, kept) in views.into_iter().filter(|&(is_new, _)| is_new) {
        for (number, verdict) in examine(table, written_rows, &columns, wanted, kept) {
            if verdict == Verdict::Total {
                findings.insert(number, verdict);
            } else {
                findings.entry(number).or_insert(verdict);
            }
        }
    }
    let is_settled = |row| options.skip_rows.contains(row) || options.keep_rows.contains(row);
    findings.retain(|&number, _| !is_settled(number));

    let doubts = findings.iter().filter_map(|(&number, verdict)| match verdict {
        Verdict::Doubtful(doubt) => Some((number, *doubt)),
        _ => None,
    });
    match doubts.collect::<Vec<_>>()[..] {
        [] => Ok(findings.into_keys().collect()),
        ref doubts => Err(refusal(doubts)),
    }
}

/// The numbers in `columns` that can show a total. A serial column cannot: its third number is the
/// sum of the first two. It serves only if it may hold the very amounts that are sought.
fn read_series(table: &Table, rows: &[u32], columns: &[usize], wanted: &[usize]) -> Vec<Series> {
    let role = |column| match wanted {
        [] => Role::Open,
        _ if wanted.contains(&column) => Role::Wanted,
        _ => Role::Context,
    };
    let numeric = columns.iter().filter(|&&column| table.profile.holds_numbers(column));
    let read = |&column: &usize| (column, Series::read(table, rows, column, role(column)));
    let mut all: Vec<_> = numeric.map(read).collect();
    if all.iter().any(|(_, series)| !series.is_serial) {
        all.retain(|(column, series)| {
            !series.is_serial || series.role == Role::Wanted && *column > 0
        });
    }
    all.into_iter().map(|(_, series)| series).collect()
}

/// The verdict on each of `rows` that is not plain data, by its number.
fn examine(
    table: &Table,
    rows: &[u32],
    columns: &[usize],
    wanted: &[usize],
    kept: &Rows,
) -> BTreeMap<u32, Verdict> {
    let series = read_series(table, rows, columns, wanted);
    if series.is_empty() || rows.len() < 2 {
        return BTreeMap::new();
    }
    let labels = label::read(table, rows, columns, kept);
    let (mut verdicts, has_grand_total) = labelled::judge(&series, &labels);
    // A grand total that adds up vouches for every other row.
    if !has_grand_total {
        unlabelled::judge(&series, &mut verdicts);
    }
    let numbers = rows.iter().map(|&index| table.grid.row(index as usize).number);
    numbers.zip(verdicts).filter(|&(_, verdict)| verdict != Verdict::Data).collect()
}

fn refusal(doubts: &[(u32, Doubt)]) -> Error {
    let (first, doubt) = doubts[0];
    let cause = match doubt {
        Doubt::Label => "is labelled as a total, but is not the sum of the rows beside it",
        Doubt::Sum => "is the sum of other rows, so it may be a total",
        Doubt::Statistic => "is labelled as a summary of the other rows",
    };
    let alike = || doubts.iter().filter(|it| it.1 == doubt).map(|it| it.0);
    let others = match alike().count() - 1 {
        0 => String::new(),
        1 => "; so is 1 more row".into(),
        count => format!("; so are {count} more rows"),
    };
    let listed: Rows = alike().take(LISTED).collect();
    let kept = match alike().skip(LISTED).last() {
        Some(last) => [first..=last].into_iter().collect(),
        None => listed.clone(),
    };
    Error::invalid(format!("row {first} {cause}{others}"))
        .with([Fix::SkipRows(listed), Fix::KeepRows(kept)])
}
