//! Finding rows that only the arithmetic shows to be totals.
//!
//! Plain data may be refused in one table of 1,000. That allowance is shared among the places where
//! a total is sought, in proportion to how often people put one there.

use super::chance::{self, Addends};
use super::series::Series;
use super::{Doubt, Verdict};

const ALLOWANCE: f64 = 0.001;

/// The shares of the allowance: for a total in the last row, in the first row, or in any other,
/// for subtotals below their groups, or above them, and for one subtotal among other rows.
const LAST_ROW: f64 = 0.6;
const FIRST_ROW: f64 = 0.15;
const OTHER_ROWS: f64 = 0.03;
const SUBTOTALS_BELOW: f64 = 0.15;
const SUBTOTALS_ABOVE: f64 = 0.05;
const LONE_SUBTOTAL: f64 = 0.02;

/// A lone subtotal is sought in tables of up to this many rows, which people arrange by hand.
const ARRANGED_ROWS: usize = 1000;

/// The most rows that a lone subtotal adds up.
const LONGEST_GROUP: usize = 12;

/// Casts doubt on those rows of data that are too unlikely to be sums by chance.
pub(super) fn judge(series: &[Series], verdicts: &mut [Verdict]) {
    let is_data = |&row: &u32| verdicts[row as usize] == Verdict::Data;
    let rows: Vec<_> = (0..verdicts.len() as u32).filter(is_data).collect();
    let order = rows.iter().map(|&row| row as usize);
    let mut doubtful = grand_totals(series, order.clone());
    doubtful.extend(subtotals(series, order.clone(), SUBTOTALS_BELOW));
    doubtful.extend(subtotals(series, order.rev(), SUBTOTALS_ABOVE));
    if rows.len() <= ARRANGED_ROWS {
        doubtful.extend(lone_subtotals(series, &rows));
    }
    for row in doubtful {
        verdicts[row] = Verdict::Doubtful(Doubt::Sum);
    }
}

/// The rows that are the sum of all others.
fn grand_totals(
    series: &[Series],
    rows: impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone,
) -> Vec<usize> {
    let mut shares = Vec::new();
    shares.extend(rows.clone().next_back().map(|row| (row, LAST_ROW)));
    shares.extend(rows.clone().next().map(|row| (row, FIRST_ROW)));
    for series in series {
        let largest = rows.clone().max_by_key(|&row| series.addend(row).abs());
        let sum: i128 = rows.clone().map(|row| series.addend(row)).sum();
        let is_about_half =
            |&row: &usize| (sum - 2 * series.addend(row)).abs() <= rows.len() as i128;
        let is_new = |row: &usize| shares.iter().all(|(known, _)| known != row);
        let candidate = largest.filter(is_about_half).filter(is_new);
        shares.extend(candidate.map(|row| (row, OTHER_ROWS / rows.len() as f64)));
    }
    let is_unlikely = |&(total, share): &(usize, f64)| {
        let others = |series: &Series| {
            let mut addends = Addends::default();
            rows.clone().filter(|&row| row != total).for_each(|row| addends.add(series.get(row)));
            addends
        };
        let addends: Vec<_> = series.iter().map(others).collect();
        chance::of_row(series, &addends, total) < share * ALLOWANCE
    };
    shares.into_iter().filter(is_unlikely).map(|(row, _)| row).collect()
}

/// The rows that are the sum of the few directly above them, whatever stands above those.
fn lone_subtotals(series: &[Series], rows: &[u32]) -> Vec<usize> {
    let allowed = LONE_SUBTOTAL * ALLOWANCE / (rows.len() * LONGEST_GROUP) as f64;
    let is_unlikely = |&place: &usize| {
        let mut group = vec![Addends::default(); series.len()];
        rows[..place].iter().rev().take(LONGEST_GROUP).any(|&above| {
            add_row(&mut group, series, above as usize);
            chance::of_row(series, &group, rows[place] as usize) < allowed
        })
    };
    (0..rows.len()).filter(is_unlikely).map(|place| rows[place] as usize).collect()
}

/// Adds the row's number in each column to that column's addends in `group`.
fn add_row(group: &mut [Addends], series: &[Series], row: usize) {
    group.iter_mut().zip(series).for_each(|(addends, series)| addends.add(series.get(row)));
}

/// The longest chain from the start of `order` that is too unlikely, in which each row is the sum
/// of those since the last.
fn subtotals(series: &[Series], order: impl Iterator<Item = usize>, share: f64) -> Vec<usize> {
    let mut group = vec![Addends::default(); series.len()];
    let mut group_rows = 0.0;
    let mut chain = Vec::new();
    let mut chain_chance = 1.0;
    let mut unlikely_links = 0;
    for row in order {
        // The group could have had any length k. Weights of 1 / (k (k − 1)) add up to one.
        let lengths: f64 = group_rows * (group_rows - 1.0);
        let chance = chance::of_row(series, &group, row) * lengths.max(2.0);
        if chance < 1.0 {
            chain.push(row);
            // Each link was also free to be the chain's last.
            chain_chance *= 2.0 * chance;
            if chain_chance < share * ALLOWANCE {
                unlikely_links = chain.len();
            }
            group.fill(Addends::default());
            group_rows = 0.0;
        } else {
            add_row(&mut group, series, row);
            group_rows += 1.0;
        }
    }
    chain.truncate(unlikely_links);
    chain
}
