//! How likely it is that a row of plain data equals the sum of some others.
//!
//! Take k non-zero addends of one sign, the largest being m, and a total T. All are multiples of g.
//!
//! - The row must be the largest of k + 1, which has a chance of 1 / (k + 1).
//! - It must then exceed m by the factor T / m. Even in a heavy tail that has a chance of at most
//!   about (m / T)^a, where a is k − 1, up to 3.
//! - It must then hit one of about T / g values.
//!
//! Addends of both signs can sum to anything within their spread, so only the last step applies.

use num_integer::Integer;

use super::series::{Series, adds_up};

const HEAVIEST_TAIL: usize = 3;

/// What matters about some rows of one column.
#[derive(Clone, Copy, Default)]
pub(super) struct Addends {
    sum: i128,
    /// How many are not zero.
    count: usize,
    largest: u64,
    divisor: u64,
    squares: f64,
    has_positive: bool,
    has_negative: bool,
}

impl Addends {
    pub fn add(&mut self, value: Option<i64>) {
        let Some(value) = value.filter(|&value| value != 0) else { return };
        self.sum += i128::from(value);
        self.count += 1;
        self.largest = self.largest.max(value.unsigned_abs());
        if self.divisor != 1 {
            self.divisor = self.divisor.gcd(&value.unsigned_abs());
        }
        self.squares += (value as f64).powi(2);
        self.has_positive |= value > 0;
        self.has_negative |= value < 0;
    }

    /// The chance that plain data would come as near to the sum as `total` does, if it adds up.
    fn chance(&self, total: i64) -> Option<f64> {
        if self.count < 2 || total == 0 || !adds_up(total, self.sum, self.count) {
            return None;
        }
        let size = total.unsigned_abs() as f64;
        let gap = (i128::from(total) - self.sum).abs() as f64;
        let excess = size / self.largest as f64;
        // In 1, 2, 4, 8 and so on, each number is all but the sum of those before it.
        if gap > 0.0 && excess < 2.1 {
            return None;
        }
        let divisor = self.divisor.gcd(&total.unsigned_abs()) as f64;
        let window = divisor + 2.0 * gap;
        if self.has_positive && self.has_negative {
            return Some((window / size.max(self.squares.sqrt())).min(1.0));
        }
        let tail = excess.powi(-((self.count - 1).min(HEAVIEST_TAIL) as i32));
        Some(tail * window / size / (self.count + 1) as f64)
    }
}

/// The chance that a row of plain data would agree with `addends` in as many columns, and as well.
/// It is 1 if the row agrees in none.
pub(super) fn of_row(series: &[Series], addends: &[Addends], row: usize) -> f64 {
    let mut chances = Vec::new();
    let mut tried = 0;
    for (series, addends) in series.iter().zip(addends) {
        let Some(total) = series.get(row) else { continue };
        tried += 1;
        chances.extend(addends.chance(total));
    }
    // Columns in proportion to each other have equal chances, and are one piece of evidence.
    let agreeing = chances.len();
    chances.sort_by(f64::total_cmp);
    chances.dedup_by(|later, earlier| *later <= *earlier * (1.0 + 1e-9));
    // Any choice of that many columns would have served.
    let choices: f64 = (0..agreeing).map(|it| (tried - it) as f64 / (it + 1) as f64).product();
    // Columns are seldom independent, so all but the best count for less.
    let mut chances = chances.into_iter();
    let best = chances.next().unwrap_or(1.0);
    (choices * best * chances.map(|it| (3.0 * it).min(1.0)).product::<f64>()).min(1.0)
}
