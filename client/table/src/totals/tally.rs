//! Comparing one row with the sums of some others, column by column.

use super::series::{Role, Series, adds_up, nearly_adds_up};

/// The sums of some rows, column by column.
#[derive(Clone)]
pub(super) struct Tally {
    pub sums: Vec<i128>,
    pub rows: usize,
}

/// How one cell compares with its column's sum.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Blank,
    /// Both are zero.
    Zero,
    Equal,
    Near,
    Different,
}

/// How a row agrees with the sums of some other rows.
#[derive(Clone, Copy)]
pub(super) struct Agreement {
    pub addends: usize,
    /// Whether it agrees in most of the columns where it has a number. Half of them are enough if
    /// it vouches for its addends. The sum of one row must also have every wanted number.
    pub is_clear: bool,
    /// Whether it agrees in a number other than zero.
    pub has_amount: bool,
    /// Whether the agreement settles that the row is a sum: it is more than near, and no wanted
    /// column differs. If no column is named as wanted, half of the columns must agree.
    pub is_firm: bool,
    /// Whether it is firm, and holds in every column that may be read. The addends are then data.
    pub vouches: bool,
}

impl Fit {
    fn of(total: Option<i64>, sum: i128, addends: usize) -> Self {
        match total {
            None => Self::Blank,
            Some(0) if sum == 0 => Self::Zero,
            Some(total) if adds_up(total, sum, addends) => Self::Equal,
            Some(total) if nearly_adds_up(total, sum, addends) => Self::Near,
            Some(_) => Self::Different,
        }
    }
}

impl Tally {
    pub fn of(series: &[Series], rows: impl Iterator<Item = usize>) -> Self {
        let mut tally = Self { sums: vec![0; series.len()], rows: 0 };
        rows.for_each(|row| tally.add(series, row));
        tally
    }

    pub fn add(&mut self, series: &[Series], row: usize) {
        self.sums.iter_mut().zip(series).for_each(|(sum, series)| *sum += series.addend(row));
        self.rows += 1;
    }

    /// How `row` agrees with the rows that are in this tally and not in `start`, if it does. Zeros
    /// agree too easily to count, unless the row has nothing else.
    pub fn compare(&self, start: &Self, series: &[Series], row: usize) -> Option<Agreement> {
        let addends = self.rows - start.rows;
        let fits = series.iter().enumerate().map(|(index, series)| {
            let sum = self.sums[index] - start.sums[index];
            (series.role, Fit::of(series.get(row), sum, addends))
        });
        let count = |sought| fits.clone().filter(|&(_, fit)| fit == sought).count();
        let equal = count(Fit::Equal);
        let near = count(Fit::Near);
        let different = count(Fit::Different);
        let is_unopposed = different == 0 && equal + near + count(Fit::Zero) > 0;
        // Two rows often share a year or a code, so the total of one row must repeat all of it.
        let agrees = match addends {
            0 => false,
            1 => is_unopposed,
            _ => is_unopposed || equal > 0 || near >= different.max(1),
        };
        if !agrees {
            return None;
        }
        let is_broad = equal + near >= different;
        let objects = |(role, fit)| match role {
            Role::Wanted => fit == Fit::Different,
            Role::Open => !is_broad,
            Role::Context => false,
        };
        let is_firm = (equal > 0 || near == 0) && !fits.clone().any(objects);
        let confirms =
            |(role, fit)| role == Role::Context || !matches!(fit, Fit::Blank | Fit::Different);
        let vouches = is_firm && addends > 1 && fits.clone().all(confirms);
        let is_clear = match addends {
            1 => !fits.clone().any(|it| it == (Role::Wanted, Fit::Blank)),
            _ => is_unopposed || equal + near > different || is_broad && vouches,
        };
        Some(Agreement { addends, is_clear, has_amount: equal + near > 0, is_firm, vouches })
    }
}
