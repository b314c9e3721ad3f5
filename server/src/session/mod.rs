//! Sessions: one key's parameters, evaluation keys and objects.

mod evaluate;
mod registry;

use std::collections::HashMap;
use std::sync::Arc;

use hearth_kernels::Buffer;
use hearth_kernels::ring::LoadedRing;
use hearth_proto::{Fingerprint, Handle};
use hearth_schemes::rlwe::{Context, Entry, EvaluationKey};
use hearth_schemes::{Result, ensure, refusal};
use parking_lot::{Mutex, RwLock};

pub(crate) use self::evaluate::Evaluation;
pub(crate) use self::registry::{SessionId, Sessions};

/// An immutable encrypted vector. Whoever is using it keeps it alive, released or not.
pub(crate) struct Object {
    pub entry: Entry,
    pub ciphertexts: Vec<Buffer>,
}

/// Parameters with their tables on the device. A tenant's sessions share them.
pub(crate) struct Tables {
    pub context: Context,
    pub ring: Arc<LoadedRing>,
}

/// What creation fixes, beside the parameters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Terms {
    pub fingerprint: Fingerprint,
    pub warn: bool,
}

pub(crate) struct Session {
    pub tables: Arc<Tables>,
    pub terms: Terms,
    /// Replaced whole when a key is added, so that readers hold no lock.
    keys: RwLock<Arc<HashMap<EvaluationKey, Buffer>>>,
    objects: Mutex<HashMap<Handle, Arc<Object>>>,
}

impl Session {
    pub fn context(&self) -> &Context {
        &self.tables.context
    }

    pub fn check_fingerprint(&self, bytes: &[u8]) -> Result<()> {
        let matches = hearth_proto::decode_fingerprint(bytes)? == self.terms.fingerprint;
        ensure!(
            matches,
            WrongKey,
            "this was made with another key than the session's; upload it to that key's session"
        );
        Ok(())
    }

    pub fn keys(&self) -> Arc<HashMap<EvaluationKey, Buffer>> {
        self.keys.read().clone()
    }

    pub fn check_key_is_new(&self, key: EvaluationKey) -> Result<()> {
        Self::check_absent(&self.keys(), key)
    }

    fn check_absent(keys: &HashMap<EvaluationKey, Buffer>, key: EvaluationKey) -> Result<()> {
        ensure!(!keys.contains_key(&key), AlreadyExists, "the session already has a {key} key");
        Ok(())
    }

    pub fn add_key(&self, key: EvaluationKey, buffer: Buffer) -> Result<()> {
        let mut keys = self.keys.write();
        Self::check_absent(&keys, key)?;
        Arc::make_mut(&mut keys).insert(key, buffer);
        Ok(())
    }

    pub fn resolve(&self, handles: &[Handle]) -> Result<Vec<Arc<Object>>> {
        let objects = self.objects.lock();
        let unknown = |handle| {
            refusal!(
                UnknownHandle,
                "this session has no object {handle:032x}; it was released, or belongs to another session"
            )
        };
        handles
            .iter()
            .map(|handle| objects.get(handle).cloned().ok_or_else(|| unknown(handle)))
            .collect()
    }

    /// Stores the objects under random handles.
    pub fn insert(&self, objects: Vec<Object>) -> Vec<(Handle, Arc<Object>)> {
        let named: Vec<_> =
            objects.into_iter().map(|object| (rand::random(), Arc::new(object))).collect();
        self.objects.lock().extend(named.iter().cloned());
        named
    }

    pub fn release(&self, handles: &[Handle]) {
        let mut objects = self.objects.lock();
        let released: Vec<_> = handles.iter().filter_map(|handle| objects.remove(handle)).collect();
        drop(objects);
        drop(released);
    }

    /// The first `count` objects whose handles come after `after`.
    pub fn list(&self, after: Option<Handle>, count: usize) -> Vec<(Handle, Arc<Object>)> {
        let objects = self.objects.lock();
        let mut handles: Vec<_> =
            objects.keys().copied().filter(|&handle| Some(handle) > after).collect();
        handles.sort_unstable();
        handles.into_iter().take(count).map(|handle| (handle, objects[&handle].clone())).collect()
    }
}
