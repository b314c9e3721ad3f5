//! A published table or index on the device. Its passes and the swaps of its versions take turns.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_kernels::scan::{self, MAX_QUERIES};
use hearth_kernels::{Buffer, Slices};
use hearth_schemes::lookup::index::Directory;
use hearth_schemes::{Result, refusal};
use parking_lot::Mutex;

use super::Engine;
use super::passes::Passes;
use super::scheduler::Caller;
use crate::quota::Permit;

/// So many streams prepare a table. With one, each slice would wait out a slice of the lookups' pass.
const LISTS_AT_ONCE: usize = 3;

/// One of an item's byte tables.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// A keyed table, or an index's payloads.
    Keyed,
    Index,
}

/// A byte table that is ready to answer.
#[derive(Clone)]
pub(crate) struct Prepared {
    pub table: scan::Table,
    pub masks: Bytes,
}

/// One version of an item.
#[derive(Clone, Default)]
pub(crate) struct TableVersion {
    pub number: u64,
    /// By [`Part`].
    pub parts: [Option<Prepared>; 2],
    /// Where an index's vectors are.
    pub directory: Option<Arc<Directory>>,
    pub centroids: Bytes,
    /// For the item's device memory, and then for each growth of that.
    pub permits: Vec<Arc<Permit>>,
}

/// The version that a pass read, and the bodies of its answers.
type Answers = (Arc<TableVersion>, Buffer);

pub(crate) struct ResidentTable {
    /// A refusal, if a patch has failed partway.
    current: Mutex<Result<Arc<TableVersion>>>,
    /// By [`Part`].
    passes: [Passes<Vec<Buffer>, Answers>; 2],
}

impl Prepared {
    /// Runs the work that prepares a `table`.
    pub async fn new(
        engine: &Engine,
        caller: Caller,
        table: scan::Table,
        work: Vec<Slices>,
    ) -> Result<Self> {
        let running = stream::iter(work).map(|list| engine.scheduler.run_in_order(caller, list));
        running.buffer_unordered(LISTS_AT_ONCE).try_collect::<()>().await?;
        let prepared = engine.with_device(move |device| {
            let unlucky = || refusal!(Internal, "the table could not be packed; publish it again");
            Ok(Self { masks: table.masks(device)?.ok_or_else(unlucky)?.into(), table })
        });
        prepared.await
    }
}

impl TableVersion {
    pub fn part(&self, part: Part) -> Result<&Prepared> {
        self.parts[part as usize].as_ref().ok_or_else(|| match part {
            Part::Keyed => refusal!(InvalidInput, "the index has no payloads"),
            Part::Index => refusal!(InvalidInput, "the item is a table, and not an index"),
        })
    }

    /// The vectors in an index, and otherwise 0.
    pub fn vectors(&self) -> usize {
        self.directory.as_ref().map_or(0, |directory| directory.placements().len())
    }

    pub fn device_bytes(&self) -> usize {
        self.parts.iter().flatten().map(|part| part.table.device_bytes()).sum()
    }
}

impl ResidentTable {
    /// A copy whose current `version` has this `number`.
    pub fn new(number: u64, version: TableVersion) -> Self {
        Self {
            current: Mutex::new(Ok(TableVersion { number, ..version }.into())),
            passes: [(); 2].map(|()| Passes::new(MAX_QUERIES)),
        }
    }

    pub fn current(&self) -> Result<Arc<TableVersion>> {
        self.current.lock().clone()
    }

    /// The answers of the pass that takes these `queries`, and how many are before their own.
    pub async fn answer(
        &self,
        engine: &Engine,
        caller: Caller,
        part: Part,
        queries: Vec<Buffer>,
    ) -> Result<(Answers, usize)> {
        let pass = |queries: Vec<Vec<Buffer>>| async move {
            let version = self.current()?;
            let (work, bodies) =
                version.part(part)?.table.answer(&*engine.device, queries.concat())?;
            engine.scheduler.run_in_order(caller, work).await?;
            Ok((version, bodies))
        };
        let count = queries.len();
        self.passes[part as usize].share(queries, count, pass).await
    }

    /// Runs the `patch` that leads to the `next` version, between two passes. It must not be cancelled.
    pub async fn swap(
        &self,
        engine: &Engine,
        caller: Caller,
        next: TableVersion,
        patch: Slices,
    ) -> Result<()> {
        let _paused = tokio::join!(self.passes[0].pause(), self.passes[1].pause());
        let patched = engine.scheduler.run_in_order(caller, patch).await;
        *self.current.lock() = patched.clone().map(|()| next.into());
        patched
    }
}
