//! Sessions, and the tables in them.

use hearth_client::{
    Complex64, Handle, HandleId, Plaintext, Reason, Registered, Result, Role, Scheme,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::keys::{PublicKey, SecretKey};
use crate::runtime::wait;
use crate::vector::{Node, Packed, Vector, pack, typed, unpack};

#[pyclass(frozen)]
pub struct Session(pub hearth_client::Session);

#[pyclass(frozen)]
pub struct Table(Registered<hearth_client::Table>);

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
            Node::Pending(expr) => self.0.evaluate(expr.clone()).await,
        }
    }

    /// Only the session's owner may make a result durable. A guest's is still kept for a while.
    async fn persist<T: Packed>(&self, node: &Node<T>) -> Result<HandleId> {
        let handle = self.handle(node).await?;
        match self.0.persist(&handle).await {
            Err(error) if error.reason() == Some(Reason::PermissionDenied) => Ok(handle.keep()),
            outcome => outcome,
        }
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

    fn is_exact(&self) -> bool {
        let ring = self.0.parameters().and_then(|parameters| parameters.ring());
        ring.is_none_or(|ring| ring.scheme != Scheme::Ckks)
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

    fn decrypt(&self, py: Python, vector: &Vector) -> PyResult<Vec<u8>> {
        typed!(vector, |node| wait(py, async {
            self.0.decrypt(&self.handle(node).await?).await.map(pack)
        }))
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
