//! The catalog's items.

use hearth_schemes::ir::model::Circuit;
use hearth_schemes::ir::{Gain, Matrix, Published, Summary, Values};
use hearth_schemes::{Refusal, Result, ensure, refusal};
use prost::Message;

use crate::v1::{self, publish_request::Header};

/// The most entries in a published matrix.
pub const MAX_PUBLISHED_ENTRIES: usize = 1 << 26;

/// The bytes of a published entry.
pub const ENTRY_BYTES: usize = 8;

/// The most that a model's interface and circuit take together.
const MAX_MODEL_HEADER_BYTES: usize = 8 << 20;

const MAX_NAME_BYTES: usize = 64;

/// Refuses a name that would not be the same on every file system and in a header.
pub fn check_item_name(name: &str) -> Result<()> {
    let is_plain = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    ensure!(
        name.len() <= MAX_NAME_BYTES
            && name.as_bytes().first().is_some_and(is_plain)
            && name.bytes().all(|byte| is_plain(&byte) || b"._-".contains(&byte)),
        InvalidInput,
        "an item's name has from 1 to {MAX_NAME_BYTES} of a to z, 0 to 9, \".\", \"_\" and \"-\", and \
         starts with a letter or a digit"
    );
    Ok(())
}

impl Header {
    /// Whether it is a table's or an index's, which queries scan. Programs read the other items.
    pub fn is_scanned(&self) -> bool {
        self.table.is_some() || self.index.is_some()
    }

    /// The number of a matrix's or a model's entries. It refuses a name or a shape that cannot be published.
    pub fn entries(&self) -> Result<usize> {
        check_item_name(&self.name)?;
        if let Some(circuit) = &self.circuit {
            ensure!(
                self.encoded_len() <= MAX_MODEL_HEADER_BYTES,
                LimitExceeded,
                "a model may take {MAX_MODEL_HEADER_BYTES} bytes to describe"
            );
            return Ok(Circuit::try_from(circuit)?.weight_count());
        }
        Matrix::check_shape(self.rows as usize, self.columns as usize)?;
        let count = (self.rows * self.columns) as usize;
        ensure!(
            count <= MAX_PUBLISHED_ENTRIES,
            LimitExceeded,
            "the matrix has {count} entries; the limit is {MAX_PUBLISHED_ENTRIES}"
        );
        Ok(count)
    }

    /// The bytes of each entry.
    pub fn entry_bytes(&self) -> usize {
        if self.circuit.is_some() { size_of::<f32>() } else { ENTRY_BYTES }
    }

    /// A list with room for the matrix's entries, and none in it.
    pub fn empty_values(&self) -> Result<Values> {
        let count = self.entries()?;
        Ok(match self.integers {
            true => Values::Integers(Vec::with_capacity(count)),
            false => Values::Reals { real: Vec::with_capacity(count), imaginary: Vec::new() },
        })
    }
}

/// Appends the whole entries in `data` to `values`.
pub fn decode_entries(data: &[u8], values: &mut Values) {
    let entries = data.as_chunks::<ENTRY_BYTES>().0.iter().copied();
    match values {
        Values::Integers(integers) => {
            integers.extend(entries.map(i64::from_le_bytes).map(i128::from))
        }
        Values::Reals { real, .. } => real.extend(entries.map(f64::from_le_bytes)),
    }
}

/// The header and the data that publish a dense matrix under `name`.
pub fn encode_publication(name: &str, matrix: &Matrix) -> Result<(Header, Vec<u8>)> {
    let header = Header {
        name: name.into(),
        rows: matrix.rows() as u64,
        columns: matrix.columns() as u64,
        integers: matches!(matrix.values(), Values::Integers(_)),
        ..Header::default()
    };
    let mut data = Vec::with_capacity(ENTRY_BYTES * header.entries()?);
    match matrix.values() {
        Values::Integers(integers) => {
            for &entry in integers {
                let entry = i64::try_from(entry).map_err(|_| {
                    refusal!(LimitExceeded, "a published matrix's entries must fit 64 bits")
                })?;
                data.extend(entry.to_le_bytes());
            }
        }
        Values::Reals { real, imaginary } => {
            ensure!(imaginary.is_empty(), Unsupported, "a published matrix's entries must be real");
            data.extend(real.iter().flat_map(|entry| entry.to_le_bytes()));
        }
    }
    Ok((header, data))
}

/// The refusal of the item of this `name`, which is not of this `kind`.
pub fn not_a(kind: &str, name: &str) -> Refusal {
    refusal!(InvalidInput, "the item {name:?} is not a {kind}")
}

impl From<&Summary> for v1::MatrixSummary {
    fn from(summary: &Summary) -> Self {
        let Gain { largest, row_sum, row_norm, operator, typical } = summary.gain;
        Self {
            rows: summary.rows as u64,
            columns: summary.columns as u64,
            whole: summary.is_whole,
            largest,
            row_sum,
            row_norm,
            operator_norm: operator,
            typical,
            bands: summary.bands.iter().flat_map(|band| [band.start, band.end]).collect(),
        }
    }
}

impl TryFrom<&v1::Item> for Published {
    type Error = Refusal;

    fn try_from(item: &v1::Item) -> Result<Self> {
        let matrix = item.matrix.as_ref().ok_or_else(|| not_a("matrix", &item.name))?;
        let v1::MatrixSummary { largest, row_sum, row_norm, operator_norm, typical, .. } = *matrix;
        let summary = Summary {
            rows: matrix.rows as usize,
            columns: matrix.columns as usize,
            is_whole: matrix.whole,
            gain: Gain { largest, row_sum, row_norm, operator: operator_norm, typical },
            bands: matrix.bands.as_chunks().0.iter().map(|&[start, end]| start..end).collect(),
        };
        summary.check()?;
        Ok(Self { name: item.name.clone(), version: item.version, stamp: item.stamp, summary })
    }
}
