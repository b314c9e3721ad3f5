//! Programs over encrypted vectors, as data. Clients build them, the wire carries them, and
//! [`compile`](crate::compile) checks them and turns them into device work.

mod function;
mod interval;
mod matrix;
pub mod model;
mod number;
mod step;
mod summary;

pub use function::{Function, MAX_SERIES_DEGREE, Series, Smooth};
pub use interval::Interval;
pub use matrix::{Matrix, Published, Values, Weights};
pub use model::{Item, Model};
pub(crate) use number::{MAX_MAGNITUDE, round_up};
pub use number::{Number, Real};
pub use step::{Axis, Operand, Source, Step, StepKind};
pub use summary::{Gain, Summary};

use crate::{Refusal, Result, ensure};

/// The most steps in a program, and the most outputs.
pub const MAX_STEPS: usize = 4096;

/// The most plaintext values in a program, and the longest vector that rotates cyclically.
pub const MAX_PLAIN_VALUES: usize = 1 << 23;

/// The highest degree of a polynomial.
pub const MAX_POLYNOMIAL_DEGREE: usize = 255;

/// Steps over encrypted vectors.
#[derive(Clone, Debug, Default, Hash)]
pub struct Program {
    /// Each may read the inputs and the steps before it.
    pub steps: Vec<Step>,
    /// The results to keep. Everything else is freed at its last use.
    pub outputs: Vec<Source>,
}

impl Program {
    /// The plaintext values that its steps carry.
    pub fn plain_values(&self) -> usize {
        self.steps.iter().map(Step::plain_values).sum()
    }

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
