//! Records of text, and the value that holds those of one key.
//!
//! A value is the number of its records, and then each of their cells but the key's, after its length.
//! Numbers are varints. In an oblivious table zeros follow, up to a multiple of the table's padding.

use std::borrow::Cow;
use std::sync::Arc;

use hearth_proto::v1;
use hearth_schemes::formula::{Names, check_distinct, find_name};
use hearth_schemes::lookup::Records;
use hearth_schemes::lookup::keyed::MAX_WIDTH;
use hearth_schemes::{ensure, refusal};
use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

use super::naming::SEAL_BYTES;
use crate::{Error, Result};

/// A key may have this many records, however short they are.
pub(super) const MAX_KEY_RECORDS: usize = MAX_WIDTH;

/// Records that are held in memory.
#[derive(Clone, Debug, Default)]
pub struct TextRecords {
    columns: Vec<String>,
    cells: Vec<String>,
}

impl TextRecords {
    /// Records with these `columns`. Each has a cell for each of them.
    pub fn new(
        columns: impl IntoIterator<Item: Into<String>>,
        records: impl IntoIterator<Item: IntoIterator<Item: Into<String>>>,
    ) -> Result<Self> {
        let columns = Vec::from_iter(columns.into_iter().map(Into::into));
        let mut cells = Vec::new();
        for (index, record) in records.into_iter().enumerate() {
            cells.extend(record.into_iter().map(Into::into));
            ensure!(
                cells.len() == (index + 1) * columns.len(),
                InvalidInput,
                "record {index}, counting from 0, does not have one cell for each of the {} columns",
                columns.len()
            );
        }
        Ok(Self { columns, cells })
    }
}

impl Records for TextRecords {
    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn count(&self) -> usize {
        self.cells.len().checked_div(self.columns.len()).unwrap_or(0)
    }

    fn cell(&self, record: usize, column: usize) -> Cow<'_, str> {
        (&self.cells[record * self.columns.len() + column]).into()
    }
}

/// One record that a lookup found, with each cell as it was published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    columns: Arc<[String]>,
    cells: Vec<String>,
}

impl Record {
    /// The cell in the `column` of this name.
    pub fn get(&self, column: &str) -> Option<&str> {
        self.iter().find(|&(name, _)| name == column).map(|(_, cell)| cell)
    }

    /// Each column's name and its cell, in the table's order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.columns.iter().zip(&self.cells).map(|(name, cell)| (name.as_str(), cell.as_str()))
    }
}

/// How a table's records become values.
#[derive(Clone)]
pub(super) struct Schema {
    pub columns: Arc<[String]>,
    pub key_column: usize,
    /// What each record is padded to, if values are sealed.
    pub padding: Option<usize>,
}

/// Records, with their columns in a table's order.
pub(super) struct Source {
    records: Arc<dyn Records>,
    key: usize,
    others: Vec<usize>,
}

impl Schema {
    /// The schema of a new table that has these `columns`, and is looked up by the one named `key`.
    pub fn new(columns: &[String], key: &str) -> Result<Self> {
        check_distinct(columns)?;
        Ok(Self { columns: columns.into(), key_column: find_name(columns, key)?, padding: None })
    }

    pub fn decode(manifest: &v1::TableManifest) -> Result<Self> {
        let key_column = manifest.key_column as usize;
        let padding = manifest.is_oblivious.then_some(manifest.padding as usize);
        if key_column >= manifest.columns.len()
            || padding.is_some_and(|x| !(1..=MAX_WIDTH).contains(&x))
        {
            return Err(Error::protocol("a table's key or padding is out of range"));
        }
        Ok(Self { columns: manifest.columns.clone().into(), key_column, padding })
    }

    /// Matches the columns of `records` with the table's, by their names.
    pub fn source(&self, records: Arc<dyn Records>) -> Result<Source> {
        let given = records.columns();
        let mut others = Names::new(given).find_each(&self.columns)?;
        if let Some(extra) = (0..given.len()).find(|column| !others.contains(column)) {
            let name = &given[extra];
            return Err(
                refusal!(InvalidInput, "the published table has no column named {name:?}").into()
            );
        }
        let key = others.remove(self.key_column);
        Ok(Source { records, key, others })
    }

    /// The bytes of a value before it is sealed, if it has `count` records whose cells take `cell_bytes`.
    fn padded_bytes(&self, count: usize, cell_bytes: usize) -> usize {
        let bytes = encoded_len_varint(count as u64) + cell_bytes;
        self.padding.map_or(bytes, |padding| bytes.div_ceil(padding).max(count) * padding)
    }

    /// The bytes of such a value in its entry.
    pub fn value_bytes(&self, count: usize, cell_bytes: usize) -> usize {
        self.padded_bytes(count, cell_bytes) + self.padding.map_or(0, |_| SEAL_BYTES)
    }

    /// The value that holds these `records` of a `source`, before it is sealed.
    pub fn encode(
        &self,
        source: &Source,
        records: impl ExactSizeIterator<Item = usize>,
    ) -> Vec<u8> {
        let count = records.len();
        let mut value = Vec::new();
        encode_varint(count as u64, &mut value);
        let start = value.len();
        for cell in records.flat_map(|record| source.cells(record)) {
            encode_varint(cell.len() as u64, &mut value);
            value.extend(cell.as_bytes());
        }
        value.resize(self.padded_bytes(count, value.len() - start), 0);
        value
    }

    /// The records of a `key` that has this `value`, unless that is malformed.
    pub fn records(&self, key: &str, mut value: &[u8]) -> Option<Vec<Record>> {
        let count =
            decode_varint(&mut value).ok().filter(|&count| count <= MAX_KEY_RECORDS as u64)?;
        let mut cell = |column| {
            if column == self.key_column {
                return Some(key.into());
            }
            let length = decode_varint(&mut value).ok()?;
            Some(str::from_utf8(value.split_off(..length as usize)?).ok()?.into())
        };
        let mut record = |_| {
            let cells = (0..self.columns.len()).map(&mut cell).collect::<Option<_>>()?;
            Some(Record { columns: self.columns.clone(), cells })
        };
        (0..count).map(&mut record).collect()
    }
}

impl Source {
    pub fn count(&self) -> usize {
        self.records.count()
    }

    pub fn key(&self, record: usize) -> Cow<'_, str> {
        self.records.cell(record, self.key)
    }

    fn cells(&self, record: usize) -> impl Iterator<Item = Cow<'_, str>> {
        self.others.iter().map(move |&column| self.records.cell(record, column))
    }

    /// What a record's cells take of a value.
    pub fn cell_bytes(&self, record: usize) -> usize {
        self.cells(record).map(|cell| encoded_len_varint(cell.len() as u64) + cell.len()).sum()
    }
}
