//! Calling parsers that may panic on a damaged file.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::{Error, Result};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn damaged(kind: &str, cause: impl std::fmt::Display) -> Error {
    let cause: String = cause.to_string().chars().take(200).collect();
    Error::invalid(format!("it cannot be read as {kind}, and may be damaged or cut short: {cause}"))
}

/// Runs `parse` on a file of this `kind`, and turns a panic into a refusal that prints nothing.
/// Panics elsewhere in the program are reported as before.
pub(super) fn guarded<T>(kind: &str, parse: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(parse));
    IS_GUARDED.set(false);
    outcome.unwrap_or_else(|_| Err(damaged(kind, "its parts contradict each other")))
}
