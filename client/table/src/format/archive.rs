//! Measuring a zipped workbook before `calamine` expands it in memory.

use std::io::{BufRead, BufReader, Cursor};

use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use crate::limits::damaged_archive;
use crate::{Error, Limits, Result};

/// The part of an OpenDocument file that holds its sheets.
const ODS_CONTENT: &str = "content.xml";

/// How the names end of the parts that an `.xlsx` file's sheets share.
const HELD_PARTS: [&[u8]; 4] = [b"sharedstrings.xml", b"styles.xml", b"workbook.xml", b".rels"];

/// Which kind of workbook a zip archive is.
pub(super) enum Zipped {
    Xlsx,
    Ods,
}

/// Refuses an archive whose parts expand past `limits.bytes`, or whose cells are past `cell_limits`.
pub(super) fn inspect(bytes: &[u8], limits: &Limits, cell_limits: &Limits) -> Result<Zipped> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged_archive)?;
    let has = |name| archive.index_for_name(name).is_some();
    let kind = if has(ODS_CONTENT) {
        Zipped::Ods
    } else if has("[Content_Types].xml") && !has("xl/workbook.bin") {
        Zipped::Xlsx
    } else {
        return Err(Error::invalid(
            "it is a zip archive, and not an .xlsx or .ods workbook; unpack it, or save it as one",
        ));
    };
    let declared = archive.decompressed_size().unwrap_or(0);
    limits.check_bytes(declared.try_into().unwrap_or(u64::MAX))?;
    // An archive may declare less than it holds.
    let mut length = 0;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged_archive)?;
        // `calamine` streams an `.xlsx` file's sheets, and holds its texts and styles whole.
        let is_held =
            HELD_PARTS.iter().any(|name| part.name_raw().to_ascii_lowercase().ends_with(name));
        let part_limits = if is_held { cell_limits } else { limits };
        part_limits.measure(part, *b"<>", |chunk| {
            length += chunk.len() as u64;
            limits.check_bytes(length)
        })?;
    }
    if let Zipped::Ods = kind {
        let content = archive.by_name(ODS_CONTENT).map_err(damaged_archive)?;
        measure_repeats(BufReader::new(content), cell_limits)?;
    }
    Ok(kind)
}

/// A count of cells, and of the bytes of their text.
#[derive(Clone, Copy, Default)]
struct Size {
    cells: u64,
    bytes: u64,
}

/// OpenDocument can repeat a cell or a row any number of times, and `calamine` makes every copy.
/// It also fills each sheet's rectangle, up to the last row and column that have content.
fn measure_repeats(content: impl BufRead, limits: &Limits) -> Result<()> {
    let mut reader = quick_xml::Reader::from_reader(content);
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    let mut book = Size::default();
    let mut sheet = Extent::default();
    let mut row = Extent::default();
    let mut row_repeats = 1;
    let mut cell_repeats = 1;
    let mut cell_bytes = 0u64;
    let mut width = 0;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(damaged_archive)? {
            Event::Start(tag) => match tag.name().as_ref() {
                "table:table-row" => row_repeats = count(&tag, "table:number-rows-repeated"),
                "table:table-cell" | "table:covered-table-cell" => {
                    cell_repeats = count(&tag, "table:number-columns-repeated");
                    cell_bytes = attribute_bytes(&tag);
                }
                "text:s" => cell_bytes += count(&tag, "text:c"),
                _ => {}
            },
            Event::Text(text) => cell_bytes += text.trim().len() as u64,
            Event::End(tag) => match tag.name().as_ref() {
                "table:table-cell" | "table:covered-table-cell" => {
                    row.add(cell_repeats, cell_bytes);
                }
                "table:table-row" => {
                    let row = std::mem::take(&mut row);
                    width = row.used.max(width);
                    sheet.add(row_repeats, row.bytes);
                    limits
                        .check_cells(sheet.used.saturating_mul(width).saturating_add(book.cells))?;
                    limits.check_bytes(sheet.bytes.saturating_add(book.bytes))?;
                }
                "table:table" => {
                    let sheet = std::mem::take(&mut sheet);
                    book.cells += sheet.used * std::mem::take(&mut width);
                    book.bytes += sheet.bytes;
                }
                _ => {}
            },
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// The cells of a row so far, or the rows of a sheet.
#[derive(Default)]
struct Extent {
    all: u64,
    /// How many there are up to the last one that has content.
    used: u64,
    bytes: u64,
}

impl Extent {
    fn add(&mut self, repeats: u64, bytes: u64) {
        self.all = self.all.saturating_add(repeats);
        self.bytes = self.bytes.saturating_add(bytes.saturating_mul(repeats));
        if bytes > 0 {
            self.used = self.all;
        }
    }
}

/// The count in this attribute, which is 1 by default.
fn count(tag: &BytesStart, attribute: &str) -> u64 {
    let found = tag.try_get_attribute(attribute).ok().flatten();
    let value = found.map(|found| found.value.parse::<u32>().unwrap_or(u32::MAX));
    value.unwrap_or(1).max(1).into()
}

/// The bytes of the value and the formula that a cell's tag holds.
fn attribute_bytes(tag: &BytesStart) -> u64 {
    let mut attributes = tag.attributes();
    let contents = attributes.with_checks(false).flatten().filter(|attribute| {
        let name = attribute.key.as_ref();
        name.ends_with("value") || name.ends_with("value-type") || name.ends_with("formula")
    });
    contents.map(|attribute| attribute.value.len() as u64 + 1).sum()
}
