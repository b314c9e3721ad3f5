//! Leaving out the rows that are not data: titles, repeated headers, rules and footnotes.

use std::collections::HashMap;

use hearth_schemes::formula::fold_name;

use super::profile::reads_as_prose;
use super::remark::Remark;
use super::subheader::is_subheader;
use super::{Layout, Profile};
use crate::cell::{Content, is_year};
use crate::error::excerpt;
use crate::grid::{Cell, Grid, Row};
use crate::{Error, Omission, Options, Result};

/// What rules are drawn with. A code fence counts as one.
const RULE_CHARS: &str = "-_=*~+|:`─━═—–┼│ ";

struct Sieve<'a> {
    header: Row<'a>,
    /// The header's first name, folded.
    first_name: String,
    /// The rows above the header, by their first text.
    titles: HashMap<&'a str, Row<'a>>,
    profile: &'a Profile,
    /// Whether rows are lines of text, where data has a delimiter for every column.
    is_delimited: bool,
}

/// The part of a page that a row is in. A page ends at a repeated header, or with the file.
#[derive(Clone, Copy, PartialEq)]
enum Zone {
    /// The rows down to the page's last that is plainly data.
    Body,
    /// The rows below those, on the last page.
    Foot,
    /// The rows below those, on an earlier page. The next page's title is among them.
    Break,
}

/// Where a row stands among the others.
#[derive(Clone, Copy)]
struct Position {
    zone: Zone,
    /// Whether no data stands between a header and the row.
    follows_header: bool,
    /// Whether a blank row, a rule or a remark stands directly above.
    is_set_off: bool,
}

/// Moves the rows that are not data from `layout.rows` to `layout.omitted`.
pub(super) fn sift(
    grid: &Grid,
    layout: &mut Layout,
    is_delimited: bool,
    options: &Options,
) -> Result<()> {
    let Layout { header, rows, omitted, profile } = layout;
    let is_unsettled = |row: &Row| !options.skip_rows.contains(row.number);
    let titles = || grid.rows().take(*header).filter(|row| !row.is_blank());
    omitted.extend(titles().filter(is_unsettled).map(|row| (Omission::Title, row.number)));
    let header = grid.row(*header);
    let sieve = Sieve {
        header,
        first_name: fold_name(first_filled(header).1.text()),
        titles: titles().map(|row| (first_filled(row).1.text(), row)).collect(),
        profile,
        is_delimited,
    };

    let zones = sieve.zones(rows.iter().map(|&index| grid.row(index as usize)));
    let mut data = Vec::with_capacity(rows.len());
    let mut last_kept = header.number;
    let mut follows_header = true;
    for (&index, zone) in rows.iter().zip(zones) {
        let row = grid.row(index as usize);
        let is_set_off = row.number > last_kept + 1 && !data.is_empty();
        let position = Position { zone, follows_header, is_set_off };
        let is_judged = is_unsettled(&row) && !options.keep_rows.contains(row.number);
        match if is_judged { sieve.judge(row, position)? } else { None } {
            Some(omission) => {
                omitted.push((omission, row.number));
                follows_header |= omission == Omission::Header;
            }
            None => {
                data.push(index);
                last_kept = row.number;
                follows_header = false;
            }
        }
    }
    *rows = data;
    Ok(())
}

fn first_filled(row: Row<'_>) -> (usize, Cell<'_>) {
    row.filled().next().unwrap_or_default()
}

pub(super) fn is_rule(row: Row) -> bool {
    let is_drawn = |(_, cell): (usize, Cell)| cell.text().chars().all(|it| RULE_CHARS.contains(it));
    row.filled().all(is_drawn) && row.filled().any(|(_, cell)| cell.text().chars().count() >= 3)
}

