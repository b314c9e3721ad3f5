//! Telling the user which rows were left out.

use std::fmt::{self, Display};

use crate::Rows;

/// The most runs of rows that a message names.
const LISTED: usize = 8;

/// Why a row is not data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    /// It stands above the header, or repeats such a row.
    Title,
    /// It repeats the header, or gives the columns' units.
    Header,
    /// It is a line of dashes or the like.
    Rule,
    /// It is a total or a subtotal.
    Total,
    /// It is a footnote, a comment or a section's heading.
    Remark,
}

/// The rows that were left out for one reason. It prints as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// Why they were left out.
    pub omission: Omission,
    /// Their numbers.
    pub rows: Rows,
}

impl Note {
    /// One note for each reason among `omitted`, which holds rows' numbers.
    pub(crate) fn gather(mut omitted: Vec<(Omission, u32)>) -> Vec<Self> {
        omitted.sort_unstable();
        let note = |alike: &[(Omission, u32)]| Self {
            omission: alike[0].0,
            rows: alike.iter().map(|&(_, number)| number).collect(),
        };
        omitted.chunk_by(|left, right| left.0 == right.0).map(note).collect()
    }
}

impl Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let noun = match self.omission {
            Omission::Title => "title",
            Omission::Header => "second header",
            Omission::Rule => "rule",
            Omission::Total => "total",
            Omission::Remark => "remark",
        };
        let rows = name_rows(&self.rows);
        match is_single(&self.rows) {
            true => write!(formatter, "{rows} is left out as a {noun}"),
            false => write!(formatter, "{rows} are left out as {noun}s"),
        }
    }
}

fn is_single(rows: &Rows) -> bool {
    matches!(rows.ranges(), [range] if range.start() == range.end())
}

/// `row 5`, or `rows 5,9-12`, cut short if there are many.
fn name_rows(rows: &Rows) -> String {
    let listed: Rows = rows.ranges().iter().take(LISTED).cloned().collect();
    let unlisted: usize = rows.ranges().iter().skip(LISTED).map(|run| run.clone().count()).sum();
    match unlisted {
        0 if is_single(rows) => format!("row {listed}"),
        0 => format!("rows {listed}"),
        _ => format!("rows {listed} and {unlisted} more"),
    }
}
