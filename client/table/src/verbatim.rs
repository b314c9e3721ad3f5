//! Files that are served back, of which no row is left out and no cell is interpreted.

use std::borrow::Cow;

use encoding_rs::Encoding;

use crate::format::delimited::Splitter;
use crate::format::{self, Decoded, Format, parquet, workbook};
use crate::grid::Grid;
use crate::layout::delimiter;
use crate::{Error, Fix, Options, Result};

/// Every row of a table, the header included, with each cell's text as the file has it. A file is
/// refused if some cell has no such text.
///
/// Of the [`Options`], only the sheet, the encoding, the delimiter and the limits apply.
pub struct Verbatim(pub(crate) Grid, pub(crate) Format);

impl Verbatim {
    /// Reads a file's bytes. The `wanted` names help to find the delimiter, and may be none.
    pub fn read(bytes: Vec<u8>, wanted: &[&str], options: &Options) -> Result<Self> {
        let (format, bytes) = format::open(bytes, options)?;
        Self::parse(format, bytes, wanted, options)
    }

    fn parse(format: Format, bytes: Vec<u8>, wanted: &[&str], options: &Options) -> Result<Self> {
        let grid = match format {
            Format::Text => {
                let text = decode_exactly(&bytes, options)?;
                let delimiter = delimiter::find(&text, wanted, options);
                Splitter { text: &text, delimiter, is_verbatim: true }.split(options.limits)?
            }
            Format::Workbook => workbook::read(&bytes, options)?,
            Format::Parquet => parquet::read(bytes, options.limits, |_, _| true)?.0,
        };
        match grid.first_stand_in() {
            Some((row, column)) => Err(Error::invalid(format!(
                "row {}, column {}: {} cannot be served as it is",
                row.number,
                column + 1,
                row.cell(column).raw.trim_matches(['=', '(', ')'])
            ))),
            None => Ok(Self(grid, format)),
        }
    }

    /// Each row's number, counted from 1, and its cells. A row with no cells at all is absent.
    pub fn rows(&self) -> impl Iterator<Item = (u32, impl Iterator<Item = &str>)> {
        self.0.rows().map(|row| (row.number, row.cells().map(|cell| cell.raw)))
    }

    /// Each row as a line of CSV, with every row as wide as the widest.
    fn to_csv(&self) -> Result<Vec<Vec<u8>>> {
        let width = self.0.rows().map(|row| row.len).max().unwrap_or(0);
        self.0.limits.check_cells(self.0.len() as u64 * width as u64)?;
        let mut lines = Vec::new();
        for row in self.0.rows() {
            let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
            let cells = (0..width).map(|column| row.cell(column).raw);
            writer.write_record(cells).map_err(Error::invalid)?;
            let mut line = writer.into_inner().map_err(Error::invalid)?;
            line.pop();
            lines.resize(row.number as usize - 1, Vec::new());
            lines.push(line);
        }
        Ok(lines)
    }
}

/// The text of `bytes`, all of which must be of its encoding.
fn decode_exactly<'a>(bytes: &'a [u8], options: &Options) -> Result<Cow<'a, str>> {
    let Decoded { text, encoding, is_lossy } = format::decode(bytes, options.encoding);
    if !is_lossy {
        return Ok(text);
    }
    let sound = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
    let row = sound.matches('\n').count() + 1;
    Err(Error::invalid(format!("row {row} has bytes that are not {encoding}"))
        .with([Fix::Encoding]))
}

/// A file's lines, without their endings.
///
/// Text keeps its bytes, unless a byte-order mark or the options name its encoding: it then becomes
/// UTF-8. A workbook's or a Parquet file's rows become lines of CSV.
pub struct Lines(Source);

enum Source {
    Text(Vec<u8>),
    Rows(Vec<Vec<u8>>),
}

impl Lines {
    /// Reads a file's bytes. Of the [`Options`], only the sheet, the encoding and the limits apply.
    pub fn read(bytes: Vec<u8>, options: &Options) -> Result<Self> {
        let (format, bytes) = format::open(bytes, options)?;
        if format != Format::Text {
            return Ok(Self(Source::Rows(Verbatim::parse(format, bytes, &[], options)?.to_csv()?)));
        }
        if options.encoding.is_none() && Encoding::for_bom(&bytes).is_none() {
            return Ok(Self(Source::Text(bytes)));
        }
        Ok(Self(Source::Text(decode_exactly(&bytes, options)?.into_owned().into())))
    }

    /// The lines. They end in LF or CRLF, or in CR alone if the text has no LF.
    pub fn to_vec(&self) -> Vec<&[u8]> {
        let text = match &self.0 {
            Source::Text(text) => text,
            Source::Rows(rows) => return rows.iter().map(Vec::as_slice).collect(),
        };
        let ending = if text.contains(&b'\n') { b'\n' } else { b'\r' };
        text.split_inclusive(|&byte| byte == ending)
            .map(|line| line.strip_suffix(b"\r\n").or(line.strip_suffix(&[ending])).unwrap_or(line))
            .collect()
    }
}
