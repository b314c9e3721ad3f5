//! What one cell holds, before its column settles how it is read.

mod date;
mod number;
mod unit;

pub(crate) use self::date::WrittenDate;
pub(crate) use self::number::Numeral;
pub(crate) use self::unit::Unit;
use crate::Decimal;
use crate::grid::Cell;

/// Markers of a missing value, in any letter case.
const MISSING: [&str; 16] = [
    "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "#n/a", "#na", "<na>", "\\n", "--",
    "..", "...", "…",
];

const TRUE: [&str; 5] = ["true", "yes", "wahr", "vrai", "verdadero"];
const FALSE: [&str; 5] = ["false", "no", "falsch", "faux", "falso"];

pub(crate) const DASHES: [&str; 4] = ["-", "–", "—", "−"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Empty,
    /// A marker of a missing value, or a lone dash.
    Missing,
    Number,
    Date,
    Boolean,
    Text,
}

impl Content {
    /// `markers` are the user's own markers of a missing value.
    pub fn of(cell: Cell, markers: &[String]) -> Self {
        let text = cell.text();
        if text.is_empty() {
            Self::Empty
        } else if is_missing(text, markers) || DASHES.contains(&text) {
            Self::Missing
        } else if Numeral::parse(cell).is_some() {
            Self::Number
        } else if boolean(text).is_some() {
            Self::Boolean
        } else if WrittenDate::parse(text).is_some() {
            Self::Date
        } else {
            Self::Text
        }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Number | Self::Date | Self::Boolean)
    }
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether `text` is empty or marks a missing value. A marker of -999 also matches -999.0.
pub(crate) fn is_missing(text: &str, markers: &[String]) -> bool {
    let is_marker = |marker: &String| {
        let is_same_number = |number| Decimal::parse(text) == Some(number);
        marker.trim() == text || Decimal::parse(marker).is_some_and(is_same_number)
    };
    let ends_in_digit = text.ends_with(|char: char| char.is_ascii_digit());
    text.is_empty() || (!ends_in_digit && is_among(text, &MISSING)) || markers.iter().any(is_marker)
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is_true = is_among(text, &TRUE);
    (is_true || is_among(text, &FALSE)).then_some(is_true)
}

/// Whether `text` is a year that could name a column.
pub(crate) fn is_year(text: &str) -> bool {
    text.len() == 4 && text.parse().is_ok_and(|year: u32| (1800..2200).contains(&year))
}
