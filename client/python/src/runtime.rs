//! Running Rust without the interpreter's lock, and raising its errors.

use std::sync::OnceLock;
use std::time::Duration;

use hearth_client::{Error, Reason, Result};
use hearth_schemes::refusal;
use pyo3::prelude::*;
use tokio::runtime::Runtime;

/// How often a waiting call looks for Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

/// The exception that `hearth.errors` has for this error.
pub fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let reason = match &error {
        Error::Transport(_) => Reason::Unavailable,
        other => other.reason().unwrap_or(Reason::Internal),
    };
    Python::attach(|py| {
        let errors = py.import("hearth.errors")?;
        errors
            .call_method1("_for_reason", (reason.name(), error.to_string()))
            .map(PyErr::from_value)
    })
    .unwrap_or_else(|failure| failure)
}

/// A fork copies none of the pools' threads, so work in the child would wait for ever.
fn check_process() -> PyResult<()> {
    static FIRST: OnceLock<u32> = OnceLock::new();
    if *FIRST.get_or_init(std::process::id) == std::process::id() {
        return Ok(());
    }
    Err(raise(refusal!(
        Unsupported,
        "hearth was in use before this process was forked; use threads, or multiprocessing's \
         \"spawn\" start method"
    )))
}

/// Runs local arithmetic.
pub fn compute<T: Send>(py: Python, task: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    check_process()?;
    py.detach(task).map_err(raise)
}

/// Runs a call to the server. An interrupt abandons it.
pub fn wait<T: Send>(py: Python, call: impl Future<Output = Result<T>> + Send) -> PyResult<T> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    check_process()?;
    let runtime = RUNTIME.get_or_init(Runtime::new).as_ref();
    let runtime =
        runtime.map_err(|error| raise(refusal!(Internal, "cannot start threads: {error}")))?;
    let mut call = Box::pin(call);
    loop {
        let slice = async { tokio::time::timeout(SIGNAL_INTERVAL, &mut call).await };
        match py.detach(|| runtime.block_on(slice)) {
            Ok(outcome) => return outcome.map_err(raise),
            Err(_) => py.check_signals()?,
        }
    }
}
