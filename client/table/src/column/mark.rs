//! Settling a column's decimal mark.
//!
//! Only a number like `1.234` or `1,234` is in doubt. It takes the mark that its column's other
//! cells prove, or else the one that the table's other columns of quantities prove.

use hearth_schemes::formula::fold_name;

use crate::cell::{Content, Numeral, Unit, is_missing};
use crate::error::excerpt;
use crate::{Delimiter, Error, Fix, Mark, Result, Table};

/// Words in the name of a column of labels.
const LABEL_NAMES: &str = "id no nr num number nummer pos position code version ver section \
    chapter kapitel clause ref wbs date datum time zeit uhrzeit phone tel ip";

/// How surely a number that only one mark can read is a quantity, and not a label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// `2.1`, like the number of a section.
    Outline,
    /// `12.30` or `555.123.456`, which could be a time, a day or a code.
    Plausible,
    /// `-2.5`, `$2.5`, `1,234.5` or `2.7183`.
    Sure,
}

#[derive(Clone)]
struct Sample {
    row: u32,
    text: String,
}

/// What one column's cells show.
#[derive(Default)]
pub(crate) struct MarkEvidence {
    /// For each of [`Mark::ALL`], the first cell that only that mark reads.
    proofs: [Option<Sample>; 2],
    /// The greatest weight among those cells and their like.
    weight: Option<Weight>,
    /// The first ambiguous cell with a comma, and the first with a point.
    comma_doubt: Option<Sample>,
    point_doubt: Option<Sample>,
    /// Whether an ambiguous cell ends in zero. Such decimals would be padded in every cell.
    has_padded_doubt: bool,
    has_bare_integer: bool,
    has_text: bool,
    currency: Option<Unit>,
    /// Whether the column has a currency, or negatives in brackets.
    pub is_accounting: bool,
}

impl MarkEvidence {
    fn gather(table: &Table, column: usize) -> Self {
        let mut evidence = Self::default();
        for (row, cell) in table.cells(column) {
            let text = cell.text();
            if cell.is_typed || is_missing(text, &table.options.na) {
                continue;
            }
            match Numeral::parse(cell) {
                Some(numeral) => evidence.add(&numeral, || Sample { row, text: excerpt(text) }),
                None => evidence.has_text |= table.profile.content(cell) != Content::Missing,
            }
        }
        evidence
    }

    fn add(&mut self, numeral: &Numeral, sample: impl FnOnce() -> Sample) {
        let currency = numeral.unit.filter(|&unit| unit != Unit::Percent);
        self.currency = self.currency.or(currency);
        self.is_accounting |= currency.is_some() || numeral.is_bracketed;
        if numeral.is_ambiguous() {
            self.has_padded_doubt |= numeral.digits.ends_with('0');
            match numeral.digits.contains(',') {
                true => self.comma_doubt.get_or_insert_with(sample),
                false => self.point_doubt.get_or_insert_with(sample),
            };
        } else if let Some(unfit) = Mark::ALL.into_iter().position(|mark| !numeral.fits(mark)) {
            self.proofs[1 - unfit].get_or_insert_with(sample);
            if self.weight != Some(Weight::Sure) {
                self.weight = self.weight.max(Some(weigh(numeral)));
            }
        } else {
            self.has_bare_integer |= numeral.digits != "0";
        }
    }

    /// The mark of the first cell that only one mark reads.
    fn proven(&self) -> Option<Mark> {
        let proof = |mark: Mark| Some((self.proofs[mark as usize].as_ref()?.row, mark));
        Mark::ALL.into_iter().filter_map(proof).min_by_key(|&(row, _)| row).map(|(_, mark)| mark)
    }
}

fn weigh(numeral: &Numeral) -> Weight {
    let digits = &*numeral.digits;
    let parts: Vec<_> = digits.split(['.', ',']).collect();
    let is_bare = numeral.unit.is_none()
        && !numeral.is_negative
        && !(digits.contains('.') && digits.contains(','))
        && parts.iter().all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
    let is_count = |part: &str, most: u32| {
        !part.starts_with('0') && part.parse().is_ok_and(|count: u32| count <= most)
    };
    match parts[..] {
        _ if !is_bare => Weight::Sure,
        [whole, fraction] if is_count(whole, 99) && is_count(fraction, 19) => Weight::Outline,
        [_, fraction] if fraction.len() > 2 => Weight::Sure,
        _ => Weight::Plausible,
    }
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

    fn resolve_doubt(&self, column: usize) -> Option<Mark> {
        let others = (0..self.evidence.len()).filter(|&other| self.profile.holds_numbers(other));
        let mut is_hinted = [false; 2];
        let mut is_proven = [false; 2];
        for other in others {
            for mark in Mark::ALL {
                if self.evidence(other).proofs[mark as usize].is_some() {
                    is_hinted[mark as usize] = true;
                    is_proven[mark as usize] |= self.holds_quantities(other, mark);
                }
            }
        }
        match is_proven {
            [true, false] => Some(Mark::Point),
            [false, true] => Some(Mark::Comma),
            [true, true] => None,
            [false, false] => (!is_hinted[Mark::Comma as usize] && self.is_point_by_custom(column))
                .then_some(Mark::Point),
        }
    }

    /// Whether a column that only `mark` reads is evidence for its neighbours. It takes more to
    /// prove a mark that is unusual with the file's delimiter.
    fn holds_quantities(&self, column: usize, mark: Mark) -> bool {
        let needed = match (self.delimiter(), mark) {
            (Some(Delimiter::SEMICOLON), Mark::Comma) => Weight::Outline,
            (Some(Delimiter::SEMICOLON), Mark::Point) => Weight::Sure,
            (Some(Delimiter::COMMA), Mark::Comma) => Weight::Sure,
            _ => Weight::Plausible,
        };
        let name = fold_name(&self.names()[column]);
        let is_label = |word: &str| LABEL_NAMES.split(' ').any(|label| label == word);
        let evidence = self.evidence(column);
        evidence.weight >= Some(needed)
            && !evidence.has_text
            && !name.split(|char: char| !char.is_alphabetic()).any(is_label)
    }

    /// With no evidence, `1.234` has decimals, as programs write them, unless something suggests
    /// thousands. `$1,234` has thousands.
    fn is_point_by_custom(&self, column: usize) -> bool {
        let evidence = self.evidence(column);
        if self.delimiter() == Some(Delimiter::SEMICOLON) {
            return false;
        }
        match evidence.currency {
            Some(currency) => currency.implies_point() && evidence.point_doubt.is_none(),
            None => {
                let looks_grouped = evidence.has_padded_doubt && evidence.has_bare_integer;
                evidence.comma_doubt.is_none()
                    && (self.delimiter() == Some(Delimiter::COMMA) || !looks_grouped)
            }
        }
    }

    /// A refusal of a number that the column's `mark` cannot read.
    pub(super) fn wrong_mark(&self, row: u32, column: usize, text: &str, mark: Mark) -> Error {
        let source = match &self.evidence(column).proofs[mark as usize] {
            Some(Sample { row, text }) if self.options.decimal.is_none() => {
                format!("{text} in row {row} has")
            }
            _ => "was asked for".into(),
        };
        let cause = format!("is not a number with a decimal {mark}, which {source}");
        self.refuse(row, column, format!("{} {cause}", excerpt(text)))
    }
}
