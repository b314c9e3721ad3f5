//! Encrypted arrays of either element type. The builder in `hearth_client` does their arithmetic.

use hearth_client::array::{self, Denominator, PlainArray, Side};
use hearth_client::{BigUint, Complex64, Element, Result};
use hearth_schemes::refusal;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::client::Matrix;
use crate::runtime::{raise, wait};

/// An element as it crosses from NumPy: 16 little-endian bytes.
pub trait Packed: Element {
    fn from_bits(bits: u128) -> Self;
    fn to_bits(self) -> u128;
    fn wrap(array: array::Array<Self>) -> Array;
    fn unwrap(array: &Array) -> Option<&array::Array<Self>>;
}

impl Packed for i128 {
    fn from_bits(bits: u128) -> Self {
        bits as i128
    }

    fn to_bits(self) -> u128 {
        self as u128
    }

    fn wrap(array: array::Array<Self>) -> Array {
        Array(Typed::Exact(array))
    }

    fn unwrap(array: &Array) -> Option<&array::Array<Self>> {
        if let Typed::Exact(array) = &array.0 { Some(array) } else { None }
    }
}

impl Packed for Complex64 {
    fn from_bits(bits: u128) -> Self {
        Self::new(f64::from_bits(bits as u64), f64::from_bits((bits >> 64) as u64))
    }

    fn to_bits(self) -> u128 {
        u128::from(self.re.to_bits()) | u128::from(self.im.to_bits()) << 64
    }

    fn wrap(array: array::Array<Self>) -> Array {
        Array(Typed::Approximate(array))
    }

    fn unwrap(array: &Array) -> Option<&array::Array<Self>> {
        if let Typed::Approximate(array) = &array.0 { Some(array) } else { None }
    }
}

pub fn unpack<T: Packed>(bytes: &[u8]) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|&chunk| T::from_bits(u128::from_le_bytes(chunk))).collect()
}

pub fn pack<T: Packed>(values: impl IntoIterator<Item = T>) -> Vec<u8> {
    values.into_iter().flat_map(|value| value.to_bits().to_le_bytes()).collect()
}

/// A plain array's packed numerators, its shape and its big-endian denominator.
#[derive(FromPyObject)]
pub struct Plain(pub PyBackedBytes, pub Vec<usize>, pub PyBackedBytes);

impl Plain {
    fn unpack<T: Packed>(&self) -> Result<PlainArray<T>> {
        let Self(numerators, shape, denominator) = self;
        Ok(PlainArray::new(unpack(numerators), shape.clone(), BigUint::from_bytes_be(denominator))?)
    }
}

#[derive(FromPyObject)]
pub enum Operand {
    Encrypted(Py<Array>),
    Plain(Plain),
}

impl Operand {
    /// The operand as a side of an operation. A plain one is unpacked into `unpacked`.
    pub fn side<'a, T: Packed>(
        &'a self,
        unpacked: &'a mut Option<PlainArray<T>>,
    ) -> Result<Side<'a, T>> {
        Ok(match self {
            Self::Plain(plain) => Side::Plain(unpacked.insert(plain.unpack()?)),
            Self::Encrypted(array) => Side::Encrypted(
                T::unwrap(array.get())
                    .ok_or_else(|| refusal!(WrongKey, "the arrays belong to different sessions"))?,
            ),
        })
    }
}

pub enum Typed {
    Exact(array::Array<i128>),
    Approximate(array::Array<Complex64>),
}

/// The same code for whichever type an array holds.
macro_rules! typed {
    ($array:expr, |$typed:ident| $body:expr) => {
        match &$array.0 {
            $crate::array::Typed::Exact($typed) => $body,
            $crate::array::Typed::Approximate($typed) => $body,
        }
    };
}
pub(crate) use typed;

/// Builds a step without the interpreter's lock.
pub fn build<T: Packed>(
    py: Python,
    step: impl FnOnce() -> Result<array::Array<T>> + Send,
) -> PyResult<Array> {
    py.detach(step).map(T::wrap).map_err(raise)
}

#[pyclass(frozen)]
pub struct Array(pub Typed);

#[pymethods]
impl Array {
    fn shape(&self) -> Vec<usize> {
        typed!(self, |x| x.shape().lengths().into())
    }

    /// There are none unless the array has gaps.
    fn strides(&self) -> Option<Vec<usize>> {
        typed!(self, |x| (!x.shape().is_dense()).then(|| x.shape().strides().into()))
    }

    /// The denominator and its secret factor, big-endian.
    fn denominator(&self) -> (Vec<u8>, Vec<u8>) {
        let Denominator { value, secret } = typed!(self, |x| x.denominator());
        (value.to_bytes_be(), secret.to_bytes_be())
    }

    /// Has refusals call the steps that are not yet named by `label`.
    fn at(&self, label: &str) {
        typed!(self, |x| drop(x.numerators().clone().at(label)))
    }

    /// The steps that have not run yet.
    fn step_count(&self) -> usize {
        typed!(self, |x| x.numerators().step_count())
    }

    fn negate(&self) -> Self {
        typed!(self, |x| Packed::wrap(x.negate()))
    }

    fn add(&self, py: Python, other: Operand) -> PyResult<Self> {
        typed!(self, |x| wait(py, async { x.add(other.side(&mut None)?).await }).map(Packed::wrap))
    }

    fn multiply(&self, py: Python, other: Operand) -> PyResult<Self> {
        typed!(self, |x| build(py, || x.multiply(other.side(&mut None)?)))
    }

    fn pow(&self, py: Python, exponent: u32) -> PyResult<Self> {
        typed!(self, |x| build(py, || x.pow(exponent)))
    }

    fn matmul(&self, py: Python, other: Operand) -> PyResult<Self> {
        typed!(self, |x| build(py, || x.matmul(other.side(&mut None)?)))
    }

    fn left_matmul(&self, py: Python, weights: Plain) -> PyResult<Self> {
        typed!(self, |x| build(py, || x.left_matmul(&weights.unpack()?)))
    }

    fn published_product(&self, py: Python, matrix: &Matrix) -> PyResult<Self> {
        typed!(self, |x| build(py, || x.published_product(&matrix.0)))
    }

    fn sum(&self, py: Python, axis: Option<isize>) -> PyResult<Self> {
        typed!(self, |x| build(py, || x.sum(axis)))
    }

    fn mean(&self, py: Python, axis: Option<isize>) -> PyResult<Self> {
        typed!(self, |x| build(py, || x.mean(axis)))
    }

    /// `picks` are little-endian 64-bit indices. A negative one stands for a zero.
    fn take(&self, py: Python, lengths: Vec<usize>, picks: &[u8]) -> PyResult<Self> {
        let pick = |&bytes: &[u8; 8]| usize::try_from(i64::from_le_bytes(bytes)).ok();
        let picks: Vec<_> = picks.as_chunks().0.iter().map(pick).collect();
        typed!(self, |x| build(py, || x.take(lengths, &picks)))
    }

    fn rotate(&self, py: Python, steps: i64) -> PyResult<Self> {
        typed!(self, |x| build(py, || x.rotate(steps)))
    }
}
