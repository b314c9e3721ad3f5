//! Checking the sums of rows whose labels suggest a total.

use super::label::Label;
use super::series::Series;
use super::tally::{Agreement, Tally};
use super::{Doubt, Verdict};

/// A total of subtotals may reach back over this many of them, or else over the whole table.
const NESTED_GROUPS: usize = 256;

/// A row that is labelled in part as a total, and is within one part in this many of the sum of
/// all others, is in doubt. Its parts may have changed since it was made.
const NEAR_PARTS: i128 = 50;

/// If fewer than one in this many rows with a label add up, chance explains those that do.
const RARE: usize = 10;

/// A mean is sought in this many rows below the data.
const FOOTER_ROWS: usize = 10;

struct Judge<'a> {
    series: &'a [Series],
    labels: &'a [Label],
    /// For each row, the sum that it was found to be.
    agreements: Vec<Option<Agreement>>,
    /// For each row, whether a total that adds up has it among its addends.
    is_vouched_for: Vec<bool>,
}

/// What the table as a whole shows, which bears on the verdict on each row.
struct Overview {
    /// The sums of all rows that may be data.
    all: Tally,
    /// Whether several rows are worded as totals and add up.
    has_several_sums: bool,
    /// Whether a plainly labelled total adds up without the other rows that were found to be sums.
    has_plain_grand_total: bool,
    /// Whether most rows that are labelled in part as totals add up.
    are_partials_sums: bool,
    /// Whether more of those rows add up than chance explains.
    may_partials_be_sums: bool,
    /// Whether most rows that are labelled in part as totals add up, one of them over several rows.
    has_partial_subtotals: bool,
    /// Whether most rows with an odd label add up.
    are_odd_rows_sums: bool,
    /// The row where a closing summary starts, if one has a total or a mean.
    summary_start: Option<usize>,
}

/// Each row's verdict, and whether one row is a total that vouches for all that are data.
pub(super) fn judge(series: &[Series], labels: &[Label]) -> (Vec<Verdict>, bool) {
    if labels.iter().all(|&label| label == Label::Plain) {
        return (vec![Verdict::Data; labels.len()], false);
    }
    let mut judge = Judge::new(series, labels);
    // A row of data that is a sum by chance hides the true total below it, until it counts as plain.
    let plainer = judge.labels_without_chance_sums();
    if plainer != labels {
        judge = Judge::new(series, &plainer);
    }

    let overview = judge.overview();
    let verdicts: Vec<_> = judge.rows().map(|row| judge.verdict(row, &overview)).collect();
    let is_grand_total =
        |row: usize| verdicts[row] == Verdict::Total && judge.vouches_for(&overview.all, row);
    let has_grand_total = judge.rows().any(is_grand_total);
    (verdicts, has_grand_total)
}

impl<'a> Judge<'a> {
    fn new(series: &'a [Series], labels: &'a [Label]) -> Self {
        let agreements = vec![None; labels.len()];
        let is_vouched_for = vec![false; labels.len()];
        let mut judge = Self { series, labels, agreements, is_vouched_for };
        judge.find_sums();
        judge
    }

    /// The labels, with a plain one for each row that was found to be a sum and is data even so.
    fn labels_without_chance_sums(&self) -> Vec<Label> {
        let overview = self.overview();
        let label = |row: usize| match self.agreements[row] {
            Some(_) if self.verdict(row, &overview) == Verdict::Data => Label::Plain,
            _ => self.labels[row],
        };
        self.rows().map(label).collect()
    }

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

    fn find_sums(&mut self) {
        // If a total adds up with a firm called "Total Energies" in it, then that firm is data.
        let is_all_data =
            self.try_grand_total(Label::Total) || self.try_grand_total(Label::Partial);
        let lowest = if is_all_data { Label::Total } else { Label::Odd };
        self.find_runs(self.rows(), lowest);
        self.find_runs(self.rows().rev(), lowest);
        self.find_grand_totals(lowest);
    }

    /// Whether some row is the sum of all others and vouches for them. If not, no sum is kept.
    fn try_grand_total(&mut self, lowest: Label) -> bool {
        self.find_grand_totals(lowest);
        let is_found = self.agreements.iter().flatten().any(|it| it.vouches);
        if !is_found {
            self.agreements.fill(None);
        }
        is_found
    }

