//! Studies under a joint key. A column of cells crosses as 16-byte integers, with the rows that are empty.

use std::path::PathBuf;
use std::time::Duration;

use hearth_client::joint::{self, Identity, Report, StudyPlan};
use hearth_client::planner::{self, Choice, Column, Contribution, Outcome, Value};
use hearth_schemes::formula::Decimal;
use hearth_schemes::refusal;
use hearth_sql::{Declarations, Pooling};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::client::Client;
use crate::columns::{Columns, refuse};
use crate::runtime::{compute, raise, wait};
use crate::sql::{self, Frame};

#[pyclass(frozen)]
pub struct Party(joint::Party);

#[pymethods]
impl Party {
    #[staticmethod]
    fn create(py: Python, name: &str, path: PathBuf) -> PyResult<Self> {
        compute(py, || joint::Party::create(name, path)).map(Self)
    }

    #[staticmethod]
    fn open(py: Python, path: PathBuf) -> PyResult<Self> {
        compute(py, || joint::Party::open(path)).map(Self)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn fingerprint(&self) -> String {
        self.0.identity().fingerprint()
    }

    fn identity(&self) -> Vec<u8> {
        self.0.identity().to_bytes()
    }
}

/// A column's name, its decimals, and its largest magnitude in units of the last of those.
type Declared = (String, u32, u128);

#[pyclass(frozen)]
pub struct Question(planner::Question);

#[pymethods]
impl Question {
    #[staticmethod]
    fn is_query(text: &str) -> bool {
        hearth_sql::is_query(text)
    }

    #[staticmethod]
    fn formulas(
        py: Python,
        expressions: Vec<String>,
        columns: Vec<Declared>,
        combine: &str,
        rows: usize,
        largest_weight: u32,
    ) -> PyResult<Self> {
        let column = |(name, decimals, largest)| Column::new(name, decimals, largest);
        let columns = Vec::from_iter(columns.into_iter().map(column));
        compute(py, || {
            let question =
                planner::Question::formulas(&expressions, &columns, combine.parse()?, rows)?;
            question.with_largest_weight(largest_weight).map(Self)
        })
    }

    #[staticmethod]
    fn query(
        py: Python,
        text: &str,
        columns: Vec<Declared>,
        categories: Vec<(String, Vec<String>)>,
        buckets: Vec<(String, String)>,
        sample: Option<&Frame>,
    ) -> PyResult<Self> {
        compute(py, || {
            let mut declarations = Declarations::default();
            for (name, decimals, largest) in &columns {
                declarations.numbers(name, *decimals, *largest);
            }
            for (name, values) in &categories {
                declarations.categories(name, values);
            }
            for (name, width) in &buckets {
                let malformed = || refusal!(InvalidInput, "a bucket cannot have the width {width}");
                declarations.bucket(name, Decimal::parse(width).ok_or_else(malformed)?);
            }
            let pooling = Pooling::new(text, &declarations, sample.map(|frame| &frame.0))?;
            planner::Question::query(pooling).map(Self)
        })
    }
}

/// A round, and the seconds to wait in it for other parties.
#[derive(FromPyObject)]
struct Turn(u32, f64);

/// A run's name, its contributors and its quorum.
type Run = (String, Vec<String>, Vec<String>);

fn run_of(Report { run, contributors, quorum, .. }: Report) -> Run {
    (run, contributors, quorum)
}

/// One expression's answer.
#[derive(IntoPyObject)]
enum Values {
    Single(String),
    Rows(Vec<Option<String>>),
}

#[derive(IntoPyObject)]
enum Answer {
    Formulas(Vec<(String, Values)>),
    Query(sql::Answer),
}

impl From<planner::Answer> for Answer {
    fn from(answer: planner::Answer) -> Self {
        let named = |Outcome { expression, value, .. }| match value {
            Value::Single(value) => (expression, Values::Single(value)),
            Value::Rows(values) => (expression, Values::Rows(values)),
        };
        match answer {
            planner::Answer::Formulas(outcomes) => {
                Self::Formulas(outcomes.into_iter().map(named).collect())
            }
            planner::Answer::Query(table) => Self::Query(table.into()),
        }
    }
}

fn duration(seconds: f64) -> PyResult<Duration> {
    match seconds {
        f64::INFINITY => Ok(Duration::MAX),
        _ => crate::client::duration(seconds),
    }
}

#[pyclass(frozen)]
pub struct Study {
    client: hearth_client::Client,
    study: joint::Study,
}

impl Study {
    fn at(&self, Turn(iteration, seconds): Turn) -> PyResult<joint::Study> {
        Ok(self.study.clone().in_iteration(iteration).with_patience(duration(seconds)?))
    }

