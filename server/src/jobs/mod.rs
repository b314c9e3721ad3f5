//! What the server computes. Each job checks its request, finds memory, and gives work to an engine.

pub(crate) mod evaluate;
pub(crate) mod hash;
mod hash_groups;
pub(crate) mod lookup;
pub(crate) mod matvec;
pub(crate) mod multiexp;
pub(crate) mod planning;
pub(crate) mod retrieve;
pub(crate) mod verify;

use std::sync::Arc;

use crate::engine::Compute;
use crate::engine::scheduler::Caller;

/// What a job that runs no program runs on, and for whom.
#[derive(Clone)]
pub(crate) struct Job {
    pub compute: Arc<Compute>,
    pub caller: Caller,
    /// Whether the server takes parameters below 128-bit security.
    pub allow_insecure: bool,
}

/// Lets a reply send words without copying them.
struct Words(Vec<u64>);

impl AsRef<[u8]> for Words {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
