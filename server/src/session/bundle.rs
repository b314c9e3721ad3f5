//! Bundles: one record that names several objects, so that others see all of them or none.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hearth_proto::stored::{Form, Record};
use hearth_proto::{Handle, MAX_BUNDLED, MAX_NOTE_BYTES, v1};
use hearth_schemes::{Reason, Result, ensure, refusal};
use prost::Message;
use sha2::{Digest, Sha256};

use super::name::MAX_IDEMPOTENCY_KEY_BYTES as MAX_NAME_BYTES;
use super::{Name, Session, Slot};
use crate::state::State;

/// Stands for the maker when a handle is derived, so that all callers share the names.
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

impl Session {
    pub async fn commit(
        &self,
        state: &State,
        maker: Bytes,
        bundle: v1::Bundle,
    ) -> Result<(Handle, Arc<Slot>)> {
        let bundle = detached(bundle)?;
        // Another replica may have released the name.
        self.read_store(Duration::ZERO).await?;
        let own = self.handle_for(NAMESPACE, bundle.name.as_bytes(), 0)?;
        for member in &bundle.handles {
            let (handle, slot) = self.find(member).await?;
            ensure!(
                maker.is_empty() || slot.record.maker == maker,
                PermissionDenied,
                "a credential can commit only what it made itself"
            );
            slot.persist(state, self, Name::Object(handle)).await?;
        }
        let origin = Bytes::copy_from_slice(&Sha256::digest(bundle.encode_to_vec()));
        let record =
            Record { form: Some(Form::Bundle(bundle)), maker, origin, ..Record::default() };
        let quota = self.claim(&record)?;
        match self.publish(Name::Object(own), record, None, quota).await {
            Err(refusal) if refusal.reason == Reason::AlreadyExists => {
                Err(refusal!(AlreadyExists, "that name has been given already"))
            }
            outcome => outcome.map(|slot| (own, slot)),
        }
    }
}
