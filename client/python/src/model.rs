//! Models. Examples and numbers cross as little-endian doubles.

use std::path::PathBuf;

use hearth_client::model::{self, Examples, Output, Values};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::client::Client;
use crate::runtime::{compute, raise, wait};

/// An array's values, its shape, and its columns' names if it has any.
#[derive(FromPyObject)]
struct Array(PyBackedBytes, Vec<usize>, Vec<String>);

#[pyfunction]
pub fn find_features(columns: Vec<String>, features: Vec<String>) -> PyResult<Vec<usize>> {
    model::find_features(&columns, &features).map_err(raise)
}

impl Array {
    fn examples(&self) -> PyResult<Examples> {
        let values = self.0.as_chunks().0.iter().copied().map(f64::from_le_bytes);
        Ok(Examples::new(&self.1, values.collect()).map_err(raise)?.with_columns(self.2.clone()))
    }
}

/// An output's name, its shape, and its values: bytes for numbers, and a list for labels.
type Tensor = (String, Vec<usize>, Py<PyAny>);

fn to_python(py: Python, Output { name, shape, values, .. }: Output) -> PyResult<Tensor> {
    let values = match values {
        Values::Numbers(numbers) => {
            Vec::from_iter(numbers.into_iter().flat_map(f64::to_le_bytes)).into_py_any(py)
        }
        Values::IntegerLabels(labels) => labels.into_py_any(py),
        Values::TextLabels(labels) => labels.into_py_any(py),
    };
    Ok((name, shape, values?))
}

#[pyclass(frozen)]
pub struct Network(model::Network);

#[pymethods]
impl Network {
    #[staticmethod]
    fn read(py: Python, path: PathBuf) -> PyResult<Self> {
        compute(py, || Ok(model::Network::read(&path)?)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: Vec<u8>) -> PyResult<Self> {
        compute(py, || Ok(model::Network::from_bytes(data)?)).map(Self)
    }

    fn feature_names(&self) -> Vec<&str> {
        self.0.feature_names()
    }

    /// The published model, and its agreement with the clear one in words.
    fn publish(
        &self,
        py: Python,
        client: &Client,
        name: &str,
        calibration: Array,
    ) -> PyResult<(Model, String)> {
        let examples = calibration.examples()?;
        let compiled = compute(py, || Ok(self.0.compile(&examples)?))?;
        let model = wait(py, client.0.publish_model(name, &compiled))?;
        Ok((Model(model), compiled.agreement.to_string()))
    }
}

#[pyclass(frozen)]
pub struct Model(model::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn open(py: Python, client: &Client, name: &str) -> PyResult<Self> {
        wait(py, client.0.open_model(name)).map(Self)
    }

    fn name(&self) -> String {
        self.0.name()
    }

    fn version(&self) -> u64 {
        self.0.version()
    }

    fn explain(&self) -> String {
        self.0.interface().to_string()
    }

    /// The names of the features of the version that the server has now.
    fn current_features(&self, py: Python) -> PyResult<Vec<String>> {
        wait(py, self.0.refresh())?;
        Ok(self.0.interface().feature_names().into_iter().map(Into::into).collect())
    }

    /// The outputs, their error, and the close calls.
    fn predict(&self, py: Python, examples: Array) -> PyResult<(Vec<Tensor>, f64, Vec<usize>)> {
        let prediction = wait(py, self.0.predict(&examples.examples()?))?;
        let outputs = prediction.outputs.into_iter().map(|output| to_python(py, output));
        Ok((outputs.collect::<PyResult<_>>()?, prediction.error, prediction.close_calls))
    }
}
