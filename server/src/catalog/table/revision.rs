//! Working out a table's or an index's next version on the device, while the current one answers.

use std::ops::Range;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use hearth_kernels::Slices;
use hearth_kernels::scan::{self, Change, DEGREE};
use hearth_proto::{required, v1};
use hearth_schemes::Result;
use hearth_schemes::lookup::keyed::{EditedRow, KeyedShape};
use hearth_schemes::lookup::row::Edit;
use rayon::prelude::*;

use super::{Catalog, Item};
use crate::engine::{Part, Prepared, ResidentTable, TableVersion};

/// The rows that edits touch are read from the device in batches of this size, and so many at once.
const BATCH_BYTES: usize = 16 << 20;
const BATCHES_AT_ONCE: usize = 6;

/// What a change takes of host memory, while its list grows.
const CHANGE_BYTES: usize = 2 * size_of::<Change>();

/// A version that is prepared, and the patch that makes its bytes.
pub(super) struct Revision {
    pub version: TableVersion,
    patches: Vec<Slices>,
    /// The removals that found nothing to remove.
    pub absent: usize,
}

/// The changes to one byte table, and the blocks that its groups then have.
struct Changes {
    list: Vec<Change>,
    widths: Vec<usize>,
}

impl Catalog {
    /// What the edits at each of these places do to their row.
    async fn edit_rows(
        &self,
        table: &scan::Table,
        shape: KeyedShape,
        edits: Arc<[Edit]>,
        places: Vec<Range<usize>>,
    ) -> Result<Vec<EditedRow>> {
        let engine = &self.compute.main;
        let numbers = Vec::from_iter(places.iter().map(|place| edits[place.start].row));
        let read = || async {
            let (work, rows) = table.read_rows(&*engine.device, &numbers)?;
            engine.scheduler.run_in_order(self.caller(), work).await?;
            engine.with_device(move |device| Ok(device.read(&rows)?)).await
        };
        let words = self.evictor.with_free_memory(self.account.tenant, read).await?;
        let width = table.width();
        let edited = self.planners.plan(&self.account, move |_, _turn| {
            let rows = bytemuck::cast_slice(&words).par_chunks(width).zip(places);
            rows.map(|(old, place)| shape.edit_row(old, &edits[place])).collect()
        });
        edited.await
    }

    /// What these `updates` change in a keyed table, and how many of their removals find nothing.
    async fn keyed_changes(
        &self,
        table: &scan::Table,
        shape: KeyedShape,
        updates: &[v1::UpdateRequest],
    ) -> Result<(Changes, usize)> {
        let edits = Vec::from_iter(updates.iter().map(|update| update.edits.clone()));
        let edits =
            self.planners.plan(&self.account, move |_, _turn| Edit::read_all(edits, shape.height));
        let edits: Arc<[Edit]> = edits.await?.into();
        let mut places: Vec<Range<usize>> = Vec::new();
        for own in edits.chunk_by(|a, b| a.row == b.row) {
            let start = places.last().map_or(0, |place| place.end);
            places.push(start..start + own.len());
        }
        let batches = places.chunks(BATCH_BYTES / table.width());
        let batches =
            batches.map(|batch| self.edit_rows(table, shape, edits.clone(), batch.into()));
        let mut batches = stream::iter(Vec::from_iter(batches)).buffered(BATCHES_AT_ONCE);

        let mut list = Vec::new();
        let mut width = table.width();
        let mut absent = 0;
        while let Some(rows) = batches.try_next().await? {
            for row in rows {
                list.extend(row.changes);
                width = width.max(row.width);
                absent += row.absent;
            }
            self.planners.check_at_once(&self.account, "the update", CHANGE_BYTES * list.len())?;
        }
        Ok((Changes { list, widths: vec![width / DEGREE] }, absent))
    }

    /// Prepares the next version of one `part`.
    async fn revise_part(
        &self,
        revision: &mut Revision,
        part: Part,
        changes: Changes,
    ) -> Result<()> {
        let Changes { mut list, widths } = changes;
        let engine = &self.compute.main;
        let _memory = self.planners.acquire(&self.account, CHANGE_BYTES * list.len())?;
        let table = &revision.version.part(part)?.table;
        let growth =
            widths.iter().sum::<usize>() * table.geometry().block_bytes() - table.device_bytes();
        let permit = (growth > 0)
            .then(|| engine.memory.acquire_for_table(self.account.tenant, growth))
            .transpose()?;
        tracing::debug!(bytes = list.len(), "worked out an update's changes");
        let sorted = self.planners.plan(&self.account, move |_, _turn| {
            list.par_sort_unstable();
            Ok(Arc::new(Changes { list, widths }))
        });
        let changes = sorted.await?;
        let attempt = || async {
            let table = table.clone();
            let changes = changes.clone();
            let revised = engine.with_device(move |device| {
                Ok(table.revise(device, &changes.widths, &changes.list)?)
            });
            let scan::Revision { table, preparation, patch } = revised.await?;
            Ok((Prepared::new(engine, self.caller(), table, preparation).await?, patch))
        };
        let (prepared, patch) = self.evictor.with_free_memory(self.account.tenant, attempt).await?;
        revision.version.parts[part as usize] = Some(prepared);
        revision.version.permits.extend(permit.map(Arc::new));
        revision.patches.push(patch);
        Ok(())
    }

    /// Prepares the version that these `updates` make of the `current` one. It changes nothing.
    pub(super) async fn revise(
        &self,
        item: &Item,
        current: &TableVersion,
        updates: &[v1::UpdateRequest],
    ) -> Result<Revision> {
        let mut revision = Revision { version: current.clone(), patches: Vec::new(), absent: 0 };
        let records = Vec::from_iter(updates.iter().map(|update| &update.records[..])).concat();
        if !records.is_empty() {
            let directory = required(current.directory.clone(), "an index for the vectors")?;
            self.planners.check_at_once(
                &self.account,
                "the update",
                CHANGE_BYTES * records.len(),
            )?;
            let inserted = self.planners.plan(&self.account, move |_, _turn| {
                let directory = directory.extended(&records, directory.shape().record_bytes())?;
                let changes =
                    Changes { list: directory.changes(&records), widths: directory.widths() };
                Ok((directory, changes))
            });
            let (directory, changes) = inserted.await?;
            self.revise_part(&mut revision, Part::Index, changes).await?;
            revision.version.directory = Some(directory.into());
        }
        if updates.iter().any(|update| !update.edits.is_empty()) {
            let shape =
                required(item.description.table.as_ref(), "a table for the edits")?.try_into()?;
            let changes;
            (changes, revision.absent) =
                self.keyed_changes(&current.part(Part::Keyed)?.table, shape, updates).await?;
            self.revise_part(&mut revision, Part::Keyed, changes).await?;
        }
        Ok(revision)
    }

    /// Makes a `revision` current, as the version that `item` is. A copy that is left half patched is dropped.
    pub(super) async fn swap(
        &self,
        item: &Item,
        resident: &ResidentTable,
        revision: Revision,
    ) -> Result<()> {
        let engine = &self.compute.main;
        let next = TableVersion { number: item.description.version, ..revision.version };
        let swapped =
            resident.swap(engine, self.caller(), next, revision.patches.into_iter().collect());
        swapped.await.inspect_err(|_| engine.memory.tables.remove(&item.residence.key()))
    }
}
