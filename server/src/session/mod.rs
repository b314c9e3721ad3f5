//! Sessions: one key's parameters, evaluation keys and objects.

mod evaluate;
mod object;
mod registry;

use std::collections::HashMap;
use std::sync::Arc;

use hearth_kernels::Buffer;
use hearth_kernels::big::Moduli;
use hearth_kernels::matrix::LoadedBasis;
use hearth_kernels::ring::LoadedRing;
use hearth_proto::{Fingerprint, Handle, v1};
use hearth_schemes::rlwe::{self, EvaluationKey};
use hearth_schemes::{Refusal, Result, System, ensure, lwe, paillier, refusal};
use parking_lot::{Mutex, RwLock};

pub(crate) use self::evaluate::Evaluation;
pub(crate) use self::object::{LweVector, Object, PaillierVector, RingVector};
pub(crate) use self::registry::{SessionId, Sessions};

/// Ring parameters with their tables on the device. A tenant's sessions share them.
pub(crate) struct Tables {
    pub context: Arc<rlwe::Context>,
    pub ring: Arc<LoadedRing>,
}

/// A session's parameters, with their part on the device.
pub(crate) enum Scheme {
    /// The session holds only registered objects.
    None,
    Ring(Arc<Tables>),
    Paillier(Arc<paillier::Context>, Moduli),
    Lwe(Arc<lwe::Context>, LoadedBasis),
}

impl Scheme {
    pub fn parameters(&self) -> Option<v1::Parameters> {
        let system = match self {
            Self::None => return None,
            Self::Ring(tables) => System::Ring(tables.context.clone()),
            Self::Paillier(context, _) => System::Paillier(context.clone()),
            Self::Lwe(context, _) => System::Lwe(context.clone()),
        };
        Some((&system).into())
    }

    pub fn missing() -> Refusal {
        refusal!(
            Unsupported,
            "this session has no key; create one with parameters to hold ciphertexts"
        )
    }
}

/// What creation fixes, beside the parameters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Terms {
    pub fingerprint: Fingerprint,
    pub warn: bool,
}

pub(crate) struct Session {
    pub scheme: Scheme,
    pub terms: Terms,
    /// Replaced whole when a key is added, so that readers hold no lock.
    keys: RwLock<Arc<HashMap<EvaluationKey, Buffer>>>,
    objects: Mutex<HashMap<Handle, Arc<Object>>>,
}

impl Session {
    /// Only ring schemes have evaluation keys.
    pub fn tables(&self) -> Result<&Tables> {
        let Scheme::Ring(tables) = &self.scheme else {
            return Err(refusal!(Unsupported, "this session's scheme has no evaluation keys"));
        };
        Ok(tables)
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

    /// The object that a request's bytes name.
    pub fn find(&self, handle: &[u8]) -> Result<Arc<Object>> {
        Ok(self.resolve(&[hearth_proto::decode_handle(handle)?])?.swap_remove(0))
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
