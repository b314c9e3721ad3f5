//! One thing that a session holds, wherever its data is: on the device, on the host or in the store.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use hearth_proto::stored::{Blob, Form, Record};
use hearth_schemes::{Reason, Result, ensure, refusal};
use parking_lot::Mutex;

use super::transfer::{Inflow, export, import};
use super::{Name, Object, Session};
use crate::meter::Claim;
use crate::scheduler::Caller;
use crate::state::State;
use crate::telemetry::Tier;

/// Microseconds since some start.
pub(super) fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

/// A slot's part of its tenant's bytes, and of the host memory for its tenant's records.
pub(super) type Quota = [Claim; 2];

/// A vector's data as it is downloaded.
struct HostCopy {
    pieces: Vec<Bytes>,
    _room: Claim,
}

/// Objects never change, so a copy stays good once it is made.
#[derive(Default)]
struct Places {
    /// Whoever holds a clone has it pinned.
    device: Option<Arc<Object>>,
    host: Option<Arc<HostCopy>>,
    store: Option<Blob>,
}

pub(crate) struct Slot {
    /// All but where the data is.
    pub record: Record,
    places: Mutex<Places>,
    /// Held while the data moves.
    moving: tokio::sync::Mutex<()>,
    used_at: AtomicU64,
    /// Whether it is exempt from the lifetime of results.
    is_kept: AtomicBool,
    /// Whether its record is in the store.
    is_durable: AtomicBool,
    _quota: Quota,
}

impl Slot {
    /// A result that is only on the device.
    pub(super) fn volatile(record: Record, object: Object, quota: Quota, now: u64) -> Self {
        let places = Places { device: Some(object.into()), ..Places::default() }.into();
        let (moving, is_kept, is_durable) = Default::default();
        Self { record, places, moving, used_at: now.into(), is_kept, is_durable, _quota: quota }
    }

    /// Something that stays until it is released.
    pub(super) fn kept(
        mut record: Record,
        object: Option<Object>,
        quota: Quota,
        is_durable: bool,
    ) -> Self {
        let places =
            Places { device: object.map(Arc::new), host: None, store: record.data.take() }.into();
        let (used_at, is_kept, is_durable) = (clock().into(), true.into(), is_durable.into());
        Self {
            record,
            places,
            moving: Default::default(),
            used_at,
            is_kept,
            is_durable,
            _quota: quota,
        }
    }

