//! Programs over encrypted vectors.
//!
//! [`lower`] runs the ledger over a whole program and turns it into a [`Plan`] of device
//! primitives. It is a pure function: it needs no device, no key and no ciphertext.

mod advice;
mod arithmetic;
mod bind;
mod graph;
mod lower;
mod matrix;
mod polynomial;
mod rotation;
mod rules;

pub use bind::{Ciphertexts, Resources, Schedule};
pub(crate) use graph::{Graph, Value};
pub use lower::{Plan, lower};
pub(crate) use rules::{Aligned, Multiplier, Rules, SlotRules};

use crate::rlwe::Number;
use crate::{Refusal, Result, ensure, refusal};

/// The most steps in a program, and the most outputs.
pub const MAX_STEPS: usize = 4096;

/// The most plaintext values in a program, and the longest vector that rotates cyclically.
pub const MAX_PLAIN_VALUES: usize = 1 << 23;

/// The highest degree of a polynomial.
pub const MAX_POLYNOMIAL_DEGREE: usize = 255;

/// An encrypted vector that a step reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// One of the program's inputs.
    Input(usize),
    /// The result of an earlier step.
    Step(usize),
}

impl Source {
    pub(crate) fn find<'a, T>(self, inputs: &'a [T], steps: &'a [T]) -> Result<&'a T> {
        match self {
            Self::Input(index) => {
                inputs.get(index).ok_or_else(|| refusal!(InvalidInput, "there is no input {index}"))
            }
            Self::Step(index) => steps
                .get(index)
                .ok_or_else(|| refusal!(InvalidInput, "step {index} does not come before it")),
        }
    }
}

/// Either side of a binary operation. At least one side must be encrypted.
#[derive(Clone, Debug)]
pub enum Operand {
    /// An encrypted vector.
    Encrypted(Source),
    /// A plaintext vector.
    Plain(Vec<Number>),
    /// One plaintext value for every position.
    Scalar(Number),
}

impl Operand {
    /// The encrypted operand, the other one, and whether that order is the reverse of the step's.
    pub(crate) fn encrypted_first<'a>(
        a: &'a Self,
        b: &'a Self,
    ) -> Result<(Source, &'a Self, bool)> {
        match (a, b) {
            (&Self::Encrypted(source), other) => Ok((source, other, false)),
            (other, &Self::Encrypted(source)) => Ok((source, other, true)),
            _ => Err(refusal!(InvalidInput, "at least one operand must be encrypted")),
        }
    }
}

/// A plaintext matrix.
#[derive(Clone, Debug)]
pub struct Matrix {
    /// The length of each row.
    pub columns: usize,
    /// The entries, row by row.
    pub entries: Vec<Number>,
}

impl Matrix {
    /// Refuses ragged rows, and a vector whose `length` is not theirs.
    pub(crate) fn check(&self, length: usize) -> Result<()> {
        let (columns, count) = (self.columns, self.entries.len());
        ensure!(
            count > 0 && count.checked_rem(columns) == Some(0),
            InvalidInput,
            "{count} entries do not make rows of {columns}"
        );
        ensure!(
            length == columns,
            InvalidInput,
            "the matrix has {columns} columns, and the vector {length} values"
        );
        Ok(())
    }
}

/// One operation. `proto/hearth/v1/program.proto` defines each.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Step {
    Add(Operand, Operand),
    Subtract(Operand, Operand),
    Multiply(Operand, Operand),
    Dot(Operand, Operand),
    Negate(Source),
    Rotate(Source, i64),
    RotateRows(Source, i64),
    SwapRows(Source),
    DropPrime(Source),
    Shrink(Source),
    Sum(Source),
    MatrixProduct(Matrix, Source),
    /// The coefficients start with the constant term.
    Polynomial(Vec<Number>, Source),
}

impl Step {
    /// The name of every kind of step.
    pub const NAMES: [&'static str; 13] = [
        "add",
        "subtract",
        "multiply",
        "dot",
        "negate",
        "rotate",
        "rotate_rows",
        "swap_rows",
        "drop_prime",
        "shrink",
        "sum",
        "matrix_product",
        "polynomial",
    ];

    /// This step's place in [`Self::NAMES`].
    pub fn kind(&self) -> usize {
        match self {
            Self::Add(..) => 0,
            Self::Subtract(..) => 1,
            Self::Multiply(..) => 2,
            Self::Dot(..) => 3,
            Self::Negate(_) => 4,
            Self::Rotate(..) => 5,
            Self::RotateRows(..) => 6,
            Self::SwapRows(_) => 7,
            Self::DropPrime(_) => 8,
            Self::Shrink(_) => 9,
            Self::Sum(_) => 10,
            Self::MatrixProduct(..) => 11,
            Self::Polynomial(..) => 12,
        }
    }

    pub(crate) fn locate(&self, index: usize, refusal: Refusal) -> Refusal {
        refusal.at(format_args!("step {index} ({})", Self::NAMES[self.kind()]))
    }

    /// Whether it lowers to a few primitives for each ciphertext, and encodes no plaintext.
    pub fn is_simple(&self) -> bool {
        match self {
            Self::Add(a, b) | Self::Subtract(a, b) | Self::Multiply(a, b) => {
                matches!((a, b), (Operand::Encrypted(_), Operand::Encrypted(_)))
            }
            Self::Negate(_) | Self::RotateRows(..) | Self::SwapRows(_) | Self::DropPrime(_) => true,
            _ => false,
        }
    }
}

/// A graph of operations.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Each may read the inputs and the steps before it.
    pub steps: Vec<Step>,
    /// The results to keep. Everything else is freed at its last use.
    pub outputs: Vec<Source>,
}

impl Program {
    pub(crate) fn check_size(&self) -> Result<()> {
        let count = self.steps.len();
        ensure!(
            count <= MAX_STEPS,
            LimitExceeded,
            "the program has {count} steps; the limit is {MAX_STEPS}"
        );
        ensure!(!self.outputs.is_empty(), InvalidInput, "the program names no outputs");
        Ok(())
    }
}
