//! Computations that have not run yet.

mod compiler;
mod place;

use std::marker::PhantomData;
use std::ops::{Add, Mul, Neg, Sub};
use std::panic::Location;
use std::sync::{Arc, OnceLock};

use hearth_proto::v1;
use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::step::{Binary, MatrixProduct, Operation, Polynomial, Rescale, Rotation};
use hearth_schemes::{Refusal, Result, refusal};

pub(crate) use self::compiler::Compiler;
pub(crate) use self::place::Place;
use crate::element::to_message;
use crate::handle::Remote;
use crate::lineage::Lineage;
use crate::{Element, Handle, HandleId};

/// A computation on encrypted vectors of `T`, built with `+`, `-`, `*` and the methods here.
/// Nothing runs until a session evaluates it. A clone is the same value, and is computed once.
///
/// Operands have equal lengths, except that a scalar or a sum combines with any length.
#[derive(Clone)]
pub struct Expr<T>(Side, PhantomData<T>);

/// The other side of an operation: a handle, an expression, plaintext values or a scalar.
pub struct Operand<T>(Side, PhantomData<T>);

#[derive(Clone)]
enum Side {
    Input(Arc<Remote>),
    Step(Arc<Node>),
    Constant(Arc<Kind>),
    /// A mistake, which is reported when the expression is evaluated.
    Invalid(Arc<Refusal>),
}

type Finish = dyn Fn([Option<v1::Operand>; 2]) -> Operation + Send + Sync;

struct Node {
    sides: [Option<Side>; 2],
    finish: Box<Finish>,
    caller: &'static Location<'static>,
    label: OnceLock<Arc<str>>,
}

/// Takes a long chain apart in a loop; the default would recurse once for each step.
impl Drop for Node {
    fn drop(&mut self) {
        let steps = |node: &mut Self| {
            std::mem::take(&mut node.sides).into_iter().filter_map(|side| match side {
                Some(Side::Step(node)) => Arc::into_inner(node),
                _ => None,
            })
        };
        let mut pending: Vec<_> = steps(self).collect();
        while let Some(mut node) = pending.pop() {
            pending.extend(steps(&mut node));
        }
    }
}

impl<T: Element> Expr<T> {
    pub(crate) fn input(remote: Arc<Remote>) -> Self {
        Self(Side::Input(remote), PhantomData)
    }

    /// A vector that is on no server, for programs that are only checked.
    pub(crate) fn imagined(handle: usize) -> Self {
        let lineage = Lineage::new(HandleId(handle as u128).to_bytes(), None, Default::default());
        Self::input(Remote::unchecked(lineage, &Default::default()))
    }

    pub(crate) fn is_input(&self) -> bool {
        matches!(self.0, Side::Input(_))
    }

    fn side(&self) -> Side {
        self.0.clone()
    }

    /// The same computation on vectors of another type.
    pub(crate) fn cast<U>(&self) -> Expr<U> {
        Expr(self.side(), PhantomData)
    }

    #[track_caller]
    fn step(
        &self,
        other: Option<Side>,
        finish: impl Fn([Option<v1::Operand>; 2]) -> Operation + Send + Sync + 'static,
    ) -> Self {
        let node = Node {
            sides: [Some(self.side()), other],
            finish: Box::new(finish),
            caller: Location::caller(),
            label: OnceLock::new(),
        };
        Self(Side::Step(Arc::new(node)), PhantomData)
    }

    #[track_caller]
    fn binary(&self, other: impl Into<Operand<T>>, operation: fn(Binary) -> Operation) -> Self {
        self.step(Some(other.into().0), move |[left, right]| operation(Binary { left, right }))
    }

    #[track_caller]
    fn unary(&self, operation: fn(v1::Operand) -> Operation) -> Self {
        self.step(None, move |[operand, _]| operation(operand.unwrap_or_default()))
    }

    #[track_caller]
    fn with_plain(
        &self,
        plain: Result<v1::Plain>,
        finish: impl Fn(Option<v1::Plain>, Option<v1::Operand>) -> Operation + Send + Sync + 'static,
    ) -> Self {
        match plain {
            Ok(plain) => self.step(None, move |[operand, _]| finish(Some(plain.clone()), operand)),
            Err(refusal) => Self(Side::Invalid(refusal.into()), PhantomData),
        }
    }

    /// Has refusals call this expression's steps by `label`, in place of the lines of source that
    /// made them. A step keeps its first label, and the one that is nearest to it.
    pub fn at(self, label: impl Into<Arc<str>>) -> Self {
        if let Side::Step(node) = &self.0 {
            node.label.get_or_init(|| label.into());
        }
        self
    }

    /// The product with itself.
    #[track_caller]
    pub fn square(&self) -> Self {
        self * self
    }

    /// The total: one value, which combines with vectors of any length.
    #[track_caller]
    pub fn sum(&self) -> Self {
        self.unary(Operation::Sum)
    }

    /// The sum of the products with `other`.
    #[track_caller]
    pub fn dot(&self, other: impl Into<Operand<T>>) -> Self {
        self.binary(other, Operation::Dot)
    }