    /// Finds the rows, wherever they stand, that are the sum of all others.
    fn find_grand_totals(&mut self, lowest: Label) {
        let all = self.tally_addends();
        let mut is_all_data = false;
        for row in self.rows() {
            if self.is_candidate(row, lowest) {
                let own = Tally::of(self.series, self.is_addend(row).then_some(row).into_iter());
                self.agreements[row] = all.compare(&own, self.series, row);
                is_all_data |= self.agreements[row].is_some_and(|it| it.vouches);
            }
        }
        if is_all_data {
            self.is_vouched_for.fill(true);
        }
    }

    /// Finds the rows that are the sum of those before them in `order`, back to an earlier total.
    fn find_runs(&mut self, order: impl Iterator<Item = usize>, lowest: Label) {
        let mut tally = Tally::of(self.series, 0..0);
        // The tally at the start, and after each total that no later total has taken in.
        let mut starts = vec![tally.clone()];
        // The rows that are worded as totals and are no sum, each with the tally after it.
        let mut unexplained: Vec<(usize, Tally)> = Vec::new();
        for row in order {
            if self.is_candidate(row, lowest) {
                let last_unexplained = unexplained.last().map(|(_, after)| after);
                self.agreements[row] = self.close_run(row, &tally, &mut starts, last_unexplained);
                let vouched = self.agreements[row].filter(|it| it.vouches);
                let start = tally.rows - vouched.map_or(0, |it| it.addends);
                while let Some((addend, _)) = unexplained.pop_if(|(_, after)| after.rows > start) {
                    self.is_vouched_for[addend] = true;
                }
            }
            if !self.is_addend(row) {
                starts.push(tally.clone());
                continue;
            }
            tally.add(self.series, row);
            if self.labels[row] == Label::Partial {
                unexplained.push((row, tally.clone()));
            }
        }
    }

    /// How `row` agrees with the rows in `tally` since one of the `starts`, and drops the starts
    /// that it takes in. A firm agreement comes first, and then the shortest run. The last resort
    /// is the run since an `unexplained` row, which may be a subtotal that is out of date.
    fn close_run(
        &self,
        row: usize,
        tally: &Tally,
        starts: &mut Vec<Tally>,
        unexplained: Option<&Tally>,
    ) -> Option<Agreement> {
        let since = |start: &Tally| tally.compare(start, self.series, row);
        let depths = (0..starts.len()).rev().take(NESTED_GROUPS).chain([0]);
        let mut found = depths.filter_map(|depth| Some((depth, since(&starts[depth])?)));
        let Some(shortest) = found.next() else {
            return since(unexplained?).filter(|it| it.addends > 1 && it.has_amount && it.is_firm);
        };
        let firm = std::iter::once(shortest).chain(found).find(|(_, it)| it.is_firm);
        let (depth, agreement) = firm.unwrap_or(shortest);
        starts.truncate(depth + 1);
        Some(agreement)
    }

    /// Whether the row is a sum that shows `all` of the addends to be data.
    fn vouches_for(&self, all: &Tally, row: usize) -> bool {
        self.agreements[row].is_some_and(|it| it.vouches && it.addends >= all.rows)
    }

    /// Whether at least one in `count` of the rows with this label adds up.
    fn adds_up_once_in(&self, count: usize, label: Label) -> bool {
        let rows = || self.rows().filter(|&row| self.labels[row] == label);
        let adds_up = |&row: &usize| self.agreements[row].is_some_and(|it| it.has_amount);
        count * rows().filter(adds_up).count() >= rows().count()
    }

    /// Whether the row is worded as a total, and was found to be a sum.
    fn is_worded_sum(&self, row: usize) -> bool {
        self.labels[row] >= Label::Partial && self.agreements[row].is_some()
    }

    fn overview(&self) -> Overview {
        let all = self.tally_addends();
        let is_plain_grand_total =
            |row: usize| self.labels[row] == Label::Total && self.vouches_for(&all, row);
        let are_partials_sums = self.adds_up_once_in(2, Label::Partial);
        let is_partial_subtotal = |row: usize| {
            self.labels[row] == Label::Partial
                && self.agreements[row].is_some_and(|it| it.addends > 1)
        };
        Overview {
            has_several_sums: self.rows().filter(|&row| self.is_worded_sum(row)).count() > 1,
            has_plain_grand_total: self.rows().any(is_plain_grand_total),
            are_partials_sums,
            may_partials_be_sums: self.adds_up_once_in(RARE, Label::Partial),
            has_partial_subtotals: are_partials_sums && self.rows().any(is_partial_subtotal),
            are_odd_rows_sums: self.adds_up_once_in(2, Label::Odd),
            summary_start: self.summary_start(),
            all,
        }
    }

