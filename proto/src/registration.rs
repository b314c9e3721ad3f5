//! The descriptions of registered objects. Their sizes have yet to be checked.

use hearth_schemes::matvec::{Entries, MatrixShape};
use hearth_schemes::multiexp::BasesShape;
use hearth_schemes::retrieval::TableShape;
use hearth_schemes::{Refusal, Result, refusal};
use num_bigint::BigUint;

use crate::v1::{self, registration::Kind};

fn size(number: u64) -> usize {
    usize::try_from(number).unwrap_or(usize::MAX)
}

impl From<v1::Bases> for BasesShape {
    fn from(bases: v1::Bases) -> Self {
        Self {
            modulus: BigUint::from_bytes_be(&bases.modulus),
            count: bases.count as usize,
            width: bases.width as usize,
            exponent_bits: bases.exponent_bits as usize,
        }
    }
}

impl From<&BasesShape> for Kind {
    fn from(shape: &BasesShape) -> Self {
        Self::Bases(v1::Bases {
            modulus: shape.modulus.to_bytes_be().into(),
            count: shape.count as u32,
            width: shape.width as u32,
            exponent_bits: shape.exponent_bits as u32,
        })
    }
}

impl From<v1::Table> for TableShape {
    fn from(table: v1::Table) -> Self {
        Self { records: size(table.records), record_bytes: size(table.record_bytes) }
    }
}

impl From<&TableShape> for Kind {
    fn from(shape: &TableShape) -> Self {
        Self::Table(v1::Table {
            records: shape.records as u64,
            record_bytes: shape.record_bytes as u64,
        })
    }
}

impl TryFrom<v1::Matrix> for MatrixShape {
    type Error = Refusal;

    fn try_from(matrix: v1::Matrix) -> Result<Self> {
        let entries = match (matrix.width, matrix.seed[..].try_into()) {
            (0, Ok(seed)) => Entries::Seeded(seed),
            (width, _) if matrix.seed.is_empty() => Entries::Sent(width as usize),
            _ => {
                return Err(refusal!(
                    InvalidInput,
                    "a matrix has either a width, or a seed of 32 bytes"
                ));
            }
        };
        Ok(Self {
            moduli: matrix.moduli,
            rows: matrix.rows as usize,
            columns: matrix.columns as usize,
            entries,
        })
    }
}

impl From<&MatrixShape> for v1::Matrix {
    fn from(shape: &MatrixShape) -> Self {
        let (width, seed) = match shape.entries {
            Entries::Sent(width) => (width as u32, Vec::new().into()),
            Entries::Seeded(seed) => (0, seed.to_vec().into()),
        };
        let rows = shape.rows as u32;
        let columns = shape.columns as u32;
        Self { moduli: shape.moduli.clone(), rows, columns, width, seed }
    }
}

impl From<Kind> for v1::Registration {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind) }
    }
}