    /// Moves the values left, cyclically over the vector's length. It costs a plaintext product,
    /// unless that length is half of the degree.
    #[track_caller]
    pub fn rotate(&self, steps: i64) -> Self {
        self.step(None, move |[operand, _]| Operation::Rotate(Rotation { operand, steps }))
    }

    /// Moves each row of N/2 slots left, as SEAL does. The result is as long as its slots.
    #[track_caller]
    pub fn rotate_rows(&self, steps: i64) -> Self {
        self.step(None, move |[operand, _]| Operation::RotateRows(Rotation { operand, steps }))
    }

    /// Swaps the two rows, and the result is as long as its slots. In CKKS, conjugates.
    #[track_caller]
    pub fn swap_rows(&self) -> Self {
        self.unary(Operation::SwapRows)
    }

    /// Switches to the next smaller modulus; in CKKS, rescales. Products do this for themselves.
    #[track_caller]
    pub fn drop_prime(&self) -> Self {
        self.unary(Operation::DropPrime)
    }

    /// CKKS: the same values at exactly this scale, as another library may need. It may take a prime
    /// or two.
    #[track_caller]
    pub fn rescale(&self, scale: f64) -> Self {
        self.step(None, move |[operand, _]| Operation::Rescale(Rescale { operand, scale }))
    }

    /// A plaintext matrix, given by its rows, times this vector.
    #[track_caller]
    pub fn matrix_product(&self, rows: &[impl AsRef<[T]>]) -> Self {
        let columns = rows.first().map_or(0, |row| row.as_ref().len());
        let entries = match rows.iter().position(|row| row.as_ref().len() != columns) {
            Some(row) => Err(refusal!(
                InvalidInput,
                "row {row} of the matrix does not have {columns} entries, as row 0 has"
            )),
            None => {
                Ok(to_message(&rows.iter().flat_map(AsRef::as_ref).copied().collect::<Vec<_>>()))
            }
        };
        let columns = columns as u64;
        self.with_plain(entries, move |entries, operand| {
            Operation::MatrixProduct(MatrixProduct { columns, entries, operand })
        })
    }

    /// A polynomial of each value. The constant term comes first.
    #[track_caller]
    pub fn polynomial(&self, coefficients: &[T]) -> Self {
        self.with_plain(Ok(to_message(coefficients)), |coefficients, operand| {
            Operation::Polynomial(Polynomial { coefficients, operand })
        })
    }
}

macro_rules! operators {
    ($($left:ty),*) => {$(
        operator!($left, Add::add, Add);
        operator!($left, Sub::sub, Subtract);
        operator!($left, Mul::mul, Multiply);

        impl<T: Element> Neg for $left {
            type Output = Expr<T>;

            #[track_caller]
            fn neg(self) -> Expr<T> {
                self.unary(Operation::Negate)
            }
        }

        impl<T: Element> From<$left> for Operand<T> {
            fn from(value: $left) -> Self {
                Self(Expr::side(&value), PhantomData)
            }
        }
    )*};
}

macro_rules! operator {
    ($left:ty, $trait:ident::$method:ident, $operation:ident) => {
        impl<T: Element, Right: Into<Operand<T>>> $trait<Right> for $left {
            type Output = Expr<T>;

            #[track_caller]
            fn $method(self, right: Right) -> Expr<T> {
                self.binary(right, Operation::$operation)
            }
        }
    };
}

operators!(Expr<T>, &Expr<T>, &Handle<T>);

impl<T: Element> From<&Handle<T>> for Expr<T> {
    fn from(handle: &Handle<T>) -> Self {
        Self::clone(handle)
    }
}

impl<T> Operand<T> {
    fn constant(kind: Result<Kind>) -> Self {
        Self(
            kind.map_or_else(
                |refusal| Side::Invalid(refusal.into()),
                |kind| Side::Constant(kind.into()),
            ),
            PhantomData,
        )
    }
}

impl<T: Element> From<T> for Operand<T> {
    fn from(scalar: T) -> Self {
        let plain = to_message(&[scalar]);
        Self::constant(match (&plain.integers[..], &plain.reals[..], &plain.imaginary[..]) {
            (&[value], ..) => Ok(Kind::Integer(value)),
            (_, [], _) => Ok(Kind::WideInteger(plain.wide_integers)),
            (_, &[value], []) => Ok(Kind::Real(value)),
            _ => Err(refusal!(
                Unsupported,
                "a scalar must be real; give a complex value as a vector"
            )),
        })
    }
}

impl<T: Element> From<&[T]> for Operand<T> {
    fn from(values: &[T]) -> Self {
        Self::constant(Ok(Kind::Plain(to_message(values))))
    }
}

impl<T: Element, const N: usize> From<&[T; N]> for Operand<T> {
    fn from(values: &[T; N]) -> Self {
        values[..].into()
    }
}

impl<T: Element> From<&Vec<T>> for Operand<T> {
    fn from(values: &Vec<T>) -> Self {
        values[..].into()
    }
}
