//! Sessions, and the tables in them.

use hearth_client::array::{self, Denominator, Shape};
use hearth_client::{
    BigUint, Ciphertext, Complex64, Element, Handle, HandleId, Plaintext, Registered, Result, Role,
    Tolerance,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::advice::{bootstraps, name_a_key, name_a_scale};
use crate::array::{Array, Packed, Plain, Typed, pack, typed, unpack};
use crate::keys::{PublicKey, SecretKey, is_exact};
use crate::runtime::{compute, raise, wait};

#[pyclass(frozen)]
pub struct Session(pub hearth_client::Session);

#[pyclass(frozen)]
pub struct Table(Registered<hearth_client::Table>);

/// The decimals that stand for a private number of them.
#[pyfunction]
pub fn coarse_decimals(decimals: u32) -> u32 {
    hearth_client::planner::coarse_decimals(decimals)
}

/// What the server is told of the values: their largest magnitude, or the ends of a real interval.
#[derive(Clone, Copy, FromPyObject)]
enum Declared {
    Magnitude(f64),
    Interval(f64, f64),
}

fn denominator(value: &[u8], secret: &[u8]) -> Denominator {
    Denominator { value: BigUint::from_bytes_be(value), secret: BigUint::from_bytes_be(secret) }
}

/// The note in a ciphertext's file.
#[pyfunction]
pub fn ciphertext_note(file: &[u8]) -> PyResult<String> {
    Ciphertext::<i128>::from_bytes(file).map(|(_, note)| note).map_err(raise)
}

/// An array's lengths, and its strides if it has gaps.
#[derive(FromPyObject)]
pub struct Layout(Vec<usize>, Option<Vec<usize>>);

impl Layout {
    pub fn shape(self) -> PyResult<Shape> {
        let shape = match self.1 {
            Some(strides) => Shape::strided(self.0, strides),
            None => Shape::dense(self.0),
        };
        shape.map_err(raise)
    }
}

/// Where an array's numerators are: on the server, or in a ciphertext's file.
#[derive(FromPyObject)]
enum Numerators {
    Kept(u128),
    Saved(PyBackedBytes),
}

/// The values among a decrypted `vector`, without the gaps.
pub fn gather<T: Packed>(shape: &Shape, vector: &[T]) -> Vec<u8> {
    pack(shape.positions().into_iter().filter_map(|position| vector.get(position).copied()))
}

impl Session {
    async fn upload<T: Packed>(
        &self,
        Plain(numerators, lengths, value): &Plain,
        secret: &[u8],
        range: Option<Declared>,
        key: Option<&PublicKey>,
    ) -> Result<Array> {
        let values = unpack::<T>(numerators);
        let plaintext = match range {
            None => Plaintext::new(&values),
            Some(Declared::Magnitude(range)) => Plaintext::new(&values).with_range(range),
            Some(Declared::Interval(low, high)) => Plaintext::new(&values).with_interval(low, high),
        };
        let handle = match key {
            Some(key) => self.0.upload(&key.0.encrypt(plaintext)?).await?,
            None => self.0.encrypt(plaintext).await?,
        };
        let shape = Shape::dense(lengths.clone())?;
        array::Array::new(&self.0, handle, shape, denominator(value, secret)).map(T::wrap)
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

    async fn reopen<T: Packed>(
        &self,
        numerators: Numerators,
        shape: Shape,
        denominator: Denominator,
    ) -> Result<Array> {
        let handle = match numerators {
            Numerators::Kept(id) => self.0.open::<T>(HandleId(id)).await?,
            Numerators::Saved(file) => self.0.upload(&Ciphertext::from_bytes(&file)?.0).await?,
        };
        array::Array::new(&self.0, handle, shape, denominator).map(T::wrap)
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
        self.0.parameters().is_none_or(is_exact)
    }

    fn bootstraps(&self) -> bool {
        bootstraps(&self.0)
    }

    fn encrypt(
        &self,
        py: Python,
        values: Plain,
        secret: &[u8],
        range: Option<Declared>,
        key: Option<&PublicKey>,
    ) -> PyResult<Array> {
        match self.is_exact() {
            true => wait(py, self.upload::<i128>(&values, secret, range, key)),
            false => wait(py, self.upload::<Complex64>(&values, secret, range, key)),
        }
    }

    fn evaluate(&self, py: Python, array: &Array) -> PyResult<Array> {
        typed!(array, |x| wait(py, async {
            let outcome = x.evaluate().await.map(Packed::wrap);
            outcome.map_err(|error| name_a_key(&self.0, x.numerators(), error))
        }))
    }

    /// The plan of the steps that have not run yet, in words.
    fn explain(&self, py: Python, array: &Array) -> PyResult<String> {
        typed!(array, |x| wait(py, async {
            let expr = x.numerators();
            let program = if expr.step_count() == 0 { -(-expr) } else { expr.clone() };
            let outcome = self.0.check(&[program]).await.map(|dry_run| dry_run.to_string());
            outcome.map_err(|error| name_a_key(&self.0, expr, error))
        }))
    }

    /// `tolerance` is `rtol` and `atol`. Without it, the decryption is raw.
    fn decrypt(
        &self,
        py: Python,
        array: &Array,
        is_real: bool,
        tolerance: Option<(f64, f64)>,
    ) -> PyResult<Vec<u8>> {
        let tolerance =
            tolerance.map(|(rtol, atol)| Tolerance::new(rtol, atol)).transpose().map_err(raise)?;
        match &array.0 {
            Typed::Approximate(x) if is_real => wait(py, async {
                let reals = self.values(&x.handle().await?.real(), tolerance).await?;
                Ok(gather(x.shape(), &Vec::from_iter(reals.into_iter().map(Complex64::from))))
            }),
            _ => typed!(array, |x| wait(py, async {
                Ok(gather(x.shape(), &self.values(&x.handle().await?, tolerance).await?))
            })),
        }
    }

    fn error_estimate(&self, py: Python, array: &Array) -> PyResult<Option<f64>> {
        typed!(array, |x| wait(py, async { self.0.error_estimate(&x.handle().await?).await }))
    }

    fn with_public_operands(&self) -> Self {
        Self(self.0.clone().with_public_operands())
    }

    fn error_bound(&self, py: Python, array: &Array) -> PyResult<Option<f64>> {
        typed!(array, |x| Ok(wait(py, x.handle())?.description().error_bound))
    }

    /// The array's scheme, range and depth, in words. Its numerators are over this `divisor`.
    fn summary(&self, py: Python, array: &Array, divisor: f64) -> PyResult<String> {
        typed!(array, |x| compute(py, || self.0.summary(x.numerators(), divisor)))
    }

    /// The file of the array's ciphertext, with this `note`.
    fn download(&self, py: Python, array: &Array, note: &str) -> PyResult<Vec<u8>> {
        typed!(array, |x| wait(py, async {
            Ok(self.0.download(&x.handle().await?).await?.to_bytes(note))
        }))
    }

    fn keep(&self, py: Python, array: &Array) -> PyResult<u128> {
        typed!(array, |x| wait(py, async { self.0.persist(&x.handle().await?).await }))
            .map(|id| id.0)
    }

    fn open(
        &self,
        py: Python,
        numerators: Numerators,
        layout: Layout,
        denominator: (PyBackedBytes, PyBackedBytes),
    ) -> PyResult<Array> {
        let shape = layout.shape()?;
        let denominator = self::denominator(&denominator.0, &denominator.1);
        match self.is_exact() {
            true => wait(py, self.reopen::<i128>(numerators, shape, denominator)),
            false => wait(py, self.reopen::<Complex64>(numerators, shape, denominator)),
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
