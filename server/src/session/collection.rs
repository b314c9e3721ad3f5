//! Collections: who may commit a contribution or a run, what fits, and which run is the latest.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use hearth_proto::collection::{CONTRIBUTION, VectorShape, check_name, decode_note};
use hearth_proto::stored::ObjectKind;
use hearth_proto::v1::Role;
use hearth_proto::{Handle, decode_handle};
use hearth_schemes::{Result, ensure, refusal};

use super::bundle::Draft;
use super::{Grant, Name, Session};
use crate::engine::{Compute, clock};
use crate::objects::StoredObject;
use crate::tenants::Tenants;

type Objects = Vec<(Name, Arc<StoredObject>)>;

/// Names that differ only in letter case are one contributor's.
fn is_same_name(first: &str, second: &str) -> bool {
    first.to_lowercase() == second.to_lowercase()
}

fn shape(stored: &StoredObject) -> Result<VectorShape> {
    let ledger = match &stored.record.form {
        Some(ObjectKind::Vector(header)) => header.ledger.as_ref(),
        _ => None,
    };
    let ledger = ledger.filter(|ledger| ledger.sealed.is_empty()).ok_or_else(|| {
        refusal!(InvalidInput, "a contribution holds only encrypted vectors with declared ranges")
    })?;
    Ok(VectorShape { length: ledger.length, range: ledger.range })
}

/// The names of the bundles among `objects`, and of their members.
fn committed(objects: &Objects) -> HashSet<Name> {
    let mut names = HashSet::new();
    for (name, stored) in objects {
        if let Some(ObjectKind::Bundle(bundle)) = &stored.record.form {
            names.insert(*name);
            names.extend(
                bundle.handles.iter().flat_map(|bytes| decode_handle(bytes)).map(Name::Object),
            );
        }
    }
    names
}

impl Session {
    async fn all_objects(&self) -> Result<Objects> {
        self.read_all(|name| matches!(name, Name::Object(_))).await
    }

    /// Commits the contribution of `name`, if the caller may use that name and there is room.
    pub(super) async fn commit_contribution(
        &self,
        compute: &Compute,
        tenants: &Tenants,
        grant: Option<&Grant>,
        name: &str,
        draft: &Draft,
    ) -> Result<Arc<StoredObject>> {
        check_name(name)?;
        self.check_contributor(tenants, grant, name).await?;
        if let Some(limits) = &self.session_config.collection {
            let shapes: Result<Vec<_>> =
                draft.members.iter().map(|(_, stored)| shape(stored)).collect();
            limits.check_contribution(&decode_note(&draft.bundle)?, &shapes?)?;
        }

        let _turn = self.collection_turn.lock().await;
        if let Some(known) = self.lookup(Name::Object(draft.handle)).await?
            && draft.is_repeat_of(&known)
        {
            return Ok(known);
        }
        self.check_room(name, draft).await?;
        let stored = self.publish_bundle(compute, draft, 0).await?;
        // Another replica may have given the room away meanwhile. Of two contributions, the later
        // sees the earlier now, so no limit is passed by those that are acknowledged.
        if self.is_durable()
            && let Err(refusal) = self.check_room(name, draft).await
        {
            self.remove(&[], Name::Object(draft.handle)).await?;
            return Err(refusal);
        }
        Ok(stored)
    }

    /// Refuses a caller who may not contribute under `name`.
    async fn check_contributor(
        &self,
        tenants: &Tenants,
        grant: Option<&Grant>,
        name: &str,
    ) -> Result<()> {
        ensure!(
            grant.is_none_or(|grant| grant.role == Role::Upload),
            PermissionDenied,
            "a compute-only credential cannot contribute"
        );
        if let Some(bound) = grant.and_then(|grant| grant.contributor.as_deref()) {
            ensure!(
                bound == name,
                PermissionDenied,
                "this token contributes only as {bound:?}, not as {name:?}"
            );
            return Ok(());
        }
        let mut reserved =
            self.grants(tenants).await?.into_iter().flat_map(|grant| grant.contributor);
        ensure!(
            !reserved.any(|bound| is_same_name(&bound, name)),
            PermissionDenied,
            "the name {name:?} is bound to a token; give that token, or choose another name"
        );
        Ok(())
    }

    /// Refuses a contribution whose name is taken, or which does not fit beside the others.
    async fn check_room(&self, name: &str, draft: &Draft) -> Result<()> {
        let objects = self.all_objects().await?;
        let mut others = Vec::new();
        for (_, stored) in objects.iter().filter(|(_, stored)| !draft.is_repeat_of(stored)) {
            if let Some(ObjectKind::Bundle(bundle)) = &stored.record.form
                && let Some(other) = bundle.name.strip_prefix(CONTRIBUTION)
            {
                ensure!(
                    !is_same_name(other, name),
                    AlreadyExists,
                    "{other:?} has contributed already, and that contribution stands"
                );
                others.push(bundle);
            }
        }
        let Some(limits) = &self.session_config.collection else { return Ok(()) };
        let layouts: Result<Vec<_>> = others.into_iter().map(decode_note).collect();
        limits.check_room(&decode_note(&draft.bundle)?, &layouts?)
    }

    /// Commits a run as the latest, whatever its name.
    pub(super) async fn commit_run(
        &self,
        compute: &Compute,
        grant: Option<&Grant>,
        name: &str,
        draft: &Draft,
    ) -> Result<Arc<StoredObject>> {
        ensure!(
            grant.is_none_or(|grant| grant.role == Role::Compute),
            PermissionDenied,
            "an upload-only credential cannot commit a run"
        );
        check_name(name)?;
        let _turn = self.collection_turn.lock().await;
        let latest =
            self.all_objects().await?.iter().map(|(_, stored)| stored.record.sequence).max();
        self.publish_bundle(compute, draft, latest.unwrap_or(0).saturating_add(1)).await
    }

    /// Those of `handles` that no bundle is or holds. Contributors may share a token, so only a
    /// collection's owner releases the others.
    pub(super) async fn uncommitted(&self, handles: &[Handle]) -> Result<Vec<Handle>> {
        let committed = committed(&self.all_objects().await?);
        Ok(handles
            .iter()
            .copied()
            .filter(|&handle| !committed.contains(&Name::Object(handle)))
            .collect())
    }

    /// Frees what a contributor who was cut off has left in a collection: uploads that no bundle
    /// holds, once they have been unused for `lifetime`.
    pub async fn discard_abandoned_uploads(&self, lifetime: Duration) -> Result<()> {
        if self.session_config.collection.is_none() {
            return Ok(());
        }
        let _turn = self.collection_turn.lock().await;
        let objects = self.all_objects().await?;
        let committed = committed(&objects);
        for (name, stored) in objects {
            let is_guests_upload =
                !stored.record.creator.is_empty() && stored.record.origin_bytes > 0;
            let idle = Duration::from_micros(clock().saturating_sub(stored.used_at()));
            if is_guests_upload && idle > lifetime && !committed.contains(&name) {
                self.remove(&[], name).await?;
            }
        }
        Ok(())
    }
}
