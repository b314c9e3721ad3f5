//! What the server computes. Each job checks its request, finds memory, and gives work to an engine.

pub(crate) mod evaluate;
pub(crate) mod hash;
mod hash_groups;
pub(crate) mod matvec;
pub(crate) mod multiexp;
pub(crate) mod planning;
pub(crate) mod retrieve;
pub(crate) mod verify;

use std::sync::Arc;

use crate::engine::Compute;
use crate::engine::scheduler::Caller;

/// What a job on big numbers runs on, and for whom.
#[derive(Clone)]
pub(crate) struct Job {
    pub compute: Arc<Compute>,
    pub caller: Caller,
    /// Whether the server takes parameters below 128-bit security.
    pub allow_insecure: bool,
}
