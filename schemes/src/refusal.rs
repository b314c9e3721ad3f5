//! How Hearth says no.

use std::fmt;
use std::time::Duration;

use strum::{IntoStaticStr, VariantArray};

use crate::units::size;

/// The kind of a refusal. Its name travels in the gRPC status's `ErrorInfo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Reason {
    /// The input is malformed, or its parts do not go together.
    InvalidInput,
    /// A size is past a fixed limit.
    LimitExceeded,
    /// The parameters are weak, and the insecure opt-in is off.
    Insecure,
    /// The scheme has no such operation.
    Unsupported,
    /// The result might not decrypt correctly.
    NoiseExhausted,
    /// The result might wrap around.
    RangeExceeded,
    /// An evaluation key has not been uploaded.
    MissingKey,
    /// The data belongs to another key.
    WrongKey,
    /// There is no such session.
    UnknownSession,
    /// The session holds no such object, or the catalog no such item.
    UnknownHandle,
    /// The session or key exists already, and cannot be replaced.
    AlreadyExists,
    /// The server lacks the memory or the room.
    OutOfCapacity,
    /// The request's deadline passed.
    DeadlineExceeded,
    /// The server is stopping, or its device has failed.
    Unavailable,
    /// A defect in Hearth.
    Internal,
    /// The call has no valid token.
    Unauthenticated,
    /// The credential does not allow this call.
    PermissionDenied,
    /// The server is too busy for now. The same call may be made again.
    Overloaded,
    /// A result that was not kept is gone. Its program may be run again.
    ResultLost,
    /// What was stored is damaged, or a ciphertext failed the check at its decryption.
    DataLoss,
    /// An approximate result is less precise than the caller's tolerance.
    Imprecise,
    /// An item of the catalog has a newer version than the one that the program was made for.
    Superseded,
}

impl Reason {
    /// Every reason.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// The name on the wire and in metrics.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

// Its figures are never NaN.
impl Eq for Refusal {}

/// A request that was not carried out, with its cause and, where there is one, the fix.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Refusal {
    /// The kind, for programs.
    pub reason: Reason,
    /// The details, for people.
    pub message: String,
    /// How long to wait before trying again, if the server says.
    pub retry_after: Option<Duration>,
    /// Within the server: the bytes of device memory that could not be had.
    #[doc(hidden)]
    pub shortfall: usize,
    /// The parts of the message, if one step of a program is at fault.
    pub fault: Option<Box<Fault>>,
    /// The figures, if a result is less precise than its tolerance.
    pub imprecision: Option<Imprecision>,
}

/// By how much an approximate result misses its tolerance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Imprecision {
    /// How far its values may be from the true ones.
    pub error: f64,
    /// How far the tolerance lets them be.
    pub allowed: f64,
}

impl Imprecision {
    /// The error rounded up to two digits: an absolute tolerance that accepts it.
    pub fn sufficient_atol(self) -> f64 {
        let step = 10f64.powf(self.error.log10().floor() - 1.0);
        ((self.error / step * (1.0 + 1e-9)).ceil() * step).max(self.error)
    }

    /// The refusal of such a result. `advice` may be empty, or else is a sentence.
    pub fn refusal(self, advice: &str) -> Refusal {
        let message = match self.sufficient_atol() {
            atol if atol.is_finite() => {
                format!("{self}. An atol of {atol:.1e} accepts it. {advice}")
            }
            _ => format!("the error has no finite bound. {advice}"),
        };
        let message = message.trim_end_matches([' ', '.']);
        Refusal { imprecision: Some(self), ..Refusal::new(Reason::Imprecise, message) }
    }
}

impl fmt::Display for Imprecision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = self.sufficient_atol();
        write!(
            formatter,
            "the error may reach {error:.1e}, and the tolerance is {:.1e}",
            self.allowed
        )
    }
}

/// Why a step of a program was refused, in parts that a front end can put in its own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The step, counted from 0.
    pub step: usize,
    /// What the message calls the step.
    pub place: String,
    /// What went wrong there.
    pub cause: String,
    /// The parameters that would fit, in the terms of Hearth's presets.
    pub advice: Option<String>,
}

/// A value, or the refusal to produce it.
pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    #[doc(hidden)]
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            retry_after: None,
            shortfall: 0,
            fault: None,
            imprecision: None,
        }
    }

    /// A refusal whose message is put together from `fault`.
    pub fn from_fault(reason: Reason, fault: Fault) -> Self {
        let advice = fault.advice.as_ref().map_or(String::new(), |advice| format!(". {advice}"));
        let refusal = Self::new(reason, format!("{}: {}{advice}", fault.place, fault.cause));
        Self { fault: Some(fault.into()), ..refusal }
    }

    /// The same refusal after `change` has reworded its fault, if it has one.
    pub fn reworded(self, change: impl FnOnce(&mut Fault)) -> Self {
        let Some(mut fault) = self.fault else { return self };
        change(&mut fault);
        Self::from_fault(self.reason, *fault)
    }

    #[doc(hidden)]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Says where in the request the cause lies.
    #[doc(hidden)]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// The refusal of an attempt that now lets go of some `bytes` of device memory. If it was short of
    /// memory, the next attempt will need room for those too.
    #[doc(hidden)]
    pub fn letting_go(mut self, bytes: usize) -> Self {
        if self.shortfall > 0 {
            self.shortfall += bytes;
        }
        self
    }
}

impl From<hearth_kernels::Error> for Refusal {
    fn from(error: hearth_kernels::Error) -> Self {
        use hearth_kernels::Error::*;
        let reason = match error {
            OutOfMemory { .. } => Reason::OutOfCapacity,
            Unavailable(_) | Fault(_) => Reason::Unavailable,
            Compile(_) | Malformed(_) => Reason::Internal,
        };
        let OutOfMemory { needed, free, budget } = error else {
            return Self::new(reason, error.to_string());
        };
        let message = format!(
            "{} of device memory is needed, but {} of {} is free",
            size(needed),
            size(free),
            size(budget)
        );
        Self { shortfall: needed, ..Self::new(reason, message) }
    }
}

/// Builds a [`Refusal`] from a [`Reason`] and a format string.
#[macro_export]
macro_rules! refusal {
    ($reason:ident, $($message:tt)+) => {
        $crate::Refusal::new($crate::Reason::$reason, format!($($message)+))
    };
}

/// Returns a [`refusal!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($refusal:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::refusal!($($refusal)+).into()),
        }
    };
}

#[test]
fn names_are_listed_in_the_order_of_the_variants() {
    assert!(Reason::all().enumerate().all(|(index, reason)| reason as usize == index));
}
