//! Settling a column's decimal mark.
//!
//! Only a number like `1.234` or `1,234` is in doubt. It takes the mark that its column's other
//! cells prove, or else the one that the table's other columns of quantities prove.

use hearth_schemes::formula::fold_name;

use super::evidence::{MarkEvidence, Sample, Weight};
use crate::error::excerpt;
use crate::{Delimiter, Error, Fix, Mark, Result, Table};

/// Words in the name of a column of labels.
const LABEL_NAMES: &str = "id no nr num number nummer pos position code version ver section \
    chapter kapitel clause ref wbs date datum time zeit uhrzeit phone tel ip sku artikel konto";

/// How the name of a column of labels may end, as in `Artikelnr`.
const LABEL_ENDINGS: [&str; 3] = ["nr", "nummer", "code"];

fn names_labels(name: &str) -> bool {
    let is_label = |word: &str| {
        LABEL_NAMES.split(' ').any(|label| label == word)
            || LABEL_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    fold_name(name).split(|char: char| !char.is_alphabetic()).any(is_label)
}

impl Table {
    pub(crate) fn evidence(&self, column: usize) -> &MarkEvidence {
        self.evidence[column].get_or_init(|| MarkEvidence::gather(self, column))
    }

    /// The mark that the user gives, or else that the cells show.
    pub(crate) fn mark(&self, column: usize) -> Result<Mark> {
        let evidence = self.evidence(column);
        if let Some(mark) = self.options.decimal.or(evidence.proven()) {
            return Ok(mark);
        }
        let Some(doubt) = evidence.comma_doubt.as_ref().or(evidence.point_doubt.as_ref()) else {
            return Ok(Mark::Point);
        };
        self.resolve_doubt(column).ok_or_else(|| {
            let cause = format!("{} may have decimals or a thousands separator", doubt.text);
            self.refuse(doubt.row, column, cause).with(Mark::ALL.map(Fix::Decimal))
        })
    }

    /// The mark, or in doubt the one that makes `1,234` a whole number, which is the likelier.
    pub(crate) fn likely_mark(&self, column: usize) -> Mark {
        let has_comma = self.evidence(column).comma_doubt.is_some();
        self.mark(column).unwrap_or(if has_comma { Mark::Point } else { Mark::Comma })
    }

    /// The mark that the other columns of quantities prove, or else the customary one.
    fn resolve_doubt(&self, column: usize) -> Option<Mark> {
        let showing = |mark: Mark| {
            (0..self.evidence.len()).filter(move |&other| {
                self.profile.holds_numbers(other) && self.evidence(other).proof(mark).is_some()
            })
        };
        let is_proven = |mark| showing(mark).any(|other| self.holds_quantities(other, mark));
        let mark = match (is_proven(Mark::Point), is_proven(Mark::Comma)) {
            (true, true) => return None,
            (true, false) => Mark::Point,
            (false, true) => Mark::Comma,
            (false, false) if showing(Mark::Comma).next().is_some() => return None,
            (false, false) => self.is_point_by_custom(column).then_some(Mark::Point)?,
        };
        (!self.belies(column, mark)).then_some(mark)
    }

    /// Whether `mark` would make decimals of what the column's own cells show to be thousands.
    /// Between commas, a point is taken at its word.
    fn belies(&self, column: usize, mark: Mark) -> bool {
        let evidence = self.evidence(column);
        let makes_decimals = match mark {
            Mark::Point if self.delimiter() == Some(Delimiter::COMMA) => false,
            Mark::Point => evidence.point_doubt.is_some(),
            Mark::Comma => evidence.comma_doubt.is_some(),
        };
        makes_decimals && evidence.looks_grouped()
    }

    /// Whether a column that only `mark` reads is evidence for its neighbours. It takes more to
    /// prove a mark that is unusual with the file's delimiter.
    fn holds_quantities(&self, column: usize, mark: Mark) -> bool {
        let needed = match (self.delimiter(), mark) {
            (Some(Delimiter::SEMICOLON), Mark::Comma) => Weight::Outline,
            (Some(Delimiter::SEMICOLON), Mark::Point) => Weight::Precise,
            (Some(Delimiter::COMMA), Mark::Comma) => Weight::Precise,
            _ => Weight::Plausible,
        };
        self.evidence(column).weight() >= Some(needed) && !names_labels(&self.names()[column])
    }

    /// With no evidence, `1.234` has decimals, as programs write them, and `$1,234` has thousands.
    /// Semicolons suggest other customs.
    fn is_point_by_custom(&self, column: usize) -> bool {
        let evidence = self.evidence(column);
        if self.delimiter() == Some(Delimiter::SEMICOLON) {
            return false;
        }
        match evidence.currency {
            Some(currency) => currency.implies_point() && evidence.point_doubt.is_none(),
            None => evidence.comma_doubt.is_none(),
        }
    }

    /// A refusal of a number that the column's `mark` cannot read.
    pub(super) fn wrong_mark(&self, row: u32, column: usize, text: &str, mark: Mark) -> Error {
        let source = match self.evidence(column).proof(mark) {
            Some(Sample { row, text }) if self.options.decimal.is_none() => {
                format!("{text} in row {row} has")
            }
            _ => "was asked for".into(),
        };
        let cause = format!("is not a number with a decimal {mark}, which {source}");
        self.refuse(row, column, format!("{} {cause}", excerpt(text)))
    }
}
