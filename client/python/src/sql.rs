//! SQL over encrypted tables. A column crosses as its name, the name of its type, and its cells as text.

use std::time::Duration;

use hearth_client::sql::{self, Column, Constants, Type};
use hearth_schemes::formula::{Names, find_name};
use hearth_schemes::refusal;
use hearth_sql::Statement;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::client::Client;
use crate::columns::{Columns, refuse};
use crate::runtime::{compute, raise, wait};

const TYPES: [Type; 6] =
    [Type::Null, Type::Number, Type::Boolean, Type::Date, Type::Timestamp, Type::Text];

/// A table or an answer, column by column.
#[derive(FromPyObject, IntoPyObject)]
pub struct Answer(Vec<(String, String, Vec<Option<String>>)>);

impl From<sql::Answer> for Answer {
    fn from(answer: sql::Answer) -> Self {
        let column = |(index, field): (usize, sql::Field)| {
            let cells = answer.rows.iter().map(|row| row[index].clone()).collect();
            (field.name, field.value_type.to_string(), cells)
        };
        Self(answer.columns.into_iter().enumerate().map(column).collect())
    }
}

fn constants(are_public: bool) -> Constants {
    if are_public { Constants::Public } else { Constants::Hidden }
}

fn duration(seconds: f64) -> PyResult<Duration> {
    let duration = Duration::try_from_secs_f64(seconds).ok().filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| raise(refusal!(InvalidInput, "a lifetime cannot be {seconds} seconds")))
}

#[pyclass(frozen)]
pub struct Frame(pub sql::Frame);

#[pymethods]
impl Frame {
    /// A file's columns of these `names`, or else all of them.
    #[staticmethod]
    fn read(py: Python, table: &Columns, names: Option<Vec<String>>) -> PyResult<Self> {
        let read = || match &names {
            Some(names) => sql::Frame::read(&table.0, names),
            None => sql::Frame::read_all(&table.0),
        };
        py.detach(read).map(Self).map_err(refuse)
    }

    #[staticmethod]
    fn of(py: Python, columns: Answer) -> PyResult<Self> {
        let column = |(name, type_name, cells): &(String, String, Vec<Option<String>>)| {
            let named = TYPES.into_iter().find(|value_type| value_type.to_string() == *type_name);
            Column::parse(name, named.unwrap_or(Type::Text), cells)
        };
        compute(py, || {
            Ok(Self(sql::Frame::new(columns.0.iter().map(column).collect::<Result<_, _>>()?)?))
        })
    }

    /// The index among some columns' `names` of the `wanted` one, as a file's would be found.
    #[staticmethod]
    fn find(names: Vec<String>, wanted: &str) -> PyResult<usize> {
        find_name(&names, wanted).map_err(raise)
    }

    /// The index among some columns' `names` of each `wanted` one. No column stands for two.
    #[staticmethod]
    fn find_each(names: Vec<String>, wanted: Vec<String>) -> PyResult<Vec<usize>> {
        Names::new(names).find_each(&wanted).map_err(raise)
    }

    /// The names of the columns that a query reads of a table that has at least the `known` ones.
    #[staticmethod]
    fn names_in(query: &str, known: Vec<String>) -> PyResult<Vec<String>> {
        let statement = Statement::parse(query).map_err(raise)?;
        Ok(statement.columns_among(&known).into_iter().map(Into::into).collect())
    }

    fn query(
        &self,
        py: Python,
        client: &Client,
        query: &str,
        public_constants: bool,
    ) -> PyResult<Answer> {
        wait(py, client.0.query(self.0.clone(), query, constants(public_constants))).map(Into::into)
    }
}

#[pyclass(frozen)]
pub struct EncryptedTable(sql::EncryptedTable);

#[pymethods]
impl EncryptedTable {
    #[staticmethod]
    fn upload(py: Python, client: &Client, frame: &Frame, lifetime: f64) -> PyResult<Self> {
        wait(py, client.0.upload_table(frame.0.clone(), duration(lifetime)?)).map(Self)
    }

    #[staticmethod]
    fn open(py: Python, client: &Client, key: &[u8]) -> PyResult<Self> {
        wait(py, client.0.open_table(key)).map(Self)
    }

    fn key<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.0.key().map_err(raise)?))
    }

    /// Each column's name, and the name of its type.
    fn columns(&self, py: Python) -> PyResult<Vec<(String, String)>> {
        let fields = wait(py, self.0.schema())?.fields.into_iter();
        Ok(fields.map(|field| (field.name, field.value_type.to_string())).collect())
    }

    fn rows(&self, py: Python) -> PyResult<usize> {
        Ok(wait(py, self.0.schema())?.rows)
    }

    /// A file's columns, in the types of this table's.
    fn read(&self, py: Python, table: &Columns) -> PyResult<Frame> {
        let fields = wait(py, self.0.schema())?.fields;
        py.detach(|| sql::Frame::read_as(&table.0, &fields)).map(Frame).map_err(refuse)
    }

    fn append(&self, py: Python, frame: &Frame) -> PyResult<()> {
        wait(py, self.0.append(frame.0.clone()))
    }

    fn query(&self, py: Python, query: &str, public_constants: bool) -> PyResult<Answer> {
        wait(py, self.0.query(query, constants(public_constants))).map(Into::into)
    }

    fn explain(&self, py: Python, query: &str, public_constants: bool) -> PyResult<String> {
        Ok(wait(py, self.0.explain(query, constants(public_constants)))?.to_string())
    }

    fn renew(&self, py: Python, lifetime: f64) -> PyResult<()> {
        wait(py, self.0.renew(duration(lifetime)?)).map(drop)
    }

    fn close(&self, py: Python) -> PyResult<()> {
        wait(py, self.0.clone().close())
    }
}
