//! Reads typed columns from CSV files, workbooks and Parquet, as people save them.
//!
//! ```
//! use hearth_table::{Decimal, Options, Table};
//!
//! let file = "Wages\n\nname;pay\nAda;1.200,50 €\nBo;99,50 €\nTotal;1.300,00 €\n";
//! let table = Table::read(file.into(), &["pay"], Options::default())?;
//! let pay = table.numbers(table.find("pay")?)?;
//! assert_eq!(pay, [Decimal::parse("1200.5"), Decimal::parse("99.5")]);
//! assert_eq!(table.notes()[1].to_string(), "row 6 is left out as a total");
//! # Ok::<_, hearth_table::Error>(())
//! ```
//!
//! A file passes through these modules in turn:
//!
//! | Module | Gives |
//! |---|---|
//! | `format` | A grid of cells as text, whatever the file's format. |
//! | `layout` | The header, and the rows that are not titles, rules or footnotes. |
//! | `totals` | The rows that repeat the sum of other rows. |
//! | `column` | Each column's values, from what `cell` makes of its cells one by one. |
//!
//! Whatever could be read two ways is an [`Error`], with the [`Fix`]es that settle it. Files that
//! are served back skip the last two steps: see [`TextTable`], [`Verbatim`] and [`Lines`].

#![forbid(unsafe_code)]

mod cell;
mod column;
mod error;
mod format;
mod grid;
mod layout;
mod limits;
mod note;
mod options;
mod table;
mod text_table;
mod totals;
mod verbatim;

pub use chrono::{Datelike, NaiveDate};
pub use hearth_schemes::formula::Decimal;

pub use self::column::Values;
pub use self::error::{Error, Fix, Result};
pub use self::format::Charset;
pub use self::limits::Limits;
pub use self::note::{Note, Omission};
pub use self::options::{Dash, DateOrder, Delimiter, Mark, Options, Rows};
pub use self::table::Table;
pub use self::text_table::TextTable;
pub use self::verbatim::{Lines, Verbatim};
