//! Programs over encrypted vectors.
//!
//! [`lower`] runs the ledger over a whole program and turns it into a [`Plan`] of device
//! primitives. It is a pure function: it needs no device, no key and no ciphertext.

mod advice;
mod arithmetic;
mod bind;
mod clear;
mod conceal;
mod graph;
mod lower;
mod matrix;
mod polynomial;
mod rotation;
mod rules;

pub use bind::{Ciphertexts, Resources, Schedule};
pub use clear::{Clear, in_the_clear};
pub(crate) use conceal::{
    CONCEALED_WARNING, ERROR_STEP_BITS, HIDING_BITS, cannot_conceal, coarse_range,
};
pub(crate) use graph::{Graph, Value};
pub use lower::{Checked, Plan, check, lower};
pub(crate) use rules::{Aligned, Multiplier, Rules, SlotRules};

use crate::rlwe::Number;
use crate::{Fault, Refusal, Result, ensure, refusal};

/// The most steps in a program, and the most outputs.
pub const MAX_STEPS: usize = 4096;

/// The most plaintext values in a program, and the longest vector that rotates cyclically.
pub const MAX_PLAIN_VALUES: usize = 1 << 23;

/// The highest degree of a polynomial.
pub const MAX_POLYNOMIAL_DEGREE: usize = 255;

/// What a planner may spend. A server charges it to a tenant.
pub trait Allowance {
    /// Lets the planner go on with `bytes` of host memory in all, or refuses, which stops it.
    fn allow(&self, bytes: usize) -> Result<()>;
}

/// How the ledger treats a program.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Whether a result that might decrypt wrongly gets a warning, in place of a refusal.
    pub warn: bool,
    /// What is done to the outputs.
    pub disclosure: Disclosure,
    /// The largest magnitude in each step's result, where the client knows it.
    pub magnitudes: &'a [Option<f64>],
    /// The limit on planning, if there is one.
    pub allowance: Option<&'a dyn Allowance>,
}

impl Allowance for Option<&dyn Allowance> {
    fn allow(&self, bytes: usize) -> Result<()> {
        self.map_or(Ok(()), |allowance| allowance.allow(bytes))
    }
}

/// What the key's holder may learn from a program's outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Disclosure {
    /// They stay on the server as they were computed.
    #[default]
    Everything,
    /// They leave the server, so Paillier's partial sums are masked.
    Values,
    /// They are a guest's, so they are also re-randomised, and their ledger entries are made coarse.
    ValuesWithoutOperands,
}

/// The refusal of a program over a vector whose range its caller cannot know.
pub fn private_range() -> Refusal {
    refusal!(
        InvalidInput,
        "an input's range is private, so only the key's holder can compute on it. For others it \
         must be encrypted with a declared bound, and declared decimals unless it is whole"
    )
}

/// An encrypted vector that a step reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// One of the program's inputs.
    Input(usize),
    /// The result of an earlier step.
    Step(usize),
}

impl Source {
    /// The item that this names, among one for each input and one for each step so far.
    pub fn find<'a, T>(self, inputs: &'a [T], steps: &'a [T]) -> Result<&'a T> {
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
    Rescale(Source, f64),
}

impl Step {
    /// The name of every kind of step.
    pub const NAMES: [&'static str; 14] = [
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
        "rescale",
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
            Self::Rescale(..) => 13,
        }
    }

    pub(crate) fn locate(&self, index: usize, refusal: Refusal) -> Refusal {
        let place = format!("step {index} ({})", Self::NAMES[self.kind()]);
        let fault = Fault { step: index, place, cause: refusal.message, advice: None };
        Refusal::from_fault(refusal.reason, fault)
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
    /// Says which step made the output that `refusal` is about.
    pub(crate) fn locate_output(&self, source: Source, refusal: Refusal) -> Refusal {
        match source {
            Source::Step(index) if index < self.steps.len() => {
                self.steps[index].locate(index, refusal)
            }
            _ => refusal.at("an output"),
        }
    }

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
