//! Where a caller wrote a step, for refusals to point at.

use std::panic::Location;
use std::sync::Arc;

/// What a refusal calls a step.
pub(crate) enum Place {
    /// The line of Rust that made it.
    Caller(&'static Location<'static>),
    /// What a front end calls the expression that it is in.
    Label(Arc<str>),
}

impl Place {
    /// The words for a step here, which is an `operation` such as "multiply".
    pub fn describe(&self, operation: &str) -> String {
        match self {
            Self::Caller(location) => format!("{location} ({operation})"),
            Self::Label(label) => label.to_string(),
        }
    }
}