    /// The row after the last plain one, if a total or a mean is among the rows from there on.
    fn summary_start(&self) -> Option<usize> {
        let last_plain = self.rows().rposition(|row| self.labels[row] == Label::Plain);
        let start = last_plain.map_or(0, |row| row + 1);
        let footer = || self.rows().skip(start);
        let is_mean = |row: usize| self.labels[row] == Label::Statistic && self.is_mean(start, row);
        let has_total = footer().any(|row| self.is_worded_sum(row));
        (has_total || footer().take(FOOTER_ROWS).any(is_mean)).then_some(start)
    }

    fn verdict(&self, row: usize, overview: &Overview) -> Verdict {
        let has_numbers = || self.series.iter().any(|it| it.get(row).is_some());
        match (self.labels[row], self.agreements[row]) {
            (Label::Total, Some(agreement)) if agreement.is_firm => Verdict::Total,
            (Label::Total, _) if has_numbers() => Verdict::Doubtful(Doubt::Label),
            (Label::Total, _) => Verdict::Total,
            (Label::Partial, Some(agreement)) => overview.verdict_on_partial_sum(agreement),
            (Label::Partial, None)
                if self.is_near_total(&overview.all, row)
                    || overview.has_partial_subtotals
                        && has_numbers()
                        && !self.is_vouched_for[row] =>
            {
                Verdict::Doubtful(Doubt::Label)
            }
            (Label::Odd, Some(Agreement { addends: addends @ 2.., .. }))
                if addends >= overview.all.rows || overview.are_odd_rows_sums =>
            {
                Verdict::Doubtful(Doubt::Sum)
            }
            (Label::Statistic, _) if overview.summary_start.is_some_and(|start| row >= start) => {
                Verdict::Doubtful(Doubt::Statistic)
            }
            _ => Verdict::Data,
        }
    }

    fn is_near_total(&self, all: &Tally, row: usize) -> bool {
        let is_near = |(series, sum): (&Series, &i128)| {
            let own = series.addend(row);
            own != 0 && (sum - 2 * own).abs() * NEAR_PARTS <= own.abs()
        };
        all.rows > 3 && self.series.iter().zip(&all.sums).any(is_near)
    }

    /// Whether the row is the mean of the addends before row `end`, to a unit or a hundredth of
    /// their spread.
    fn is_mean(&self, end: usize, row: usize) -> bool {
        self.series.iter().any(|series| {
            let values = (0..end).filter(|&it| self.is_addend(it)).filter_map(|it| series.get(it));
            let count = values.clone().count() as i128;
            let spread = values.clone().max().unwrap_or(0) - values.clone().min().unwrap_or(0);
            let sum: i128 = values.map(i128::from).sum();
            let gap = (series.addend(row) * count - sum).abs();
            let is_near = 2 * gap <= count || 100 * gap <= count * i128::from(spread);
            spread > 0 && series.get(row).is_some() && is_near
        })
    }
}

impl Overview {
    /// The verdict on a row that is a sum, and whose label only mentions a total.
    fn verdict_on_partial_sum(&self, agreement: Agreement) -> Verdict {
        let Agreement { addends, is_clear, has_amount, is_firm, .. } = agreement;
        let covers_all = addends >= self.all.rows;
        let is_grand_total = covers_all && addends > 1 && has_amount;
        let is_subtotal = self.are_partials_sums && self.has_several_sums
            || self.has_plain_grand_total && has_amount;
        let may_be_subtotal = self.are_partials_sums || self.may_partials_be_sums && has_amount;
        if is_firm && is_clear && (is_grand_total || is_subtotal) {
            Verdict::Total
        } else if covers_all || may_be_subtotal && addends > 1 {
            Verdict::Doubtful(if is_firm { Doubt::Sum } else { Doubt::Label })
        } else {
            Verdict::Data
        }
    }
}
