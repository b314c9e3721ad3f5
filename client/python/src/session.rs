//! Sessions, and the tables in them.

use hearth_client::{
    Complex64, Element, Handle, HandleId, Plaintext, Registered, Result, Role, Scheme, Tolerance,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::advice::{name_a_key, name_a_scale};
use crate::keys::{PublicKey, SecretKey};
use crate::runtime::{raise, wait};
use crate::vector::{Node, Packed, Typed, Vector, pack, typed, unpack};

#[pyclass(frozen)]
pub struct Session(pub hearth_client::Session);

#[pyclass(frozen)]
pub struct Table(Registered<hearth_client::Table>);

/// The decimals that stand for a private number of them.
#[pyfunction]
pub fn coarse_decimals(decimals: u32) -> u32 {
    hearth_client::planner::coarse_decimals(decimals)
}

fn stored<T: Packed>(handle: Handle<T>) -> Vector {
    T::wrap(Node::Stored(handle))
}

impl Session {
    async fn upload<T: Packed>(
        &self,
        values: &[u8],
        range: Option<f64>,
        key: Option<&PublicKey>,
    ) -> Result<Vector> {
        let values = unpack::<T>(values);
        let plaintext = range.into_iter().fold(Plaintext::new(&values), Plaintext::with_range);
        match key {
            Some(key) => self.0.upload(&key.0.encrypt(plaintext)?).await.map(stored),
            None => self.0.encrypt(plaintext).await.map(stored),
        }
    }

    async fn handle<T: Packed>(&self, node: &Node<T>) -> Result<Handle<T>> {
        match node {
            Node::Stored(handle) => Ok(handle.clone()),
            Node::Pending(expr) => {
                let outcome = self.0.evaluate(expr.clone()).await;
                outcome.map_err(|error| name_a_key(&self.0, expr, error))
            }
        }
    }

    /// With no tolerance, the decryption is raw.
    async fn values<T: Element>(
        &self,
        handle: &Handle<T>,
        tolerance: Option<Tolerance>,
    ) -> Result<Vec<T>> {
        let Some(tolerance) = tolerance else { return self.0.decrypt_raw(handle).await };
        let outcome = self.0.decrypt_within(handle, tolerance).await;
        outcome.map_err(|error| name_a_scale(&self.0, handle, error))
    }

    /// Only the session's owner may make a result durable. A guest's is still kept for a while.
    async fn persist<T: Packed>(&self, node: &Node<T>) -> Result<HandleId> {
        self.0.persist(&self.handle(node).await?).await
    }

    async fn reopen<T: Packed>(&self, id: HandleId) -> Result<(Vector, usize)> {
        let handle = self.0.open::<T>(id).await?;
        let length = handle.description().length;
        Ok((stored(handle), length))
    }
}

#[pymethods]
impl Session {
    fn id(&self) -> u128 {
        self.0.id().0
    }

    fn secret(&self) -> &str {
        self.0.secret().reveal()
    }

    fn claim(&self, py: Python) -> PyResult<()> {
        wait(py, self.0.claim())
    }

    fn is_exact(&self) -> bool {
        let ring = self.0.parameters().and_then(|parameters| parameters.ring());
        ring.is_none_or(|ring| ring.scheme != Scheme::Ckks)
    }

    fn has_products(&self) -> bool {
        self.0.parameters().is_some_and(|parameters| parameters.ring().is_some())
    }

    fn encrypt(
        &self,
        py: Python,
        values: &[u8],
        range: Option<f64>,
        key: Option<&PublicKey>,
    ) -> PyResult<Vector> {
        match self.is_exact() {
            true => wait(py, self.upload::<i128>(values, range, key)),
            false => wait(py, self.upload::<Complex64>(values, range, key)),
        }
    }

    fn evaluate(&self, py: Python, vector: &Vector) -> PyResult<Vector> {
        typed!(vector, |node| wait(py, self.handle(node)).map(stored))
    }

    /// `tolerance` is `rtol` and `atol`. Without it, the decryption is raw.
    fn decrypt(
        &self,
        py: Python,
        vector: &Vector,
        is_real: bool,
        tolerance: Option<(f64, f64)>,
    ) -> PyResult<Vec<u8>> {
        let tolerance =
            tolerance.map(|(rtol, atol)| Tolerance::new(rtol, atol)).transpose().map_err(raise)?;
        match &vector.0 {
            Typed::Approximate(node) if is_real => wait(py, async {
                let reals = self.values(&self.handle(node).await?.real(), tolerance).await?;
                Ok(pack(reals.into_iter().map(Complex64::from).collect()))
            }),
            _ => typed!(vector, |node| wait(py, async {
                self.values(&self.handle(node).await?, tolerance).await.map(pack)
            })),
        }
    }

    fn error_estimate(&self, py: Python, vector: &Vector) -> PyResult<Option<f64>> {
        typed!(vector, |node| wait(py, async {
            self.0.error_estimate(&self.handle(node).await?).await
        }))
    }

    fn with_public_operands(&self) -> Self {
        Self(self.0.clone().with_public_operands())
    }

    fn error_bound(&self, py: Python, vector: &Vector) -> PyResult<Option<f64>> {
        typed!(vector, |node| Ok(wait(py, self.handle(node))?.description().error_bound))
    }

    fn keep(&self, py: Python, vector: &Vector) -> PyResult<u128> {
        typed!(vector, |node| wait(py, self.persist(node))).map(|id| id.0)
    }

    fn open(&self, py: Python, id: u128) -> PyResult<(Vector, usize)> {
        match self.is_exact() {
            true => wait(py, self.reopen::<i128>(HandleId(id))),
            false => wait(py, self.reopen::<Complex64>(HandleId(id))),
        }
    }

    fn create_token(&self, py: Python, for_upload: bool) -> PyResult<String> {
        let role = if for_upload { Role::Upload } else { Role::Compute };
        wait(py, self.0.create_credential(role)).map(|credential| credential.token)
    }

    fn register_table(&self, py: Python, records: Vec<PyBackedBytes>) -> PyResult<Table> {
        wait(py, self.0.register_table(&records)).map(Table)
    }

    fn open_table(&self, py: Python, id: u128) -> PyResult<Table> {
        wait(py, self.0.open_registered(HandleId(id))).map(Table)
    }

    fn retrieve(
        &self,
        py: Python,
        table: &Table,
        index: usize,
        key: &SecretKey,
    ) -> PyResult<Vec<u8>> {
        const FASTEST_ARITY: usize = 16;
        wait(py, async {
            key.0
                .read_answer(&self.0.retrieve(&key.0.query(&table.0, index, FASTEST_ARITY)?).await?)
        })
    }

    fn close(&self, py: Python) -> PyResult<()> {
        wait(py, self.0.clone().close())
    }
}

#[pymethods]
impl Table {
    fn records(&self) -> usize {
        self.0.records()
    }

    fn keep(&self) -> u128 {
        self.0.keep().0
    }
}
