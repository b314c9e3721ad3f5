//! One Parquet column's values, as the text that a CSV file would have.

use std::fmt::{self, Write};

use chrono::{DateTime, NaiveDate, NaiveTime};
use num_bigint::BigInt;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::file::reader::FileReader;
use parquet::schema::types::ColumnDescriptor;

use super::{File, damaged};
use crate::Result;
use crate::grid::{Cell, Grid};

const NANOSECONDS: i64 = 1_000_000_000;

/// A value as it is stored.
enum Physical {
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Float(f32),
    Double(f64),
    Bytes(ByteArray),
}

/// What a column's stored integers or bytes stand for.
#[derive(Clone, Copy)]
enum Logical {
    Plain,
    Unsigned,
    Decimal { scale: i32 },
    Float16,
    Date,
    Time { per_second: i64 },
    Timestamp { per_second: i64 },
}

impl Logical {
    fn of(column: &ColumnDescriptor) -> Self {
        let per_second = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000,
            TimeUnit::MICROS => 1_000_000,
            TimeUnit::NANOS => NANOSECONDS,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Float16), _) => Self::Float16,
            (Some(LogicalType::Time(time)), _) => Self::Time { per_second: per_second(&time.unit) },
            (Some(LogicalType::Timestamp(time)), _) => {
                Self::Timestamp { per_second: per_second(&time.unit) }
            }
            (_, ConvertedType::TIME_MILLIS) => Self::Time { per_second: 1_000 },
            (_, ConvertedType::TIME_MICROS) => Self::Time { per_second: 1_000_000 },
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Timestamp { per_second: 1_000 },
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Timestamp { per_second: 1_000_000 },
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::DECIMAL) => Self::Decimal { scale: column.type_scale() },
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            _ => Self::Plain,
        }
    }
}

/// Reads one column of one row group, a batch at a time.
pub(super) struct ColumnCursor {
    reader: ColumnReader,
    logical: Logical,
    is_nullable: bool,
    /// What is left of the batch.
    batch: std::vec::IntoIter<Option<Physical>>,
}

impl ColumnCursor {
    pub fn open(file: &File, group: usize, leaf: usize) -> Result<Self> {
        let column = file.metadata().file_metadata().schema_descr().column(leaf);
        let group = file.get_row_group(group).map_err(damaged)?;
        let reader = group.get_column_reader(leaf).map_err(damaged)?;
        let logical = match reader {
            ColumnReader::Int96ColumnReader(_) => Logical::Timestamp { per_second: 1_000_000 },
            _ => Logical::of(&column),
        };
        let is_nullable = column.max_def_level() > 0;
        Ok(Self { reader, logical, is_nullable, batch: Default::default() })
    }

    /// Reads the next batch, of at most `rows`, and returns how many it has.
    pub fn advance(&mut self, rows: usize) -> Result<usize> {
        use ColumnReader::*;
        let request = Request { rows, is_nullable: self.is_nullable };
        let batch = match &mut self.reader {
            BoolColumnReader(reader) => request.read(reader, Physical::Boolean),
            Int32ColumnReader(reader) => request.read(reader, Physical::Int32),
            Int64ColumnReader(reader) => request.read(reader, Physical::Int64),
            Int96ColumnReader(reader) => request.read(reader, |t| Physical::Int64(t.to_micros())),
            FloatColumnReader(reader) => request.read(reader, Physical::Float),
            DoubleColumnReader(reader) => request.read(reader, Physical::Double),
            ByteArrayColumnReader(reader) => request.read(reader, Physical::Bytes),
            FixedLenByteArrayColumnReader(reader) => {
                request.read(reader, |bytes| Physical::Bytes(bytes.into()))
            }
        };
        self.batch = batch?.into_iter();
        Ok(self.batch.len())
    }

    /// The bytes of text in the batch.
    pub fn text_bytes(&self) -> u64 {
        let length = |value: &Physical| match value {
            Physical::Bytes(bytes) => bytes.len() as u64,
            _ => 0,
        };
        self.batch.as_slice().iter().flatten().map(length).sum()
    }

