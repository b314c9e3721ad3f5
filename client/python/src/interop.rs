//! SEAL's files and python-paillier's numbers.

use hearth_client::{BigUint, Complex64, Result, SessionOptions, Tolerance, phe, seal};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::array::{Packed, unpack};
use crate::client::Client;
use crate::runtime::{compute, wait};

/// Says which argument a refusal is about.
fn named<T>(name: &str, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| error.at(format_args!("cannot use {name}")))
}

const VOCABULARY: seal::Vocabulary = seal::Vocabulary {
    range: "bound=",
    wrap: "wrap=True",
    fresh: "fresh=True",
    noise_budget: "noise_budget=",
    warn_only: "warn_only=True",
};

#[pyclass(frozen)]
pub struct SealSession {
    context: seal::Context,
    session: seal::Session,
}

#[pymethods]
impl SealSession {
    #[staticmethod]
    fn create(
        py: Python,
        client: &Client,
        parameters: &[u8],
        relin_keys: Option<&[u8]>,
        galois_keys: Option<&[u8]>,
        warn_only: bool,
    ) -> PyResult<Self> {
        wait(py, async {
            let mut context = named("parameters", seal::Context::read(parameters))?;
            named("relin_keys", relin_keys.map_or(Ok(()), |file| context.add_relin_keys(file)))?;
            named("galois_keys", galois_keys.map_or(Ok(()), |file| context.add_galois_keys(file)))?;
            let options = SessionOptions::default().warn_instead_of_refusing(warn_only);
            let session = seal::Session::create(&client.0, context.clone(), options).await?;
            Ok(Self { context, session: session.with_vocabulary(VOCABULARY) })
        })
    }

    fn evaluate(
        &self,
        py: Python,
        expression: &str,
        files: Vec<(String, PyBackedBytes)>,
        declared: (Option<f64>, bool, bool, Option<u32>),
        tolerance: (f64, f64),
    ) -> PyResult<(Vec<u8>, Option<String>)> {
        let (range, wraps, is_fresh, noise_budget) = declared;
        let declared = seal::Declarations { range, wraps, is_fresh, noise_budget };
        let read = |(name, file): &(String, PyBackedBytes)| {
            named(name, self.context.read_ciphertext(file))?.declaring(&declared)
        };
        wait(py, async {
            let inputs = files.iter().map(read).collect::<Result<Vec<_>>>()?;
            let inputs: Vec<_> = files.iter().map(|file| &file.0[..]).zip(&inputs).collect();
            let (rtol, atol) = tolerance;
            let session = self.session.clone().with_tolerance(Tolerance::new(rtol, atol)?);
            let result = session.evaluate(expression, &inputs).await?;
            Ok((result.to_bytes()?, result.warning().map(Into::into)))
        })
    }

    fn error_estimate(&self, py: Python, file: &[u8]) -> PyResult<Option<f64>> {
        compute(py, || Ok(self.context.read_ciphertext(file)?.error_estimate()))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        wait(py, self.session.clone().close())
    }
}

/// A ciphertext and its exponent.
type PheNumber = (Vec<u8>, i32);

fn to_pair(number: phe::EncryptedNumber) -> PheNumber {
    (number.ciphertext.to_bytes_be(), number.exponent)
}

#[pyfunction]
pub fn read_phe_number(py: Python, file: &[u8]) -> PyResult<PheNumber> {
    compute(py, || phe::EncryptedNumber::from_json(file)).map(to_pair)
}

#[pyclass(frozen)]
pub struct PheKey(phe::PublicKey);

/// The places of some numbers, and their packed weights.
type Terms = (Vec<usize>, PyBackedBytes);

impl PheKey {
    async fn sums<T: Packed>(
        &self,
        client: &Client,
        numbers: Vec<PheNumber>,
        lists: Vec<Terms>,
        range: f64,
    ) -> Result<Vec<PheNumber>> {
        let numbers: Vec<_> = (numbers.into_iter())
            .map(|(bytes, exponent)| phe::EncryptedNumber {
                ciphertext: BigUint::from_bytes_be(&bytes),
                exponent,
            })
            .collect();
        let terms = |(places, weights): &Terms| {
            places
                .iter()
                .filter_map(|&place| numbers.get(place))
                .zip(unpack::<T>(weights))
                .collect()
        };
        let lists: Vec<_> = lists.iter().map(terms).collect();
        Ok(self.0.weighted_sums(&client.0, &lists, range).await?.into_iter().map(to_pair).collect())
    }
}

#[pymethods]
impl PheKey {
    #[staticmethod]
    fn from_modulus(py: Python, n: &[u8]) -> PyResult<Self> {
        compute(py, || phe::PublicKey::new(BigUint::from_bytes_be(n))).map(Self)
    }

    #[staticmethod]
    fn from_json(py: Python, file: &[u8]) -> PyResult<Self> {
        compute(py, || phe::PublicKey::from_json(file)).map(Self)
    }

    fn weighted_sums(
        &self,
        py: Python,
        client: &Client,
        numbers: Vec<PheNumber>,
        lists: Vec<Terms>,
        are_integers: bool,
        range: f64,
    ) -> PyResult<Vec<PheNumber>> {
        match are_integers {
            true => wait(py, self.sums::<i128>(client, numbers, lists, range)),
            false => wait(py, self.sums::<Complex64>(client, numbers, lists, range)),
        }
    }
}
