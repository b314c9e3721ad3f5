//! Checking the sums of rows whose labels suggest a total.

use super::label::Label;
use super::series::{Series, adds_up};
use super::{Doubt, Verdict};

/// A total of subtotals may reach back over this many of them, or else over the whole table.
const NESTED_GROUPS: usize = 256;

/// A row that is labelled in part as a total, and is within one part in this many of the sum of
/// all others, is in doubt. Its parts may have changed since it was made.
const NEAR_PARTS: i128 = 50;

/// A mean is sought in this many rows below the data.
const FOOTER_ROWS: usize = 10;

/// The sums of some rows, column by column.
#[derive(Clone)]
struct Tally {
    sums: Vec<i128>,
    rows: usize,
}

/// How a row agrees with the sums of some other rows.
#[derive(Clone, Copy)]
struct Agreement {
    addends: usize,
    /// Whether it agrees in at least half of the columns where it has a number.
    is_broad: bool,
    /// Whether it agrees in a number other than zero.
    has_amount: bool,
}

impl Tally {
    fn of(series: &[Series], rows: impl Iterator<Item = usize>) -> Self {
        let mut tally = Self { sums: vec![0; series.len()], rows: 0 };
        rows.for_each(|row| tally.add(series, row));
        tally
    }

    fn add(&mut self, series: &[Series], row: usize) {
        self.sums.iter_mut().zip(series).for_each(|(sum, series)| *sum += series.addend(row));
        self.rows += 1;
    }

    /// How `row` agrees with the rows that are in this tally and not in `start`, if it does. Zeros
    /// agree too easily to count, unless the row has nothing else.
    fn compare(&self, start: &Self, series: &[Series], row: usize) -> Option<Agreement> {
        let addends = self.rows - start.rows;
        let mut agreeing = 0;
        let mut differing = 0;
        let mut zeros = 0;
        for (index, series) in series.iter().enumerate() {
            match series.get(row) {
                Some(0) if self.sums[index] == start.sums[index] => zeros += 1,
                Some(total) if adds_up(total, self.sums[index] - start.sums[index], addends) => {
                    agreeing += 1;
                }
                Some(_) => differing += 1,
                None => {}
            }
        }
        // Two rows often share a year or a code, so the total of one row must repeat all of it.
        let agrees = match addends {
            0 => false,
            1 => agreeing + zeros > 0 && differing == 0,
            _ => agreeing > 0 || zeros > 0 && differing == 0,
        };
        agrees.then_some(Agreement {
            addends,
            is_broad: agreeing >= differing,
            has_amount: agreeing > 0,
        })
    }
}

struct Judge<'a> {
    series: &'a [Series],
    labels: &'a [Label],
    /// For each row, the sum that it was found to be.
    agreements: Vec<Option<Agreement>>,
}

/// Each row's verdict, and whether one row is the total of all that are data.
pub(super) fn judge(series: &[Series], labels: &[Label]) -> (Vec<Verdict>, bool) {
    if labels.iter().all(|&label| label == Label::Plain) {
        return (vec![Verdict::Data; labels.len()], false);
    }
    let mut judge = Judge { series, labels, agreements: vec![None; labels.len()] };
    judge.find_grand_totals(Label::Total);
    // If a total adds up with a firm called "Total Energies" in it, then that firm is data.
    let is_vouched_for = judge.agreements.iter().flatten().any(|it| it.addends > 1);
    let lowest = if is_vouched_for { Label::Total } else { Label::Odd };
    judge.find_runs(judge.rows(), lowest);
    judge.find_runs(judge.rows().rev(), lowest);
    judge.find_grand_totals(lowest);
    judge.verdicts()
}

