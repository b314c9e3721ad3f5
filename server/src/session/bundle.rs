//! Bundles: one record that names several objects, so that others see all of them or none.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hearth_proto::collection::{CONTRIBUTION, RUN};
use hearth_proto::stored::{ObjectKind, Record};
use hearth_proto::{Handle, MAX_BUNDLED, MAX_NOTE_BYTES, v1};
use hearth_schemes::{Reason, Result, ensure, refusal};
use prost::Message;
use sha2::{Digest, Sha256};

use super::name::MAX_IDEMPOTENCY_KEY_BYTES as MAX_NAME_BYTES;
use super::{Grant, Name, Session};
use crate::engine::Compute;
use crate::objects::StoredObject;
use crate::tenants::Tenants;

/// Stands for the creator when a handle is derived, so that all callers share the names.
const NAMESPACE: &[u8] = b"bundle";

/// Checks it, and gives it memory of its own: a decoded field holds on to its whole message.
fn detached(bundle: v1::Bundle) -> Result<v1::Bundle> {
    let v1::Bundle { name, handles, note } = bundle;
    ensure!(!name.is_empty(), InvalidInput, "a bundle needs a name");
    ensure!(
        name.len() <= MAX_NAME_BYTES
            && handles.len() <= MAX_BUNDLED
            && note.len() <= MAX_NOTE_BYTES,
        LimitExceeded,
        "a bundle has at most {MAX_BUNDLED} objects, a name of {MAX_NAME_BYTES} bytes and a note \
         of {MAX_NOTE_BYTES}"
    );
    let copy = |bytes: &Bytes| Bytes::copy_from_slice(bytes);
    Ok(v1::Bundle { name, handles: handles.iter().map(copy).collect(), note: copy(&note) })
}

/// A bundle that is yet to be committed.
pub(super) struct Draft {
    pub handle: Handle,
    pub bundle: v1::Bundle,
    pub members: Vec<(Handle, Arc<StoredObject>)>,
    creator: Bytes,
    /// A digest of the bundle, which a retry must match.
    origin: Bytes,
}

impl Draft {
    /// Whether `stored` holds this very bundle, as it does after an earlier try.
    pub fn is_repeat_of(&self, stored: &StoredObject) -> bool {
        stored.record.origin == self.origin
    }
}

impl Session {
    /// Commits a bundle for `creator`, who has a `grant` if it is a credential.
    pub async fn commit(
        &self,
        compute: &Compute,
        tenants: &Tenants,
        creator: Bytes,
        grant: Option<&Grant>,
        bundle: v1::Bundle,
    ) -> Result<(Handle, Arc<StoredObject>)> {
        let draft = self.draft(creator, detached(bundle)?).await?;
        let stored = if let Some(name) = draft.bundle.name.strip_prefix(CONTRIBUTION) {
            self.commit_contribution(compute, tenants, grant, name, &draft).await?
        } else if let Some(name) = draft.bundle.name.strip_prefix(RUN) {
            self.commit_run(compute, grant, name, &draft).await?
        } else {
            self.publish_bundle(compute, &draft, 0).await?
        };
        Ok((draft.handle, stored))
    }

    async fn draft(&self, creator: Bytes, bundle: v1::Bundle) -> Result<Draft> {
        // Another replica may have released the name.
        self.read_store(Duration::ZERO).await?;
        let handle = self.handle_for(NAMESPACE, bundle.name.as_bytes(), 0)?;
        let mut members = Vec::new();
        for member in &bundle.handles {
            let (handle, stored) = self.find(member).await?;
            ensure!(
                creator.is_empty() || stored.record.creator == creator,
                PermissionDenied,
                "a credential or a visitor can commit only what it made itself"
            );
            members.push((handle, stored));
        }
        let origin = Bytes::copy_from_slice(&Sha256::digest(bundle.encode_to_vec()));
        Ok(Draft { handle, bundle, members, creator, origin })
    }

    /// Persists the members, and then makes the bundle exist. Only a run has a `sequence`.
    pub(super) async fn publish_bundle(
        &self,
        compute: &Compute,
        draft: &Draft,
        sequence: u64,
    ) -> Result<Arc<StoredObject>> {
        for (handle, stored) in &draft.members {
            stored.persist(compute, self, Name::Object(*handle)).await?;
        }
        let record = Record {
            form: Some(ObjectKind::Bundle(draft.bundle.clone())),
            creator: draft.creator.clone(),
            origin: draft.origin.clone(),
            sequence,
            ..Record::default()
        };
        let quota = self.acquire(&record)?;
        match self.publish(Name::Object(draft.handle), record, None, quota).await {
            Err(refusal) if refusal.reason == Reason::AlreadyExists => Err(refusal!(
                AlreadyExists,
                "the name {:?} has been given already",
                draft.bundle.name
            )),
            outcome => outcome,
        }
    }
}
