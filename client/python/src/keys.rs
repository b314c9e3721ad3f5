//! Keys, and the parameters that a scheme's name and two sizes stand for.

use hearth_client::{KeyParameters, PaillierParameters, Parameters, Result, Scheme};
use hearth_schemes::{ensure, refusal};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::runtime::compute;

/// Wider BFV moduli would cost depth, and narrower ones more ciphertexts.
const BFV_MODULUS_BITS: u32 = 32;

fn parameters(scheme: &str, size: Option<u32>, plain_bits: Option<u32>) -> Result<KeyParameters> {
    let preset = |scheme| Parameters::preset(scheme, size.unwrap_or(8192) as usize);
    ensure!(
        plain_bits.is_none_or(|bits| (22..=126).contains(&bits)),
        InvalidInput,
        "plain_bits must be from 22 to 126"
    );
    Ok(match scheme {
        "bfv" => {
            let bits = plain_bits.unwrap_or(96);
            let count = bits.div_ceil(BFV_MODULUS_BITS);
            let each = bits.div_ceil(count).clamp(22, 126 / count);
            preset(Scheme::Bfv)?.with_plain_moduli(count as usize, each)?.into()
        }
        "bgv" => preset(Scheme::Bgv)?.with_plain_moduli(1, plain_bits.unwrap_or(32))?.into(),
        "ckks" => {
            ensure!(plain_bits.is_none(), InvalidInput, "ckks has no plain_bits");
            preset(Scheme::Ckks)?.into()
        }
        "paillier" => {
            let parameters = size.map_or_else(PaillierParameters::default, PaillierParameters::new);
            parameters.with_slot_bits(plain_bits.unwrap_or(parameters.slot_bits)).into()
        }
        _ => Err(refusal!(
            InvalidInput,
            "the schemes are bfv, bgv, ckks and paillier, not {scheme:?}"
        ))?,
    })
}

#[pyclass(frozen)]
pub struct SecretKey(pub hearth_client::SecretKey);

#[pymethods]
impl SecretKey {
    #[staticmethod]
    fn generate(
        py: Python,
        scheme: &str,
        size: Option<u32>,
        plain_bits: Option<u32>,
    ) -> PyResult<Self> {
        compute(py, || hearth_client::SecretKey::generate(parameters(scheme, size, plain_bits)?))
            .map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8]) -> PyResult<Self> {
        compute(py, || hearth_client::SecretKey::from_bytes(data)).map(Self)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        compute(py, || self.0.to_bytes()).map(|bytes| PyBytes::new(py, &bytes))
    }

    fn public_key(&self, py: Python) -> PyResult<PublicKey> {
        compute(py, || self.0.public_key()).map(PublicKey)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyclass(frozen)]
pub struct PublicKey(pub hearth_client::PublicKey);

#[pymethods]
impl PublicKey {
    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8]) -> PyResult<Self> {
        compute(py, || hearth_client::PublicKey::from_bytes(data)).map(Self)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        compute(py, || self.0.to_bytes())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}
