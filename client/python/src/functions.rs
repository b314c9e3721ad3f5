//! Functions and comparisons of CKKS arrays.

use hearth_client::{Complex64, Expr, Refusal, Series, array};
use hearth_schemes::refusal;
use pyo3::prelude::*;

use crate::array::{Array, Operand, Packed, build};
use crate::runtime::{raise, wait};
use crate::session::Session;

type Vector = Expr<Complex64>;

/// What stops the fitting of a Python function: its own exception, or a refusal.
struct Unfitted(PyErr);

impl From<Refusal> for Unfitted {
    fn from(refusal: Refusal) -> Self {
        Self(raise(refusal))
    }
}

/// A CKKS array, with the operations that only those have.
#[pyclass(frozen)]
pub struct Functions(array::Array<Complex64>);

#[pymethods]
impl Functions {
    #[staticmethod]
    fn of(array: &Array) -> PyResult<Self> {
        let exact =
            || refusal!(Unsupported, "only ckks has this operation; use SecretKey(\"ckks\")");
        Complex64::unwrap(array).cloned().map(Self).ok_or_else(|| raise(exact()))
    }

    /// The function of each value that has this `name`, and these `numbers` as its arguments.
    fn map(&self, py: Python, name: &str, numbers: Vec<f64>) -> PyResult<Array> {
        let dense = py.detach(|| self.0.compact()).map_err(raise)?;
        let x = dense.numerators();
        let result = match (name, &numbers[..]) {
            ("sigmoid", []) => x.sigmoid(),
            ("tanh", []) => x.tanh(),
            ("gelu", []) => x.gelu(),
            ("exp", []) => x.exp(),
            ("log", []) => x.log(),
            ("inverse", []) => x.inverse(),
            ("sqrt", []) => x.sqrt(),
            ("inverse_sqrt", []) => x.inverse_sqrt(),
            ("abs", []) => x.abs(),
            ("relu", []) => x.relu(),
            ("bootstrap", []) => x.bootstrap(),
            ("sign", &[gap]) => x.sign(gap),
            ("assume_error", &[error]) => x.assume_error(error),
            ("within", &[low, high]) => return build(py, || dense.within(low, high)),
            _ => return Err(raise(refusal!(Internal, "{name} is no function of {numbers:?}"))),
        };
        build(py, || dense.map(|_| result))
    }

    fn apply(&self, py: Python, session: &Session, function: &Bound<PyAny>) -> PyResult<Array> {
        let dense = py.detach(|| self.0.compact()).map_err(raise)?;
        let interval = wait(py, session.0.interval(dense.numerators()))?;
        let at = |x: f64| function.call1((x,)).and_then(|value| value.extract()).map_err(Unfitted);
        let series = Series::fit(at, interval).map_err(|Unfitted(error)| error)?;
        build(py, || dense.map(|x| x.series(series)))
    }

    fn maximum(&self, py: Python, other: Operand) -> PyResult<Array> {
        self.zip_with(py, &other, |x, y| x.maximum(y))
    }

    fn minimum(&self, py: Python, other: Operand) -> PyResult<Array> {
        self.zip_with(py, &other, |x, y| x.minimum(y))
    }

    fn greater(&self, py: Python, other: Operand, gap: f64) -> PyResult<Array> {
        self.zip_with(py, &other, |x, y| x.greater(y, gap))
    }

    fn max(&self, py: Python) -> PyResult<Array> {
        build(py, || self.0.reduce(Vector::max))
    }

    fn broadcast_sum(&self, py: Python, axis: isize) -> PyResult<Array> {
        build(py, || self.0.broadcast_sum(axis))
    }

    /// For each of the `others`, whether evaluating this array would compute it on the way.
    fn computes(&self, others: Vec<PyRef<Self>>) -> Vec<bool> {
        self.0.numerators().computes(others.iter().map(|other| other.0.numerators()))
    }

    /// Runs the computations of several `arrays` as one program.
    #[staticmethod]
    fn evaluate_all(py: Python, arrays: Vec<PyRef<Self>>) -> PyResult<Vec<Array>> {
        let arrays: Vec<_> = arrays.iter().map(|array| &array.0).collect();
        let evaluated = wait(py, array::Array::evaluate_all(&arrays))?;
        Ok(evaluated.into_iter().map(Packed::wrap).collect())
    }
}

impl Functions {
    fn zip_with(
        &self,
        py: Python,
        other: &Operand,
        function: impl FnOnce(&Vector, hearth_client::Operand<Complex64>) -> Vector + Send,
    ) -> PyResult<Array> {
        build(py, || self.0.zip_with(other.side(&mut None)?, function))
    }
}
