//! Slots: a plaintext polynomial's values at the roots of X^N + 1. Slot k of the first row is at
//! the root to the power 3^k, and of the second at its inverse, as in Microsoft SEAL.

use hearth_kernels::ring::{Ntt, bit_reverse};

use super::{Parameters, Scheme};
use crate::Result;
use crate::rlwe::ckks::Fourier;

pub(super) struct Slots {
    /// Where each slot of both rows lies in a transform.
    pub positions: Vec<usize>,
    /// One for each plaintext modulus.
    pub transforms: Vec<Ntt>,
    /// Empty unless the scheme is CKKS.
    pub fourier: Fourier,
}

impl Slots {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        let degree = parameters.degree;
        let log_degree = parameters.degree.ilog2();
        let row = || {
            std::iter::successors(Some(1), |power| Some(power * 3 % (2 * degree))).take(degree / 2)
        };
        let exponents = row().chain(row().map(|power| 2 * degree - power));
        let transforms =
            parameters.plain_moduli.iter().map(|&modulus| Ntt::new(modulus, log_degree));
        Ok(Self {
            positions: exponents.map(|exponent| bit_reverse(exponent / 2, log_degree)).collect(),
            transforms: transforms.collect::<hearth_kernels::Result<_>>()?,
            fourier: Fourier::new(if parameters.scheme == Scheme::Ckks { degree } else { 0 }),
        })
    }
}