impl Sieve<'_> {
    /// The zone of each of `rows`, which is found from the last row up.
    fn zones<'a>(&self, rows: impl DoubleEndedIterator<Item = Row<'a>>) -> Vec<Zone> {
        let mut zone = Zone::Foot;
        let next_zone = |row| {
            if self.repeats_header(row).unwrap_or(true) {
                zone = Zone::Break;
            } else if zone != Zone::Body
                && self.is_plainly_data(row)
                && !(zone == Zone::Break && self.resembles_title(row))
            {
                zone = Zone::Body;
            }
            zone
        };
        let mut zones: Vec<_> = rows.rev().map(next_zone).collect();
        zones.reverse();
        zones
    }

    fn judge(&self, row: Row, position: Position) -> Result<Option<Omission>> {
        Ok(if is_rule(row) {
            Some(Omission::Rule)
        } else if self.repeats_header(row)?
            || position.follows_header && is_subheader(row, self.profile)?
        {
            Some(Omission::Header)
        } else if self.repeats_title(row, position.zone) {
            Some(Omission::Title)
        } else if self.is_citation(row) {
            Some(Omission::Remark)
        } else if position.zone == Zone::Break && self.resembles_title(row) {
            return Err(Error::doubtful_row(row.number, "may be the title of the header below it"));
        } else if position.zone == Zone::Body && !self.is_announced_prose(row) {
            self.is_interjection(row).then_some(Omission::Remark)
        } else {
            self.is_footnote(row, position.is_set_off)?.then_some(Omission::Remark)
        })
    }

    /// The row above the header that starts with the same text as `row`.
    fn title_like(&self, row: Row) -> Option<Row<'_>> {
        self.titles.get(first_filled(row).1.text()).copied()
    }

    /// Whether the row repeats a title, perhaps with another year or date.
    fn repeats_title(&self, row: Row, zone: Zone) -> bool {
        let texts = |row| Row::filled(row).map(|(_, cell)| cell.text());
        self.title_like(row).is_some_and(|title| {
            let stands_apart = zone == Zone::Break || self.is_prose(row);
            texts(title).eq(texts(row))
                || stands_apart && self.is_dated(title) && self.is_dated(row)
        })
    }

    /// Whether a row with a value is like `Report, 2026`, or starts as a title of several cells does.
    fn resembles_title(&self, row: Row) -> bool {
        let has_dated_title = || self.titles.values().any(|&title| self.is_dated(title));
        self.profile.has_value(row)
            && (self.title_like(row).is_some_and(|title| title.filled().nth(1).is_some())
                || self.is_dated(row) && (self.is_prose(row) || has_dated_title()))
    }

    /// Whether the row is like `Note: see page, 12`, wherever it stands.
    fn is_announced_prose(&self, row: Row) -> bool {
        let (column, first) = first_filled(row);
        reads_as_prose(row) && self.profile.remark(column, first) == Some(Remark::Announced)
    }

    /// Whether the row is like `Source: survey, 2026`, whose year is no amount.
    fn is_citation(&self, row: Row) -> bool {
        self.is_prose(row) && self.is_announced_prose(row) && self.is_dated(row)
    }

    /// Whether the row has values, and all of them are years or dates.
    fn is_dated(&self, row: Row) -> bool {
        let is_time =
            |cell: Cell| is_year(cell.text()) || self.profile.content(cell) == Content::Date;
        let mut values = row.cells().filter(|&cell| self.profile.content(cell).is_value());
        values.next().is_some_and(is_time) && values.all(is_time)
    }

    /// Whether the row repeats the header. Names that are numbers can also be data, and other years
    /// under them start another table.
    fn repeats_header(&self, row: Row) -> Result<bool> {
        let (column, name) = first_filled(self.header);
        let first = row.cell(column).text();
        let is_alike = match first.is_ascii() && name.text().is_ascii() {
            true => first.eq_ignore_ascii_case(name.text()),
            false => fold_name(first) == self.first_name,
        };
        if !is_alike {
            return Ok(false);
        }
        let pairs = || self.header.filled().map(|(at, name)| (name.text(), row.cell(at).text()));
        let is_same = |(name, text): (&str, &str)| fold_name(name) == fold_name(text);
        let is_word = |(_, name): (usize, Cell)| self.profile.content(name) != Content::Number;
        if pairs().all(is_same) && self.header.filled().any(is_word) {
            return Ok(true);
        }
        let are_years = |(name, text): (&str, &str)| is_year(name) && is_year(text);
        let is_doubtful = self.profile.width() > 1
            && pairs().any(are_years)
            && pairs().all(|pair| is_same(pair) || are_years(pair));
        match is_doubtful {
            true => Err(Error::doubtful_row(row.number, "looks like another header")),
            false => Ok(false),
        }
    }

    fn is_plainly_data(&self, row: Row) -> bool {
        let (column, first) = first_filled(row);
        let remark = self.profile.remark(column, first);
        if self.profile.width() == 1 {
            return remark != Some(Remark::Announced)
                && (self.profile.has_value(row) || !self.profile.holds_values(0));
        }
        let fits = row.filled().nth(1).is_some() && !self.profile.has_stray_text(row);
        let is_prose = self.is_prose(row);
        (self.profile.has_value(row) || fits && !is_prose)
            && remark != Some(Remark::Announced)
            && !(is_prose && remark.is_some())
    }

    /// Whether a space follows each of the row's delimiters, as it does not in the table.
    fn is_prose(&self, row: Row) -> bool {
        self.is_delimited
            && !self.profile.is_spaced()
            && reads_as_prose(row)
            && !reads_as_prose(self.header)
    }

    /// Whether the row has one cell, which is text that is no mistyped number and no error code.
    fn is_lone_text(&self, row: Row) -> bool {
        let (column, first) = first_filled(row);
        let is_mistyped = || {
            let has_early_digit = first.text().chars().take(3).any(|char| char.is_ascii_digit());
            first.text().starts_with(['#', '='])
                || has_early_digit && self.profile.holds_values(column)
        };
        row.filled().nth(1).is_none()
            && self.profile.content(first) == Content::Text
            && (!is_mistyped() || Remark::of(first.text()).is_some_and(|it| it != Remark::Sentence))
    }

    /// Whether a row among the data is a comment, or the heading of a section.
    fn is_interjection(&self, row: Row) -> bool {
        if !self.is_lone_text(row) {
            return false;
        }
        let (column, first) = first_filled(row);
        let is_short = self.is_delimited && row.len < self.profile.width();
        let is_text_column = self.profile.width() == 1 && !self.profile.holds_values(0);
        match self.profile.remark(column, first) {
            Some(Remark::Announced | Remark::Signed) => !is_text_column,
            _ => is_short && self.profile.holds_values(column),
        }
    }

    /// Whether a row below the last that is plainly data is a footnote.
    fn is_footnote(&self, row: Row, is_set_off: bool) -> Result<bool> {
        let (column, first) = first_filled(row);
        let remark = self.profile.remark(column, first);
        if self.profile.has_value(row) {
            let cause =
                format!("starts like a footnote, {}, and has a value", excerpt(first.text()));
            return match remark {
                Some(_) => Err(Error::doubtful_row(row.number, cause)),
                None => Ok(false),
            };
        }
        if remark == Some(Remark::Announced) {
            return Ok(true);
        }
        let is_phrase = first.text().contains(' ');
        if !self.is_lone_text(row) {
            let is_apart = is_set_off && (is_phrase || remark.is_some());
            return Ok(row.extent() > 1 && (is_apart || self.is_prose(row) && remark.is_some()));
        }
        let is_short = self.is_delimited && row.len < self.profile.width();
        let is_stray = self.profile.width() > 1 && self.profile.holds_values(column);
        Ok(remark.is_some() || (is_set_off || is_short) && (is_phrase || is_stray))
    }
}