impl Judge<'_> {
    fn rows(&self) -> std::ops::Range<usize> {
        0..self.labels.len()
    }

    /// Whether the row counts towards the sums of others.
    fn is_addend(&self, row: usize) -> bool {
        self.labels[row] != Label::Total && self.agreements[row].is_none()
    }

    fn is_candidate(&self, row: usize, lowest: Label) -> bool {
        let label = self.labels[row];
        label >= lowest && label != Label::Statistic && self.agreements[row].is_none()
    }

    fn tally_addends(&self) -> Tally {
        Tally::of(self.series, self.rows().filter(|&row| self.is_addend(row)))
    }

    /// Finds the rows, wherever they stand, that are the sum of all others.
    fn find_grand_totals(&mut self, lowest: Label) {
        let all = self.tally_addends();
        for row in self.rows() {
            if self.is_candidate(row, lowest) {
                let own = Tally::of(self.series, self.is_addend(row).then_some(row).into_iter());
                self.agreements[row] = all.compare(&own, self.series, row);
            }
        }
    }

    /// Finds the rows that are the sum of those before them in `order`, back to an earlier total.
    fn find_runs(&mut self, order: impl Iterator<Item = usize>, lowest: Label) {
        let mut tally = Tally::of(self.series, 0..0);
        // The tally at the start, and after each total that no later total has taken in.
        let mut starts = vec![tally.clone()];
        for row in order {
            if self.is_candidate(row, lowest) {
                let depths = (0..starts.len()).rev().take(NESTED_GROUPS).chain([0]);
                let agreement =
                    |depth| Some((depth, tally.compare(&starts[depth], self.series, row)?));
                if let Some((depth, agreement)) = depths.into_iter().find_map(agreement) {
                    self.agreements[row] = Some(agreement);
                    starts.truncate(depth + 1);
                }
            }
            if self.is_addend(row) {
                tally.add(self.series, row);
            } else {
                starts.push(tally.clone());
            }
        }
    }

    /// Whether most of the rows with this label add up. Otherwise chance explains those that do.
    fn mostly_adds_up(&self, label: Label) -> bool {
        let rows = || self.rows().filter(|&row| self.labels[row] == label);
        let adds_up = |&row: &usize| self.agreements[row].is_some_and(|it| it.has_amount);
        2 * rows().filter(adds_up).count() >= rows().count()
    }

    fn verdicts(&self) -> (Vec<Verdict>, bool) {
        let all = self.tally_addends();
        let covers_all = |row: usize| self.agreements[row].is_some_and(|it| it.addends >= all.rows);
        let is_worded = |row: usize| self.labels[row] >= Label::Partial;
        let is_sum = |&row: &usize| is_worded(row) && self.agreements[row].is_some();
        let has_several_sums = self.rows().filter(is_sum).count() > 1;
        let are_partials_sums = self.mostly_adds_up(Label::Partial);
        let are_odd_rows_sums = self.mostly_adds_up(Label::Odd);
        let footer = self.rows().rposition(|row| self.labels[row] == Label::Plain);
        let has_footer_total = self.rows().any(|row| Some(row) > footer && is_sum(&row));
        let mut statistics = self.rows().filter(|&row| Some(row) > footer).take(FOOTER_ROWS);
        let has_footer_mean =
            statistics.any(|row| self.labels[row] == Label::Statistic && self.is_mean(footer, row));

        let verdict = |row: usize| match (self.labels[row], self.agreements[row]) {
            (Label::Total, Some(_)) => Verdict::Total,
            (Label::Total, None) if self.series.iter().all(|it| it.get(row).is_none()) => {
                Verdict::Total
            }
            (Label::Total, None) => Verdict::Doubtful(Doubt::Label),
            (Label::Partial, Some(Agreement { addends, is_broad, has_amount })) => {
                let is_subtotal = are_partials_sums && has_several_sums;
                if is_broad && (is_subtotal || covers_all(row) && addends > 1 && has_amount) {
                    Verdict::Total
                } else if covers_all(row) || are_partials_sums && addends > 1 {
                    Verdict::Doubtful(Doubt::Sum)
                } else {
                    Verdict::Data
                }
            }
            (Label::Partial, None) if self.is_near_total(&all, row) => {
                Verdict::Doubtful(Doubt::Label)
            }
            (Label::Odd, Some(Agreement { addends: 2.., .. }))
                if covers_all(row) || are_odd_rows_sums =>
            {
                Verdict::Doubtful(Doubt::Sum)
            }
            (Label::Statistic, _)
                if Some(row) > footer && (has_footer_total || has_footer_mean) =>
            {
                Verdict::Doubtful(Doubt::Statistic)
            }
            _ => Verdict::Data,
        };
        let verdicts: Vec<_> = self.rows().map(verdict).collect();
        let has_grand_total =
            self.rows().any(|row| verdicts[row] == Verdict::Total && covers_all(row));
        (verdicts, has_grand_total)
    }

    fn is_near_total(&self, all: &Tally, row: usize) -> bool {
        let is_near = |(series, sum): (&Series, &i128)| {
            let own = series.addend(row);
            own != 0 && (sum - 2 * own).abs() * NEAR_PARTS <= own.abs()
        };
        all.rows > 3 && self.series.iter().zip(&all.sums).any(is_near)
    }

    /// Whether the row is the mean of the addends up to row `last`, to a unit or a hundredth of
    /// their spread.
    fn is_mean(&self, last: Option<usize>, row: usize) -> bool {
        self.series.iter().any(|series| {
            let above = self.rows().take_while(|&it| Some(it) <= last);
            let values = above.filter(|&it| self.is_addend(it)).filter_map(|it| series.get(it));
            let count = values.clone().count() as i128;
            let spread = values.clone().max().unwrap_or(0) - values.clone().min().unwrap_or(0);
            let sum: i128 = values.map(i128::from).sum();
            let gap = (series.addend(row) * count - sum).abs();
            let is_near = 2 * gap <= count || 100 * gap <= count * i128::from(spread);
            spread > 0 && series.get(row).is_some() && is_near
        })
    }
}