    /// Moves the batch's next cell into `grid`. `text` is a buffer to reuse.
    pub fn push_next(&mut self, grid: &mut Grid, text: &mut String) -> Result<()> {
        text.clear();
        let Some(value) = self.batch.next().flatten() else { return grid.push(Cell::default()) };
        if write_value(text, &value, self.logical).is_err() {
            return grid.push_stand_in(match value {
                Physical::Bytes(_) => "(binary data)",
                _ => "(a value out of range)",
            });
        }
        let is_typed = match (value, self.logical) {
            (_, Logical::Decimal { .. } | Logical::Float16) => true,
            (Physical::Boolean(_) | Physical::Bytes(_), _) => false,
            (_, logical) => matches!(logical, Logical::Plain | Logical::Unsigned),
        };
        grid.push(Cell { raw: text, is_typed })
    }
}

struct Request {
    rows: usize,
    is_nullable: bool,
}

impl Request {
    fn read<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        convert: fn(T::T) -> Physical,
    ) -> Result<Vec<Option<Physical>>> {
        let mut levels = Vec::new();
        let mut values = Vec::new();
        reader.read_records(self.rows, Some(&mut levels), None, &mut values).map_err(damaged)?;
        let mut values = values.into_iter().map(convert);
        Ok(match self.is_nullable {
            true => levels.iter().map(|&level| (level > 0).then(|| values.next())?).collect(),
            false => values.map(Some).collect(),
        })
    }
}

/// A float is written with the fewest digits that identify it, so a stored 0.1 is 0.1.
fn write_value(text: &mut String, value: &Physical, logical: Logical) -> fmt::Result {
    match (value, logical) {
        (Physical::Boolean(truth), _) => write!(text, "{truth}"),
        (Physical::Float(number), _) => write!(text, "{number}"),
        (Physical::Double(number), _) => write!(text, "{number}"),
        (&Physical::Int32(bits), Logical::Unsigned) => write!(text, "{}", bits as u32),
        (&Physical::Int64(bits), Logical::Unsigned) => write!(text, "{}", bits as u64),
        (&Physical::Int32(number), _) => write_integer(text, number.into(), logical),
        (&Physical::Int64(number), _) => write_integer(text, number, logical),
        (Physical::Bytes(bytes), Logical::Decimal { scale }) if bytes.len() <= 32 => {
            write_decimal(text, BigInt::from_signed_bytes_be(bytes.data()), scale)
        }
        (Physical::Bytes(bytes), Logical::Float16) => {
            let bytes = bytes.data().try_into().map_err(|_| fmt::Error)?;
            write!(text, "{}", half::f16::from_le_bytes(bytes))
        }
        (Physical::Bytes(bytes), Logical::Plain) => {
            text.write_str(str::from_utf8(bytes.data()).map_err(|_| fmt::Error)?)
        }
        (Physical::Bytes(_), _) => Err(fmt::Error),
    }
}

fn write_integer(text: &mut String, number: i64, logical: Logical) -> fmt::Result {
    let instant = |per_second: i64| {
        let nanoseconds = number.rem_euclid(per_second) * (NANOSECONDS / per_second);
        let instant = DateTime::from_timestamp(number.div_euclid(per_second), nanoseconds as u32);
        instant.map(|instant| instant.naive_utc()).ok_or(fmt::Error)
    };
    match logical {
        Logical::Decimal { scale } => write_decimal(text, number, scale),
        Logical::Date => {
            let date = i32::try_from(number).ok().and_then(NaiveDate::from_epoch_days);
            write!(text, "{}", date.ok_or(fmt::Error)?)
        }
        Logical::Time { per_second } => write!(text, "{}", instant(per_second)?.time()),
        Logical::Timestamp { per_second } => match instant(per_second)? {
            instant if instant.time() == NaiveTime::MIN => write!(text, "{}", instant.date()),
            instant => write!(text, "{instant}"),
        },
        _ => write!(text, "{number}"),
    }
}

fn write_decimal(text: &mut String, units: impl fmt::Display, scale: i32) -> fmt::Result {
    let scale = usize::from(u8::try_from(scale).map_err(|_| fmt::Error)?);
    let units = units.to_string();
    let (sign, digits) = units.split_at(usize::from(units.starts_with('-')));
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    write!(text, "{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
}
