//! Encrypted vectors of either element type, and the programs that are built from them.

use hearth_client::{Complex64, Element, Expr, Handle, Operand};
use hearth_schemes::refusal;
use pyo3::prelude::*;

use crate::runtime::raise;

/// An element as it crosses from NumPy: 16 little-endian bytes.
pub trait Packed: Element {
    fn from_bits(bits: u128) -> Self;
    fn to_bits(self) -> u128;
    fn wrap(node: Node<Self>) -> Vector;
}

impl Packed for i128 {
    fn from_bits(bits: u128) -> Self {
        bits as i128
    }

    fn to_bits(self) -> u128 {
        self as u128
    }

    fn wrap(node: Node<Self>) -> Vector {
        Vector(Typed::Exact(node))
    }
}

impl Packed for Complex64 {
    fn from_bits(bits: u128) -> Self {
        Self::new(f64::from_bits(bits as u64), f64::from_bits((bits >> 64) as u64))
    }

    fn to_bits(self) -> u128 {
        u128::from(self.re.to_bits()) | u128::from(self.im.to_bits()) << 64
    }

    fn wrap(node: Node<Self>) -> Vector {
        Vector(Typed::Approximate(node))
    }
}

pub fn unpack<T: Packed>(bytes: &[u8]) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|&chunk| T::from_bits(u128::from_le_bytes(chunk))).collect()
}

pub fn pack<T: Packed>(values: Vec<T>) -> Vec<u8> {
    values.into_iter().flat_map(|value| value.to_bits().to_le_bytes()).collect()
}

pub enum Node<T> {
    Stored(Handle<T>),
    Pending(Expr<T>),
}

impl<T: Packed> Node<T> {
    fn expr(&self) -> &Expr<T> {
        match self {
            Self::Stored(handle) => handle,
            Self::Pending(expr) => expr,
        }
    }

    fn then(&self, step: impl FnOnce(&Expr<T>) -> Expr<T>) -> Vector {
        T::wrap(Self::Pending(step(self.expr())))
    }

    fn binary(&self, operation: &str, other: Operand<T>) -> PyResult<Vector> {
        Ok(match operation {
            "add" => self.then(|x| x + other),
            "multiply" => self.then(|x| x * other),
            "dot" => self.then(|x| x.dot(other)),
            _ => return Err(raise(refusal!(Internal, "there is no operation {operation:?}"))),
        })
    }

    fn with_plain(&self, operation: &str, values: &[u8], is_scalar: bool) -> PyResult<Vector> {
        match &unpack::<T>(values)[..] {
            &[scalar] if is_scalar => self.binary(operation, scalar.into()),
            values => self.binary(operation, values.into()),
        }
    }

    fn matrix_product(&self, entries: &[u8], columns: usize) -> Vector {
        let entries = unpack::<T>(entries);
        self.then(|x| x.matrix_product(&entries.chunks(columns.max(1)).collect::<Vec<_>>()))
    }
}

pub enum Typed {
    Exact(Node<i128>),
    Approximate(Node<Complex64>),
}

/// The same code for whichever type a vector holds.
macro_rules! typed {
    ($vector:expr, |$node:ident| $body:expr) => {
        match &$vector.0 {
            $crate::vector::Typed::Exact($node) => $body,
            $crate::vector::Typed::Approximate($node) => $body,
        }
    };
}
pub(crate) use typed;

#[pyclass(frozen)]
pub struct Vector(pub Typed);

#[pymethods]
impl Vector {
    fn with_vector(&self, operation: &str, other: &Self) -> PyResult<Self> {
        match (&self.0, &other.0) {
            (Typed::Exact(x), Typed::Exact(y)) => x.binary(operation, y.expr().into()),
            (Typed::Approximate(x), Typed::Approximate(y)) => x.binary(operation, y.expr().into()),
            _ => Err(raise(refusal!(WrongKey, "the arrays belong to different schemes"))),
        }
    }

    fn with_plain(
        &self,
        py: Python,
        operation: &str,
        values: &[u8],
        is_scalar: bool,
    ) -> PyResult<Self> {
        py.detach(|| typed!(self, |node| node.with_plain(operation, values, is_scalar)))
    }

    fn matrix_product(&self, py: Python, entries: &[u8], columns: usize) -> Self {
        py.detach(|| typed!(self, |node| node.matrix_product(entries, columns)))
    }

    /// Has refusals call the steps that are not yet named by `label`.
    fn at(&self, label: &str) {
        typed!(self, |node| drop(node.expr().clone().at(label)))
    }

    fn negate(&self) -> Self {
        typed!(self, |node| node.then(|x| -x))
    }

    fn sum(&self) -> Self {
        typed!(self, |node| node.then(Expr::sum))
    }

    fn rotate(&self, steps: i64) -> Self {
        typed!(self, |node| node.then(|x| x.rotate(steps)))
    }
}
