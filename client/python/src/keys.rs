//! Keys, and the parameters that a scheme's name and its sizes stand for.

use std::fmt;

use hearth_client::array::Shape;
use hearth_client::{
    Bootstrapping, Ciphertext, Complex64, Element, KeyParameters, PaillierParameters, Parameters,
    Result, Scheme, Tolerance,
};
use hearth_schemes::{ensure, refusal};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::runtime::{compute, raise};
use crate::session::{Layout, gather};

/// The arguments of Python's `SecretKey`.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub scheme: &'a str,
    pub size: Option<u32>,
    pub plain_bits: Option<u32>,
    pub scale_bits: Option<u32>,
    pub bootstrapping: Option<Bootstrapping>,
}

impl Recipe<'_> {
    pub fn parameters(self) -> Result<KeyParameters> {
        let Self { scheme, size, plain_bits, scale_bits, bootstrapping } = self;
        if let Some(preset) = bootstrapping {
            ensure!(
                scheme == "ckks" && plain_bits.or(scale_bits).is_none(),
                InvalidInput,
                "only ckks can bootstrap, and it then takes no plain_bits or scale_bits"
            );
            return Ok(Parameters::bootstrapping(preset, size.unwrap_or(65_536) as usize)?.into());
        }
        let degree = size.unwrap_or(8192) as usize;
        let exact = |scheme, default_bits| {
            Parameters::preset(scheme, degree)?.with_plain_bits(plain_bits.unwrap_or(default_bits))
        };
        let most_bits = if scheme == "bgv" { 60 } else { 126 };
        ensure!(
            plain_bits.is_none_or(|bits| (22..=most_bits).contains(&bits)),
            InvalidInput,
            "plain_bits must be from 22 to {most_bits} under {scheme}"
        );
        ensure!(scale_bits.is_none() || scheme == "ckks", InvalidInput, "only ckks has scale_bits");
        Ok(match scheme {
            "bfv" => exact(Scheme::Bfv, 96)?.into(),
            "bgv" => exact(Scheme::Bgv, 32)?.into(),
            "ckks" => {
                ensure!(plain_bits.is_none(), InvalidInput, "ckks has no plain_bits");
                match scale_bits {
                    Some(bits) => Parameters::precise(degree, bits)?.into(),
                    None => Parameters::preset(Scheme::Ckks, degree)?.into(),
                }
            }
            "paillier" => {
                let parameters =
                    size.map_or_else(PaillierParameters::default, PaillierParameters::new);
                parameters.with_slot_bits(plain_bits.unwrap_or(parameters.slot_bits)).into()
            }
            _ => Err(refusal!(
                InvalidInput,
                "the schemes are bfv, bgv, ckks and paillier, not {scheme:?}"
            ))?,
        })
    }
}

/// The call that makes such a key.
impl fmt::Display for Recipe<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "SecretKey({:?}", self.scheme)?;
        let Self { size, plain_bits, scale_bits, .. } = *self;
        for (name, value) in
            [("size", size), ("plain_bits", plain_bits), ("scale_bits", scale_bits)]
        {
            value.iter().try_for_each(|value| write!(formatter, ", {name}={value}"))?;
        }
        formatter.write_str(match self.bootstrapping {
            None => ")",
            Some(Bootstrapping::Precise) => ", bootstrap=\"precise\")",
            Some(_) => ", bootstrap=True)",
        })
    }
}

pub fn is_exact(parameters: KeyParameters) -> bool {
    parameters.ring().is_none_or(|ring| ring.scheme != Scheme::Ckks)
}

fn preset(name: &str) -> Result<Bootstrapping> {
    match name {
        "standard" => Ok(Bootstrapping::Standard),
        "precise" => Ok(Bootstrapping::Precise),
        _ => {
            Err(refusal!(InvalidInput, "bootstrap is True, False or \"precise\", not {name:?}")
                .into())
        }
    }
}

#[pyclass(frozen)]
pub struct SecretKey(pub hearth_client::SecretKey);

impl SecretKey {
    fn values<T: Element>(
        &self,
        file: &[u8],
        shape: &Shape,
        tolerance: Tolerance,
    ) -> Result<Vec<T>> {
        let values = self.0.decrypt_within(&Ciphertext::from_bytes(file)?.0, tolerance)?;
        ensure!(
            values.len() == shape.span(),
            InvalidInput,
            "the ciphertext does not have the shape {shape}"
        );
        Ok(values)
    }
}

#[pymethods]
impl SecretKey {
    #[staticmethod]
    fn generate(
        py: Python,
        scheme: &str,
        size: Option<u32>,
        plain_bits: Option<u32>,
        scale_bits: Option<u32>,
        bootstrap: Option<&str>,
        allow_insecure: bool,
    ) -> PyResult<Self> {
        let bootstrapping = bootstrap.map(preset).transpose().map_err(raise)?;
        let recipe = Recipe { scheme, size, plain_bits, scale_bits, bootstrapping };
        let generate = match allow_insecure {
            true => hearth_client::SecretKey::generate_insecure,
            false => hearth_client::SecretKey::generate,
        };
        compute(py, || generate(recipe.parameters()?)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8]) -> PyResult<Self> {
        compute(py, || hearth_client::SecretKey::from_bytes(data)).map(Self)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        compute(py, || self.0.to_bytes()).map(|bytes| PyBytes::new(py, &bytes))
    }

    fn is_exact(&self) -> bool {
        is_exact(self.0.parameters())
    }

    /// The values in a ciphertext's `file`. `tolerance` is `rtol` and `atol`.
    fn decrypt(
        &self,
        py: Python,
        file: &[u8],
        layout: Layout,
        is_real: bool,
        tolerance: (f64, f64),
    ) -> PyResult<Vec<u8>> {
        let shape = layout.shape()?;
        compute(py, || {
            let tolerance = Tolerance::new(tolerance.0, tolerance.1)?;
            Ok(match (self.is_exact(), is_real) {
                (true, _) => gather(&shape, &self.values::<i128>(file, &shape, tolerance)?),
                (_, false) => gather(&shape, &self.values::<Complex64>(file, &shape, tolerance)?),
                _ => {
                    let reals = self.values::<f64>(file, &shape, tolerance)?;
                    gather(&shape, &Vec::from_iter(reals.into_iter().map(Complex64::from)))
                }
            })
        })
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
