//! Lookup tables and search indexes. Vectors cross as little-endian floats of four bytes.

use std::path::PathBuf;

use hearth_client::lookup::{
    self, Hit, IndexOptions, Record, Records, TableOptions, TextRecords, Vectors,
};
use hearth_schemes::Refusal;
use hearth_table::{Limits, Options, TextTable};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::client::Client;
use crate::runtime::{compute, raise, wait};

/// A record, as each column's name with its cell.
type NamedCells = Vec<(String, String)>;

/// A table's file, or its columns' names and its records.
#[derive(FromPyObject)]
enum Table {
    File(PathBuf),
    Cells(Vec<String>, Vec<Vec<String>>),
}

impl Table {
    fn records(self, py: Python, key: &str) -> PyResult<Box<dyn Records>> {
        let path = match self {
            Self::Cells(columns, records) => {
                return Ok(Box::new(TextRecords::new(columns, records).map_err(raise)?));
            }
            Self::File(path) => path,
        };
        let limits = Limits { rows: TextTable::MAX_ROWS, ..Limits::default() };
        let bytes = py.detach(|| limits.load_file(&path));
        let bytes = bytes.map_err(|error| {
            std::io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        })?;
        let table = compute(py, || {
            let table = TextTable::read(bytes, &[key], &Options { limits, ..Options::default() });
            Ok(table.map_err(|error| Refusal::new(error.reason, error.cause).at(path.display()))?)
        });
        Ok(Box::new(table?))
    }
}

#[pyclass(frozen)]
pub struct LookupTable(lookup::LookupTable);

#[pymethods]
impl LookupTable {
    #[staticmethod]
    fn publish(
        py: Python,
        client: &Client,
        name: &str,
        table: Table,
        key: &str,
        public: bool,
        sizes: (Option<usize>, Option<usize>),
    ) -> PyResult<Self> {
        let (padding, max_width) = sizes;
        let options = TableOptions::default().public(public).padding(padding).max_width(max_width);
        wait(py, client.0.publish_lookup(name, table.records(py, key)?, key, options)).map(Self)
    }

    #[staticmethod]
    fn open(py: Python, client: &Client, name: &str) -> PyResult<Self> {
        wait(py, client.0.open_lookup(name)).map(Self)
    }

    fn name(&self) -> String {
        self.0.name()
    }

    fn version(&self) -> u64 {
        self.0.version()
    }

    fn columns(&self) -> Vec<String> {
        self.0.columns()
    }

    fn key_column(&self) -> String {
        self.0.key_column()
    }

    /// For each key, each record's names and cells.
    fn get(&self, py: Python, keys: Vec<String>) -> PyResult<Vec<Vec<NamedCells>>> {
        let cells = |record: &Record| {
            record.iter().map(|(name, cell)| (name.into(), cell.into())).collect()
        };
        Ok(wait(py, self.0.get(&keys))?
            .iter()
            .map(|records| records.iter().map(cells).collect())
            .collect())
    }

    fn update(&self, py: Python, puts: Table, deletes: Vec<String>) -> PyResult<u64> {
        Ok(wait(py, self.0.update(puts.records(py, &self.0.key_column())?, &deletes))?.version)
    }
}

/// Vectors' coordinates, their dimensions, and their columns' names if they have any.
#[derive(FromPyObject)]
struct Coordinates(PyBackedBytes, usize, Vec<String>);

impl Coordinates {
    fn vectors(&self, py: Python) -> PyResult<Vectors> {
        compute(py, || Ok(Vectors::from_bytes(self.1, &self.0)?.with_columns(self.2.clone())?))
    }
}

/// A hit's index, score, payload and two bounds.
type Fields = (usize, f64, Option<String>, f64, f64);

#[pyclass(frozen)]
pub struct SearchIndex(lookup::SearchIndex);

#[pymethods]
impl SearchIndex {
    #[staticmethod]
    fn publish(
        py: Python,
        client: &Client,
        name: &str,
        vectors: Coordinates,
        payloads: Option<Vec<String>>,
        groups: Option<usize>,
    ) -> PyResult<Self> {
        let options = IndexOptions::default().payloads(payloads).groups(groups);
        wait(py, client.0.publish_search(name, vectors.vectors(py)?, options)).map(Self)
    }

    #[staticmethod]
    fn open(py: Python, client: &Client, name: &str) -> PyResult<Self> {
        wait(py, client.0.open_search(name)).map(Self)
    }

    fn name(&self) -> String {
        self.0.name()
    }

    fn version(&self) -> u64 {
        self.0.version()
    }

    /// The names of the coordinates of the publication that the server has now.
    fn current_features(&self, py: Python) -> PyResult<Vec<String>> {
        wait(py, self.0.refresh())?;
        Ok(self.0.columns())
    }

    fn recall(&self) -> f64 {
        self.0.recall()
    }

    fn query(&self, py: Python, queries: Coordinates, top: usize) -> PyResult<Vec<Vec<Fields>>> {
        let fields =
            |hit: Hit| (hit.index, hit.score, hit.payload, hit.error_bound, hit.rounding_bound);
        let results = wait(py, self.0.query(&queries.vectors(py)?, top))?;
        Ok(results.into_iter().map(|hits| hits.into_iter().map(fields).collect()).collect())
    }

    /// The first new vector's index, and that after the last.
    fn insert(
        &self,
        py: Python,
        vectors: Coordinates,
        payloads: Option<Vec<String>>,
    ) -> PyResult<(usize, usize)> {
        let indices = wait(py, self.0.insert(vectors.vectors(py)?, payloads.as_deref()))?;
        Ok((indices.start, indices.end))
    }
}
