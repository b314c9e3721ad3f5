//! What one column's cells show of its decimal mark.

use crate::cell::{Content, Numeral, Unit, is_missing};
use crate::error::excerpt;
use crate::{Mark, Table};

/// It takes this many numbers in ascending order to look like labels.
const ASCENDING_LABELS: usize = 3;

/// How surely a number that only one mark can read is a quantity, and not a label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    /// `2.1`, like the number of a section.
    Outline,
    /// `12.30` or `555.123.456`, which could be a time, a day or a code.
    Plausible,
    /// `2.7183`.
    Precise,
    /// `-2.5`, `$2.5` or `1,234.5`.
    Sure,
}

/// A cell to quote in a refusal.
pub(super) struct Sample {
    pub row: u32,
    pub text: String,
}

/// What one column's cells show.
#[derive(Default)]
pub(crate) struct MarkEvidence {
    /// For each of [`Mark::ALL`], the first cell that only that mark reads.
    proofs: [Option<Sample>; 2],
    /// The greatest weight among those cells and their like.
    weight: Option<Weight>,
    /// The first ambiguous cell with a comma.
    pub(super) comma_doubt: Option<Sample>,
    /// The first ambiguous cell with a point.
    pub(super) point_doubt: Option<Sample>,
    /// Whether an ambiguous cell ends in zero.
    has_padded_doubt: bool,
    has_bare_integer: bool,
    /// Whether some cell is text, or a code such as `01.001`.
    has_label: bool,
    outline: Outline,
    pub(super) currency: Option<Unit>,
    /// Whether the column has a currency, or negatives in brackets.
    pub(super) is_accounting: bool,
}

/// Follows whether a column's numbers ascend as `1.01`, `1.02` and `2.01` do.
#[derive(Default)]
struct Outline {
    last: (u32, u32),
    entries: usize,
    is_broken: bool,
}

impl Outline {
    fn add(&mut self, digits: &str) {
        if self.is_broken {
            return;
        }
        let (section, item) = digits.split_once('.').unwrap_or((digits, "0"));
        match section.parse().ok().zip(item.parse().ok()) {
            Some(entry @ (1.., _)) if entry >= self.last => self.last = entry,
            _ => self.is_broken = true,
        }
        self.entries += 1;
    }
}

impl MarkEvidence {
    pub(super) fn gather(table: &Table, column: usize) -> Self {
        let mut evidence = Self::default();
        for (row, cell) in table.cells(column) {
            let text = cell.text();
            if cell.is_typed || is_missing(text, &table.options.na) {
                continue;
            }
            match Numeral::parse(cell) {
                Some(numeral) => evidence.add(&numeral, || Sample { row, text: excerpt(text) }),
                None => evidence.has_label |= table.profile.content(cell) != Content::Missing,
            }
        }
        evidence
    }

    fn add(&mut self, numeral: &Numeral, sample: impl FnOnce() -> Sample) {
        let currency = numeral.unit.filter(|&unit| unit != Unit::Percent);
        self.currency = self.currency.or(currency);
        self.is_accounting |= currency.is_some() || numeral.is_bracketed;
        self.has_label |= matches!(numeral.digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
        self.outline.add(&numeral.digits);
        if numeral.is_ambiguous() {
            self.has_padded_doubt |= numeral.digits.ends_with('0');
            match numeral.digits.contains(',') {
                true => self.comma_doubt.get_or_insert_with(sample),
                false => self.point_doubt.get_or_insert_with(sample),
            };
        } else if let Some(mark) = only_mark(numeral) {
            self.proofs[mark as usize].get_or_insert_with(sample);
            if self.weight != Some(Weight::Sure) {
                self.weight = self.weight.max(Some(weigh(numeral)));
            }
        } else {
            self.has_bare_integer |= numeral.digits != "0";
        }
    }

    /// The first cell that only `mark` reads.
    pub(super) fn proof(&self, mark: Mark) -> Option<&Sample> {
        self.proofs[mark as usize].as_ref()
    }

    /// The mark of the first cell that only one mark reads.
    pub(super) fn proven(&self) -> Option<Mark> {
        let marks = Mark::ALL.into_iter().filter(|&mark| self.proof(mark).is_some());
        marks.min_by_key(|&mark| self.proof(mark).map(|proof| proof.row))
    }

    /// How surely the column holds quantities. `None` if it looks like labels, or proves no mark.
    pub(super) fn weight(&self) -> Option<Weight> {
        let is_outline = !self.outline.is_broken && self.outline.entries >= ASCENDING_LABELS;
        self.weight.filter(|&weight| !self.has_label && (weight == Weight::Sure || !is_outline))
    }

    /// Whether the column has both `12.500` and `987`. If the first had decimals, the second would
    /// be padded with zeros too.
    pub(super) fn looks_grouped(&self) -> bool {
        self.has_padded_doubt && self.has_bare_integer
    }
}

/// The mark that reads `numeral`, if the other does not.
fn only_mark(numeral: &Numeral) -> Option<Mark> {
    match (numeral.fits(Mark::Point), numeral.fits(Mark::Comma)) {
        (true, false) => Some(Mark::Point),
        (false, true) => Some(Mark::Comma),
        _ => None,
    }
}

fn weigh(numeral: &Numeral) -> Weight {
    let digits = &*numeral.digits;
    let has_both_marks = digits.contains('.') && digits.contains(',');
    let has_other_signs = digits.contains(|char| !matches!(char, '0'..='9' | '.' | ','));
    if numeral.unit.is_some() || numeral.is_negative || has_both_marks || has_other_signs {
        return Weight::Sure;
    }
    let is_count = |part: &str, most: u32| {
        !part.starts_with('0') && part.parse().is_ok_and(|count: u32| count <= most)
    };
    match digits.split_once(['.', ',']) {
        Some((whole, fraction)) if is_count(whole, 99) && is_count(fraction, 19) => Weight::Outline,
        Some((_, fraction)) if fraction.len() > 2 && !fraction.contains(['.', ',']) => {
            Weight::Precise
        }
        _ => Weight::Plausible,
    }
}
