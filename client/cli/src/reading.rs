//! The flags that say how to read a table, and reading one with them.

use std::path::Path;

use anyhow::Context;
use hearth_client::lookup::Records;
use hearth_schemes::formula::{find_name, fold_name};
use hearth_table::{
    Charset, Dash, DateOrder, Delimiter, Limits, Lines, Mark, Note, Options, Rows, Table, TextTable,
};
use tokio::task::{block_in_place, spawn_blocking};

use crate::input::unreadable;
use crate::table::unshield;

/// Where a file's text is. These flags also suit a file that is served back.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading the file")]
pub struct Source {
    /// The sheet of a workbook [default: the only one with data]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, value_parser = unshield)]
    sheet: Option<String>,
    /// Such as utf-8, utf-16le, windows-1252 or shift_jis
    #[arg(long, value_name = "LABEL")]
    encoding: Option<Charset>,
}

/// Where a table's rows and cells are. These flags also suit a table whose cells are served back.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading the file")]
pub struct Layout {
    #[command(flatten)]
    pub source: Source,
    /// One character, or tab, or space
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<Delimiter>,
    /// The row that has the columns' names, counted from 1 as in messages
    #[arg(long, value_name = "N")]
    header_row: Option<u32>,
    /// Rows to leave out, such as 5 or 5,9-12
    #[arg(long, value_name = "N")]
    skip_row: Vec<Rows>,
}

/// How to read a table's rows and cells, where the file does not show it.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading the file")]
pub struct Reading {
    #[command(flatten)]
    pub layout: Layout,
    /// Rows that are data, though they look like totals or remarks
    #[arg(long, value_name = "N")]
    keep_row: Vec<Rows>,
    /// What stands before the decimals: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,
    /// One more marker of a missing value, such as -999
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = unshield)]
    na: Vec<String>,
    /// What a lone dash among numbers means: zero or empty
    #[arg(long, value_name = "MEANING")]
    dash: Option<Dash>,
    /// Round every number to this many decimals, with halves to even
    #[arg(long, value_name = "D")]
    round: Option<u32>,
    /// The order in a date such as 03/04/2026: dmy, mdy or ymd
    #[arg(long, value_name = "ORDER")]
    dates: Option<DateOrder>,
    /// The first year that a year of two digits can stand for
    #[arg(long, value_name = "YEAR", value_parser = clap::value_parser!(i32).range(0..=9900))]
    first_year: Option<i32>,
}

impl Source {
    fn options(&self) -> Options {
        Options { sheet: self.sheet.clone(), encoding: self.encoding, ..Options::default() }
    }

    /// Every line of a file, as it is.
    pub async fn lines(&self, path: &Path) -> anyhow::Result<Lines> {
        let bytes = load(path).await?;
        Lines::read(bytes, &self.options()).with_context(|| path.display().to_string())
    }

    /// Every line of a file, as text.
    pub async fn text_lines(&self, path: &Path) -> anyhow::Result<Vec<String>> {
        self.split_text(load(path).await?).with_context(|| path.display().to_string())
    }

    fn split_text(&self, bytes: Vec<u8>) -> hearth_table::Result<Vec<String>> {
        let lines = Lines::read(
            bytes,
            &Options { encoding: self.encoding.or("utf-8".parse().ok()), ..Options::default() },
        )?;
        Ok(lines.to_vec().into_iter().map(|line| String::from_utf8_lossy(line).into()).collect())
    }
}

impl Layout {
    fn options(&self) -> Options {
        let mut options = Options {
            delimiter: self.delimiter,
            header_row: self.header_row,
            ..self.source.options()
        };
        options.skip_rows.extend(self.skip_row.iter().cloned());
        options
    }

    /// These flags for a second file, which shares only the first one's encoding.
    pub fn for_another_file(&self) -> Self {
        Self { source: Source { sheet: None, encoding: self.source.encoding }, ..Self::default() }
    }

    /// The table in a file, with its cells as they are. It has a header with the name `key`, unless its
    /// `columns` are named here.
    pub async fn text_table(
        &self,
        path: &Path,
        key: &str,
        columns: Vec<String>,
    ) -> anyhow::Result<TextTable> {
        self.read_text_table(load(path).await?, key, columns)
            .with_context(|| path.display().to_string())
    }

    fn read_text_table(
        &self,
        bytes: Vec<u8>,
        key: &str,
        columns: Vec<String>,
    ) -> hearth_table::Result<TextTable> {
        let mut options = self.options();
        options.limits.rows = TextTable::MAX_ROWS;
        let table = block_in_place(|| match columns.is_empty() {
            true => TextTable::read(bytes, &[key], &options),
            false => TextTable::read_headless(bytes, columns, &options),
        })?;
        print_notes(table.notes());
        Ok(table)
    }

    /// The keys in a file: one to a line, or else a table's column. The file is a table if it has a header
    /// with the name `key`, or if `columns` or other flags say so.
    pub async fn keys(
        &self,
        path: &Path,
        key: &str,
        columns: Vec<String>,
    ) -> anyhow::Result<Vec<String>> {
        let bytes = load(path).await?;
        let read = || {
            let is_table = !columns.is_empty()
                || self.delimiter.is_some()
                || self.header_row.is_some()
                || self.source.sheet.is_some();
            if !is_table {
                let skipped = self.options().skip_rows;
                let numbered = self.source.split_text(bytes.clone())?.into_iter().zip(1..);
                let kept =
                    numbered.filter(|(line, row)| !line.is_empty() && !skipped.contains(*row));
                let lines = Vec::from_iter(kept.map(|(line, _)| line));
                if !has_header(&lines, key) {
                    return anyhow::Ok(lines);
                }
            }
            let table = self.read_text_table(bytes, key, columns)?;
            let column = find_name(table.columns(), key)?;
            Ok((0..table.count()).map(|record| table.cell(record, column).into()).collect())
        };
        read().with_context(|| path.display().to_string())
    }
}

/// Whether some `lines` have a header with this `name`. Below a title, only a line of several cells counts.
fn has_header(lines: &[String], name: &str) -> bool {
    const MOST_TITLES: usize = 100;
    let name = fold_name(name);
    lines.iter().take(1 + MOST_TITLES).enumerate().any(|(index, line)| {
        let cells = Vec::from_iter(line.split([',', ';', '\t', '|', '"']));
        (index == 0 || cells.len() > 1) && cells.iter().any(|cell| fold_name(cell) == name)
    })
}

fn print_notes(notes: &[Note]) {
    notes.iter().for_each(|note| eprintln!("hearth: {note}"));
}

impl Reading {
    /// The table in `bytes`, whose header has the `wanted` names. It notes the rows left out.
    pub fn table(self, bytes: Vec<u8>, wanted: &[&str]) -> hearth_table::Result<Table> {
        let mut options = Options {
            decimal: self.decimal,
            na: self.na,
            dash: self.dash,
            round: self.round,
            dates: self.dates,
            first_year: self.first_year,
            ..self.layout.options()
        };
        options.keep_rows.extend(self.keep_row);
        let table = Table::read(bytes, wanted, options)?;
        print_notes(table.notes());
        Ok(table)
    }
}

/// A whole file, or standard input for `-`, unless it is past the limit for a table.
pub async fn load(path: &Path) -> anyhow::Result<Vec<u8>> {
    let owned = path.to_owned();
    let read = move || match owned == Path::new("-") {
        true => Limits::default().load(std::io::stdin().lock()),
        false => Limits::default().load_file(&owned),
    };
    spawn_blocking(read).await?.with_context(|| unreadable(path))
}
