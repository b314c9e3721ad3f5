//! How large a file may be, and measuring one without keeping it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::{Delimiter, Error, Result};

const CHUNK_BYTES: usize = 1 << 16;

/// The most that is read. A file past any of these is refused.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Rows, blank ones included. In text, every line counts.
    pub rows: u32,
    /// Cells in a row.
    pub columns: usize,
    /// Cells in all.
    pub cells: usize,
    /// Bytes in a cell. A line of text may have twice as many.
    pub cell_bytes: usize,
    /// Bytes in the file once it is decompressed, and in the text of its cells.
    pub bytes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            rows: 20_000_000,
            columns: 100_000,
            cells: 1_000_000_000,
            cell_bytes: 16_000_000,
            bytes: 4_000_000_000,
        }
    }
}

impl Limits {
    /// Reads a whole stream, or as much as it takes to refuse it.
    pub fn load(&self, stream: impl Read) -> io::Result<Vec<u8>> {
        self.load_expecting(stream, 0)
    }

    /// Reads a whole file. One that is too large is refused unread.
    pub fn load_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        self.load_expecting(file, length)
    }

    fn load_expecting(&self, stream: impl Read, length: u64) -> io::Result<Vec<u8>> {
        self.check_bytes(length).map_err(io::Error::other)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length as usize)?;
        stream.take(u64::from(self.bytes) + 1).read_to_end(&mut bytes)?;
        self.check_bytes(bytes.len() as u64).map_err(io::Error::other)?;
        Ok(bytes)
    }

    pub(crate) fn check_rows(&self, rows: u64) -> Result<()> {
        check(rows, self.rows.into(), "rows")
    }

    pub(crate) fn check_columns(&self, columns: usize) -> Result<()> {
        check(columns as u64, self.columns as u64, "columns")
    }

    pub(crate) fn check_cells(&self, cells: u64) -> Result<()> {
        check(cells, self.cells.min(u32::MAX as usize) as u64, "cells")
    }

    pub(crate) fn check_cell_bytes(&self, bytes: u64) -> Result<()> {
        check(bytes, self.cell_bytes as u64, "bytes in one cell")
    }

    pub(crate) fn check_bytes(&self, bytes: u64) -> Result<()> {
        check(bytes, self.bytes.into(), "bytes, uncompressed")
    }

    /// Measures a stream of text, and returns its length. It stops at the first limit passed.
    /// Cells are counted by the `given` delimiter, or else by the most frequent of the common ones.
    pub(crate) fn measure_text(&self, text: impl Read, given: Option<Delimiter>) -> Result<u64> {
        let delimiters = given.as_ref().map_or(&Delimiter::COMMON[..], std::slice::from_ref);
        let mut counts = [0; 256];
        self.measure(text, *b"\n\r", |chunk| {
            let mut count = |byte: u8| {
                counts[usize::from(byte)] += memchr::memchr_iter(byte, chunk).count() as u64;
                counts[usize::from(byte)]
            };
            self.check_rows(count(b'\n').max(count(b'\r')))?;
            // A run of spaces is one delimiter, so their number says little.
            let single = delimiters.iter().filter(|&&delimiter| delimiter != Delimiter::SPACE);
            self.check_cells(single.map(|delimiter| count(delimiter.0)).max().unwrap_or(0))
        })
    }

    /// Measures a stream whose cells cannot contain the `separators`, and returns its length.
    /// `inspect` sees each chunk.
    pub(crate) fn measure(
        &self,
        mut stream: impl Read,
        separators: [u8; 2],
        mut inspect: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<u64> {
        let mut buffer = vec![0; CHUNK_BYTES];
        let mut length = 0;
        let mut since_separator = 0;
        loop {
            let count = stream.read(&mut buffer).map_err(damaged_archive)?;
            if count == 0 {
                return Ok(length);
            }
            let chunk = &buffer[..count];
            length += count as u64;
            since_separator = match memchr::memrchr2(separators[0], separators[1], chunk) {
                Some(last) => count - last - 1,
                None => since_separator + count,
            };
            self.check_bytes(length)?;
            check(since_separator as u64, 2 * self.cell_bytes as u64, "bytes in one line")?;
            inspect(chunk)?;
        }
    }
}

fn check(found: u64, limit: u64, what: &str) -> Result<()> {
    match found <= limit {
        true => Ok(()),
        false => Err(Error::limit(format!("it is past the limit of {limit} {what}"))),
    }
}

pub(crate) fn damaged_archive(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("it is compressed, and damaged or cut short: {cause}"))
}

pub(crate) fn out_of_memory(_: std::collections::TryReserveError) -> Error {
    Error::limit("it does not fit in this machine's memory")
}
