//! What a user can say about a file that does not show it.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::{Charset, Error, Limits, Result};

/// How to read a table. The default takes everything from the file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// The encoding of text. A byte-order mark overrides it.
    pub encoding: Option<Charset>,
    /// What separates the cells of text.
    pub delimiter: Option<Delimiter>,
    /// The row that has the columns' names.
    pub header_row: Option<u32>,
    /// Rows to leave out.
    pub skip_rows: Rows,
    /// Rows that are data, whatever they look like.
    pub keep_rows: Rows,
    /// What stands before the decimals.
    pub decimal: Option<Mark>,
    /// More markers of a missing number, date or boolean.
    pub na: Vec<String>,
    /// What a lone dash among numbers means.
    pub dash: Option<Dash>,
    /// The decimals that numbers are rounded to. A half goes to the even neighbour.
    pub round: Option<u32>,
    /// The order of a date's numbers.
    pub dates: Option<DateOrder>,
    /// The earliest year that two digits can stand for.
    pub first_year: Option<i32>,
    /// How large the file may be.
    pub limits: Limits,
}

/// Declares an enum that users spell with one word for each variant.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$note])* $variant,)* }

        impl $name {
            pub(crate) const ALL: [Self; [$($word),*].len()] = [$(Self::$variant),*];
        }

        impl Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str(match self { $(Self::$variant => $word,)* })
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                let found = Self::ALL.into_iter().find(|choice| choice.to_string() == word);
                let choices = [$($word),*].join(", ");
                found.ok_or_else(|| Error::invalid(format!("{word:?} is not one of {choices}")))
            }
        }
    };
}

choice! {
    /// A decimal mark.
    Mark {
        /// 1,234.5
        Point = "point",
        /// 1.234,5
        Comma = "comma",
    }
}

choice! {
    /// The meaning of a lone dash among numbers.
    Dash {
        /// Zero, as in accounts.
        Zero = "zero",
        /// No value.
        Empty = "empty",
    }
}

choice! {
    /// The order of day, month and year.
    DateOrder {
        /// 31/01/2026
        DayFirst = "dmy",
        /// 01/31/2026
        MonthFirst = "mdy",
        /// 2026/01/31
        YearFirst = "ymd",
    }
}

/// What separates cells. It is written as one ASCII character, or as `tab` or `space`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delimiter(pub(crate) u8);

impl Delimiter {
    pub(crate) const COMMA: Self = Self(b',');
    pub(crate) const SEMICOLON: Self = Self(b';');
    pub(crate) const TAB: Self = Self(b'\t');
    pub(crate) const BAR: Self = Self(b'|');
    /// Any run of spaces.
    pub(crate) const SPACE: Self = Self(b' ');
    /// UTF-8 never has this byte, so each line is one cell.
    pub(crate) const NONE: Self = Self(0xff);
    /// The delimiters that are found unasked. On equal evidence a later one wins, since commas also
    /// stand in names and in numbers.
    pub(crate) const COMMON: [Self; 4] = [Self::COMMA, Self::BAR, Self::SEMICOLON, Self::TAB];
}

impl FromStr for Delimiter {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.as_bytes() {
            b"tab" | br"\t" => Ok(Self::TAB),
            b"space" => Ok(Self::SPACE),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(Self(byte)),
            _ => Err(Error::invalid("a delimiter is one ASCII character, or tab, or space")),
        }
    }
}

/// A set of rows, numbered from 1 as an editor or a spreadsheet does. It is written as `5,9-12`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows(Vec<RangeInclusive<u32>>);

impl Rows {
    /// Whether the row of this number is in the set.
    pub fn contains(&self, number: u32) -> bool {
        let index = self.0.partition_point(|range| *range.end() < number);
        self.0.get(index).is_some_and(|range| range.contains(&number))
    }

    /// The set's runs of consecutive rows, in ascending order.
    pub fn ranges(&self) -> &[RangeInclusive<u32>] {
        &self.0
    }
}

impl From<u32> for Rows {
    fn from(number: u32) -> Self {
        Self(vec![number..=number])
    }
}

impl FromIterator<RangeInclusive<u32>> for Rows {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u32>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|later, earlier| {
            let touches = *later.start() <= earlier.end().saturating_add(1);
            if touches {
                *earlier = *earlier.start()..=*earlier.end().max(later.end());
            }
            touches
        });
        Self(ranges)
    }
}

impl FromIterator<u32> for Rows {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        numbers.into_iter().map(|number| number..=number).collect()
    }
}

impl Extend<Self> for Rows {
    fn extend<I: IntoIterator<Item = Self>>(&mut self, sets: I) {
        *self = self.0.drain(..).chain(sets.into_iter().flat_map(|rows| rows.0)).collect();
    }
}

impl FromStr for Rows {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (*range.start() > 0 && !range.is_empty()).then_some(range)
        };
        let rows: Option<Self> = text.split(',').map(range).collect();
        rows.ok_or_else(|| Error::invalid("rows count from 1, and are written as 5 or 5,9-12"))
    }
}

impl Display for Rows {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let written = self.0.iter().map(|range| match range.start() == range.end() {
            true => range.start().to_string(),
            false => format!("{}-{}", range.start(), range.end()),
        });
        formatter.write_str(&written.collect::<Vec<_>>().join(","))
    }
}
