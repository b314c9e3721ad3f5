//! Finding the table within a grid: its header, and the rows below that are data.

mod body;
pub(crate) mod delimiter;
pub(crate) mod header;
mod profile;
mod remark;
mod shape;
mod subheader;

pub(crate) use self::profile::Profile;
use crate::grid::{Grid, Row};
use crate::{Delimiter, Omission, Options, Result};

/// Where the table is in its grid.
pub(crate) struct Layout {
    /// The header's index.
    pub header: usize,
    /// The indices of the rows of data. Totals, and rows that the user skips, are still among them.
    pub rows: Vec<u32>,
    /// The numbers of the other rows that are not blank, and why each is not data.
    pub omitted: Vec<(Omission, u32)>,
    pub profile: Profile,
}

impl Layout {
    /// Lays out a page that a person may have arranged. `delimiter` is `None` in a workbook.
    pub fn of_page(
        grid: &Grid,
        wanted: &[&str],
        delimiter: Option<Delimiter>,
        options: &Options,
    ) -> Result<Self> {
        let header = header::find(grid, wanted, options)?.index;
        let mut layout = Self::below(grid, header, options, |row| {
            !row.is_blank() || options.keep_rows.contains(row.number)
        });
        body::sift(grid, &mut layout, delimiter.is_some(), options)?;
        if let Some(delimiter) = delimiter {
            shape::check(grid, &layout, delimiter, options)?;
        }
        Ok(layout)
    }

    /// Lays out a file whose format says that the first row is names, and all others are records.
    pub fn of_records(grid: &Grid, options: &Options) -> Self {
        Self::below(grid, 0, options, |_| true)
    }

    fn below(grid: &Grid, header: usize, options: &Options, counts: impl Fn(Row) -> bool) -> Self {
        let below = (header + 1..grid.len()).filter(|&index| counts(grid.row(index)));
        let rows: Vec<_> = below.map(|index| index as u32).collect();
        let profile = Profile::sample(grid, header, &rows, options);
        Self { header, rows, omitted: Vec::new(), profile }
    }
}
