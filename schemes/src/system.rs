//! The families of schemes that a key and a session can belong to.

use std::fmt;
use std::sync::Arc;

use crate::Result;
use crate::additive::lwe::{self, LweParameters};
use crate::additive::paillier::{self, PaillierParameters};
use crate::rlwe::{self, Parameters};

/// The parameters of a key under any scheme. Each kind converts to this.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyParameters {
    /// BGV, BFV, CKKS or YASHE.
    Ring(Parameters),
    /// Paillier or Damgård–Jurik.
    Paillier(PaillierParameters),
    /// BGV over plain LWE.
    Lwe(LweParameters),
}

impl KeyParameters {
    /// The parameters of BGV, BFV, CKKS or YASHE, if that is what these are.
    pub fn ring(self) -> Option<Parameters> {
        if let Self::Ring(parameters) = self { Some(parameters) } else { None }
    }
}

impl From<Parameters> for KeyParameters {
    fn from(parameters: Parameters) -> Self {
        Self::Ring(parameters)
    }
}

impl From<PaillierParameters> for KeyParameters {
    fn from(parameters: PaillierParameters) -> Self {
        Self::Paillier(parameters)
    }
}

impl From<LweParameters> for KeyParameters {
    fn from(parameters: LweParameters) -> Self {
        Self::Lwe(parameters)
    }
}

/// Checked parameters under any scheme, with what is derived from them.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum System {
    Ring(Arc<rlwe::Context>),
    Paillier(Arc<paillier::Context>),
    Lwe(Arc<lwe::Context>),
}

impl System {
    /// A system that serves only to run the ledger, since it belongs to no key.
    pub fn without_key(parameters: KeyParameters) -> Result<Self> {
        Ok(match parameters {
            KeyParameters::Ring(ring) => Self::Ring(rlwe::Context::new(ring, false)?.into()),
            KeyParameters::Lwe(lwe) => Self::Lwe(lwe::Context::new(lwe, false)?.into()),
            KeyParameters::Paillier(paillier) => {
                Self::Paillier(paillier::Context::without_key(paillier)?.into())
            }
        })
    }

    /// What it was made from.
    pub fn parameters(&self) -> KeyParameters {
        match self {
            Self::Ring(context) => context.parameters().clone().into(),
            Self::Paillier(context) => context.parameters.into(),
            Self::Lwe(context) => context.parameters.clone().into(),
        }
    }
}

impl fmt::Display for System {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ring(context) => write!(formatter, "{}-{}", context.scheme(), context.degree()),
            Self::Paillier(context) => write!(formatter, "paillier-{}", context.parameters.bits),
            Self::Lwe(context) => write!(formatter, "lwe-{}", context.parameters.dimension),
        }
    }
}
