//! The open sessions, by tenant and id.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use hearth_kernels::Device;
use hearth_kernels::big::Moduli;
use hearth_kernels::matrix::LoadedBasis;
use hearth_schemes::rlwe::{Context, Parameters};
use hearth_schemes::{Result, System, ensure, refusal};
use parking_lot::{Mutex, RwLock};

use super::{Scheme, Session, Tables, Terms};
use crate::scheduler::policy::Tenant;

/// Host memory for the tables of all parameter sets that are in use.
const MAX_TABLE_BYTES: usize = 2 << 30;

/// A client's choice of name, which means nothing to other tenants.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SessionId(pub Tenant, pub u128);

pub(crate) struct Sessions {
    open: RwLock<HashMap<SessionId, Arc<Session>>>,
    tables: Mutex<HashMap<(Tenant, Parameters), Weak<Tables>>>,
    limit: usize,
}

impl Sessions {
    pub fn new(limit: usize) -> Self {
        Self { open: RwLock::default(), tables: Mutex::default(), limit }
    }

    pub fn count(&self) -> usize {
        self.open.read().len()
    }

    pub fn get(&self, id: SessionId) -> Result<Arc<Session>> {
        let unknown = || {
            refusal!(
                UnknownSession,
                "there is no session {:032x}; it was closed, or never created",
                id.1
            )
        };
        self.open.read().get(&id).cloned().ok_or_else(unknown)
    }

    pub fn close(&self, id: SessionId) -> Result<()> {
        let session = self.get(id)?;
        self.open.write().remove(&id);
        // Its memory is freed here, outside the lock.
        drop(session);
        Ok(())
    }

    /// Blocks while the tables are built. Repeating a creation gives the same session.
    pub fn create(
        &self,
        device: &dyn Device,
        id: SessionId,
        system: Option<System>,
        terms: Terms,
    ) -> Result<Arc<Session>> {
        let scheme = match system {
            None => Scheme::None,
            Some(System::Ring(context)) => Scheme::Ring(self.tables(device, id.0, context)?),
            Some(System::Lwe(context)) => {
                let basis = LoadedBasis::new(device, context.basis.clone())?;
                Scheme::Lwe(context, basis)
            }
            Some(System::Paillier(context)) => {
                let moduli =
                    Moduli::new(device, context.level.width, vec![context.level.modulus.clone()])?;
                Scheme::Paillier(context, moduli)
            }
        };
        let mut open = self.open.write();
        if let Some(session) = open.get(&id) {
            let same = session.scheme.parameters() == scheme.parameters() && session.terms == terms;
            ensure!(
                same,
                AlreadyExists,
                "session {:032x} exists with other parameters or another key",
                id.1
            );
            return Ok(session.clone());
        }
        ensure!(
            open.len() < self.limit,
            OutOfCapacity,
            "the server has its limit of {} sessions; close some",
            self.limit
        );
        let session =
            Arc::new(Session { scheme, terms, keys: RwLock::default(), objects: Mutex::default() });
        open.insert(id, session.clone());
        Ok(session)
    }

    fn tables(
        &self,
        device: &dyn Device,
        tenant: Tenant,
        context: Arc<Context>,
    ) -> Result<Arc<Tables>> {
        let key = (tenant, context.parameters().clone());
        let known = self.tables.lock();
        if let Some(tables) = known.get(&key).and_then(Weak::upgrade) {
            return Ok(tables);
        }
        let held: usize = known
            .values()
            .filter_map(Weak::upgrade)
            .map(|tables| tables.context.table_bytes())
            .sum();
        drop(known);
        ensure!(
            held + context.table_bytes() <= MAX_TABLE_BYTES,
            OutOfCapacity,
            "the open sessions' parameters already have {held} bytes of tables; close some, or share their parameters"
        );
        let built = Arc::new(Tables { ring: device.load_ring(context.ring()?.clone())?, context });
        let mut known = self.tables.lock();
        known.retain(|_, tables| tables.strong_count() > 0);
        // Another creation may have got there first.
        Ok(known.entry(key).or_insert_with(|| Arc::downgrade(&built)).upgrade().unwrap_or(built))
    }
}