    fn pooling(&self) -> Option<&Pooling> {
        self.study.plan().question().pooling()
    }
}

#[pymethods]
impl Study {
    #[staticmethod]
    fn create(
        py: Python,
        client: &Client,
        question: &Question,
        roster: Vec<PyBackedBytes>,
        threshold: Option<usize>,
        lifetime: f64,
    ) -> PyResult<Self> {
        let plan = compute(py, || {
            let roster =
                roster.iter().map(|file| Identity::from_bytes(file)).collect::<Result<_, _>>()?;
            StudyPlan::new(question.0.clone(), roster, threshold, Choice::Exact)
        })?;
        let study = wait(py, joint::Study::create(&client.0, plan, duration(lifetime)?))?;
        Ok(Self { client: client.0.clone(), study })
    }

    #[staticmethod]
    fn open(py: Python, client: &Client, file: &[u8]) -> PyResult<Self> {
        Ok(Self {
            client: client.0.clone(),
            study: compute(py, || joint::Study::from_bytes(file))?,
        })
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.study.to_bytes()
    }

    fn digest(&self) -> String {
        self.study.digest()
    }

    fn explain(&self, py: Python, party: Option<&Party>) -> PyResult<String> {
        match party {
            Some(party) => compute(py, || self.study.explain(&party.0)),
            None => Ok(self.study.to_string()),
        }
    }

    fn parties(&self) -> Vec<String> {
        self.study.plan().roster().iter().map(|party| party.name().into()).collect()
    }

    /// The names of the columns that a query reads. Expressions have no query.
    fn query_columns(&self) -> Option<Vec<String>> {
        Some(self.pooling()?.spelled_fields().iter().map(|field| field.name.clone()).collect())
    }

    /// What a reader of a query's answer must know.
    fn notes(&self) -> Vec<String> {
        self.pooling().map(Pooling::notes).unwrap_or_default()
    }

    /// The name and the decimals of each column that expressions take.
    fn columns(&self) -> Vec<(String, u32)> {
        let columns = self.study.plan().question().columns().iter();
        columns.map(|column| (column.name.clone(), column.decimals)).collect()
    }

    /// A file's columns, in the types of the query's.
    fn read(&self, py: Python, table: &Columns) -> PyResult<Frame> {
        let pooling =
            self.pooling().ok_or_else(|| raise(refusal!(InvalidInput, "it has no query")))?;
        py.detach(|| pooling.read(&table.0)).map(Frame).map_err(refuse)
    }

    fn join(&self, py: Python, party: &Party, turn: Turn) -> PyResult<()> {
        wait(py, self.at(turn)?.join(&self.client, &party.0))
    }

    fn put_rows(&self, py: Python, party: &Party, frame: &Frame, turn: Turn) -> PyResult<()> {
        wait(py, self.at(turn)?.put(&self.client, &party.0, Contribution::Rows(&frame.0)))
    }

    fn put_cells(
        &self,
        py: Python,
        party: &Party,
        columns: Vec<(PyBackedBytes, Vec<usize>)>,
        weight: u32,
        turn: Turn,
    ) -> PyResult<()> {
        let cells = |(units, empty): &(PyBackedBytes, Vec<usize>)| {
            let cell = |(row, &units)| {
                empty.binary_search(&row).is_err().then(|| i128::from_le_bytes(units))
            };
            units.as_chunks().0.iter().enumerate().map(cell).collect()
        };
        let cells = Vec::from_iter(columns.iter().map(cells));
        wait(py, self.at(turn)?.put(&self.client, &party.0, Contribution::Weighted(&cells, weight)))
    }

    fn run(
        &self,
        py: Python,
        quorum: Vec<String>,
        without: Vec<String>,
        turn: Turn,
    ) -> PyResult<Run> {
        wait(py, self.at(turn)?.run(&self.client, &quorum, &without)).map(run_of)
    }

    fn inspect(&self, py: Python, run: Option<&str>, turn: Turn) -> PyResult<Run> {
        wait(py, self.at(turn)?.inspect(&self.client, run)).map(run_of)
    }

    fn approve(&self, py: Python, party: &Party, run: Option<&str>, turn: Turn) -> PyResult<Run> {
        wait(py, self.at(turn)?.approve(&self.client, &party.0, run)).map(run_of)
    }

    fn get(&self, py: Python, party: &Party, run: Option<&str>, turn: Turn) -> PyResult<Answer> {
        Ok(wait(py, self.at(turn)?.get(&self.client, &party.0, run))?.1.into())
    }

    fn renew(&self, py: Python, party: &Party, lifetime: f64) -> PyResult<()> {
        wait(py, self.study.renew(&self.client, &party.0, duration(lifetime)?)).map(drop)
    }

    fn close(&self, py: Python, party: &Party) -> PyResult<()> {
        wait(py, self.study.close(&self.client, &party.0))
    }
}
