//! Tasks that a request starts.

use hearth_schemes::{Refusal, Result, refusal};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// Runs a task that may take more than some microseconds off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    task: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(task)).await
}

/// Starts a task now. It goes on whether or not its result is polled, until that is dropped.
pub(crate) fn spawned<T: Send + 'static>(
    task: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    joined(tokio::spawn(task.in_current_span()))
}

/// Starts a task that runs to its end, even if its request goes away.
pub(crate) fn detached<T: Send + 'static>(
    task: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let task = tokio::spawn(task.in_current_span());
    async { task.await.map_err(failed)? }
}

fn failed(_: JoinError) -> Refusal {
    refusal!(Internal, "a task failed unexpectedly")
}

fn joined<T>(task: tokio::task::JoinHandle<Result<T>>) -> impl Future<Output = Result<T>> {
    let task = AbortOnDropHandle::new(task);
    async { task.await.map_err(failed)? }
}