    pub fn is_durable(&self) -> bool {
        self.is_durable.load(Relaxed)
    }

    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Relaxed)
    }

    pub(super) fn used_at(&self) -> u64 {
        self.used_at.load(Relaxed)
    }

    pub(super) fn touch(&self, now: u64) {
        self.used_at.store(now, Relaxed);
    }

    pub(super) fn has_outlived(&self, lifetime: Duration, now: u64) -> bool {
        !self.is_kept() && Duration::from_micros(now.saturating_sub(self.used_at())) > lifetime
    }

    pub(super) fn blob(&self) -> Option<Blob> {
        self.places.lock().store.clone()
    }

    pub fn resident(&self) -> Option<Arc<Object>> {
        self.places.lock().device.clone()
    }

    /// Whether it takes device memory that nobody is using.
    pub(super) fn is_idle(&self) -> bool {
        self.places
            .lock()
            .device
            .as_ref()
            .is_some_and(|object| Arc::strong_count(object) == 1 && object.is_on_device())
    }

    /// The object, on the device for as long as it is held. This does not wait for room.
    pub async fn pin(
        &self,
        state: &State,
        session: &Session,
        caller: Caller,
    ) -> Result<Arc<Object>> {
        match self.resident() {
            Some(object) => Ok(object),
            None => {
                let explain = |refusal| session.explain_loss(self, refusal).map(Err);
                Box::pin(self.reload(state, session, caller).or_else(explain)).await
            }
        }
    }

    async fn reload(
        &self,
        state: &State,
        session: &Session,
        caller: Caller,
    ) -> Result<Arc<Object>> {
        let _turn = self.moving.lock().await;
        if let Some(object) = self.resident() {
            return Ok(object);
        }
        let (host, mut form) = (self.places.lock().host.clone(), self.record.form.clone());
        ensure!(
            !matches!(form, Some(Form::Bundle(_))),
            InvalidInput,
            "the handle names a bundle, where one of its objects is needed"
        );
        let (tier, data) = match (host, self.blob().zip(session.shelf.as_ref())) {
            (Some(copy), _) => {
                if let Some(Form::Vector(header)) = &mut form {
                    header.seeded = false;
                }
                (Tier::Host, stream::iter(copy.pieces.clone()).map(Ok).boxed())
            }
            (None, Some((blob, shelf))) => (Tier::Store, shelf.read_data(&blob).await?),
            (None, None) => return Err(refusal!(DataLoss, "its record names no data")),
        };
        let form = form.ok_or_else(|| refusal!(DataLoss, "its record does not say what it is"))?;
        let object = match import(state, session, caller, &form, &mut Inflow::new(data)).await {
            // The data passed these checks when it came in.
            Err(refusal) if refusal.reason == Reason::InvalidInput => {
                Err(refusal!(DataLoss, "its stored copy is damaged"))
            }
            outcome => outcome.map(Arc::new),
        }?;
        state.compute.metrics.reloads[tier as usize].increment(1);
        Ok(self.places.lock().device.insert(object).clone())
    }

    /// Frees its device memory, if it has another place or can be given one.
    pub(super) async fn spill(&self, state: &State, session: &Session) -> Result<()> {
        let (Ok(_turn), Some(object)) = (self.moving.try_lock(), self.resident()) else {
            return Ok(());
        };
        let is_vector = matches!(self.record.form, Some(Form::Vector(_)));
        let has_copy = self.places.lock().host.is_some();
        let room = (is_vector && !has_copy)
            .then(|| state.compute.host_memory.claim(self.record.bytes as usize))
            .flatten();
        let tier = match (room, &session.shelf) {
            _ if has_copy => Tier::Host,
            (Some(_room), _) => {
                let pieces = export(&state.compute, &session.scheme, object)?.try_collect().await?;
                self.places.lock().host = Some(HostCopy { pieces, _room }.into());
                Tier::Host
            }
            (None, Some(_)) => self.store_data(state, session).await.map(|_| Tier::Store)?,
            (None, None) => return Ok(()),
        };
        state.compute.metrics.spills[tier as usize].increment(1);
        self.places.lock().device = None;
        Ok(())
    }

    /// Only a result lacks stored data. The caller has the turn to move it.
    async fn store_data(&self, state: &State, session: &Session) -> Result<Blob> {
        let host = self.places.lock().host.clone();
        let (pieces, shelf) = match (self.blob(), host, self.resident(), &session.shelf) {
            (Some(blob), ..) => return Ok(blob),
            (_, Some(copy), _, Some(shelf)) => {
                (stream::iter(copy.pieces.clone()).map(Ok).boxed(), shelf)
            }
            (_, _, Some(object), Some(shelf)) => {
                (export(&state.compute, &session.scheme, object)?, shelf)
            }
            _ => return Err(refusal!(Internal, "an object has no data, or no store")),
        };
        let blob = shelf.write(pieces).await?;
        Ok(self.places.lock().store.insert(blob).clone())
    }

    /// Keeps a result until it is released, and stores it if there is a store.
    pub async fn persist(&self, state: &State, session: &Session, name: Name) -> Result<()> {
        let _turn = self.moving.lock().await;
        if let Some(shelf) = session.shelf.as_ref().filter(|_| !self.is_durable()) {
            let data = Some(self.store_data(state, session).await?);
            shelf.create_record(&name.to_string(), Record { data, ..self.record.clone() }).await?;
            self.is_durable.store(true, Relaxed);
        }
        self.is_kept.store(true, Relaxed);
        Ok(())
    }
}
